//! Looks after a resource that delivers: resolves it when due, and leaves a tombstone when it is deleted.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keyfleet_agent::{
    backoff::Backoff,
    cluster::{Cause, Refusal},
};
use keyfleet_api::{
    FORCE_SYNC_ANNOTATION, Spec,
    external_secret::CreationPolicy,
    placement::{OnRemoval, Placement},
    records::{Pins, Tombstone},
    status::DeliveryStatus,
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Worker, orphans_dependents, report};
use crate::{
    fleet::{Failure, Publication, Terms, Variant, Version},
    hub::Hub,
    management::{has_finalizer, is_terminating},
    resolve::{FORCE_SYNC_ANNOTATIONS, Resolver, Sources},
};

const RETRY: Backoff = Backoff::millis(1000, 120_000);
/// A burst of changes to clusters costs one pass over them.
const AUDIENCE_PAUSE: Duration = Duration::from_millis(100);

pub fn note(hub: &Hub, key: &ResourceRef, object: Option<&DynamicObject>) {
    match object.filter(|object| !is_terminating(object) || has_finalizer(object)) {
        Some(object) => {
            let status = DeliveryStatus::deserialize(&object.data["status"]).unwrap_or_default();
            let uid = object.uid().unwrap_or_default();
            hub.fleet().set_resource(key, &uid, is_terminating(object), &status.resolved_references);
        }
        None => hub.fleet().remove_resource(key),
    }
}

pub async fn run(worker: Worker) {
    let (delivery, status) = (keep_delivering(worker.clone()), report::run(worker.clone()));
    worker.until_gone(async { tokio::join!(delivery, status).0 }).await;
}

fn is_edited(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    latest.metadata.generation != handled.metadata.generation || is_terminating(latest)
}

fn has_new_metadata(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    (latest.labels(), latest.annotations()) != (handled.labels(), handled.annotations())
}

/// Whether the sources must be read again for this change.
fn asks_for_reads(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    let is_forced = |name: &&str| latest.annotations().get(*name) != handled.annotations().get(*name);
    is_edited(handled, latest)
        || FORCE_SYNC_ANNOTATIONS.iter().any(is_forced)
        || (latest.data["spec"]["refreshPolicy"] == "OnChange" && has_new_metadata(handled, latest))
}

impl Worker {
    async fn until(&mut self, condition: impl Fn(&DynamicObject) -> bool) {
        while !condition(&self.object()) {
            self.changed().await;
        }
    }
}

async fn keep_delivering(mut worker: Worker) -> Infallible {
    let (hub, key) = (worker.hub.clone(), worker.key.clone());
    let mut object = worker.object();
    let Some(signals) = hub.fleet().signals(&key, &object.uid().unwrap_or_default()) else {
        return pending().await;
    };
    let mut resolver = Resolver::new(&hub, &key);
    let mut not_before = worker.born;
    let mut read_failures = 0u32;
    loop {
        let latest = worker.object();
        if asks_for_reads(&object, &latest) {
            (not_before, read_failures) = (Instant::now(), 0);
        }
        object = latest;
        keep_records(&mut worker).await;

        let mut next = None;
        match Spec::parse(&key.kind, &object.data["spec"]) {
            Ok(spec) => {
                let terms = Terms::of(&spec);
                let variants = tokio::select! {
                    variants = resolver.resolve(&object, &spec, &terms, not_before) => variants,
                    () = worker.until(|latest| is_edited(&object, latest)) => None,
                };
                let Some(variants) = variants else {
                    not_before = Instant::now();
                    continue;
                };
                let has_failed = variants.iter().any(|variant| variant.outcome.is_err());
                read_failures = if has_failed { read_failures.saturating_add(1) } else { 0 };
                next = next_read(
                    &spec,
                    &resolver,
                    read_failures,
                    variants.iter().any(|variant| variant.outcome.is_ok()),
                );
                publish(&worker, &object, Some(terms), variants);
            }
            Err(invalid) => {
                resolver.rest();
                publish(
                    &worker,
                    &object,
                    None,
                    vec![Variant::everywhere(Err(Failure::new("InvalidSpec", invalid)))],
                );
            }
        }

        let sources = resolver.sources();
        let mut had_finalizer = has_finalizer(&object);
        let changed = async {
            loop {
                let latest = worker.object();
                let lost_finalizer = had_finalizer && !has_finalizer(&latest);
                if lost_finalizer || is_edited(&object, &latest) || has_new_metadata(&object, &latest) {
                    break;
                }
                had_finalizer = has_finalizer(&latest);
                worker.changed().await;
            }
        };
        tokio::select! {
            () = changed => {}
            // Another credential has another cache, which may hold something older than what was delivered.
            Some(()) = OptionFuture::from(sources.map(Sources::changed)) => not_before = Instant::now(),
            Some(()) = OptionFuture::from(sources.map(Sources::recovered)), if read_failures > 0 => {}
            Some(()) = OptionFuture::from(next.map(|(due, _)| sleep_until(due))) => {
                not_before = next.and_then(|(_, fresh_from)| fresh_from).unwrap_or(not_before).max(not_before);
            }
            () = signals.audience_changed.notified(), if sources.is_some() && resolver.reads_cluster() => {
                sleep(AUDIENCE_PAUSE).await;
            }
        }
    }
}

