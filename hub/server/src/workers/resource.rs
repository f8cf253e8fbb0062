//! Looks after an `ExternalSecret`: resolves it when due, and leaves a tombstone when it is deleted.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_agent::{
    backoff::Backoff,
    cluster::{Cause, Refusal},
};
use keyfleet_api::{
    FORCE_SYNC_ANNOTATION,
    external_secret::ExternalSecretSpec,
    parse_spec,
    placement::{OnRemoval, Placement},
    records::Tombstone,
    status::DeliveryStatus,
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use super::{Worker, any_recovered, report};
use crate::{
    fleet::{Delivery, Failure, Publication, Version},
    hub::Hub,
    management::{has_finalizer, is_terminating},
    resolve::Resolver,
};

const RETRY: Backoff = Backoff::millis(1000, 120_000);
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// ESO's documentation has users set the other two.
const FORCE_SYNC_ANNOTATIONS: [&str; 3] =
    [FORCE_SYNC_ANNOTATION, "force-sync", "external-secrets.io/force-sync"];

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

/// What asks for the sources to be read again when it changes.
fn read_trigger(object: &DynamicObject) -> (Option<i64>, [Option<String>; 3]) {
    (object.metadata.generation, FORCE_SYNC_ANNOTATIONS.map(|name| object.annotations().get(name).cloned()))
}

fn needs_attention(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    (latest.metadata.generation, latest.labels(), latest.annotations())
        != (handled.metadata.generation, handled.labels(), handled.annotations())
        || is_terminating(latest)
        || (has_finalizer(handled) && !has_finalizer(latest))
}

async fn keep_delivering(mut worker: Worker) -> Infallible {
    let (hub, key) = (worker.hub.clone(), worker.key.clone());
    let mut trigger = read_trigger(&worker.object());
    let mut not_before = worker.born;
    let (mut write_failures, mut read_failures) = (0, 0);
    let mut _previous = None;
    loop {
        let mut object = worker.object();
        if let Err(refusal) = settle_records(&worker, &object).await {
            if refusal.cause != Cause::Changed && !is_terminating(&object) {
                let failure = Failure::new(
                    "Unprotected",
                    format!("nothing is delivered without the finalizer: {refusal}"),
                );
                publish(&worker, &object, None, Err(failure));
            }
            worker.after_failure("setting the finalizer", &refusal, &mut write_failures).await;
            continue;
        }
        write_failures = 0;
        if is_terminating(&object) {
            worker.changed().await;
            continue;
        }
        if std::mem::replace(&mut trigger, read_trigger(&object)) != trigger {
            (not_before, read_failures) = (Instant::now(), 0);
        }

        let mut resolver = Resolver::new(&hub, &key);
        let (outcome, next) = match parse_spec::<ExternalSecretSpec>(&object.data["spec"]) {
            Ok(spec) => {
                let outcome = resolver.resolve(&object, &spec, not_before).await;
                read_failures = if outcome.is_ok() { 0 } else { read_failures + 1 };
                let next = next_read(&spec, &resolver, read_failures);
                ((Some(spec.placement.unwrap_or_else(Placement::local)), outcome), next)
            }
            Err(invalid) => ((None, Err(Failure::new("InvalidSpec", invalid))), None),
        };
        publish(&worker, &object, outcome.0, outcome.1);

        let resolver = _previous.insert(resolver);
        let edited = async {
            loop {
                let latest = worker.object();
                if needs_attention(&object, &latest) {
                    break;
                }
                object = latest;
                worker.changed().await;
            }
        };
        let due = async {
            let Some((due, fresh_from)) = next else { return std::future::pending().await };
            tokio::select! {
                () = sleep_until(due) => {}
                () = any_recovered(resolver.stores.values()), if read_failures > 0 => {}
            }
            fresh_from
        };
        tokio::select! {
            () = edited => {}
            () = resolver.reader.changed() => {}
            fresh_from = due => not_before = not_before.max(fresh_from),
        }
    }
}

/// When to read again, and the earliest read that will do then.
fn next_read(spec: &ExternalSecretSpec, resolver: &Resolver, failures: u32) -> Option<(Instant, Instant)> {
    let period = spec.refresh_period().map(|period| period.max(SHORTEST_PERIOD));
    let now = Instant::now();
    match failures.checked_sub(1) {
        Some(earlier) => {
            let pause = RETRY.jittered(earlier).min(period.unwrap_or(Duration::MAX));
            Some((resolver.retry_at.unwrap_or(now + pause).max(now + RETRY.first / 2), now))
        }
        // Counting from the read, and taking a recent one of another resource, lets those that share a key
        // fall into step.
        None => period.map(|period| (resolver.oldest_read + period, resolver.oldest_read + period / 2)),
    }
}

fn publish(
    worker: &Worker,
    object: &DynamicObject,
    placement: Option<Placement>,
    outcome: Result<Delivery, Failure>,
) {
    if let Err(failure) = &outcome {
        tracing::debug!(resource = %worker.key, reason = failure.reason, "{}", failure.message);
    }
    let version = Version {
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
    };
    let force_sync = object.annotations().get(FORCE_SYNC_ANNOTATION).cloned().unwrap_or_default();
    let publication = Publication { version, force_sync, placement, kind: "Secret".to_owned(), outcome };
    worker.hub.fleet().publish(&worker.key, publication);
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
        let stored = management.store_tombstone(tombstone).await?;
        hub.fleet().set_tombstone(key, Some(stored));
    }
    if has_finalizer(object) == is_terminating(object) {
        management.set_finalizer(kind, object, !is_terminating(object)).await?;
    }
    Ok(())
}

/// Reads only the placement, since the rest of the spec may be broken. In doubt the objects stay.
fn on_removal(object: &DynamicObject) -> OnRemoval {
    match Option::<Placement>::deserialize(&object.data["spec"]["placement"]) {
        Ok(placement) => placement.unwrap_or_default().on_removal,
        Err(_) => OnRemoval::Keep,
    }
}
