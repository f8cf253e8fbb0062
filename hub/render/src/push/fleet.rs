//! The Secrets that a `PushSecret` delivers to its placement.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_api::{
    Invalid,
    push_secret::{Audience, Push, SecretDraft, TargetMergePolicy},
};
use serde_json::{Value, json};

use super::Pushes;
use crate::manifest::{Checks, Manifest};

/// One source can be pushed under any number of names. More than this could not be sent to a cluster anyway.
const MAX_TOTAL_BYTES: usize = 4 << 20;

pub(crate) fn manifests(pushes: &Pushes, adopt: bool) -> Result<Vec<Manifest>, Invalid> {
    let mut by_name = BTreeMap::<_, Vec<&Push>>::new();
    for push in pushes.all.iter().filter(|push| matches!(push.audience, Audience::All | Audience::Fleet)) {
        by_name.entry(&push.remote.remote_key).or_default().push(push);
    }
    let may_name = |key: &str| !pushes.computed_keys.contains(key);
    let manifest = |(name, entries): (&String, Vec<&Push>)| {
        let field = entries.first().map_or("spec", |push| &push.field);
        let SecretDraft { data, replaces_data, secret_type, mut metadata } = SecretDraft::of(entries)?;
        if !metadata.remote_namespace.is_empty() {
            let cause = "is for the Kubernetes provider; the fleet's namespaces come from spec.placement";
            return Err(Invalid::new(format!("{field}.metadata.spec.remoteNamespace"), cause));
        }
        if metadata.target_merge_policy == TargetMergePolicy::Ignore {
            (metadata.labels, metadata.annotations) = Default::default();
        }
        let data: Value =
            data.into_iter().map(|(key, value)| (key, STANDARD.encode(value.expose()))).collect();
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "labels": metadata.labels, "annotations": metadata.annotations},
            "type": secret_type,
            "data": data,
        });
        // Taking over a Secret for the sake of some properties would remove its other keys.
        let merges = adopt && !replaces_data;
        let manifest = Checks { may_name: &may_name, is_partial: merges }.finish(secret);
        let explain = |fault: Invalid| {
            let is_of_type = fault.field == "data" && fault.cause.contains(&secret_type);
            let hint = if is_of_type { "; spec.template.type gives it another type" } else { "" };
            Invalid::new(field, format!("Secret {name}: {fault}{hint}"))
        };
        Ok(Manifest {
            computed_keys: pushes.computed_keys.iter().cloned().collect(),
            merges,
            metadata_policy: metadata.target_merge_policy,
            ..manifest.map_err(explain)?
        })
    };
    let mut bytes = 0;
    let mut count = |manifest: Manifest| {
        bytes += manifest.json.len();
        let too_large = || {
            Invalid::new(
                "spec",
                "its Secrets together exceed 4 MiB as JSON; push them with several resources",
            )
        };
        (bytes <= MAX_TOTAL_BYTES).then_some(manifest).ok_or_else(too_large)
    };
    by_name.into_iter().map(|entries| count(manifest(entries)?)).collect()
}
