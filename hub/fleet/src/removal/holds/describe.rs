//! The words for a hold, and which hold stops a removal.

use keyfleet_api::placement::OnRemoval;
use keyfleet_proto::{Reason, v1::RemovalHold};

use crate::{
    names::Removal,
    state::{Fleet, hold_scope::HoldScope, holds::Hold},
};

impl Hold {
    pub(crate) fn describe(&self, scope: &HoldScope) -> String {
        scope.describe_hold(&self.cause)
    }
}

impl HoldScope {
    pub fn describe_hold(&self, cause: &str) -> String {
        format!("removals are held for {self}: {cause}; undo that, or run `{}`", self.command())
    }

    /// Without an id and a time, which a hold has only once it has begun.
    pub(crate) fn hold_message(&self, cause: &str) -> RemovalHold {
        RemovalHold {
            reason: Reason::RemovalHeld.into(),
            message: self.describe_hold(cause),
            scope: self.kind().into(),
            subject: self.subject(),
            ..RemovalHold::default()
        }
    }
}

impl Fleet {
    /// Its own hold first, and then the one on the fleet, which stops every removal.
    pub fn holds_on(&self, removal: &Removal) -> impl Iterator<Item = (&HoldScope, &Hold)> {
        let own = self.losses.pending(removal).and_then(|loss| loss.hold.as_ref());
        let scopes = own.filter(|own| **own != HoldScope::Fleet).into_iter().chain([&HoldScope::Fleet]);
        scopes.filter_map(|scope| self.holds.current.get_key_value(scope))
    }

    pub(crate) fn hold_ids(&self, removal: &Removal) -> Vec<String> {
        self.holds_on(removal).map(|(_, hold)| hold.id.clone()).collect()
    }

    /// The hold on an edit whose approval would also take the resource from a cluster of a later wave.
    pub(crate) fn hold_on_later_wave(&self, (key, name): &Removal) -> Option<String> {
        let hold = self.holds.current.get(&HoldScope::Resource(key.clone()))?;
        let (resource, cluster) = (self.resources.get(key)?, self.clusters.get(name)?);
        let (goal, target) = (resource.published()?.policy()?, resource.targets.get(name)?);
        let would_go = !goal.places(name, cluster.facts()) && goal.placement.on_removal == OnRemoval::Delete;
        (would_go && target.is_behind && target.may_hold(cluster)).then(|| hold.id.clone())
    }

    /// `None` unless a hold stops the removal.
    pub(crate) fn describe_hold(&self, removal: &Removal) -> Option<String> {
        self.holds_on(removal).next().map(|(scope, hold)| hold.describe(scope))
    }
}
