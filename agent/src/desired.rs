//! An object as the hub wants it.

use bytes::Bytes;
use keyfleet_proto::v1::{Object, ObjectRef, Ownership, ResourceRef};
use serde_json::{Value, json};

use crate::{
    Live,
    cluster::Kind,
    fields::{self, Path},
    marks::{self, Mark},
};

/// Holds secret values, and so has no `Debug`.
pub struct Desired {
    pub kind: Kind,
    pub mark: Mark,
    /// `None` for one that only a later agent knows.
    pub ownership: Option<Ownership>,
    pub report_only: bool,
    pub immutable: bool,
    manifest: Bytes,
}

impl Desired {
    pub fn new(object: &Object, owner: &ResourceRef, agent: &str) -> Self {
        let merged = matches!(object.ownership(), Ownership::Merge | Ownership::CreateOrMerge);
        Self {
            kind: Kind::new(&object.api_version, &object.kind),
            mark: Mark {
                owner: owner.clone(),
                revision: object.revision.clone(),
                agent: agent.to_owned(),
                merged,
            },
            ownership: object.ownership.try_into().ok(),
            report_only: object.report_only,
            immutable: object.immutable,
            // A slice would keep the whole message in memory.
            manifest: Bytes::copy_from_slice(&object.manifest),
        }
    }

    /// Whether the object may hold no keys but the manifest's.
    pub fn owns_keys(&self) -> bool {
        self.kind.holds_keys() && !self.mark.merged
    }

    /// The manifest with its place and marks, as it is applied to `live`.
    pub fn content(&self, at: &ObjectRef, live: Option<&Live>) -> Option<Value> {
        let mut content = Value::Object(serde_json::from_slice(&self.manifest).ok()?);
        if let Some(live) = live {
            // Labels are no cause for a conflict between merging resources. The first to set one keeps it.
            for (_, path) in self.clashes(&content, live).iter().filter(|(_, path)| path.is_metadata()) {
                path.remove_from(&mut content);
            }
            if !live.watched {
                let voiding = marks::voiding(&self.mark, &live.marks);
                fields::overlay(&mut content, json!({"metadata": {"annotations": voiding}}));
            }
        }
        let mut metadata = self.mark.to_metadata(at);
        fields::overlay(&mut metadata, json!({"namespace": at.namespace, "name": at.name}));
        let fixed =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name(), "metadata": metadata});
        fields::overlay(&mut content, fixed);
        Some(content)
    }

    /// The fields that `manifest` would take from other resources that merge into the object.
    pub fn clashes<'a>(&self, manifest: &Value, live: &'a Live) -> Vec<(&'a ResourceRef, Path)> {
        let others: Vec<_> = live.holders().iter().filter(|mark| mark.owner != self.mark.owner).collect();
        if others.is_empty() {
            return Vec::new();
        }
        let content = live.content();
        let clashes = others.into_iter().flat_map(|Mark { owner, .. }| {
            let theirs = fields::applied_by(&content, &marks::field_manager(owner));
            fields::overwritten(theirs, &content, manifest).into_iter().map(move |path| (owner, path))
        });
        clashes.collect()
    }
}
