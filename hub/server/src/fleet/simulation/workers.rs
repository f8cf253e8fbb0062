//! Stand-ins for the hub's `workers`. They make the same calls on the fleet, and wait
//! for the same signals, so a wake-up that the fleet forgets shows as a run that does not converge.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use keyfleet_api::{placement::Placement, records::Tombstone};
use keyfleet_proto::v1::{Object, Ownership, ResourceRef};
use keyfleet_render::{Cluster, ClusterReads};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Planted, checks,
    hub::{Term, cluster_terms},
    truth::{
        HUB_NAMESPACE, Name, Namespaces, Policy, REGIONS, Resource, Truth, Wish, key, reference, source,
    },
    waves,
    world::{Service, StoreRead, Storm, Unavailable, millis, seconds},
};
use crate::fleet::{
    self, Connection, Delivery, Failure, Publication, StoredTombstone, Terms, Variant, Version, namespace_set,
};

pub const REFRESH: Duration = seconds(20);
pub const RETRY: Duration = seconds(1);

impl Term {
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

pub fn version(resource: &Resource) -> Version {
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
        let predecessor = term.world.truth().predecessors.get(name).map(|old| key(old));
        if wish.is_valid {
            let terms = terms(&wish);
            let variants = resolve(&term, name, &wish, &terms).await;
            if latest().generation != generation || latest().terminating {
                continue;
            }
            note_reads(&term, name, &resource, &variants);
            let mut publication = publication(&resource, Some(terms), variants);
            if term.world.has_waves() {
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
        term.with_fleet(|fleet| fleet.set_predecessor(&key(name), &uid, predecessor.as_ref()));
        tokio::select! {
            biased;
            () = changed.notified() => {}
            () = signals.audience_changed.notified(), if wish.is_regional => sleep(millis(100)).await,
            () = sleep(if is_moving { RETRY } else { REFRESH }) => {}
        }
    }
}

/// All resources read one store.
fn note_reads(term: &Term, name: Name, resource: &Resource, variants: &[Variant]) {
    let mut deliveries = variants.iter().filter_map(|variant| variant.outcome.as_ref().ok());
    let read = fleet::StoreRead {
        store: ResourceRef::new("SecretStore", HUB_NAMESPACE, "store"),
        follows_absence: resource.wish.follows_absence,
        has_absence: deliveries.any(|delivery| !delivery.absent.is_empty()),
        ..Default::default()
    };
    let reads = Vec::from_iter((!term.world.has(Planted::ReadersAreNotCounted)).then_some(read));
    term.with_fleet(|fleet| fleet.set_reads(&key(name), &resource.uid.to_string(), reads));
}

/// False if the resource has changed since.
async fn settle_records(term: &Term, name: Name, resource: Resource) -> Result<bool, Unavailable> {
    if resource.terminating {
        let objects = match term.world.has(Planted::TombstoneNamesNoObject) {
            true => BTreeSet::new(),
            false => term.with_fleet(|fleet| fleet.object_names(&key(name))),
        };
        let (ResourceRef { kind, namespace, .. }, on_removal) = (key(name), resource.wish.on_removal());
        let tombstone =
            Tombstone { kind, namespace, name: name.into(), on_removal, objects, ..Tombstone::default() };
        let stored = term.write(|truth| {
            if term.world.has(Planted::RecordsGoWithTheResource) {
                truth.erase_records(name);
            }
            let same = truth.tombstones.get(name).filter(|stored| stored.tombstone == tombstone).cloned();
            let stored =
                same.unwrap_or(StoredTombstone { tombstone, resource_version: truth.serial.to_string() });
            truth.tombstones.insert(name, stored.clone());
            stored
        });
        let stored = stored.await?;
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
        let answer = read_value(term, name, wish, region).await;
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

async fn read_value(
    term: &Term,
    name: Name,
    wish: &Wish,
    region: Name,
) -> Result<Option<String>, Unavailable> {
    if let Some(pinned) = term.world.truth().pins.get(name) {
        return Ok(Some(pinned.clone()));
    }
    match term.read(Service::Store).await?.value(name, wish, region) {
        Some(value) if term.world.storm == (Storm::Mistakes { pins: true }) => {
            term.write(|truth| Some(truth.pins.entry(name).or_insert(value).clone())).await
        }
        value => Ok(value),
    }
}

/// Each resource writes one key.
fn render(term: &Term, name: Name, wish: &Wish, terms: &Terms, value: &str) -> Object {
    let manifest = format!(r#"{{"data":{{"{}":"{value}"}}}}"#, source(name));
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
