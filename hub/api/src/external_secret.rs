//! `ExternalSecret`: values from stores, rendered into one object and placed on clusters.

use std::{collections::BTreeSet, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, Validate, duration::GoDuration, placement::Placement, status::DeliveryStatus};

const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(3600);

/// Reads values from secret stores and delivers them to clusters.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[kube(group = "keyfleet.io", version = "v1", kind = "ExternalSecret", namespaced, status = "DeliveryStatus")]
#[kube(shortname = "kfes", category = "keyfleet", doc = "Delivers values from secret stores to clusters.")]
#[kube(printcolumn(name = "Store", type_ = "string", json_path = ".spec.secretStoreRef.name"))]
#[kube(printcolumn(name = "Refresh", type_ = "string", json_path = ".spec.refreshInterval"))]
#[kube(printcolumn(name = "Clusters", type_ = "integer", json_path = ".status.clusters.total"))]
#[kube(printcolumn(name = "Synced", type_ = "integer", json_path = ".status.clusters.synced"))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ExternalSecretSpec {
    pub secret_store_ref: Option<StoreRef>,
    /// How often the sources are read again. Default: 1h. 0 reads them only on an edit or force-sync.
    pub refresh_interval: Option<GoDuration>,
    pub target: Target,
    /// Single values. They replace keys of the same name from `dataFrom`.
    pub data: Vec<DataEntry>,
    /// Whole sets of values. A later entry replaces the keys of an earlier one.
    pub data_from: Vec<DataFromEntry>,
    /// Default: this namespace of the management cluster.
    pub placement: Option<Placement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreRef {
    pub name: String,
    #[serde(default)]
    pub kind: StoreKind,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize, JsonSchema,
)]
pub enum StoreKind {
    #[default]
    SecretStore,
    ClusterSecretStore,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Target {
    /// Default: the name of this resource.
    pub name: Option<String>,
    pub creation_policy: CreationPolicy,
    /// What happens when a source is absent from its store.
    pub deletion_policy: DeletionPolicy,
    /// Whether an edited or deleted target is repaired, or only reported.
    pub drift_policy: DriftPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum CreationPolicy {
    #[default]
    Owner,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    Delete,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DriftPolicy {
    #[default]
    Correct,
    Report,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DataEntry {
    pub secret_key: String,
    pub remote_ref: RemoteRef,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataFromEntry {
    /// Takes each member of a JSON object as a key.
    pub extract: RemoteRef,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RemoteRef {
    pub key: String,
    /// A member of the secret, by name or gjson path.
    #[serde(default)]
    pub property: String,
    #[serde(default)]
    pub version: String,
}

impl ExternalSecretSpec {
    /// `None` when no timer refreshes the resource.
    pub fn refresh_period(&self) -> Option<Duration> {
        let interval = self.refresh_interval.map_or(DEFAULT_REFRESH_INTERVAL, |interval| interval.0);
        (!interval.is_zero()).then_some(interval)
    }
}

/// Whether `c` may appear in a key of a Secret or ConfigMap.
pub fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_')
}

/// Whether the API server takes `key` as a key of a Secret or ConfigMap.
pub fn is_valid_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.chars().all(is_key_character)
        && key != "."
        && !key.starts_with("..")
}

/// Whether `name` is a DNS subdomain, as the names of most objects must be.
pub fn is_valid_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

impl Validate for ExternalSecretSpec {
    fn validate(&self) -> Result<(), Invalid> {
        if self.data.is_empty() && self.data_from.is_empty() {
            return Err(Invalid::new("spec", "needs data or dataFrom"));
        }
        if self.secret_store_ref.is_none() {
            return Err(Invalid::new("spec.secretStoreRef", "is required"));
        }
        if self.target.name.as_deref().is_some_and(|name| !is_valid_name(name)) {
            return Err(Invalid::new("spec.target.name", "must be a lower-case DNS subdomain"));
        }
        let mut seen = BTreeSet::new();
        for (index, entry) in self.data.iter().enumerate() {
            let field = || format!("spec.data[{index}].secretKey");
            if !is_valid_key(&entry.secret_key) {
                return Err(Invalid::new(field(), "must be 1 to 253 letters, digits, `-`, `.` or `_`"));
            }
            if !seen.insert(&entry.secret_key) {
                return Err(Invalid::new(field(), format!("`{}` is used twice", entry.secret_key)));
            }
        }
        self.placement.as_ref().map_or(Ok(()), |placement| placement.validate("spec.placement"))
    }
}
