//! Directives, made once and shared among the sessions that send them.

use std::sync::Arc;

use keyfleet_proto::v1::{Directive, Disposal, Object, ResourceRef, Verb};
use prost::Message;

use crate::hashing::{Hash, HashKey};

pub struct Order {
    pub revision: Hash,
    verb: Verb,
    disposal: Disposal,
    pub objects: Vec<Object>,
}

impl Order {
    pub fn apply(key: &HashKey, owner: &ResourceRef, objects: Vec<Object>, disposal: Disposal) -> Arc<Self> {
        // An object's revision stands for its manifest.
        let outline = objects.iter().map(|object| Object { manifest: Default::default(), ..object.clone() });
        let outline =
            Directive { objects: outline.collect(), disposal: disposal.into(), ..Default::default() };
        let revision = key.hash("directive", owner, &[&outline.encode_to_vec()]);
        Arc::new(Self { revision, verb: Verb::Apply, disposal, objects })
    }

    pub fn directive(&self, owner: &ResourceRef) -> Directive {
        Directive {
            resource: Some(owner.clone()),
            revision: self.revision.to_vec(),
            verb: self.verb.into(),
            objects: self.objects.clone(),
            disposal: self.disposal.into(),
        }
    }
}

/// The orders that are the same for every resource.
pub struct Orders {
    pub keep: Order,
    pub leave: Order,
    pub delete: Order,
    pub release: Order,
}

impl Orders {
    pub fn new() -> Self {
        let order =
            |number, verb, disposal| Order { revision: [number; 16], verb, disposal, objects: Vec::new() };
        Self {
            keep: order(1, Verb::Keep, Disposal::Unspecified),
            leave: order(2, Verb::Leave, Disposal::Unspecified),
            delete: order(3, Verb::Apply, Disposal::Delete),
            release: order(4, Verb::Apply, Disposal::Release),
        }
    }

    pub fn is_removal(&self, revision: Hash) -> bool {
        revision == self.delete.revision || revision == self.release.revision
    }

    /// Whether an agent forgets the order once it has no object of the resource.
    pub fn is_parting(&self, revision: Hash) -> bool {
        revision == self.leave.revision || self.is_removal(revision)
    }
}
