//! The evidence that a removal needs, and the end of a tombstone.

use std::{collections::BTreeSet, mem};

use keyfleet_api::{placement::Labels, records::Tombstone};
use keyfleet_proto::v1::ResourceRef;

use super::{Fleet, Key, Name, Version, target::Role};

/// A target that the caches say should go.
pub type Removal = (Key, Name);

#[derive(Clone, Debug, PartialEq)]
pub struct StoredTombstone {
    pub tombstone: Tombstone,
    /// Of its ConfigMap.
    pub resource_version: String,
}

#[derive(Default)]
pub struct Removals {
    pub unchecked: BTreeSet<Removal>,
    entombed: BTreeSet<Key>,
}

impl Fleet {
    pub fn set_tombstone(&mut self, resource: &ResourceRef, tombstone: Option<StoredTombstone>) {
        let key = self.resource_key(resource);
        match tombstone {
            Some(_) => self.removals.entombed.insert(key.clone()),
            None => self.removals.entombed.remove(&key),
        };
        self.resources.entry(key.clone()).or_default().tombstone = tombstone;
        self.place(&key);
    }

    pub fn tombstone(&self, resource: &ResourceRef) -> Option<StoredTombstone> {
        self.resources.get(resource)?.tombstone.clone()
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

    /// The removals to give to [`check_removal`](Self::check_removal), with what is read after this call.
    pub fn take_unchecked_removals(&mut self) -> BTreeSet<Removal> {
        mem::take(&mut self.removals.unchecked)
    }

    /// Orders a removal if the caches agree with the API server on the resource and the cluster's labels.
    /// Two watches can lag by different amounts, and so show a state that never was.
    ///
    /// `version` is `None` for a resource that is gone or being deleted. False means: check again later.
    pub fn check_removal(
        &mut self,
        (key, name): &Removal,
        version: Option<&Version>,
        labels: &Labels,
    ) -> bool {
        let (Some(resource), Some(cluster)) = (self.resources.get_mut(key), self.clusters.get(name)) else {
            return true;
        };
        let cached = resource.record.as_ref().map(|record| {
            let generation =
                record.published.as_ref().map_or(0, |published| published.publication.version.generation);
            Version { uid: record.uid.clone(), generation }
        });
        let Some(Role::Unplaced { checked, .. }) =
            resource.targets.get_mut(name).map(|target| &mut target.role)
        else {
            return true;
        };
        if cached.as_ref() != version
            || cluster.record.as_ref().is_none_or(|record| record.facts.labels != *labels)
        {
            return false;
        }
        *checked = true;
        self.decide(key, name);
        true
    }
}
