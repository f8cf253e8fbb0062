//! The stored fact that removals are held, and its approval.

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{DOCUMENT_KEY, RECORD_LABEL, Record, UnreadableRecord, decode, encode};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Hold {
    /// Changes when more is lost, so that an approval covers only what its author was shown.
    pub id: String,
    pub cause: String,
    pub since: Timestamp,
}

impl Record for Hold {
    const LABEL: &str = "hold";
    const VERSION: u32 = 1;
}

impl Hold {
    pub const CONFIG_MAP: &str = "keyfleet-removal-hold";
    /// The key whose value is the approved id. The hub never writes it, and so can't overwrite it.
    pub const APPROVED: &str = "approved";
    /// The reason that status gives for whatever waits on a hold.
    pub const REASON: &str = "RemovalHeld";

    pub fn to_config_map(&self) -> ConfigMap {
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

    pub fn from_config_map(config_map: &ConfigMap) -> Result<Self, UnreadableRecord> {
        let document = config_map.data.as_ref().and_then(|data| data.get(DOCUMENT_KEY));
        decode(document.map(String::as_bytes))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let document = r#"{"version":1,"id":"4a9f40d01dda","cause":"why","since":"2026-01-01T00:00:00Z"}"#;
        let metadata = json!({"name": "keyfleet-removal-hold", "labels": {"keyfleet.io/record": "hold"}});
        let stored = json!({"metadata": metadata, "data": {"record.json": document}});
        let stored: ConfigMap = serde_json::from_value(stored).unwrap();
        assert_eq!(Hold::from_config_map(&stored).unwrap().to_config_map(), stored);
    }
}
