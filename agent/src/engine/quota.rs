//! Keeps the room in a full quota for an object that is being replaced.
//!
//! Kubernetes counts a quota again some time after a deletion, and then admits whichever create comes first. Were
//! that another of our objects, the replaced one would stay deleted.

use std::collections::BTreeSet;

use keyfleet_proto::v1::ObjectRef;
use keyfleet_runtime::{Cause, Refusal};

use crate::{
    Action,
    action::{Outcome, Step},
};

/// The objects for which room is kept.
#[derive(Default)]
pub struct Reservations(BTreeSet<ObjectRef>);

impl Reservations {
    pub fn has(&self, at: &ObjectRef) -> bool {
        self.0.contains(at)
    }

    /// Whether creating this object could take the room of another.
    pub fn excludes(&self, at: &ObjectRef) -> bool {
        let shares_quota = |other: &ObjectRef| {
            (&other.namespace, &other.group, &other.kind) == (&at.namespace, &at.group, &at.kind)
        };
        !self.has(at) && self.0.iter().any(shares_quota)
    }

    pub fn release(&mut self, at: &ObjectRef) {
        self.0.remove(at);
    }

    pub fn follow(&mut self, action: &Action, outcome: &Outcome) {
        match outcome {
            Err(refusal) if refusal.is_quota_full() => {
                self.0.extend(matches!(action.step, Step::Update(..)).then(|| action.at.clone()));
            }
            Err(Refusal { cause: Cause::Changed | Cause::Unavailable, .. }) => {}
            Ok(_) if !action.is_write() => {}
            // It is done, or it fails for a cause that must not hold up the others.
            _ => self.release(&action.at),
        }
    }
}
