//! The labels and annotations that a target inherits from its resource.

use keyfleet_api::placement::Labels;

/// Marks by which a tool tracks the resource. On a target they would have that tool prune or fight it.
const TRACKING_DOMAINS: [&str; 9] = [
    "argoproj.io",
    "applyset.kubernetes.io",
    "config.k8s.io",
    "external-secrets.io",
    "fluxcd.io",
    "helm.sh",
    "kapp.k14s.io",
    "keyfleet.io",
    "tanka.dev",
];
const TRACKING_KEYS: [&str; 4] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "force-sync",
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// Not for tracking: it is how Argo CD finds the Secrets that are meant for it.
const ARGO_SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

/// The metadata of the resource that is rendered.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
    pub annotations: &'a Labels,
}

pub(crate) fn inherited(marks: &Labels) -> Labels {
    marks
        .iter()
        .filter(|(key, _)| !is_tracking(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn is_tracking(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    key != ARGO_SECRET_TYPE && (TRACKING_KEYS.contains(&key) || TRACKING_DOMAINS.into_iter().any(is_under))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tracking_marks_are_left_out() {
        for key in [
            "argocd.argoproj.io/tracking-id",
            "kustomize.toolkit.fluxcd.io/name",
            "meta.helm.sh/release-name",
        ] {
            assert!(is_tracking(key), "{key}");
        }
        for key in ["team", "app.kubernetes.io/name", "nothelm.sh/a", "argocd.argoproj.io/secret-type"] {
            assert!(!is_tracking(key), "{key}");
        }
    }
}
