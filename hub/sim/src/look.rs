//! An object of a workload cluster, as the checks see it.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use keyfleet_agent::marks::MANAGED;
use keyfleet_proto::v1::ResourceRef;
use serde_json::Value;

use crate::truth::{NAMES, Name, name_of};

pub fn data_of(kind: &str, object: &Value) -> BTreeMap<String, String> {
    let read = |text: &str| match kind {
        "Secret" => String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap()).into_owned(),
        _ => text.to_owned(),
    };
    let data = object["data"].as_object().into_iter().flatten();
    data.map(|(key, value)| (key.clone(), read(value.as_str().unwrap()))).collect()
}

#[derive(Debug, PartialEq)]
pub struct Look {
    pub uid: String,
    pub version: String,
    pub is_labelled: bool,
    pub owner: Option<Name>,
    pub mergers: BTreeSet<Name>,
    pub data: BTreeMap<String, String>,
}

impl Look {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let entries = |map: &Value| -> Vec<(String, String)> {
            map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
        };
        let resource = |mark: &str| Some(name_of(&ResourceRef::parse(mark.split(' ').next()?)?.name));
        let metadata = &object["metadata"];
        let merged = entries(&metadata["annotations"]).into_iter();
        let merged = merged.filter(|(name, _)| name.starts_with("keyfleet.io/merged-"));
        Self {
            uid: text(&metadata["uid"]),
            version: text(&metadata["resourceVersion"]),
            is_labelled: metadata["labels"][MANAGED] == "true",
            owner: resource(&text(&metadata["annotations"]["keyfleet.io/owner"])),
            mergers: merged.filter_map(|(_, mark)| resource(&mark)).collect(),
            data: data_of(object["kind"].as_str().unwrap(), object),
        }
    }

    /// The resources that an agent keeps it for.
    pub fn holders(&self) -> impl Iterator<Item = Name> {
        NAMES.into_iter().filter(|name| self.is_held_by(name))
    }

    pub fn is_held_by(&self, name: Name) -> bool {
        self.is_labelled && (self.owner == Some(name) || self.mergers.contains(name))
    }
}
