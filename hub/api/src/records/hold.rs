//! The stored fact that removals are held, and its approval.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DOCUMENT_KEY, RECORD_LABEL, Record, UnreadableRecord, decode, encode};

/// A record of which the hub has only one, in a ConfigMap of a fixed name.
pub trait FleetRecord: Record {
    const CONFIG_MAP: &str;

    fn to_config_map(&self) -> ConfigMap {
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(Self::CONFIG_MAP.to_owned()),
                labels: Some([(RECORD_LABEL.to_owned(), Self::LABEL.to_owned())].into()),
                ..Default::default()
            },
            data: Some([(DOCUMENT_KEY.to_owned(), encode(self))].into()),
            ..Default::default()
        }
    }

    fn from_config_map(config_map: &ConfigMap) -> Result<Self, UnreadableRecord> {
        let document = config_map.data.as_ref().and_then(|data| data.get(DOCUMENT_KEY));
        decode(document.map(String::as_bytes))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Holds {
    pub holds: Vec<Hold>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Hold {
    /// The object whose removals it holds, written `Kind/namespace/name`. Empty for the whole fleet.
    pub subject: String,
    /// Changes when more is lost, so that an approval covers only what its author was shown.
    pub id: String,
    pub cause: String,
    pub since: Timestamp,
}

impl Record for Holds {
    const LABEL: &str = "hold";
    const VERSION: u32 = 2;

    /// Format 1 was a single hold on the whole fleet.
    fn migrate(from: u32, mut hold: Value) -> Option<Value> {
        hold.as_object_mut().filter(|_| from == 1)?.insert("subject".to_owned(), "".into());
        Some(json!({"holds": [hold]}))
    }
}

impl FleetRecord for Holds {
    const CONFIG_MAP: &str = Hold::CONFIG_MAP;
}

impl Hold {
    pub const CONFIG_MAP: &str = "keyfleet-removal-hold";
    /// The key whose value is the approved ids, between spaces. The hub never writes it, and so can't overwrite it.
    pub const APPROVED: &str = "approved";
    /// On a resource or a `WorkloadCluster`. A new value approves its hold, for the edit that it comes with.
    pub const APPROVE_ANNOTATION: &str = "keyfleet.io/approve";
    /// On the same objects, with the id of the hold that `keyfleet approve` has listed. The command leaves the other
    /// annotation to Git, which would set its own value again with some later edit, and so approve that.
    pub const APPROVED_ANNOTATION: &str = "keyfleet.io/approved-hold";
}

/// By which the hub tells a store that was made anew from one that has lost a key.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct StoreInstances {
    /// Keyed hashes of each place, such as a Vault mount, and of its id.
    pub instances: BTreeMap<String, String>,
}

impl Record for StoreInstances {
    const LABEL: &str = "stores";
    const VERSION: u32 = 1;
}

impl FleetRecord for StoreInstances {
    const CONFIG_MAP: &str = "keyfleet-stores";
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(name: &str, label: &str, document: &str) -> ConfigMap {
        let metadata = json!({"name": name, "labels": {"keyfleet.io/record": label}});
        serde_json::from_value(json!({"metadata": metadata, "data": {"record.json": document}})).unwrap()
    }

    #[test]
    fn format_1_opens_as_a_hold_on_the_fleet_and_format_2_is_written_back_unchanged() {
        let [first, second] = [
            r#"{"version":1,"id":"4a9f40d01dda","cause":"why","since":"2026-01-01T00:00:00Z"}"#,
            r#"{"version":2,"holds":[{"subject":"","id":"4a9f40d01dda","cause":"why","since":"2026-01-01T00:00:00Z"}]}"#,
        ]
        .map(|document| stored("keyfleet-removal-hold", "hold", document));
        for opened in [&first, &second] {
            assert_eq!(Holds::from_config_map(opened).unwrap().to_config_map(), second);
        }
    }

    #[test]
    fn format_1_of_the_instances_opens_and_is_written_back_unchanged() {
        let stored = stored("keyfleet-stores", "stores", r#"{"version":1,"instances":{"a":"b"}}"#);
        assert_eq!(StoreInstances::from_config_map(&stored).unwrap().to_config_map(), stored);
    }
}
