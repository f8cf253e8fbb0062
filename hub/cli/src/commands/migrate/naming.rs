//! Names for objects of several clusters, which now share the namespaces of the management cluster.

use std::collections::BTreeSet;

use anyhow::Result;
use keyfleet_api::{LOCAL_CLUSTER, generator::Generator, parse_spec, store::StoreSpec};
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
    /// The first name that neither this output nor the hub uses for other clusters. Without `may_stay` the item
    /// keeps its own only if an earlier conversion, such as one of files, gave it to these clusters.
    pub async fn choose(
        &mut self,
        item: &Item,
        clusters: &BTreeSet<String>,
        may_stay: bool,
    ) -> Result<String> {
        let (kind, namespace, own) = item.identity();
        let stays = match self.stored(&item.identity()).await? {
            Some(stored) => {
                is_for(&stored, clusters).unwrap_or_else(|| may_stay && may_replace(&stored, item, clusters))
            }
            None => may_stay,
        };
        if stays {
            return Ok(own);
        }
        let name = with_cluster(&own, clusters);
        let identity = (kind, namespace, name.clone());
        let is_free =
            self.stored(&identity).await?.is_none_or(|stored| is_for(&stored, clusters) == Some(true));
        Ok(if is_free && self.taken.insert(identity) { name } else { with_hash(&own, clusters) })
    }

    async fn stored(&self, identity: &Identity) -> Result<Option<Value>> {
        match self.hub {
            Some(hub) => hub.get(identity).await,
            None => Ok(None),
        }
    }
}

/// Whether an object of the hub serves none but these clusters. `None` if it does not say.
fn is_for(stored: &Value, clusters: &BTreeSet<String>) -> Option<bool> {
    // The placement comes first, as someone may have widened it since the conversion.
    let placement = Some(&stored["spec"]["placement"]).filter(|placement| !placement.is_null());
    let converted_for = stored["metadata"]["annotations"][MIGRATED_FROM].as_str();
    let served = placement
        .map(destinations)
        .or(converted_for.map(|list| list.split(',').map(str::to_owned).collect()));
    served.map(|served| served.is_subset(clusters))
}

/// For an object that does not say whom it serves, which is so for those converted for the management cluster.
fn may_replace(stored: &Value, item: &Item, clusters: &BTreeSet<String>) -> bool {
    let (old, new) = (&stored["spec"], &item.object["spec"]);
    if clusters.iter().eq([LOCAL_CLUSTER]) {
        true
    } else if item.is_store() {
        parse_spec::<StoreSpec>(old).ok() == parse_spec(new).ok()
    } else {
        Generator::parse(item.kind(), old).is_ok_and(|old| Generator::parse(item.kind(), new) == Ok(old))
    }
}
