//! The stored evidence that a resource was deleted, without which its objects are never removed.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DOCUMENT_KEY, Record, UnreadableRecord, decode, encode, metadata, object_name};
use crate::placement::OnRemoval;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tombstone {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub on_removal: OnRemoval,
    /// The only clusters to remove from, as `keyfleet prune` chose them. `None` means all.
    pub clusters: Option<BTreeSet<String>>,
    /// No hub saw the deletion begin, so it may have been made with `--cascade=orphan`.
    pub unwatched: bool,
    /// Its objects, each written `Kind/name`. A successor is looked for among the resources that have one of them.
    pub objects: BTreeSet<String>,
}

impl Record for Tombstone {
    const LABEL: &str = "tombstone";
    const VERSION: u32 = 2;

    fn migrate(from: u32, mut tombstone: Value) -> Option<Value> {
        let added = [("unwatched".to_owned(), json!(false)), ("objects".to_owned(), json!([]))];
        tombstone.as_object_mut().filter(|_| from == 1)?.extend(added);
        Some(tombstone)
    }
}

impl Tombstone {
    fn subject(&self) -> String {
        format!("{}/{}/{}", self.kind, self.namespace, self.name)
    }

    pub fn config_map_name(&self) -> String {
        object_name(Self::LABEL, &self.subject())
    }

    pub fn covers(&self, cluster: &str) -> bool {
        self.clusters.as_ref().is_none_or(|clusters| clusters.contains(cluster))
    }

    pub fn to_config_map(&self) -> ConfigMap {
        ConfigMap {
            metadata: metadata(Self::LABEL, &self.subject()),
            data: Some([(DOCUMENT_KEY.to_owned(), encode(self))].into()),
            ..Default::default()
        }
    }

    pub fn from_config_map(config_map: &ConfigMap) -> Result<Self, UnreadableRecord> {
        let document = config_map.data.as_ref().and_then(|data| data.get(DOCUMENT_KEY));
        let tombstone: Self = decode(document.map(String::as_bytes))?;
        // A copy under another name would outlive the erasure of the original.
        if config_map.metadata.name != Some(tombstone.config_map_name()) {
            return Err(UnreadableRecord::Damaged);
        }
        Ok(tombstone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(name: &str, version: u32) -> ConfigMap {
        let added = if version > 1 { r#","unwatched":false,"objects":[]"# } else { "" };
        let document = format!(
            r#"{{"version":{version},"kind":"ExternalSecret","namespace":"apps","name":"db","onRemoval":"Delete","clusters":["eu"]{added}}}"#
        );
        serde_json::from_value(json!({"metadata": {"name": name}, "data": {"record.json": document}}))
            .unwrap()
    }

    const NAME: &str = "keyfleet-tombstone-1b27ee17d213229ec96e87928dab3d9e";

    #[test]
    fn format_1_opens_and_is_written_as_format_2() {
        let tombstone = Tombstone::from_config_map(&stored(NAME, 1)).unwrap();
        assert!(tombstone.covers("eu") && !tombstone.covers("us"));
        assert_eq!(tombstone.to_config_map().data, stored(NAME, 2).data);
        assert_eq!(Tombstone::from_config_map(&stored(NAME, 2)), Ok(tombstone));
    }

    #[test]
    fn a_later_format_or_a_copy_is_no_evidence() {
        assert_eq!(Tombstone::from_config_map(&stored(NAME, 3)), Err(UnreadableRecord::Newer(3)));
        assert_eq!(Tombstone::from_config_map(&stored("copy", 1)), Err(UnreadableRecord::Damaged));
    }
}
