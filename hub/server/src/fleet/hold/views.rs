//! What status, the Fleet API and metrics show of holds.

use std::time::SystemTime;

use keyfleet_api::{placement::OnRemoval, records};
use keyfleet_proto::v1::{self, RemovalHold, Summary};

use super::{Hold, HoldScope};
use crate::fleet::{Fleet, Scope, removal::Removal};

const MAX_LISTED: usize = 100;

impl Hold {
    pub(super) fn describe(&self, scope: &HoldScope) -> String {
        scope.describe_hold(&self.cause)
    }

    fn to_message(&self, scope: &HoldScope) -> RemovalHold {
        let since = Some(SystemTime::from(self.since).into());
        RemovalHold { id: self.id.clone(), since, ..scope.hold_message(&self.cause) }
    }
}

impl HoldScope {
    fn describe_hold(&self, cause: &str) -> String {
        format!("removals are held for {self}: {cause}; undo that, or run `{}`", self.command())
    }

    /// Without an id and a time, which a hold has only once it has begun.
    pub(in crate::fleet) fn hold_message(&self, cause: &str) -> RemovalHold {
        RemovalHold {
            reason: records::Hold::REASON.to_owned(),
            message: self.describe_hold(cause),
            scope: self.kind().into(),
            subject: self.subject(),
            ..RemovalHold::default()
        }
    }

    /// Whether the caller may see its hold, and whether that also passes the filter.
    fn shows_in(&self, view: &Scope) -> (bool, bool) {
        let is_there =
            |namespace: &str| namespace.is_empty() || [namespace, ""].contains(&&*view.filter.namespace);
        match self {
            Self::Fleet => (true, true),
            Self::Namespace(name) => (view.sees_namespace(name), is_there(name)),
            Self::Store(store) => (view.sees(store), is_there(&store.namespace)),
            Self::Cluster(name) => (view.sees_clusters, [&**name, ""].contains(&&*view.filter.cluster)),
            Self::Resource(key) => (view.sees(key), view.includes(key)),
        }
    }
}

impl Fleet {
    pub(in crate::fleet) fn summarise_holds(&self, view: &Scope) -> Summary {
        let visible = Vec::from_iter(self.holds.current.iter().filter(|(scope, _)| scope.shows_in(view).0));
        let chosen = || visible.iter().filter(|(scope, _)| scope.shows_in(view).1);
        let removal_hold = match &visible[..] {
            [] => None,
            [(scope, only)] => Some(only.to_message(scope)),
            [(scope, first), others @ ..] => Some(RemovalHold {
                id: self.joint_id(visible.iter().map(|(_, hold)| *hold)),
                message: format!(
                    "{} ({} more: `keyfleet approve` lists all holds)",
                    first.describe(scope),
                    others.len()
                ),
                scope: v1::HoldScope::Unspecified.into(),
                subject: None,
                ..first.to_message(scope)
            }),
        };
        Summary {
            removal_hold,
            holds: chosen().take(MAX_LISTED).map(|(scope, hold)| hold.to_message(scope)).collect(),
            hold_count: chosen().count().try_into().unwrap_or(u32::MAX),
            ..Summary::default()
        }
    }

    pub fn count_holds(&self, kind: v1::HoldScope) -> u32 {
        self.holds.current.keys().map(|scope| u32::from(scope.kind() == kind)).sum()
    }

    /// Its own hold first, and then the one on the fleet, which stops every removal.
    fn holds_on(&self, removal: &Removal) -> impl Iterator<Item = (&HoldScope, &Hold)> {
        let own = self.losses.pending(removal).and_then(|loss| loss.hold.as_ref());
        let scopes = own.filter(|own| **own != HoldScope::Fleet).into_iter().chain([&HoldScope::Fleet]);
        scopes.filter_map(|scope| self.holds.current.get_key_value(scope))
    }

    pub(in crate::fleet) fn hold_ids(&self, removal: &Removal) -> Vec<String> {
        self.holds_on(removal).map(|(_, hold)| hold.id.clone()).collect()
    }

    /// The hold on an edit whose approval would also take the resource from a cluster of a later wave.
    pub(in crate::fleet) fn hold_on_later_wave(&self, (key, name): &Removal) -> Option<String> {
        let hold = self.holds.current.get(&HoldScope::Resource(key.clone()))?;
        let (resource, cluster) = (self.resources.get(key)?, self.clusters.get(name)?);
        let (goal, target) = (resource.published()?.terms()?, resource.targets.get(name)?);
        let would_go = !goal.places(name, cluster.facts()) && goal.placement.on_removal == OnRemoval::Delete;
        (would_go && target.is_behind && target.may_hold(cluster)).then(|| hold.id.clone())
    }

    /// `None` unless a hold stops the removal.
    pub(in crate::fleet) fn describe_hold(&self, removal: &Removal) -> Option<String> {
        self.holds_on(removal).next().map(|(scope, hold)| hold.describe(scope))
    }
}
