//! Notices that a resource's pins were lost while no hub ran.

use std::collections::BTreeSet;

use keyfleet_api::{
    ROTATE_ANNOTATION,
    external_secret::RefreshPolicy,
    status::{DeliveryStatus, ready_condition},
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;

use super::requests::{Parts, Request, Requests, follow};
use crate::{
    fleet::{Delivery, Failure},
    hashing::HashKey,
};

const REASON: &str = "PinnedValuesLost";
/// With these, the spec may never have been rendered, and so never have had pins.
const UNRENDERED: [&str; 6] = ["Store", "Invalid", "SourceAbsent", "RenderFailed", "Generator", "PinFailed"];

/// The resource's status says that it has pinned values, and there is no record of them.
pub struct Loss {
    /// Of what was delivered. If the stores still give that, nothing was lost.
    pub revision: String,
    rotation: Option<String>,
    requests: Requests,
}

/// What status would give as the revision.
pub fn revision_of<'a>(
    hash_key: &HashKey,
    key: &ResourceRef,
    deliveries: impl Iterator<Item = &'a Delivery>,
    pushed: Option<&'a String>,
) -> String {
    let objects = deliveries.flat_map(|delivery| &delivery.objects);
    let revisions: BTreeSet<_> =
        objects.map(|object| &object.revision).chain(pushed).map(String::as_bytes).collect();
    hash_key.hex("resource", key, &Vec::from_iter(revisions))
}

impl Loss {
    /// For a resource that has no record when the hub first sees it.
    pub fn suspect(object: &DynamicObject, policy: RefreshPolicy, parts: &Parts) -> Option<Self> {
        let status = DeliveryStatus::deserialize(&object.data["status"]).ok()?;
        let reason = &ready_condition(&status.conditions)?.reason;
        // An edit asks for a refresh, or is the one that begins to pin.
        let is_edited = object.metadata.generation != Some(status.observed_generation);
        let had_pins = match is_edited {
            true => policy == RefreshPolicy::CreatedOnce && reason == REASON,
            false => !status.revision.is_empty() && !UNRENDERED.iter().any(|start| reason.starts_with(start)),
        };
        let rotation = object.annotations().get(ROTATE_ANNOTATION).cloned();
        let mut requests = Requests::new();
        follow(&mut requests, parts);
        had_pins.then_some(Self { revision: status.revision, rotation, requests })
    }

    /// Whether someone has since said that the values may be replaced.
    pub fn is_accepted(&self, object: &DynamicObject, parts: &Parts) -> bool {
        object.annotations().get(ROTATE_ANNOTATION).is_some_and(|new| self.rotation.as_ref() != Some(new))
            || follow(&mut self.requests.clone(), parts) >= Request::Edit
    }

    pub fn failure(secret: &str) -> Failure {
        let message = format!(
            "Secret {secret} of the hub's namespace held its pinned values, and its sources now give others: \
             restore that Secret, or take the present values with `keyfleet rotate`"
        );
        Failure::new(REASON, message)
    }
}
