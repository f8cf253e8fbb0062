//! The evidence that a removal needs, and the end of a tombstone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use keyfleet_api::{
    placement::{Labels, OnRemoval},
    records::Tombstone,
};
use keyfleet_proto::v1::ResourceRef;

use super::{
    Fleet, HoldScope, Key, Name, Version,
    loss::{Cause, Finding, Loss, STORES},
    resource::Record,
    succession::Candidates,
    target::Role,
};

/// However soon its objects are gone, a resource that is put back within this time finds its records.
const RECORDS_LINGER: Duration = Duration::from_secs(15);

/// A target that the caches say should go.
pub type Removal = (Key, Name);

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTombstone {
    pub tombstone: Tombstone,
    /// Of its ConfigMap.
    pub resource_version: String,
}

/// What the API server has of a resource.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Living(Version),
    /// Or being deleted.
    Gone(Option<StoredTombstone>),
}

#[derive(Default)]
pub struct Removals {
    /// Those of connected clusters that are neither held nor ordered.
    pub unchecked: BTreeSet<Removal>,
    pub entombed: BTreeSet<Key>,
    /// The deleted resources whose records may still be stored.
    unerased: BTreeMap<Key, Erasure>,
    pub candidates: BTreeMap<Key, Candidates>,
    pub succession_is_stale: bool,
}

struct Erasure {
    since: Instant,
    /// Whether it was found to have records. Most resources have none, and need not linger.
    has_records: bool,
}

impl Fleet {
    pub fn set_tombstone(&mut self, resource: &ResourceRef, tombstone: Option<StoredTombstone>) {
        let key = self.resource_key(resource);
        match tombstone {
            Some(_) => self.removals.entombed.insert(key.clone()),
            None => self.removals.entombed.remove(&key),
        };
        let resource = self.resources.get_or_add(&key, Default::default);
        if resource.tombstone != tombstone {
            // Objects that stay keep their values, which a new resource of this name must not replace.
            match tombstone.as_ref().map(|stored| &stored.tombstone) {
                Some(Tombstone { on_removal: OnRemoval::Delete, clusters: None, .. }) => self
                    .removals
                    .unerased
                    .insert(key.clone(), Erasure { since: self.now.instant, has_records: false }),
                _ => self.removals.unerased.remove(&key),
            };
        }
        resource.tombstone = tombstone;
        self.place(&key);
    }

    pub fn tombstone(&self, resource: &ResourceRef) -> Option<StoredTombstone> {
        self.resources.get(resource)?.tombstone.clone()
    }

    /// Takes the API server's answer to a request that began while `cached` was known, unless news came since.
    /// A watch that lists again never tells of a tombstone that came and went meanwhile.
    pub fn correct_tombstone(
        &mut self,
        resource: &ResourceRef,
        cached: &StoredTombstone,
        stored: Option<StoredTombstone>,
    ) {
        if stored.as_ref() != Some(cached) && self.tombstone(resource).as_ref() == Some(cached) {
            self.set_tombstone(resource, stored);
        }
    }

    /// The tombstones that no cluster needs any more, and those of resources that live again.
    pub fn spent_tombstones(&self) -> Vec<StoredTombstone> {
        if self.removals.entombed.is_empty() {
            return Vec::new();
        }
        let unheard = Vec::from_iter(self.unheard_clusters());
        let spent = self.removals.entombed.iter().filter_map(|key| {
            let resource = self.resources.get(key)?;
            let stored = resource.tombstone.as_ref()?;
            let is_spent = match &resource.record {
                Some(record) => record.published.is_some() && !record.terminating,
                None if self.removals.unerased.contains_key(key) => false,
                None => !resource
                    .targets
                    .keys()
                    .chain(unheard.iter().copied())
                    .any(|name| stored.tombstone.covers(name)),
            };
            is_spent.then(|| stored.clone())
        });
        spent.collect()
    }

