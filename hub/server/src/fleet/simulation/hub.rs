//! One term of a hub: the real `Fleet`, fed by watches that each lag by a time of their own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use keyfleet_api::{LOCAL_CLUSTER, placement::Labels};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep, sleep_until},
};

use super::{
    Planted, checks, chores,
    link::Stream,
    truth::{Clusters, HUB_NAMESPACE, NAMES, Name, Resource, Site, TENANT_NAMESPACE, Truth, WORKLOADS, key},
    workers,
    world::{Service, Unavailable, World, millis, seconds},
};
use crate::{
    fleet::{Approvals, ClusterRecord, Fleet, HoldScope, Publication, RemovalLimits},
    hashing::HashKey,
};

pub const GRACE: Duration = seconds(30);

pub struct Term {
    pub world: Arc<World>,
    pub hash_key: HashKey,
    pub view: Mutex<View>,
    fleet: Mutex<Fleet>,
    tasks: Mutex<JoinSet<()>>,
}

/// What the fleet was told, for the workers and the checks.
#[derive(Default)]
pub struct View {
    pub resources: BTreeMap<Name, Resource>,
    pub publications: BTreeMap<Name, Publication>,
    pub streams: BTreeMap<Name, Stream>,
    workers: BTreeMap<Name, (Arc<Notify>, [AbortHandle; 2])>,
}

/// Passes on what differs between two states, of one kind of object.
type Watch = fn(&Arc<Term>, &Truth, &Truth);

/// Ends the term's tasks.
pub struct Leading(pub Arc<Term>);

impl Drop for Leading {
    fn drop(&mut self) {
        self.0.tasks.lock().abort_all();
        self.0.world.state().leader = Default::default();
    }
}

impl Term {
    /// Returns once every watch has listed.
    pub async fn begin(world: &Arc<World>, limits: RemovalLimits) -> Leading {
        let secret = if world.has(Planted::HashKeyIsNotStored) { world.random().u64(..) } else { 0 };
        let hash_key = HashKey::new(&secret.to_be_bytes());
        let fleet = Mutex::new(Fleet::new(HUB_NAMESPACE, hash_key.clone(), GRACE, limits, world.now()));
        let (view, tasks) = Default::default();
        let leading = Leading(Arc::new(Self { world: world.clone(), hash_key, view, fleet, tasks }));
        let term = &leading.0;

        let mut watches: [Watch; 6] = [resources, sites, memberships, grant, tombstones, hold];
        world.random().shuffle(&mut watches);
        let mut listings = Vec::new();
        for watch in watches {
            let list = || world.state().history.len() - 1;
            listings.push(loop {
                match world.call(Service::Management, list).await {
                    Ok(position) => break (watch, position),
                    Err(_) => sleep(seconds(1)).await,
                }
            });
        }
        for (watch, position) in listings {
            // A watch that listed early has gone on since.
            let lag = term.lag();
            let (position, listed) = {
                let history = &world.state().history;
                let overdue = history.partition_point(|(began, _)| *began + lag < Instant::now());
                let position = position.max(overdue.saturating_sub(1));
                (position, history[position].1.clone())
            };
            watch(term, &Truth::default(), &listed);
            term.spawn(term.clone().follow(watch, position));
        }
        term.with_fleet(Fleet::begin_judging);
        term.spawn(chores::keep_removing(term.clone()));
        term.spawn(chores::keep_hold_stored(term.clone()));
        for cluster in WORKLOADS {
            term.spawn(workers::follow_connection(term.clone(), cluster));
        }
        world.state().leader = Arc::downgrade(term);
        world.note(format_args!("hub: serves"));
        leading
    }

    pub fn spawn(&self, task: impl Future + Send + 'static) -> AbortHandle {
        self.tasks.lock().spawn(self.world.guard(task))
    }

    /// One step of the fleet, after which what it shows is checked.
    pub fn with_fleet<T>(&self, step: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = self.fleet.lock();
        fleet.now = self.world.now();
        let result = step(&mut fleet);
        checks::synced_is_confirmed(&self.world, &fleet, &self.view.lock());
        result
    }

    /// Makes a resource's worker resolve it again.
    pub fn wake(&self, name: Name) {
        self.view.lock().workers.get(name).inspect(|(changed, _)| changed.notify_one());
    }

    pub async fn write<T>(&self, change: impl FnOnce(&mut Truth) -> T) -> Result<T, Unavailable> {
        self.world.call(Service::Management, || self.world.change(change)).await
    }

    pub async fn read(&self, service: Service) -> Result<Arc<Truth>, Unavailable> {
        self.world.call(service, || self.world.truth()).await
    }

    fn lag(&self) -> Duration {
        millis(self.world.random().u64(1..if self.world.mishap(8) { 4000 } else { 20 }))
    }

    async fn follow(self: Arc<Self>, watch: Watch, mut position: usize) {
        let state_at = |position: usize| self.world.state().history.get(position).cloned();
        let mut seen = state_at(position).unwrap().1;
        loop {
            let Some((began, _)) = state_at(position + 1) else {
                self.world.changed.notified().await;
                continue;
            };
            sleep_until(began + self.lag()).await;
            // A watch that lists again skips what came and went.
            position = if self.world.mishap(8) { self.world.state().history.len() - 1 } else { position + 1 };
            let truth = state_at(position).unwrap().1;
            watch(&self, &seen, &truth);
            seen = truth;
        }
    }
}

