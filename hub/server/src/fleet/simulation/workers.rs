//! Stand-ins for the hub's `workers`, `chores` and `hold`. They make the same calls on the fleet, and wait
//! for the same signals, so a wake-up that the fleet forgets shows as a run that does not converge.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use keyfleet_api::placement::Placement;
use keyfleet_proto::v1::{Object, Ownership};
use keyfleet_render::{Cluster, ClusterReads};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Planted, checks,
    hub::{Term, cluster_terms, labels, stored_tombstone},
    truth::{
        CLUSTERS, Name, Namespaces, Policy, REGIONS, RESOURCES, Resource, Truth, Wish, key, name_of,
        reference,
    },
    waves,
    world::{Service, StoreRead, Unavailable, millis, seconds},
};
use crate::fleet::{
    Connection, Delivery, Failure, Found, HoldChore, Publication, StoredHolds, Terms, Variant, Version,
    namespace_set,
};

pub const REFRESH: Duration = seconds(20);
const RETRY: Duration = seconds(1);

impl Term {
    async fn write<T>(&self, change: impl FnOnce(&mut Truth) -> T) -> Result<T, Unavailable> {
        self.world.call(Service::Management, || self.world.change(change)).await
    }

    async fn read(&self, service: Service) -> Result<Arc<Truth>, Unavailable> {
        self.world.call(service, || self.world.truth()).await
    }

    fn publish(&self, name: Name, resource: &Resource, publication: Publication) {
        if self.view.lock().publications.insert(name, publication.clone()).as_ref() != Some(&publication) {
            let failed = publication.variants.iter().find_map(|variant| variant.outcome.as_ref().err());
            let (generation, reason) = (resource.generation, failed.map(|failure| failure.reason));
            self.world.note(format_args!("hub: publishes {name} at {generation}, failure {reason:?}"));
        }
        self.with_fleet(|fleet| fleet.publish(&key(name), publication));
    }

    fn publish_failure(&self, name: Name, resource: &Resource, reason: &'static str) {
        let variants = vec![Variant::everywhere(Err(Failure::new(reason, "it fails")))];
        self.publish(name, resource, publication(resource, None, variants));
    }
}

fn publication(resource: &Resource, terms: Option<Terms>, variants: Vec<Variant>) -> Publication {
    let (version, force_sync) = (version(resource), String::new());
    Publication { version, force_sync, terms, variants, pushing: None, staging: None }
}

fn version(resource: &Resource) -> Version {
    Version { uid: resource.uid.to_string(), generation: resource.generation }
}

pub async fn keep_delivering(term: Arc<Term>, name: Name, changed: Arc<Notify>) {
    let latest = || term.view.lock().resources[name];
    let uid = latest().uid.to_string();
    let signals = term.with_fleet(|fleet| fleet.signals(&key(name), &uid)).unwrap();
    loop {
        let resource = latest();
        let settled = settle_records(&term, name, resource).await;
        if settled.is_err() && !resource.terminating {
            term.publish_failure(name, &resource, "Unprotected");
        }
        if settled != Ok(true) {
            timeout(RETRY, changed.notified()).await.ok();
            continue;
        }
        if resource.terminating {
            changed.notified().await;
            continue;
        }
        let Resource { wish, generation, .. } = resource;
        let mut is_moving = false;
        if wish.is_valid {
            let terms = terms(&wish);
            let variants = resolve(&term, name, &wish, &terms).await;
            if latest().generation != generation || latest().terminating {
                continue;
            }
            let mut publication = publication(&resource, Some(terms), variants);
            if term.world.has_waves {
                let Ok(staged) = waves::stage(&term, name, &resource, publication).await else {
                    sleep(RETRY).await;
                    continue;
                };
                (publication, is_moving) = staged;
            }
            term.publish(name, &resource, publication);
        } else {
            term.publish_failure(name, &resource, "InvalidSpec");
        }
        tokio::select! {
            biased;
            () = changed.notified() => {}
            () = signals.audience_changed.notified(), if wish.is_regional => sleep(millis(100)).await,
            () = sleep(if is_moving { RETRY } else { REFRESH }) => {}
        }
    }
}

/// False if the resource has changed since.
async fn settle_records(term: &Term, name: Name, resource: Resource) -> Result<bool, Unavailable> {
    if resource.terminating {
        let tombstone = term.write(|truth| {
            let on_removal = resource.wish.on_removal();
            let stored = truth.tombstones.get(name).copied().filter(|(stored, _)| *stored == on_removal);
            let tombstone = stored.unwrap_or((on_removal, truth.serial));
            truth.tombstones.insert(name, tombstone);
            tombstone
        });
        let stored = stored_tombstone(name, tombstone.await?);
        term.world.note(format_args!("hub: has stored a tombstone of {name}"));
        term.with_fleet(|fleet| fleet.set_tombstone(&key(name), Some(stored)));
    } else if term.with_fleet(|fleet| fleet.tombstone(&key(name))).is_some() {
        term.write(|truth| truth.tombstones.remove(name)).await?;
        term.with_fleet(|fleet| fleet.set_tombstone(&key(name), None));
    }
    if resource.has_finalizer != resource.terminating {
        return Ok(true);
    }
    let set_finalizer = |truth: &mut Truth| {
        let is_latest = truth.resources.get(name) == Some(&resource);
        if is_latest && resource.terminating {
            truth.resources.remove(name);
        } else if is_latest {
            truth.resources.insert(name, Resource { has_finalizer: true, ..resource });
        }
        is_latest
    };
    term.write(set_finalizer).await
}

