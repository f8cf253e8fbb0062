//! What should be where and how it stands, as a state machine without I/O.
//!
//! A *target* is one resource in one cluster. Whenever an input changes, the targets that it bears on are
//! decided again, and the sessions and workers that must act are woken.

mod cluster;
mod details;
mod drift;
mod gate;
mod grants;
mod hold;
mod limits;
mod order;
mod plan;
mod publication;
mod register;
mod removal;
mod resource;
mod rollout;
mod sessions;
#[cfg(test)]
mod simulation;
mod status;
mod stores;
mod target;
#[cfg(test)]
mod tests;
mod views;

use std::{
    collections::{BTreeMap, btree_map::Entry},
    mem,
    sync::Arc,
    time::Duration,
};

use keyfleet_agent::Now;
use keyfleet_api::{LOCAL_CLUSTER, grant::PlacementGrantSpec, placement::Labels};
use keyfleet_proto::v1::{ResourceRef, State};
use tokio::sync::Notify;

use self::{
    cluster::Cluster,
    gate::Gate,
    grants::Grants,
    hold::Holding,
    order::Orders,
    register::Register,
    resource::Resource,
    target::{Role, Target},
};
pub use self::{
    cluster::{ClusterRecord, Connection},
    grants::namespace_set,
    hold::{HELD, HoldChore, StoredHold},
    limits::RemovalLimits,
    publication::{Delivery, Failure, Publication, Pushing, Terms, Variant},
    removal::{Found, StoredTombstone},
    resource::Version,
    rollout::{Likeness, Progress, Staging, Step},
    sessions::{Ended, Greeting, SessionId},
    views::{Scope, Sight},
};
use crate::hashing::HashKey;

/// The name of a resource.
pub type Key = Arc<ResourceRef>;
/// The name of a cluster.
pub type Name = Arc<str>;

pub struct Fleet {
    pub now: Now,
    /// Grows with each change that the Fleet API shows.
    pub changes: u64,
    /// Woken when there are removals to check, or values or tombstones to erase.
    pub chores: Arc<Notify>,
    hash_key: HashKey,
    grace: Duration,
    resources: Register<Key, Resource>,
    clusters: Register<Name, Cluster>,
    stores: BTreeMap<ResourceRef, stores::Health>,
    grants: Grants,
    orders: Orders,
    removals: removal::Removals,
    gate: Gate,
    holding: Holding,
    sessions_begun: u64,
}

impl Fleet {
    /// For `grace` after it was last heard of, stored status does not count a cluster as offline.
    pub fn new(
        hub_namespace: &str,
        hash_key: HashKey,
        grace: Duration,
        limits: RemovalLimits,
        now: Now,
    ) -> Self {
        let mut fleet = Self {
            now,
            changes: 0,
            chores: Arc::default(),
            hash_key,
            grace,
            resources: Register::new(),
            clusters: Register::new(),
            stores: BTreeMap::new(),
            grants: Grants::new(hub_namespace),
            orders: Orders::new(),
            removals: Default::default(),
            gate: Gate::new(limits),
            holding: Holding::default(),
            sessions_begun: 0,
        };
        fleet.set_cluster(
            LOCAL_CLUSTER,
            Some(ClusterRecord::new(LOCAL_CLUSTER, Labels::new(), Labels::new(), false)),
        );
        fleet
    }