/// When to resolve again, and the earliest read that will do then, if not the same as now.
fn next_read(
    spec: &Spec,
    resolver: &Resolver,
    failures: u32,
    works_somewhere: bool,
) -> Option<(Instant, Option<Instant>)> {
    let refresh = resolver.next_refresh(spec).map(|(due, fresh_from)| (due, Some(fresh_from)));
    let Some(earlier) = failures.checked_sub(1) else { return refresh };
    let now = Instant::now();
    let pause = RETRY.jittered(earlier).min(spec.refresh().period.unwrap_or(Duration::MAX));
    let due =
        resolver.sources().and_then(Sources::retry_at).unwrap_or(now + pause).max(now + RETRY.first / 2);
    if !works_somewhere {
        return Some((due, Some(now)));
    }
    // The variants that work need no read for the sake of one that fails.
    refresh.filter(|(refresh, _)| *refresh <= due).or(Some((due, None)))
}

fn publish(worker: &Worker, object: &DynamicObject, terms: Option<Terms>, variants: Vec<Variant>) {
    if let Some(failure) = variants.iter().find_map(|variant| variant.outcome.as_ref().err()) {
        tracing::debug!(resource = %worker.key, reason = failure.reason, "{}", failure.message);
    }
    let version = Version {
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
    };
    let force_sync = object.annotations().get(FORCE_SYNC_ANNOTATION).cloned().unwrap_or_default();
    worker.hub.fleet().publish(&worker.key, Publication { version, force_sync, terms, variants });
}

/// Returns once the resource may deliver, and so never for one that is being deleted.
async fn keep_records(worker: &mut Worker) {
    let mut failures = 0;
    loop {
        let object = worker.object();
        match (settle_records(worker, &object).await, is_terminating(&object)) {
            (Ok(()), false) => return,
            (Ok(()), true) => worker.changed().await,
            (Err(refusal), true) => {
                worker.after_failure("recording the deletion", &refusal, &mut failures).await
            }
            (Err(refusal), false) => {
                if refusal.cause != Cause::Changed {
                    let message = format!("nothing is delivered without the finalizer: {refusal}");
                    publish(
                        worker,
                        &object,
                        None,
                        vec![Variant::everywhere(Err(Failure::new("Unprotected", message)))],
                    );
                }
                worker.after_failure("setting the finalizer", &refusal, &mut failures).await;
            }
        }
    }
}

/// A living resource has the finalizer and no tombstone. A deleted one trades the first for the second.
async fn settle_records(worker: &Worker, object: &DynamicObject) -> Result<(), Refusal> {
    let Worker { hub, kind, key, .. } = worker;
    let management = &hub.management;
    if !is_terminating(object) {
        let stale = hub.fleet().tombstone(key);
        if let Some(stale) = stale {
            management.delete_own::<ConfigMap>(&stale.tombstone.config_map_name(), None).await?;
            hub.fleet().set_tombstone(key, None);
        }
    } else if has_finalizer(object) && !management.is_being_uninstalled(kind).await? {
        let ResourceRef { kind, namespace, name } = key.clone();
        let tombstone = Tombstone { kind, namespace, name, on_removal: on_removal(object), clusters: None };
        match management.store_tombstone(tombstone).await {
            Ok(stored) => hub.fleet().set_tombstone(key, Some(stored)),
            // The hub itself is being uninstalled.
            Err(Refusal { cause: Cause::NamespaceTerminating | Cause::NamespaceMissing, .. }) => {}
            Err(refusal) => return Err(refusal),
        }
        management.delete_own::<Secret>(&Pins::secret_name(&key.to_string()), None).await?;
    }
    if has_finalizer(object) == is_terminating(object) {
        management.set_finalizer(kind, object, !is_terminating(object)).await?;
    }
    Ok(())
}

/// Reads only the fields that it needs, since the rest of the spec may be broken. In doubt the objects stay.
fn on_removal(object: &DynamicObject) -> OnRemoval {
    let spec = &object.data["spec"];
    let placement = Option::<Placement>::deserialize(&spec["placement"]);
    match (placement, Option::<CreationPolicy>::deserialize(&spec["target"]["creationPolicy"])) {
        (Ok(placement), Ok(None | Some(CreationPolicy::Owner))) if !orphans_dependents(object) => {
            placement.unwrap_or_default().on_removal
        }
        _ => OnRemoval::Keep,
    }
}