fn changes<'a, T: PartialEq + Clone>(
    names: &'static [Name],
    before: &'a BTreeMap<Name, T>,
    after: &'a BTreeMap<Name, T>,
) -> impl Iterator<Item = (Name, Option<T>)> {
    let changed = names.iter().filter(|name| before.get(*name) != after.get(*name));
    changed.map(|name| (*name, after.get(name).cloned()))
}

fn resources(term: &Arc<Term>, before: &Truth, after: &Truth) {
    for (name, resource) in changes(&NAMES, &before.resources, &after.resources) {
        term.world.note(format_args!("hub: sees {name} at {:?}", resource.map(|it| (it.uid, it.generation))));
        let mut view = term.view.lock();
        let earlier = view.resources.remove(name);
        if earlier.map(|it| it.uid) != resource.map(|it| it.uid) {
            view.workers.remove(name).iter().flat_map(|(_, tasks)| tasks).for_each(AbortHandle::abort);
            view.publications.remove(name);
        }
        if let Some(resource) = resource {
            view.resources.insert(name, resource);
            let (changed, _) = view.workers.entry(name).or_insert_with(|| {
                let changed = Arc::<Notify>::default();
                let delivery = term.spawn(workers::keep_delivering(term.clone(), name, changed.clone()));
                (changed, [delivery, term.spawn(workers::keep_status(term.clone(), name, resource.uid))])
            });
            changed.notify_one();
        }
        drop(view);
        term.with_fleet(|fleet| match resource {
            Some(Resource { uid, terminating, generation, wish, .. }) => {
                let status = term.world.state().statuses.get(&uid).cloned().unwrap_or_default();
                fleet.set_resource(&key(name), &uid.to_string(), terminating, &status.resolved_references);
                fleet.set_named_target(&key(name), &uid.to_string(), Some(wish.object_name()));
                let approvals = Approvals {
                    value: term.world.has(Planted::EveryEditIsApproved).then(|| generation.to_string()),
                    generation,
                    observed_generation: status.observed_generation,
                    ..Approvals::default()
                };
                fleet.set_approvals(&HoldScope::Resource(key(name).into()), approvals);
            }
            None => fleet.remove_resource(&key(name)),
        });
    }
}

pub fn labels(cluster: &str, site: &Site) -> Labels {
    let env = (cluster != LOCAL_CLUSTER).then_some(if site.is_prod { "prod" } else { "test" });
    env.map(|env| ("env".to_owned(), env.to_owned())).into_iter().collect()
}

fn sites(term: &Arc<Term>, before: &Truth, after: &Truth) {
    for (cluster, site) in changes(&WORKLOADS, &before.sites, &after.sites) {
        term.world.note(format_args!("hub: sees {cluster} as {site:?}"));
        let record = site.map(|site| {
            let variables = [("REGION".to_owned(), site.region.to_owned())].into();
            ClusterRecord::new(cluster, labels(cluster, &site), variables, site.paused)
        });
        term.with_fleet(|fleet| fleet.set_cluster(cluster, record));
    }
}

fn memberships(term: &Arc<Term>, before: &Truth, after: &Truth) {
    for (cluster, membership) in changes(&WORKLOADS, &before.memberships, &after.memberships) {
        term.world.note(format_args!("hub: sees {cluster} enrolled as {membership:?}"));
        term.with_fleet(|fleet| fleet.set_membership(cluster, membership.map(|id| id.to_string())));
    }
}

pub fn cluster_terms(clusters: Clusters) -> Value {
    match clusters {
        Clusters::All => json!({"clusterSelector": {}}),
        Clusters::Prod => json!({"clusterSelector": {"matchLabels": {"env": "prod"}}}),
        Clusters::Mistyped => json!({"clusterSelector": {"matchLabels": {"env": "prd"}}}),
        Clusters::Named(names) => json!({"clusters": names}),
    }
}

fn grant(term: &Arc<Term>, before: &Truth, after: &Truth) {
    if before.grant != after.grant {
        let spec = after.grant.map(|grant| {
            let (from, to) = (json!({"namespaces": [TENANT_NAMESPACE]}), cluster_terms(grant.clusters));
            serde_json::from_value(json!({"from": from, "to": to, "adopt": grant.adopt})).unwrap()
        });
        term.with_fleet(|fleet| fleet.set_grant("grant", spec));
    }
}

fn tombstones(term: &Arc<Term>, before: &Truth, after: &Truth) {
    for (name, tombstone) in changes(&NAMES, &before.tombstones, &after.tombstones) {
        term.world.note(format_args!("hub: sees the tombstone of {name} as {tombstone:?}"));
        term.with_fleet(|fleet| fleet.set_tombstone(&key(name), tombstone));
    }
}

fn hold(term: &Arc<Term>, before: &Truth, after: &Truth) {
    if before.hold != after.hold {
        term.with_fleet(|fleet| fleet.set_stored_holds(after.hold.clone()));
    }
}
