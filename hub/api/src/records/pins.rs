//! The inputs of a resource that can't simply be read again, kept so that a restart changes no target.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{Record, ResourceRecord};
use crate::{lookup::Found, value::SecretValue};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pins {
    /// The time of the last due refresh, which is also what `now` gives in templates.
    pub refreshed: Timestamp,
    /// A keyed hash of the resource. While `requests` is empty, another one asks for a refresh, unless this is empty too.
    pub trigger: String,
    pub uses_clock: bool,
    /// By a keyed hash of the store's address and the lookup.
    pub values: BTreeMap<String, Found>,
    /// The dates of generated certificates, by a keyed hash of the inputs that they were made from.
    pub issue_dates: BTreeMap<String, Timestamp>,
    /// For each part of the resource that can ask for a refresh, keyed hashes of its latest states, oldest first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Retired::is_empty")]
    pub retired: Retired,
    /// Keyed hashes of the latest values of the annotations `keyfleet.io/unpin-*` that were acted on, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unpinned: Vec<String>,
}

/// What an edit has dropped from [`Pins`], kept in case the edit is undone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retired {
    pub values: BTreeMap<String, Found>,
    pub issue_dates: BTreeMap<String, Timestamp>,
}

impl Retired {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.issue_dates.is_empty()
    }
}

impl Record for Pins {
    const LABEL: &str = "pins";
    const VERSION: u32 = 1;
}

impl ResourceRecord for Pins {}

impl Pins {
    /// `resource` is written `Kind/namespace/name`.
    pub fn secret_name(resource: &str) -> String {
        <Self as ResourceRecord>::secret_name(resource)
    }

    pub fn is_empty(&self) -> bool {
        !self.uses_clock && self.values.is_empty() && self.issue_dates.is_empty() && self.retired.is_empty()
    }
}

impl Serialize for SecretValue {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ByteString(self.expose().to_vec()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SecretValue {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ByteString::deserialize(deserializer).map(|bytes| bytes.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let document = br#"{"version":1,"refreshed":"2027-01-01T00:00:00Z","trigger":"aa","usesClock":true,"values":{"a":{"value":"/w=="},"b":{"map":{"k":""}},"c":{"absent":"gone"}},"issueDates":{"d":"2026-01-01T00:00:00Z"}}"#;
        let mut stored = Pins::default().to_secret("ExternalSecret/apps/db");
        stored.data = Some([("record.json".to_owned(), ByteString(document.to_vec()))].into());
        let pins = Pins::from_secret(&stored, "ExternalSecret/apps/db").unwrap();
        assert_eq!(pins.values["a"], Found::Value(vec![255].into()));
        assert_eq!(pins.to_secret("ExternalSecret/apps/db"), stored);
    }
}
