//! From a map of values to the target object.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use keyfleet_api::{
    Invalid,
    external_secret::{DeletionPolicy, ExternalSecretSpec},
    value::SecretData,
};
use serde_json::{Value, json};

use crate::metadata::{Origin, inherited};

/// The API server's limit on the values of a Secret.
const MAX_DATA_BYTES: usize = 1 << 20;
/// etcd's limit on one object.
const MAX_OBJECT_BYTES: usize = 3 << 19;

/// An object without a namespace. Holds secret values, and so has no `Debug`.
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub json: Bytes,
}

/// `None` if the target should not exist.
pub fn render(
    origin: Origin<'_>,
    spec: &ExternalSecretSpec,
    data: &SecretData,
) -> Result<Option<Manifest>, Invalid> {
    if data.is_empty() {
        return match spec.target.deletion_policy {
            DeletionPolicy::Delete => Ok(None),
            DeletionPolicy::Retain => Err(Invalid::new("spec", "the sources hold no keys")),
        };
    }
    check_size("the values", data.values().map(|value| value.expose().len()).sum(), MAX_DATA_BYTES)?;
    let name = spec.target.name.as_deref().unwrap_or(origin.name);
    let data: Value = data.iter().map(|(key, value)| (key, STANDARD.encode(value.expose()))).collect();
    let metadata = json!({"name": name, "labels": inherited(origin.labels), "annotations": inherited(origin.annotations)});
    let json = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}).to_string();
    check_size("the object", json.len(), MAX_OBJECT_BYTES)?;
    Ok(Some(Manifest {
        api_version: "v1".into(),
        kind: "Secret".into(),
        name: name.into(),
        json: json.into(),
    }))
}

fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Invalid> {
    if size > limit {
        return Err(Invalid::new("spec.target", format!("{what} would be over the limit of {limit} bytes")));
    }
    Ok(())
}
