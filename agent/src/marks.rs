//! The label and annotations by which an agent finds its objects again, and knows whose they are.

use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

/// The label that puts an object in the agent's watch.
pub const MANAGED: &str = "keyfleet.io/managed";
pub const MANAGED_SELECTOR: &str = "keyfleet.io/managed=true";

const OWNER: &str = "keyfleet.io/owner";
const REVISION: &str = "keyfleet.io/revision";
/// A management cluster can also be a workload cluster, and then has two agents.
const AGENT: &str = "keyfleet.io/agent";
/// Tools such as reflector copy marks along with the object. A copy is not ours to delete.
const OBJECT: &str = "keyfleet.io/object";

/// Says that a resource delivered an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub owner: ResourceRef,
    pub revision: String,
    pub agent: String,
}

impl Mark {
    pub fn read(object: &Value, at: &ObjectRef) -> Option<Self> {
        let annotation = |name| object["metadata"]["annotations"][name].as_str();
        if annotation(OBJECT)? != location(at) {
            return None;
        }
        Some(Self {
            owner: ResourceRef::parse(annotation(OWNER)?)?,
            revision: annotation(REVISION).unwrap_or_default().to_owned(),
            agent: annotation(AGENT)?.to_owned(),
        })
    }

    /// The metadata that carries this mark.
    pub fn to_metadata(&self, at: &ObjectRef) -> Value {
        json!({
            "labels": {MANAGED: "true"},
            "annotations": {
                OWNER: self.owner.to_string(),
                REVISION: self.revision,
                AGENT: self.agent,
                OBJECT: location(at),
            },
        })
    }
}

fn location(at: &ObjectRef) -> String {
    format!("{}/{}", at.namespace, at.name)
}

/// The field manager of a resource's writes. A name in full could pass the limit of 128 bytes.
pub(crate) fn field_manager(owner: &ResourceRef) -> String {
    format!("keyfleet/{:.16}", hex::encode(digest(&SHA256, owner.to_string().as_bytes())))
}

/// The merge patch that takes an object out of the agent's care. Its annotations stay, so that the same
/// resource may take it back.
pub(crate) fn release_patch() -> Value {
    json!({"metadata": {"labels": {MANAGED: null}}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_where_it_was_written_and_nowhere_else() {
        let metadata = json!({
            "labels": {"keyfleet.io/managed": "true"},
            "annotations": {
                "keyfleet.io/owner": "ExternalSecret/apps/db",
                "keyfleet.io/revision": "r1",
                "keyfleet.io/agent": "agent/keyfleet-system",
                "keyfleet.io/object": "apps/db",
            },
        });
        let object = json!({"metadata": metadata});
        let at = ObjectRef { namespace: "apps".into(), name: "db".into(), ..Default::default() };
        let mark = Mark::read(&object, &at).unwrap();
        assert_eq!(mark.to_metadata(&at), metadata);
        assert_eq!(field_manager(&mark.owner), "keyfleet/1b27ee17d213229e");
        assert_eq!(Mark::read(&object, &ObjectRef { namespace: "copy".into(), ..at }), None);
    }
}
