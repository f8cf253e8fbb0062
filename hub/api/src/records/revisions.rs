//! The revisions of a resource with `rollout`, and how far each has got. Only the hub knows their shape.

use k8s_openapi::api::core::v1::Secret;
use serde::{Serialize, de::DeserializeOwned};

use super::UnreadableRecord;

/// The value of [`RECORD_LABEL`](super::RECORD_LABEL).
pub const RECORD: &str = "rollout";

/// `resource` is written `Kind/namespace/name`.
pub fn secret_name(resource: &str) -> String {
    super::object_name(RECORD, resource)
}

pub fn to_secret(resource: &str, content: &impl Serialize) -> Secret {
    super::to_secret(RECORD, resource, content)
}

pub fn from_secret<T: DeserializeOwned>(secret: &Secret) -> Result<T, UnreadableRecord> {
    super::from_secret(secret)
}
