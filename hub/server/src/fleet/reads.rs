//! Which resources read each store, and whether it is still the store that they read before.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Instant,
};

use keyfleet_api::records::StoreInstances;
use keyfleet_proto::v1::{ResourceRef, State};

use super::{Failure, Fleet, Key, hold::FEW, loss::Cause, resource::Resource};

/// Beyond this many, the record drops the instances that nothing reads.
const MAX_INSTANCES: usize = 5000;

/// What a resource's last refresh found in one store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreRead {
    pub store: ResourceRef,
    /// Whether a key that is absent from the store would remove something.
    pub follows_absence: bool,
    pub has_absence: bool,
    /// Whether it has a `find`, from whose result a key goes without being absent.
    pub has_find: bool,
    /// Set by the fleet where a `find` reads a store that was made anew, until no cluster has lost a key by that.
    pub may_miss_keys: bool,
    /// Hashes of each place that was read, such as a Vault mount, and of the id that it has now.
    pub instances: Vec<(String, String)>,
}

impl StoreRead {
    pub(super) fn lacks_keys(&self) -> bool {
        self.has_absence || self.may_miss_keys
    }
}

#[derive(Default)]
pub struct Reads {
    /// The id that each place had when its keys were last there, or when their removal was approved.
    instances: BTreeMap<String, String>,
    stored: StoreInstances,
    /// When the readers of each store were last asked to read again.
    asked: BTreeMap<ResourceRef, Instant>,
    to_ask: Vec<ResourceRef>,
}

impl Fleet {
    /// Comes before the publication of what was read.
    pub fn set_reads(&mut self, key: &ResourceRef, uid: &str, mut reads: Vec<StoreRead>) {
        reads.iter_mut().for_each(|read| read.may_miss_keys = read.has_find && self.is_of_new_instance(read));
        let Some(record) = self.record(key, uid).filter(|record| record.reads != reads) else { return };
        (record.reads, record.reads_are_published) = (reads.clone(), false);
        self.learn_instances(&reads);
    }

    /// Only the agents know which keys a `find` gave before. Once all have confirmed, it misses none.
    pub(super) fn accept_finds(&mut self, key: &ResourceRef) -> Option<()> {
        let Resource { record, counts, .. } = self.resources.get_mut(key)?;
        let record = record.as_mut().filter(|it| it.reads.iter().any(|read| read.may_miss_keys))?;
        if record.reads_are_published
            && counts.total() == counts.of(State::Synced)
            && counts.of(State::RemovalHeld) == 0
        {
            record.reads.iter_mut().for_each(|read| read.may_miss_keys = false);
            let reads = record.reads.clone();
            self.learn_instances(&reads);
        }
        Some(())
    }

    fn is_of_new_instance(&self, read: &StoreRead) -> bool {
        read.instances
            .iter()
            .any(|(place, id)| self.reads.instances.get(place).is_some_and(|known| known != id))
    }

    fn learn_instances(&mut self, reads: &[StoreRead]) {
        for read in reads {
            for (place, id) in &read.instances {
                // A store that was made anew counts as the same once it has all the keys again.
                let is_refilled = || {
                    self.readers(&read.store).all(|(_, _, other)| {
                        let mut there =
                            other.instances.iter().filter(|(other_place, _)| other_place == place);
                        there.all(|(_, other_id)| other_id == id && !other.lacks_keys())
                    })
                };
                if self.reads.instances.get(place).is_none_or(|known| known != id && is_refilled()) {
                    self.reads.instances.insert(place.clone(), id.clone());
                    self.holds.chore_due.notify_one();
                }
            }
        }
    }

