//! The `PlacementGrant`s that let the converted resources deliver where ESO did, and nowhere else.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{GROUP, LOCAL_CLUSTER, external_secret::CreationPolicy};
use serde_json::{Value, json};

use super::{item::Item, naming::short_hash};

/// Gives the grants, and a note for each resource whose namespace is not known.
pub fn needed(items: &[Item], hub_namespace: &str) -> (Vec<Value>, Vec<String>) {
    // By tenant, kind and all of `to` but the names of clusters, which is JSON.
    let mut clusters = BTreeMap::<(&str, String, String), BTreeSet<String>>::new();
    let mut notes = Vec::new();
    for item in items.iter().filter(|item| item.namespace != hub_namespace) {
        let Some(spec) = item.spec().filter(|it| it.target().creation_policy != CreationPolicy::None) else {
            continue;
        };
        let (Some(placement), Some(mut to)) =
            (spec.placement(), item.object["spec"]["placement"].as_object().cloned())
        else {
            continue;
        };
        let stays_home = placement.namespaces.is_empty() && placement.namespace_selector.is_none();
        let named = placement.clusters.iter().filter(|name| !stays_home || *name != LOCAL_CLUSTER);
        let named = Vec::from_iter(named.cloned());
        if named.is_empty() && placement.cluster_selector.is_none() {
            continue;
        }
        if item.object["metadata"]["namespace"].is_null() {
            notes.push(format!(
                "{}: its namespace needs a PlacementGrant; pass -n to have it printed",
                item.title
            ));
            continue;
        }
        to.retain(|field, _| field != "clusters" && field != "onRemoval");
        let key = (item.namespace.as_str(), spec.target().qualified_kind(), Value::from(to).to_string());
        clusters.entry(key).or_default().extend(named);
    }
    let mut kinds = BTreeMap::<_, Vec<String>>::new();
    for ((tenant, kind, to), clusters) in clusters {
        kinds.entry((tenant, to, clusters)).or_default().push(kind);
    }
    let grant = |((tenant, to, clusters), kinds): ((&str, String, BTreeSet<String>), Vec<String>)| {
        let mut to: Value = serde_json::from_str(&to).unwrap_or_default();
        if !clusters.is_empty() {
            to["clusters"] = json!(clusters);
        }
        let spec = json!({"from": {"namespaces": [tenant]}, "to": to, "kinds": kinds, "adopt": true});
        // Named after its content, so that the grant of one run never replaces a different one.
        let name = format!("migrated-{tenant}-{}", short_hash(&spec.to_string()));
        json!({"apiVersion": format!("{GROUP}/v1"), "kind": "PlacementGrant", "metadata": {"name": name}, "spec": spec})
    };
    (kinds.into_iter().map(grant).collect(), notes)
}
