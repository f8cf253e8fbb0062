//! The revisions of a resource with `rollout`, and how far each has got. Only the hub knows their shape.

/// The value of [`RECORD_LABEL`](super::RECORD_LABEL).
pub const LABEL: &str = "rollout";

/// `resource` is written `Kind/namespace/name`.
pub fn secret_name(resource: &str) -> String {
    super::object_name(LABEL, resource)
}