    pub(super) fn readers<'a>(
        &'a self,
        store: &'a ResourceRef,
    ) -> impl Iterator<Item = (&'a Key, &'a Resource, &'a StoreRead)> {
        self.resources.iter().filter(|(_, resource)| resource.is_living()).filter_map(
            move |(key, resource)| {
                Some((
                    key,
                    resource,
                    resource.record.as_ref()?.reads.iter().find(|read| read.store == *store)?,
                ))
            },
        )
    }

    pub(super) fn stores_lacking_keys(&self, key: &Key) -> impl Iterator<Item = &ResourceRef> {
        let reads =
            self.resources.get(key).and_then(|it| it.record.as_ref()).into_iter().flat_map(|it| &it.reads);
        reads.filter(|read| read.lacks_keys()).map(|read| &read.store)
    }

    pub(super) fn lacks_keys(&self, store: &ResourceRef) -> bool {
        self.readers(store)
            .any(|(_, _, read)| read.may_miss_keys || (read.has_absence && read.follows_absence))
    }

    pub(super) fn is_replaced(&self, store: &ResourceRef) -> bool {
        self.readers(store).any(|(_, _, read)| read.lacks_keys() && self.is_of_new_instance(read))
    }

    pub(super) fn accept_instances(&mut self, store: &ResourceRef) {
        let lacking = self.readers(store).filter(|(_, _, read)| read.lacks_keys());
        let instances = Vec::from_iter(lacking.flat_map(|(_, _, read)| read.instances.clone()));
        self.reads.instances.extend(instances);
    }

    /// Resources refresh at times of their own. An emptied store would look like one deleted key after another,
    /// unless the first absence made all its readers look.
    pub(super) fn read_suspect_stores(&mut self) {
        let now = self.now.instant;
        let open = self.losses.all.iter().filter(|(_, loss)| {
            loss.finding.cause == Cause::Absence && loss.counts() && !loss.is_judged && loss.hold.is_none()
        });
        let mut oldest = BTreeMap::new();
        for ((key, _), loss) in open {
            for store in self.stores_lacking_keys(key) {
                let since = oldest.entry(store.clone()).or_insert(loss.since);
                *since = loss.since.min(*since);
            }
        }
        self.reads.asked.retain(|store, asked| oldest.get(store).is_some_and(|since| since <= asked));
        for store in oldest.into_keys() {
            let may_be_held =
                || self.readers(&store).filter(|(_, _, read)| read.follows_absence).count() >= FEW;
            if !self.reads.asked.contains_key(&store) && may_be_held() {
                self.reads.asked.insert(store.clone(), now);
                self.reads.to_ask.push(store);
            }
        }
    }

    /// The stores whose readers must be told to read again now.
    pub fn take_suspect_stores(&mut self) -> Vec<ResourceRef> {
        mem::take(&mut self.reads.to_ask)
    }

    /// Those of which a reader has no answer yet, and still has time to get one.
    pub(super) fn stores_being_read(&self) -> BTreeSet<ResourceRef> {
        let is_behind = |resource: &Resource, asked| {
            let variants = resource.published().into_iter().flat_map(|it| &it.publication.variants);
            let mut failures = variants.filter_map(|variant| variant.outcome.as_ref().err());
            resource.record.as_ref().is_some_and(|it| it.checked <= asked) || failures.any(Failure::may_pass)
        };
        let open = self.reads.asked.iter().filter(|(store, asked)| {
            !self.gate.is_overdue(**asked, self.now.instant)
                && self
                    .readers(store)
                    .any(|(_, resource, read)| !read.has_absence && is_behind(resource, **asked))
        });
        open.map(|(store, _)| store.clone()).collect()
    }

    /// Only a new hub learns from the record.
    pub fn set_stored_instances(&mut self, stored: StoreInstances) {
        if !self.gate.has_begun() {
            self.reads.instances.clone_from(&stored.instances);
        }
        self.reads.stored = stored;
        self.holds.chore_due.notify_one();
    }

    /// `None` if the record is up to date.
    pub fn instances_to_store(&mut self) -> Option<StoreInstances> {
        if self.reads.instances.len() > MAX_INSTANCES {
            let reads = self.resources.values().filter_map(|it| it.record.as_ref()).flat_map(|it| &it.reads);
            let used = BTreeSet::from_iter(reads.flat_map(|read| &read.instances).map(|(place, _)| place));
            self.reads.instances.retain(|place, _| used.contains(place));
        }
        let Reads { instances, stored, .. } = &self.reads;
        (*instances != stored.instances).then(|| StoreInstances { instances: instances.clone() })
    }
}