    /// `None` for a grant that is gone or invalid.
    pub fn set_grant(&mut self, name: &str, grant: Option<PlacementGrantSpec>) {
        if self.grants.set(name, grant) {
            self.place_where(|_| true);
        }
    }

    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) {
        if self.grants.set_namespace(name, labels) {
            self.place_where(|key| key.namespace == name);
        }
    }

    /// `None` while the namespace is unknown.
    pub fn namespace_labels(&self, name: &str) -> Option<&Labels> {
        self.grants.namespace_labels.get(name)
    }

    fn place_where(&mut self, chosen: impl Fn(&ResourceRef) -> bool) {
        self.audiences_changed(chosen, |_| true).iter().for_each(|key| self.place(key));
    }

    /// Tells the workers of the chosen resources, and gives the names of those that are `wanted` too.
    fn audiences_changed(
        &self,
        chosen: impl Fn(&ResourceRef) -> bool,
        wanted: impl Fn(&Resource) -> bool,
    ) -> Vec<Key> {
        let tell = |(key, resource): (&Key, &Resource)| {
            resource.record.iter().for_each(|record| record.signals.audience_changed.notify_one());
            wanted(resource).then(|| key.clone())
        };
        self.resources.iter().filter(|(key, _)| chosen(key)).filter_map(tell).collect()
    }

    /// The shared name of a resource, for which there is an entry afterwards.
    fn resource_key(&mut self, resource: &ResourceRef) -> Key {
        if let Some((key, _)) = self.resources.get_key_value(resource) {
            return key.clone();
        }
        let key = Arc::new(resource.clone());
        self.resources.get_or_add(&key, Resource::default);
        key
    }

    /// The shared name of a cluster, for which there is an entry afterwards.
    fn cluster_name(&mut self, name: &str) -> Name {
        if let Some((name, _)) = self.clusters.get_key_value(name) {
            return name.clone();
        }
        let name = Name::from(name);
        self.clusters.get_or_add(&name, || Cluster::new(self.now.wall));
        name
    }

    /// Decides a resource's targets in every cluster.
    fn place(&mut self, key: &Key) {
        let Some(resource) = self.resources.get(key) else { return };
        let earlier_count = resource.targets.len();
        let named: Vec<_> = resource.placements().flat_map(|placement| placement.clusters.clone()).collect();
        let mut names: Vec<_> = match resource.placements().any(|it| it.cluster_selector.is_some()) {
            true => self.clusters.keys().cloned().collect(),
            false => resource.targets.keys().cloned().collect(),
        };
        names.extend(named.iter().map(|name| self.cluster_name(name)));
        for name in &names {
            self.decide(key, name);
            self.forget_cluster_if_unused(name);
        }
        // Inserting in order leaves a B-tree half empty, and collecting fills it.
        if let Some(resource) = self.resources.get_mut(key).filter(|it| it.targets.len() > 2 * earlier_count)
        {
            resource.targets = mem::take(&mut resource.targets).into_iter().collect();
        }
        self.touch(key);
    }

    /// Decides one target.
    fn decide(&mut self, key: &Key, name: &Name) {
        self.decide_after(key, name, |_| {});
    }

    /// `change` comes first, if the target exists. A restart takes this path for every target, so it looks up
    /// each thing once.
    fn decide_after(&mut self, key: &Key, name: &Name, change: impl FnOnce(&mut Target)) {
        let (now, is_held) = (self.now, self.removals_held());
        let (Some(resource), Some(cluster)) = (self.resources.get_mut(key), self.clusters.get_mut(name))
        else {
            return;
        };
        let (role, is_behind) = resource.role(key, name, cluster, &self.grants, &self.hash_key);
        let is_unseen_deletion = resource.is_unseen_deletion();
        let target = match resource.targets.entry(name.clone()) {
            Entry::Occupied(mut earlier) => {
                change(earlier.get_mut());
                earlier.into_mut()
            }
            Entry::Vacant(vacancy) if role.is_placed() => vacancy.insert(Target::default()),
            Entry::Vacant(_) => return,
        };
        let before = target.tally();
        let was_unchecked = target.is_unchecked();
        // Or else any agent could hold up all removals whenever it liked, by telling of objects.
        let is_hearsay = before.is_none()
            && cluster.first_heard.is_some_and(|heard| now.instant > heard + self.gate.limits.window);
        let is_counted =
            !is_hearsay && cluster.record.is_some() && (resource.record.is_some() || is_unseen_deletion);
        let loss = target.loss_by(&role).filter(|_| is_counted);
        if let Some(session) = cluster.session.as_mut().filter(|_| !matches!(role, Role::Undecided { .. })) {
            session.mark_resolved(key);
        }
        let is_forbidden = matches!(role, Role::Forbidden);
        target.is_behind = is_behind;
        target.assume(role, name, cluster, is_held, now.wall);
        let after = target.is_needed().then(|| target.tally()).flatten();
        let awaits_check = after.is_some() && cluster.session.is_some() && target.is_unchecked();
        if awaits_check {
            self.removals.unchecked.entry((key.clone(), name.clone())).or_insert(now.instant);
            self.chores.notify_one();
        } else if was_unchecked {
            self.removals.unchecked.remove(&(key.clone(), name.clone()));
        }
        if after.is_none() {
            resource.targets.remove(name);
            cluster.resources.remove(key);
        } else {
            if before.is_none() {
                cluster.resources.insert(key.clone());
            }
            if let Some(session) = &mut cluster.session
                && target.due_order(&self.orders).is_some()
            {
                session.mark_dirty(key);
            }
        }
        if before != after || after.is_none() {
            resource.counts.replace(before, after);
            if !resource.announce(&mut self.changes, &self.chores) {
                self.resources.remove(key);
            }
        }
        // What is forbidden stays, so that counts only once the resource has no other cluster.
        if let Some(loss) = loss.filter(|_| !is_forbidden || self.is_forbidden_everywhere(key)) {
            self.note_loss(key, loss);
        }
    }

    fn is_forbidden_everywhere(&self, key: &Key) -> bool {
        self.resources.get(key).is_some_and(|it| it.counts.total() == it.counts.of(State::Forbidden))
    }

    /// Tells those who follow a resource that it changed, and drops it if nothing is left of it.
    fn touch(&mut self, key: &Key) {
        if self.resources.get_mut(key).is_some_and(|it| !it.announce(&mut self.changes, &self.chores)) {
            self.resources.remove(key);
        }
    }

    fn forget_cluster_if_unused(&mut self, name: &Name) {
        if self.clusters.get(name).is_some_and(Cluster::is_unused) {
            self.clusters.remove(name);
        }
    }
}
