//! The labels and annotations that a target inherits from its resource.

use keyfleet_api::{GROUP, placement::Labels};

/// Marks by which a tool tracks the resource. On a target they would have that tool prune or fight it.
/// Other marks of the same tools stay, such as the one by which Argo CD finds the Secrets meant for it.
const TRACKING_KEYS: &[&str] = &[
    "app.kubernetes.io/instance",
    "applyset.kubernetes.io/part-of",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "external-secrets.io/force-sync",
    "fluxcd.io/sync-checksum",
    "fluxcd.io/sync-gc-mark",
    "force-sync",
    "helm.sh/chart",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kubectl.kubernetes.io/last-applied-configuration",
    "kustomize.toolkit.fluxcd.io/checksum",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "resourceset.fluxcd.controlplane.io/name",
    "resourceset.fluxcd.controlplane.io/namespace",
    "tanka.dev/environment",
];
const TRACKING_DOMAINS: [&str; 4] = [GROUP, "kapp.k14s.io", "meta.helm.sh", "reconcile.external-secrets.io"];

/// All but the marks by which a tool tracks the object that has them.
pub fn inherited(marks: &Labels) -> impl Iterator<Item = (&String, &String)> {
    marks.iter().filter(|(key, value)| !is_tracking(key, value))
}

/// Whether the prefix of `key` is `domain` or a subdomain of it.
pub(crate) fn is_under(domain: &str, key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    prefix.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

fn is_tracking(key: &str, value: &str) -> bool {
    TRACKING_KEYS.contains(&key)
        || TRACKING_DOMAINS.iter().any(|domain| is_under(domain, key))
        || (key, value) == ("app.kubernetes.io/managed-by", "Helm")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tracking_marks_are_left_out() {
        for key in [
            "app.kubernetes.io/instance",
            "app.kubernetes.io/managed-by",
            "argocd.argoproj.io/tracking-id",
            "keyfleet.io/force-sync",
            "kustomize.toolkit.fluxcd.io/name",
            "meta.helm.sh/release-name",
        ] {
            assert!(is_tracking(key, "Helm"), "{key}");
        }
        for key in [
            "app.kubernetes.io/managed-by",
            "app.kubernetes.io/name",
            "argocd.argoproj.io/secret-type",
            "notkeyfleet.io/a",
            "reconcile.fluxcd.io/watch",
            "workflows.argoproj.io/configmap-type",
        ] {
            assert!(!is_tracking(key, "terraform"), "{key}");
        }
    }
}
