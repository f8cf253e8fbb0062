//! What the hub knows of a resource, and what that means for each cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::SystemTime,
};

use keyfleet_api::placement::{OnRemoval, Placement};
use keyfleet_proto::v1::{Disposal, Object, ResourceRef};
use tokio::sync::Notify;

use super::{
    Fleet, Key, Name,
    cluster::Cluster,
    grants::Grants,
    order::Order,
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

/// What came of resolving and rendering a resource.
pub struct Publication {
    pub version: Version,
    pub force_sync: String,
    /// `None` if the spec can't be read.
    pub placement: Option<Placement>,
    /// The kind of its target, as a grant names it.
    pub kind: String,
    pub outcome: Result<Delivery, Failure>,
}

pub struct Delivery {
    pub objects: Vec<Object>,
    /// Keyed hashes of the references that resolved, and of those that were absent and skipped.
    pub present: BTreeSet<String>,
    pub absent: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

#[derive(Default)]
pub struct Resource {
    /// `None` if it does not exist, as far as the hub knows.
    pub record: Option<Record>,
    pub tombstone: Option<StoredTombstone>,
    pub targets: BTreeMap<Name, Target>,
    pub counts: Counts,
    /// The value of `Fleet::changes` at its last change.
    pub changed: u64,
}

pub struct Record {
    pub uid: String,
    pub terminating: bool,
    /// `None` until it is first resolved.
    pub published: Option<Published>,
    /// The references whose absence may remove something.
    pub proven: BTreeSet<String>,
    pub status_due: Arc<Notify>,
}

pub struct Published {
    pub generation: i64,
    pub force_sync: String,
    pub placement: Option<Placement>,
    pub kind: String,
    pub outcome: Result<Arc<Order>, Failure>,
    /// A keyed hash of the objects, or empty on failure.
    pub revision: String,
    pub absent: BTreeSet<String>,
    pub check_time: SystemTime,
}

impl Resource {
    pub fn published(&self) -> Option<&Published> {
        self.record.as_ref()?.published.as_ref()
    }

    pub fn placement(&self) -> Option<&Placement> {
        self.published()?.placement.as_ref()
    }

    pub fn role(&self, key: &ResourceRef, name: &str, cluster: &Cluster, grants: &Grants) -> Role {
        let unplaced = |on_removal| Role::Unplaced { on_removal, checked: false };
        let Some(record) = &self.record else {
            let tombstone = self.tombstone.as_ref().map(|stored| &stored.tombstone);
            let tombstone = tombstone.filter(|tombstone| tombstone.covers(name));
            return tombstone.map_or(Role::Orphaned, |tombstone| unplaced(tombstone.on_removal));
        };
        let Some(published) = &record.published else { return Role::Undecided };
        let Some(placement) = &published.placement else { return Role::Held { placed: false } };
        let no_labels = BTreeMap::new();
        let labels = cluster.record.as_ref().map(|record| &record.labels);
        let is_placed = match labels {
            Some(labels) => placement.includes(name, labels),
            None => placement.clusters.iter().any(|placed| placed == name),
        };
        match &published.outcome {
            _ if !is_placed => unplaced(placement.on_removal),
            _ if !grants.allow(&key.namespace, &published.kind, name, labels.unwrap_or(&no_labels)) => {
                Role::Forbidden
            }
            Ok(order) => Role::Deliver(order.clone()),
            Err(_) => Role::Held { placed: true },
        }
    }
}

impl Record {
    fn order(
        &self,
        hash_key: &HashKey,
        key: &Key,
        objects: Vec<Object>,
        absent: &BTreeSet<String>,
        placement: Option<&Placement>,
    ) -> Arc<Order> {
        let disposal = match placement.map(|placement| placement.on_removal) {
            _ if !absent.is_subset(&self.proven) => Disposal::Refuse,
            Some(OnRemoval::Delete) => Disposal::Delete,
            Some(OnRemoval::Keep) | None => Disposal::Release,
        };
        Order::apply(hash_key, key, objects, disposal)
    }
}

impl Fleet {
    /// Notes that a resource exists. `proven` is from its stored status.
    pub fn set_resource(&mut self, resource: &ResourceRef, uid: &str, terminating: bool, proven: &[String]) {
        let key = self.resource_key(resource);
        let Some(resource) = self.resources.get_mut(&key) else { return };
        if let Some(record) = resource.record.as_mut().filter(|record| record.uid == uid) {
            record.terminating = terminating;
            return;
        }
        let proven = proven.iter().cloned().collect();
        resource.record = Some(Record {
            uid: uid.to_owned(),
            terminating,
            published: None,
            proven,
            status_due: Arc::default(),
        });
        self.place(&key);
    }

    /// Alone this removes nothing from any cluster. That takes a tombstone.
    pub fn remove_resource(&mut self, resource: &ResourceRef) {
        let key = self.resource_key(resource);
        self.resources.entry(key.clone()).or_default().record = None;
        self.place(&key);
    }

    pub(super) fn record(&mut self, resource: &ResourceRef, uid: &str) -> Option<&mut Record> {
        self.resources.get_mut(resource)?.record.as_mut().filter(|record| record.uid == uid)
    }

    /// What is woken when the resource's status may have changed.
    pub fn status_signal(&mut self, resource: &ResourceRef, uid: &str) -> Option<Arc<Notify>> {
        Some(self.record(resource, uid)?.status_due.clone())
    }

    pub fn publish(&mut self, resource: &ResourceRef, publication: Publication) {
        let Publication { version, force_sync, placement, kind, outcome } = publication;
        let Some((key, _)) = self.resources.get_key_value(resource) else { return };
        let (key, hash_key, check_time) = (key.clone(), self.hash_key.clone(), self.now.wall);
        let Some(record) = self.record(resource, &version.uid) else { return };
        let (mut revision, mut absent) = Default::default();
        let proven_before = record.proven.clone();
        let outcome = outcome.map(|delivery| {
            record.proven.retain(|reference| delivery.absent.contains(reference));
            record.proven.extend(delivery.present);
            let revisions: Vec<_> =
                delivery.objects.iter().map(|object| object.revision.as_bytes()).collect();
            revision = hash_key.hex("resource", &key, &revisions);
            absent = delivery.absent;
            record.order(&hash_key, &key, delivery.objects, &absent, placement.as_ref())
        });
        let generation = version.generation;
        let new =
            Published { generation, force_sync, placement, kind, outcome, revision, absent, check_time };
        match &mut record.published {
            Some(known) if known.is_same(&new) && record.proven == proven_before => {
                known.check_time = check_time
            }
            published => {
                *published = Some(new);
                self.place(&key);
            }
        }
    }

    /// Once every cluster has confirmed that the absent sources take nothing away, they no longer stand in
    /// the way of later edits.
    pub(super) fn accept_absences(&mut self, resource: &ResourceRef, uid: &str) -> Option<()> {
        let (key, hash_key) = (self.resources.get_key_value(resource)?.0.clone(), self.hash_key.clone());
        let record = self.record(resource, uid)?;
        let mut published =
            record.published.take_if(|published| !published.absent.is_subset(&record.proven))?;
        record.proven.extend(published.absent.iter().cloned());
        published.outcome = published.outcome.map(|order| {
            record.order(
                &hash_key,
                &key,
                order.objects.clone(),
                &published.absent,
                published.placement.as_ref(),
            )
        });
        record.published = Some(published);
        self.place(&key);
        Some(())
    }
}

impl Published {
    fn is_same(&self, other: &Self) -> bool {
        let outcome =
            |published: &Self| published.outcome.as_ref().map(|order| order.revision).map_err(Clone::clone);
        (self.generation, &self.force_sync, &self.placement, &self.absent, outcome(self))
            == (other.generation, &other.force_sync, &other.placement, &other.absent, outcome(other))
    }
}