    /// An enrolment counts without its `WorkloadCluster`, which a restore may bring back later.
    pub(super) fn unheard_clusters(&self) -> impl Iterator<Item = &Name> {
        let members =
            self.clusters.iter().filter(|(name, it)| it.has_joined(name) || it.membership.is_some());
        members.filter(|(_, cluster)| !cluster.surveyed).map(|(name, _)| name)
    }

    /// Whether the mere passing of time may start a hold, or make a removal or an erasure due.
    pub fn removals_are_waiting(&self) -> bool {
        !self.gate.is_informed()
            || self.losses.have_changed
            || self.losses.unjudged_since.is_some()
            || !self.removals.unchecked.is_empty()
            || self.erasable().next().is_some()
            || !self.removals.candidates.is_empty()
    }

    /// The removals to give to [`check_removal`](Self::check_removal), with what is read after this call.
    pub fn due_removals(&mut self) -> BTreeSet<Removal> {
        self.review_succession();
        self.review_holds();
        self.hold_for_successors();
        self.removals.unchecked.iter().filter(|removal| self.may_remove(removal)).cloned().collect()
    }

    fn may_remove(&self, removal @ (key, name): &Removal) -> bool {
        let Some(Loss { finding, since, hold: None, is_judged, .. }) = self.losses.pending(removal) else {
            return false;
        };
        let has_passed = || {
            *is_judged
                && self.gate.has_waited(*since, self.now.instant)
                && self.awaited_successor(key, name).is_none()
        };
        self.gate.has_begun() && !self.removals_held() && (finding.is_approved || has_passed())
    }

    /// A successor that does not come must not delay a deletion for good, so someone is asked to decide.
    fn hold_for_successors(&mut self) {
        let now = self.now.instant;
        let stuck = self.removals.unchecked.iter().filter_map(|removal @ (key, name)| {
            let successor = self.awaited_successor(key, name)?;
            let loss = self.losses.pending(removal).filter(|loss| !loss.finding.is_approved)?;
            self.gate.is_overdue(loss.since, now).then(|| (removal.clone(), successor.clone()))
        });
        for (removal, successor) in Vec::from_iter(stuck) {
            let scope = HoldScope::Resource(removal.0.clone());
            let cause = format!(
                "it was deleted, and {} has the same target but has not taken it over",
                successor.name
            );
            self.assign(&removal, scope.clone());
            self.hold(scope, cause);
        }
    }

    /// The deleted resources whose objects are gone from every cluster, and whose records may still be there.
    fn erasable(&self) -> impl Iterator<Item = (&Key, &Erasure)> {
        let is_open = !self.removals.unerased.is_empty() && !self.removals_held();
        let is_open = is_open && self.unheard_clusters().next().is_none();
        self.removals.unerased.iter().take_while(move |_| is_open).filter(|(key, _)| self.is_gone(key))
    }

    fn is_gone(&self, key: &ResourceRef) -> bool {
        self.resources
            .get(key)
            .is_some_and(|resource| resource.record.is_none() && resource.targets.is_empty())
            && !self.holds.has(&HoldScope::Namespace(key.namespace.clone()))
    }

    fn has_lingered(&self, erasure: &Erasure) -> bool {
        self.now.instant >= erasure.since + RECORDS_LINGER
            && self.gate.has_waited(erasure.since, self.now.instant)
    }