fn terms(wish: &Wish) -> Terms {
    let mut placement = cluster_terms(wish.clusters);
    match wish.namespaces {
        Namespaces::Named(names) => placement["namespaces"] = json!(names),
        Namespaces::Labelled(label) => placement["namespaceSelector"] = json!({"matchLabels": {label: ""}}),
    }
    let placement = Placement { on_removal: wish.on_removal(), ..serde_json::from_value(placement).unwrap() };
    Terms { placement, kind: Some(wish.kind.into()), adopt: wish.policy != Policy::Own, ..Terms::default() }
}

async fn resolve(term: &Term, name: Name, wish: &Wish, terms: &Terms) -> Vec<Variant> {
    if term.world.mishap(5) {
        sleep(millis(term.world.random().u64(..3000))).await;
    }
    let mut reads = ClusterReads::default();
    let mut clusters = vec![Arc::<Cluster>::default()];
    if wish.is_regional {
        clusters = term.with_fleet(|fleet| fleet.audience(&key(name), terms).collect());
        if !term.world.has(Planted::RenderIsSharedByAll) {
            reads.record_variable("REGION");
        }
    }
    let mut variants = Vec::<Variant>::new();
    for cluster in clusters {
        if variants.iter().any(|variant| variant.fingerprint == reads.fingerprint(&cluster)) {
            continue;
        }
        let region = cluster.variables.get("REGION").map_or("", String::as_str);
        let region = REGIONS.into_iter().find(|known| *known == region).unwrap();
        let reference = BTreeSet::from([reference(wish, region)]);
        let answer = term.read(Service::Store).await.map(|truth| truth.value(name, wish, region));
        let proves_absence = answer == Ok(None) && !wish.is_mistyped;
        let read = StoreRead { resource: name, region, time: Instant::now(), proves_absence };
        term.world.state().store_reads.push(read);
        let outcome = match answer {
            Ok(Some(value)) => {
                let objects = vec![render(term, name, wish, terms, &value)];
                Ok(Delivery { objects, present: reference, ..Delivery::default() })
            }
            Ok(None) if wish.follows_absence => Ok(Delivery { absent: reference, ..Delivery::default() }),
            Ok(None) => Err(Failure::new("SourceAbsent", "the key does not exist")),
            Err(_) if term.world.has(Planted::OutageReadsAsEmpty) => Ok(Delivery::default()),
            Err(_) => Err(Failure::new("StoreUnavailable", "the store does not answer")),
        };
        variants.push(Variant::new(&reads, &cluster, outcome));
    }
    variants
}

