//! What the hub knows of a resource, and what that means for each cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use keyfleet_api::placement::{OnRemoval, Placement};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::Now;
use tokio::sync::Notify;

use super::{
    Approvals, Fleet, HoldScope, Key, Name, StoreRead,
    cluster::Cluster,
    grants::Grants,
    hold::Approved,
    loss::STORES,
    publication::{Ordering, Publication, Published, Terms, Variant},
    removal::StoredTombstone,
    target::{Counts, Role, Target},
};
use crate::hashing::HashKey;

/// Which incarnation and edit of a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub uid: String,
    pub generation: i64,
}

#[derive(Default)]
pub struct Resource {
    /// `None` if it does not exist, as far as the hub knows.
    pub record: Option<Record>,
    pub tombstone: Option<StoredTombstone>,
    /// Whether this hub saw it go, and did not merely find its tombstone.
    pub was_seen_deleted: bool,
    pub approved: Option<Approved>,
    pub targets: BTreeMap<Name, Target>,
    pub counts: Counts,
    /// The value of `Fleet::changes` at its last change.
    pub changed: u64,
}

pub struct Record {
    pub uid: String,
    pub terminating: bool,
    /// It is being deleted, and has waited at the gate to take back what it pushed to stores.
    pub awaits_withdrawal: bool,
    /// It is being deleted, and no hub saw that begin.
    pub is_unwatched: bool,
    /// `None` until it is first resolved.
    pub published: Option<Published>,
    /// The references whose absence may remove something.
    pub proven: BTreeSet<String>,
    /// When it was last published, changed or not.
    pub checked: Instant,
    pub reads: Vec<StoreRead>,
    /// Whether what is published was made from `reads`.
    pub reads_are_published: bool,
    pub approvals: Approvals,
    /// The object that its spec names, written `Kind/name`.
    pub named_target: Option<String>,
    /// The deleted resource whose records it was given.
    pub predecessor: Option<Key>,
    /// Whether the predecessor still has objects for it to take over.
    pub inherits: bool,
    pub signals: Arc<Signals>,
}

/// What wakes a resource's worker.
#[derive(Default)]
pub struct Signals {
    /// Its status may have changed.
    pub status_due: Notify,
    /// The clusters that it is rendered for may have changed.
    pub audience_changed: Notify,
    /// A hold on removals may have begun or ended, or a CRD is being deleted.
    pub gate_moved: Notify,
    /// Its rollout may be able to go on.
    pub wave_moved: Notify,
}

impl Resource {
    pub fn published(&self) -> Option<&Published> {
        self.record.as_ref()?.published.as_ref()
    }

    pub fn is_living(&self) -> bool {
        self.record.as_ref().is_some_and(|record| !record.terminating)
    }

    pub fn is_inheriting(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.inherits)
    }

    /// Of what is published.
    pub fn generation(&self) -> Option<i64> {
        Some(self.published()?.publication.version.generation)
    }

    /// Of each revision that clusters have.
    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.published().into_iter().flat_map(Published::all).filter_map(|it| Some(&it.terms()?.placement))
    }

    /// Tells those who follow it that it changed. False if nothing is left of it.
    pub fn announce(&mut self, changes: &mut u64, chores: &Notify) -> bool {
        *changes += 1;
        self.changed = *changes;
        if let Some(Record { signals, .. }) = &self.record {
            signals.status_due.notify_one();
            signals.wave_moved.notify_one();
        }
        self.tombstone.iter().for_each(|_| chores.notify_one());
        self.record.is_some() || self.tombstone.is_some() || !self.targets.is_empty()
    }

    /// Also says whether the cluster is behind: it would have another role if a rollout had reached it.
    pub fn role(
        &self,
        key: &ResourceRef,
        name: &str,
        cluster: &Cluster,
        grants: &Grants,
        hash_key: &HashKey,
    ) -> (Role, bool) {
        let Some(record) = &self.record else {
            let tombstone = self.tombstone.as_ref().map(|stored| &stored.tombstone);
            let tombstone = tombstone.filter(|tombstone| tombstone.covers(name));
            let on_removal = tombstone.map(|tombstone| tombstone.on_removal);
            let on_removal = on_removal.or(cluster.is_being_emptied().then_some(OnRemoval::Delete));
            return (on_removal.map_or(Role::Orphaned, Role::unplaced), false);
        };
        let Some(published) = &record.published else { return (Role::Undecided { placed: false }, false) };
        if let Some(terms) = published.terms().filter(|_| cluster.is_being_emptied()) {
            return (Role::unplaced(terms.placement.on_removal), false);
        }
        let may_miss_keys = record.reads.iter().any(|read| read.may_miss_keys);
        let ordering = Ordering { key, hash_key, grants, proven: &record.proven, may_miss_keys };
        let wanted = published.role(name, cluster, &ordering);
        let Some(earlier) = published.earlier_in(name, cluster) else { return (wanted, false) };
        match (earlier.role(name, cluster, &ordering), wanted) {
            (Role::Deliver(own), Role::Deliver(wanted)) if own.content == wanted.content => {
                (Role::Deliver(own), false)
            }
            (role @ Role::Deliver(_), _) => (role, true),
            (Role::Unplaced { .. }, wanted) if wanted.is_placed() => (Role::Held { placed: true }, true),
            // The hub does not know the revision that the cluster has, so the cluster keeps it until its wave starts.
            (Role::Held { placed: false }, wanted) => (Role::Held { placed: wanted.is_placed() }, true),
            (role, _) => (role, false),
        }
    }
}

