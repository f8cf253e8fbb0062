//! What the engine and the [`Restarter`](crate::Restarter) tell each other.

use std::mem;

use keyfleet_proto::v1::{ObjectRef, Problem, ResourceRef};

use super::{Engine, Link};
use crate::restart::Wish;

impl Engine {
    pub(crate) fn is_paused(&self) -> bool {
        self.paused
    }

    /// True once after each change that the restarter may have to act on.
    pub(crate) fn has_restart_news(&mut self) -> bool {
        mem::take(&mut self.restart_news)
    }

    /// No report tells of these objects until they are judged.
    pub(crate) fn take_wishes(&mut self) -> Vec<Wish> {
        mem::take(&mut self.wishes)
    }

    pub(crate) fn still_wishes(&self, Wish { at, owner, restart, .. }: &Wish) -> bool {
        let desired = self.slots.get(at).and_then(|slot| slot.desired(owner));
        desired.is_some_and(|desired| desired.restart.as_ref() == Some(restart))
    }

    pub(crate) fn judge_restart(&mut self, wish: &Wish, problem: Option<Problem>) {
        let claim = self.slots.get_mut(&wish.at).and_then(|slot| slot.claim_mut(&wish.owner));
        if claim.is_some_and(|claim| claim.judge_restart(&wish.restart, problem)) {
            self.enqueue(&wish.at);
        }
    }

    /// False only if the object is gone, or its resource is known to ask for no restarts.
    pub(crate) fn may_restart_for(&self, owner: &ResourceRef, at: &ObjectRef) -> bool {
        let desired = self.slots.get(at).and_then(|slot| slot.desired(owner));
        !matches!(self.link, Link::Complete)
            || (self.resources.get(owner).is_some_and(|resource| resource.has(at))
                && desired.is_none_or(|desired| desired.restart.is_some()))
    }
}
