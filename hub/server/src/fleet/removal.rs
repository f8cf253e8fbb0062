//! The evidence that a removal needs, and the end of a tombstone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use keyfleet_api::{
    placement::{Labels, OnRemoval},
    records::Tombstone,
};
use keyfleet_proto::v1::ResourceRef;

use super::{Fleet, Key, Name, Version, resource::Record, target::Role};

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
    /// Those of connected clusters that are not ordered yet, and since when each has waited.
    pub unchecked: BTreeMap<Removal, Instant>,
    entombed: BTreeSet<Key>,
    /// The deleted resources whose generated values may still be stored, and since when.
    unerased: BTreeMap<Key, Instant>,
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
                Some(Tombstone { on_removal: OnRemoval::Delete, clusters: None, .. }) => {
                    self.removals.unerased.insert(key.clone(), self.now.instant)
                }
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
        // An enrolment counts without its `WorkloadCluster`, which a restore may bring back later.
        let unheard = self.clusters.iter().filter(|(name, cluster)| {
            (cluster.has_joined(name) || cluster.membership.is_some()) && !cluster.surveyed
        });
        let unheard: Vec<_> = unheard.map(|(name, _)| name).collect();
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

    /// Whether the mere passing of time may make a removal or an erasure due.
    pub fn removals_are_waiting(&self) -> bool {
        let Removals { unchecked, unerased, .. } = &self.removals;
        !self.gate.is_informed() || !(self.removals_held() || (unchecked.is_empty() && unerased.is_empty()))
    }

    /// The removals to give to [`check_removal`](Self::check_removal), with what is read after this call.
    pub fn due_removals(&mut self) -> BTreeSet<Removal> {
        self.review_what_is_known();
        let waiting = self.removals.unchecked.iter().take_while(|_| !self.removals_held());
        waiting.filter(|(_, since)| self.may_remove(**since)).map(|(removal, _)| removal.clone()).collect()
    }

    /// The deleted resources whose generated values should be erased now.
    pub fn due_erasures(&self) -> Vec<Key> {
        self.removals.unerased.keys().filter(|key| self.is_erasure_due(key)).cloned().collect()
    }

    pub fn may_erase(&self, key: &ResourceRef, found: &Found) -> bool {
        self.is_erasure_due(key) && *found == Found::Gone(self.tombstone(key))
    }

    fn is_erasure_due(&self, key: &ResourceRef) -> bool {
        self.resources.get(key).is_some_and(|resource| resource.record.is_none())
            && self.removals.unerased.get(key).is_some_and(|since| self.may_remove(*since))
    }

    pub fn note_erased(&mut self, key: &ResourceRef) {
        self.removals.unerased.remove(key);
    }

    /// Whether a resource that is being deleted may take back what it pushed to stores. If not, status says so.
    pub fn ask_to_withdraw(&mut self, resource: &ResourceRef) -> bool {
        let deleted = self.resources.get(resource).and_then(|resource| resource.deleted);
        let may = deleted.is_some_and(|since| self.may_remove(since));
        let record = self.resources.get_mut(resource).and_then(|resource| resource.record.as_mut());
        if let Some(record) = record.filter(|record| record.awaits_withdrawal == may) {
            record.awaits_withdrawal = !may;
            let key = self.resource_key(resource);
            self.touch(&key);
        }
        may
    }

    /// Orders a removal if the caches agree with the API server on the resource or its tombstone, and on the
    /// cluster's labels. Two watches can lag by different amounts, and so show a state that never was.
    ///
    /// False means that it is not ordered.
    pub fn check_removal(&mut self, removal @ (key, name): &Removal, found: &Found, labels: &Labels) -> bool {
        // More may have been lost while the API server was asked.
        if !self.removals.unchecked.get(removal).is_some_and(|since| self.may_remove(*since)) {
            return false;
        }
        let (Some(resource), Some(cluster)) = (self.resources.get_mut(key), self.clusters.get(name)) else {
            return false;
        };
        let cached = match &resource.record {
            Some(Record { uid, published, .. }) => {
                let generation = published.as_ref().map_or(0, |it| it.publication.version.generation);
                Found::Living(Version { uid: uid.clone(), generation })
            }
            None => Found::Gone(resource.tombstone.clone()),
        };
        let Some(Role::Unplaced { checked, .. }) =
            resource.targets.get_mut(name).map(|target| &mut target.role)
        else {
            return false;
        };
        if cached != *found || cluster.record.as_ref().is_none_or(|record| record.facts.labels != *labels) {
            return false;
        }
        *checked = true;
        self.removals.unchecked.remove(removal);
        self.decide(key, name);
        true
    }
}