impl Fleet {
    /// Notes that a resource exists. `proven` is from its stored status.
    pub fn set_resource(&mut self, resource: &ResourceRef, uid: &str, terminating: bool, proven: &[String]) {
        let key = self.resource_key(resource);
        let Some(resource) = self.resources.get_mut(&key) else { return };
        if let Some(record) = resource.record.as_mut().filter(|record| record.uid == uid) {
            record.terminating = terminating;
        } else {
            resource.record = Some(Record {
                uid: uid.to_owned(),
                terminating,
                awaits_withdrawal: false,
                is_unwatched: false,
                published: None,
                proven: proven.iter().cloned().collect(),
                checked: self.now.instant,
                reads: Vec::new(),
                reads_are_published: true,
                approvals: Approvals::default(),
                named_target: None,
                predecessor: None,
                inherits: false,
                signals: Arc::default(),
            });
            (resource.was_seen_deleted, resource.approved) = (false, None);
            self.losses.end(&(key.clone(), STORES.into()), true);
            if self.gate.has_begun() {
                self.note_edit(&HoldScope::Resource(key.clone()));
            }
            self.place(&key);
        }
    }

    /// Alone this removes nothing from any cluster. That takes a tombstone.
    pub fn remove_resource(&mut self, resource: &ResourceRef) {
        let key = self.resource_key(resource);
        let resource = self.resources.get_or_add(&key, Default::default);
        resource.was_seen_deleted |= resource.record.take().is_some();
        self.losses.end(&(key.clone(), STORES.into()), false);
        self.place(&key);
    }

    pub(super) fn record(&mut self, resource: &ResourceRef, uid: &str) -> Option<&mut Record> {
        self.resources.get_mut(resource)?.record.as_mut().filter(|record| record.uid == uid)
    }

    pub fn signals(&mut self, resource: &ResourceRef, uid: &str) -> Option<Arc<Signals>> {
        Some(self.record(resource, uid)?.signals.clone())
    }

    /// Whether the reference has ever resolved for the resource, as far as its status remembers.
    pub fn is_proven(&self, resource: &ResourceRef, reference: &str) -> bool {
        let record = self.resources.get(resource).and_then(|resource| resource.record.as_ref());
        record.is_some_and(|record| record.proven.contains(reference))
    }

    /// The clusters that a resource is placed on and may deliver to.
    pub fn audience<'a>(
        &'a self,
        key: &'a ResourceRef,
        terms: &'a Terms,
    ) -> impl Iterator<Item = Arc<keyfleet_render::Cluster>> {
        let named = terms.placement.clusters.iter().filter_map(|name| self.clusters.get(name.as_str()));
        let selectable = terms.placement.cluster_selector.iter().flat_map(|_| self.clusters.values());
        let known = named.chain(selectable).filter_map(|cluster| Some(&cluster.record.as_ref()?.facts));
        let placed = known.filter(|facts| terms.placement.includes(&facts.name, &facts.labels));
        placed
            .filter(|facts| self.grants.access(&key.namespace, terms, &facts.name, &facts.labels).is_some())
            .cloned()
    }

    pub fn publish(&mut self, resource: &ResourceRef, mut publication: Publication) {
        publication.variants.sort_by(Variant::compare);
        let Now { instant, wall: check_time } = self.now;
        let Some(record) = self.record(resource, &publication.version.uid) else { return };
        (record.checked, record.reads_are_published) = (instant, true);
        let is_edit =
            record.published.as_ref().is_some_and(|it| it.publication.version != publication.version);
        match &mut record.published {
            Some(known) if known.publication == publication => known.check_time = check_time,
            _ => {
                record.proven = publication.proofs(&record.proven);
                self.republish(resource, publication, check_time);
            }
        }
        self.accept_finds(resource);
        if is_edit && self.holds.exist() {
            self.note_edit(&HoldScope::Resource(resource.clone().into()));
        }
    }

    fn republish(
        &mut self,
        resource: &ResourceRef,
        publication: Publication,
        check_time: std::time::SystemTime,
    ) {
        let key = self.resource_key(resource);
        if let Some(record) = self.resources.get_mut(&key).and_then(|resource| resource.record.as_mut()) {
            record.published = Some(Published::new(publication, &self.hash_key, &key, check_time));
        }
        self.place(&key);
    }

    /// Once every cluster has confirmed that the absent sources take nothing away, they no longer stand in
    /// the way of later edits. That is not so if they leave no object, or else a cluster that comes back
    /// with one would lose it to a typo.
    pub(super) fn accept_absences(&mut self, resource: &ResourceRef, uid: &str) -> Option<()> {
        let record = self.record(resource, uid)?;
        let Published { publication, check_time, .. } = record.published.as_ref()?;
        let proven_before = record.proven.len();
        let yielding = publication.deliveries().filter(|delivery| !delivery.objects.is_empty());
        record.proven.extend(yielding.flat_map(|delivery| &delivery.absent).cloned());
        let (publication, check_time) =
            (record.proven.len() > proven_before).then(|| (publication.clone(), *check_time))?;
        self.republish(resource, publication, check_time);
        Some(())
    }
}