/// Each resource writes one key, of its own name.
fn render(term: &Term, name: Name, wish: &Wish, terms: &Terms, value: &str) -> Object {
    let manifest = format!(r#"{{"data":{{"{name}":"{value}"}}}}"#);
    let ownership = match wish.policy {
        Policy::Own if !term.world.has(Planted::EveryTargetAdopts) => Ownership::Unspecified,
        Policy::Own | Policy::Adopt => Ownership::Adopt,
        Policy::Merge => Ownership::CreateOrMerge,
    };
    let Placement { namespaces, namespace_selector, .. } = &terms.placement;
    Object {
        revision: term.hash_key.hex("object", &key(name), &[manifest.as_bytes()]),
        api_version: "v1".into(),
        kind: wish.kind.into(),
        name: wish.target.into(),
        manifest: manifest.into(),
        namespaces: namespaces.clone(),
        fan_out: namespace_selector.as_ref().map(|selector| namespace_set(&[], Some(selector))),
        ownership: ownership.into(),
        ..Object::default()
    }
}

pub async fn keep_status(term: Arc<Term>, name: Name, uid: u64) {
    let (world, key, text) = (&term.world, key(name), uid.to_string());
    let signals = term.with_fleet(|fleet| fleet.signals(&key, &text)).unwrap();
    let change = || {
        let stored = world.state().statuses.get(&uid).cloned().unwrap_or_default();
        term.with_fleet(|fleet| {
            let states = checks::placed_states(fleet, name);
            let change = fleet.status_change(&key, &text, &stored)?;
            checks::status(world, name, &states, &change.status);
            Some(change)
        })
    };
    loop {
        signals.status_due.notified().await;
        let began = Instant::now();
        loop {
            sleep(millis(250)).await;
            if change().is_none_or(|change| !change.in_flux) || began.elapsed() >= seconds(2) {
                break;
            }
        }
        while let Some(change) = change() {
            let store = || {
                checks::status_write(world, name, &change.status);
                world.state().statuses.insert(uid, change.status);
            };
            if world.call(Service::Management, store).await.is_ok() {
                // The watch shows the write, and so the status is looked at again.
                signals.status_due.notify_one();
                break;
            }
            sleep(RETRY).await;
        }
    }
}

/// Ends the cluster's grace in time.
pub async fn follow_connection(term: Arc<Term>, cluster: Name) {
    loop {
        let link = term.with_fleet(|fleet| fleet.connection(cluster));
        let changed = async {
            match link {
                Some((Connection::Expected(until), due)) => {
                    _ = timeout_at(until.into(), due.notified()).await
                }
                Some((_, due)) => due.notified().await,
                None => std::future::pending().await,
            }
        };
        // The real worker starts anew with each `WorkloadCluster`.
        timeout(seconds(10), changed).await.ok();
    }
}

pub async fn keep_removing(term: Arc<Term>) {
    let due = term.with_fleet(|fleet| fleet.chores.clone());
    loop {
        let mut is_done = check_removals(&term).await == Ok(true);
        term.with_fleet(|fleet| fleet.due_erasures().iter().for_each(|key| fleet.note_erased(key)));
        is_done &= erase_tombstones(&term).await == Ok(true);
        sleep(millis(100)).await;
        if !is_done {
            timeout(RETRY, due.notified()).await.ok();
        } else if !term.with_fleet(|fleet| fleet.removals_are_waiting()) {
            due.notified().await;
        }
    }
}

async fn check_removals(term: &Term) -> Result<bool, Unavailable> {
    let removals = term.with_fleet(|fleet| fleet.due_removals());
    if removals.is_empty() {
        return Ok(true);
    }
    let cached = term.with_fleet(|fleet| RESOURCES.map(|name| (name, fleet.tombstone(&key(name)))));
    let resources = &term.read(Service::Management).await?.resources;
    let tombstones = &term.read(Service::Management).await?.tombstones;
    let look_up = |name: Name| {
        if let Some(resource) = resources.get(name).filter(|resource| !resource.terminating) {
            return Found::Living(version(resource));
        }
        let Some((_, Some(cached))) = cached.iter().find(|(known, _)| *known == name) else {
            return Found::Gone(None);
        };
        let stored = tombstones.get(name).map(|tombstone| stored_tombstone(name, *tombstone));
        term.with_fleet(|fleet| fleet.correct_tombstone(&key(name), cached, stored.clone()));
        Found::Gone(stored)
    };
    let found: Vec<_> = removals.iter().map(|(key, _)| look_up(name_of(&key.name))).collect();
    let sites = &term.read(Service::Management).await?.sites;
    let mut is_done = true;
    for (removal, found) in removals.iter().zip(&found) {
        let cluster = CLUSTERS.into_iter().find(|it| **it == *removal.1).unwrap();
        let is_ordered = sites.get(cluster).is_some_and(|site| {
            term.with_fleet(|fleet| fleet.check_removal(removal, found, &labels(cluster, site)))
        });
        is_done &= is_ordered;
    }
    Ok(is_done)
}

async fn erase_tombstones(term: &Term) -> Result<bool, Unavailable> {
    for stored in term.with_fleet(|fleet| fleet.spent_tombstones()) {
        let name = name_of(&stored.tombstone.name);
        let erase = |truth: &mut Truth| {
            let is_same = truth.tombstones.get(name).is_none_or(|it| stored_tombstone(name, *it) == stored);
            is_same.then(|| truth.tombstones.remove(name)).is_some()
        };
        if !term.write(erase).await? {
            return Ok(false);
        }
        term.world.note(format_args!("hub: has erased the tombstone of {name}"));
        term.with_fleet(|fleet| fleet.correct_tombstone(&key(name), &stored, None));
    }
    Ok(true)
}

pub async fn keep_hold_stored(term: Arc<Term>) {
    let due = term.with_fleet(|fleet| fleet.records_due());
    loop {
        let Some(chore) = term.with_fleet(|fleet| fleet.hold_chore()) else {
            due.notified().await;
            continue;
        };
        term.world.note(format_args!("hub: {chore:?}"));
        let write = |truth: &mut Truth| match chore {
            HoldChore::Store(hold)
                if truth.hold.as_ref().is_some_and(|it| it.holds.as_ref() == Some(&hold)) => {}
            HoldChore::Store(hold) => {
                let approved = truth.hold.take().map(|stored| stored.approved).unwrap_or_default();
                let resource_version = truth.serial.to_string();
                truth.hold = Some(StoredHolds { holds: Some(hold), approved, resource_version });
            }
            HoldChore::Erase { resource_version } => {
                truth.hold.take_if(|stored| stored.resource_version == resource_version);
            }
        };
        sleep(if term.write(write).await.is_ok() { millis(250) } else { RETRY }).await;
    }
}
