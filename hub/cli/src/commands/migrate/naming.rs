//! Names for objects of several clusters, which now share the namespaces of the management cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use keyfleet_api::{generator::Generator, parse_spec, store::StoreSpec};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::{hub::Hub, inventory::Identity, item::Item, source::destinations};
use crate::names;

/// The annotation that lists the clusters for which an object was converted.
pub const MIGRATED_FROM: &str = "keyfleet.io/migrated-from";

pub fn short_hash(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref().iter().take(4).map(|byte| format!("{byte:02x}")).collect()
}

pub fn list(clusters: &BTreeSet<String>) -> String {
    Vec::from_iter(clusters.iter().cloned()).join(",")
}

/// Such as `db.eu`. No other name and cluster give the same, as neither has a dot of its own.
pub fn with_cluster(name: &str, clusters: &BTreeSet<String>) -> String {
    let first = clusters.first().map_or("", String::as_str);
    let plain = format!("{name}.{first}");
    match names::object(&plain) {
        Ok(_) if plain.matches('.').count() == 1 => plain,
        _ => with_hash(name, clusters),
    }
}

fn with_hash(name: &str, clusters: &BTreeSet<String>) -> String {
    let stem = format!("{name:.240}");
    format!("{}.{}", stem.trim_end_matches(['-', '.']), short_hash(&format!("{name} {}", list(clusters))))
}

pub struct Names<'a> {
    pub hub: Option<&'a Hub>,
    /// Those of the input, and those given out here.
    pub taken: BTreeSet<Identity>,
}

impl Names<'_> {
    /// The first name that neither this output nor the hub uses for other clusters.
    pub async fn choose(
        &mut self,
        item: &Item,
        clusters: &BTreeSet<String>,
        may_stay: bool,
    ) -> Result<String> {
        let (kind, namespace, own) = item.identity();
        for name in [own.clone(), with_cluster(&own, clusters)].into_iter().skip(usize::from(!may_stay)) {
            let identity = (kind.clone(), namespace.clone(), name.clone());
            let stored = match self.hub {
                Some(hub) => hub.get(&identity).await?,
                None => None,
            };
            if stored.is_none_or(|stored| may_replace(&stored, item, clusters))
                && (name == own || self.taken.insert(identity))
            {
                return Ok(name);
            }
        }
        Ok(with_hash(&own, clusters))
    }
}

/// Whether applying the item over this object takes nothing from a cluster that the item is not for.
fn may_replace(stored: &Value, item: &Item, clusters: &BTreeSet<String>) -> bool {
    let (old, new) = (&stored["spec"], &item.object["spec"]);
    let converted_for = stored["metadata"]["annotations"][MIGRATED_FROM].as_str();
    match converted_for.map(|list| list.split(',').all(|cluster| clusters.contains(cluster))) {
        // Someone may have widened the placement since.
        _ if !old["placement"].is_null() => destinations(&old["placement"]).is_subset(clusters),
        Some(is_ours) => is_ours,
        None if destinations(&Value::Null).is_subset(clusters) => true,
        None if item.is_store() => parse_spec::<StoreSpec>(old).ok() == parse_spec(new).ok(),
        None => {
            Generator::parse(item.kind(), old).is_ok_and(|old| Generator::parse(item.kind(), new) == Ok(old))
        }
    }
}