    /// The deleted resources whose records should be looked for now.
    pub fn due_erasures(&self) -> Vec<Key> {
        let due = self.erasable().filter(|(_, erasure)| !erasure.has_records || self.has_lingered(erasure));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// For a resource that has records.
    pub fn may_erase(&mut self, key: &ResourceRef, found: &Found) -> bool {
        self.removals.unerased.get_mut(key).into_iter().for_each(|erasure| erasure.has_records = true);
        let is_due = self.removals.unerased.get(key).is_some_and(|erasure| self.has_lingered(erasure));
        let is_gone = self.is_gone(key) && self.unheard_clusters().next().is_none();
        is_due && is_gone && !self.removals_held() && *found == Found::Gone(self.tombstone(key))
    }

    pub fn note_erased(&mut self, key: &ResourceRef) {
        self.removals.unerased.remove(key);
    }

    /// Whether a resource that is being deleted may take back what it pushed to stores. If not, status says so.
    pub fn ask_to_withdraw(&mut self, resource: &ResourceRef) -> bool {
        let Some((key, resource)) = self.resources.get_key_value(resource) else { return false };
        let Some(record) = resource.record.as_ref().filter(|record| record.terminating) else { return false };
        let cause = if record.is_unwatched { Cause::UnwatchedDeletion } else { Cause::Deletion };
        let (is_approved, is_witnessed) = (resource.has_approved(cause), self.gate.is_informed());
        let finding = Finding { cause, deletes: true, is_witnessed, is_hearsay: false, is_approved };
        let removal @ (key, _) = &(key.clone(), Name::from(STORES));
        if self.losses.note(removal, finding, self.now.instant).1 {
            self.gate.latest_loss = Some(self.now.instant);
            self.chores.notify_one();
        }
        let may = self.may_remove(removal);
        if may {
            self.note_order(removal, "what was pushed is deleted");
        }
        let record = self.resources.get_mut(key).and_then(|resource| resource.record.as_mut());
        if let Some(record) = record.filter(|record| record.awaits_withdrawal == may) {
            record.awaits_withdrawal = !may;
            self.touch(key);
        }
        may
    }

    /// Says that no hub saw the resource's deletion begin.
    pub fn note_unwatched_deletion(&mut self, key: &ResourceRef, uid: &str) {
        self.record(key, uid).into_iter().for_each(|record| record.is_unwatched = true);
    }

    /// Says why what a deleted resource pushed to stores stays, if a hold is the cause.
    pub fn hold_on_withdrawal(&self, resource: &ResourceRef) -> Option<String> {
        let hold = self.describe_hold(&(self.resources.get_key_value(resource)?.0.clone(), STORES.into()))?;
        Some(format!("what it pushed to stores stays: {hold}"))
    }

    fn note_order(&mut self, removal @ (key, name): &Removal, what: &str) {
        let Some(loss) = self.losses.all.get_mut(removal) else { return };
        if !std::mem::replace(&mut loss.was_ordered, true) && !what.is_empty() {
            self.events.removal(key, name, &format!("{what}, as {}", loss.finding.cause.describe()));
        }
    }

    /// Orders a removal if the caches agree with the API server on the resource or its tombstone, and on the
    /// cluster's labels. Two watches can lag by different amounts, and so show a state that never was.
    ///
    /// False means that it is not ordered.
    pub fn check_removal(&mut self, removal @ (key, name): &Removal, found: &Found, labels: &Labels) -> bool {
        // More may have been lost while the API server was asked.
        if !self.removals.unchecked.contains(removal) || !self.may_remove(removal) {
            return false;
        }
        let (Some(resource), Some(cluster)) = (self.resources.get_mut(key), self.clusters.get(name)) else {
            return false;
        };
        let cached = match &resource.record {
            Some(Record { uid, .. }) => Found::Living(Version {
                uid: uid.clone(),
                generation: resource.generation().unwrap_or_default(),
            }),
            None => Found::Gone(resource.tombstone.clone()),
        };
        if cached != *found || cluster.facts().is_none_or(|facts| facts.labels != *labels) {
            return false;
        }
        let Some(target) = resource.targets.get_mut(name) else { return false };
        target.set_ordered(true);
        let what = match target.role {
            Role::Unplaced { .. } if !target.holds => "",
            Role::Unplaced { on_removal: OnRemoval::Delete, .. } => "its objects are deleted",
            Role::Unplaced { .. } => "its objects are released",
            _ => "what it no longer yields is removed",
        };
        self.note_order(removal, what);
        self.decide(key, name);
        true
    }
}
