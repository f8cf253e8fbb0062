//! An object as the hub wants it.

use bytes::Bytes;
use keyfleet_proto::v1::{Object, ObjectRef, ResourceRef};
use serde_json::{Value, json};

use crate::{cluster::Kind, fields, marks::Mark};

/// Holds secret values, and so has no `Debug`.
pub struct Desired {
    pub kind: Kind,
    pub mark: Mark,
    pub report_only: bool,
    manifest: Bytes,
}

impl Desired {
    pub fn new(object: &Object, owner: &ResourceRef, agent: &str) -> Self {
        Self {
            kind: Kind::new(&object.api_version, &object.kind),
            mark: Mark { owner: owner.clone(), revision: object.revision.clone(), agent: agent.to_owned() },
            report_only: object.report_only,
            // A slice would keep the whole message in memory.
            manifest: Bytes::copy_from_slice(&object.manifest),
        }
    }

    /// The manifest with its place and marks.
    pub fn content(&self, at: &ObjectRef) -> Option<Value> {
        let mut content = Value::Object(serde_json::from_slice(&self.manifest).ok()?);
        let mut metadata = self.mark.to_metadata(at);
        fields::overlay(&mut metadata, json!({"namespace": at.namespace, "name": at.name}));
        let fixed =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name(), "metadata": metadata});
        fields::overlay(&mut content, fixed);
        Some(content)
    }
}
