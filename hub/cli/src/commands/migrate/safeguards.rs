//! What keeps a converted resource from changing or deleting an object that is older than keyfleet.

use keyfleet_api::{
    ADOPT_IF_UNCHANGED, KEEP_ON_DELETE, LOCAL_CLUSTER, Spec,
    external_secret::{CreationPolicy, DeletionPolicy},
    placement::{OnRemoval, is_pattern},
    push_secret::PushDeletionPolicy,
};
use serde_json::json;

use super::item::Item;

pub fn add(item: &mut Item) {
    let Some(spec) = item.spec() else { return };
    let placement = spec.placement().cloned().unwrap_or_default();
    let follows_namespaces =
        placement.namespace_selector.is_some() || placement.namespaces.iter().any(|name| is_pattern(name));
    match &spec {
        Spec::ExternalSecret(spec) if spec.target.creation_policy != CreationPolicy::Owner => {}
        // `onRemoval: Keep` would also keep a target whose source is gone, or whose namespace no longer matches.
        Spec::ExternalSecret(spec)
            if spec.target.deletion_policy == DeletionPolicy::Delete || follows_namespaces =>
        {
            item.annotate(KEEP_ON_DELETE)
        }
        Spec::ExternalSecret(_) => {
            let written = &mut item.object["spec"]["placement"];
            if written.is_null() {
                *written = json!({"clusters": [LOCAL_CLUSTER]});
            }
            written["onRemoval"] = json!(OnRemoval::Keep);
        }
        Spec::PushSecret(push) if push.deletion_policy == PushDeletionPolicy::Delete => {
            item.annotate(KEEP_ON_DELETE)
        }
        _ => {}
    }
    if item.is_doubtful && item.kind() == "ExternalSecret" {
        item.annotate(ADOPT_IF_UNCHANGED);
    }
}
