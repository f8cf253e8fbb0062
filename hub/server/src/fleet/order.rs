//! Directives, made once and shared among the sessions that send them.

use std::sync::Arc;

use keyfleet_proto::v1::{Directive, Disposal, Lineage, Object, ResourceRef, Verb};
use prost::Message;

use crate::hashing::{Hash, HashKey};

pub struct Order {
    pub revision: Hash,
    /// Like the revision, but the same whether or not workloads are awaited.
    pub content: Hash,
    verb: Verb,
    pub disposal: Disposal,
    pub objects: Vec<Object>,
}

impl Order {
    pub fn apply(
        key: &HashKey,
        owner: &ResourceRef,
        mut objects: Vec<Object>,
        disposal: Disposal,
        awaits_workloads: bool,
    ) -> Arc<Self> {
        // An object's revision stands for its manifest.
        let outline = objects.iter().map(|object| {
            // A new version of a record is no news to an agent, unless it lets the agent replace more.
            let replacing = object.lineages.iter().filter(|lineage| lineage.replaces_before > 0);
            let lineages =
                replacing.map(|it| Lineage { replaces_before: it.replaces_before, ..Lineage::default() });
            Object { manifest: Default::default(), lineages: lineages.collect(), ..object.clone() }
        });
        let outline =
            Directive { objects: outline.collect(), disposal: disposal.into(), ..Default::default() };
        let content = key.hash("directive", owner, &[&outline.encode_to_vec()]);
        let restarts = objects.iter_mut().filter_map(|object| object.restart.as_mut());
        let awaited = restarts.filter(|_| awaits_workloads).map(|restart| restart.awaited = true).count();
        let revision = if awaited > 0 { key.hash("awaited", owner, &[&content]) } else { content };
        Arc::new(Self { revision, content, verb: Verb::Apply, disposal, objects })
    }

    pub fn directive(&self, owner: &ResourceRef) -> Directive {
        Directive {
            resource: Some(owner.clone()),
            revision: self.revision.to_vec(),
            verb: self.verb.into(),
            objects: self.objects.clone(),
            disposal: self.disposal.into(),
            ..Directive::default()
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
        let order = |number, verb, disposal| Order {
            revision: [number; 16],
            content: [number; 16],
            verb,
            disposal,
            objects: Vec::new(),
        };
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
