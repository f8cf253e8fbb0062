//! When the records and the tombstone of a deleted resource may be erased.

use std::time::Duration;

use keyfleet_api::{placement::OnRemoval, records::Tombstone};
use keyfleet_proto::v1::ResourceRef;

use super::FreshRead;
use crate::{
    names::{Key, Name},
    state::{
        Fleet,
        hold_scope::HoldScope,
        removals::{Erasure, StoredTombstone},
    },
};

/// However soon its objects are gone, a resource that is put back within this time finds its records.
const RECORDS_LINGER: Duration = Duration::from_secs(15);

impl Fleet {
    pub fn set_tombstone(&mut self, resource: &ResourceRef, tombstone: Option<StoredTombstone>) {
        let key = self.resource_key(resource);
        match tombstone {
            Some(_) => self.removals.tombstoned.insert(key.clone()),
            None => self.removals.tombstoned.remove(&key),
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
        if self.removals.tombstoned.is_empty() {
            return Vec::new();
        }
        let unheard = Vec::from_iter(self.unheard_clusters());
        let spent = self.removals.tombstoned.iter().filter_map(|key| {
            let resource = self.resources.get(key)?;
            let stored = resource.tombstone.as_ref()?;
            let is_spent = match &resource.object {
                Some(object) => object.published.is_some() && !object.terminating,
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
    pub(crate) fn unheard_clusters(&self) -> impl Iterator<Item = &Name> {
        let members =
            self.clusters.iter().filter(|(name, it)| it.has_joined(name) || it.membership.is_some());
        members.filter(|(_, cluster)| !cluster.has_reported).map(|(name, _)| name)
    }

    /// The deleted resources whose objects are gone from every cluster, and whose records may still be there.
    pub(crate) fn erasable(&self) -> impl Iterator<Item = (&Key, &Erasure)> {
        let is_open = !self.removals.unerased.is_empty() && !self.removals_held();
        let is_open = is_open && self.unheard_clusters().next().is_none();
        self.removals.unerased.iter().take_while(move |_| is_open).filter(|(key, _)| self.is_gone(key))
    }

    fn is_gone(&self, key: &ResourceRef) -> bool {
        self.resources
            .get(key)
            .is_some_and(|resource| resource.object.is_none() && resource.targets.is_empty())
            && !self.holds.has(&HoldScope::Namespace(key.namespace.clone()))
    }

    fn has_lingered(&self, erasure: &Erasure) -> bool {
        self.now.instant >= erasure.since + RECORDS_LINGER
            && self.debounce.has_waited(erasure.since, self.now.instant)
    }

    /// The deleted resources whose records should be looked for now.
    pub fn due_erasures(&self) -> Vec<Key> {
        let due = self.erasable().filter(|(_, erasure)| !erasure.has_records || self.has_lingered(erasure));
        due.map(|(key, _)| key.clone()).collect()
    }

    /// For a resource that has records.
    pub fn may_erase(&mut self, key: &ResourceRef, found: &FreshRead) -> bool {
        self.removals.unerased.get_mut(key).into_iter().for_each(|erasure| erasure.has_records = true);
        let is_due = self.removals.unerased.get(key).is_some_and(|erasure| self.has_lingered(erasure));
        let is_gone = self.is_gone(key) && self.unheard_clusters().next().is_none();
        is_due && is_gone && !self.removals_held() && *found == FreshRead::Gone(self.tombstone(key))
    }

    pub fn note_erased(&mut self, key: &ResourceRef) {
        self.removals.unerased.remove(key);
    }
}
