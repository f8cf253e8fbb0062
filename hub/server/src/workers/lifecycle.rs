//! What the hub records when a resource that delivers appears, and when it is deleted.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::{
    external_secret::{CreationPolicy, Target},
    keeps_on_delete,
    placement::{OnRemoval, Placement},
    records::{Hold, Tombstone},
    status::DeliveryStatus,
    tsig_key::TsigKeySpec,
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Cause, Refusal};
use kube::{ResourceExt, api::DynamicObject};
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{Worker, approvals, is_unwatched, orphans_dependents, report, resource::publish_failure};
use crate::{
    fleet::{Failure, HoldScope},
    hub::Hub,
    management::{EXTERNAL_SECRETS, PUSH_SECRETS, TSIG_KEYS, has_finalizer, is_terminating},
    push::{self, Withdrawal},
    resolve::{RecentStores, Sources, owns_its_import},
};

const GATE_POLL: Duration = Duration::from_millis(100);

enum Records {
    Settled,
    /// What it pushed to stores may not be taken back yet.
    AtGate,
}

pub fn note(hub: &Hub, key: &ResourceRef, object: Option<&DynamicObject>) {
    let Some(object) = object.filter(|object| !is_terminating(object) || has_finalizer(object)) else {
        return hub.fleet().remove_resource(key);
    };
    let status = DeliveryStatus::deserialize(&object.data["status"]).unwrap_or_default();
    let (uid, approvals, target) =
        (object.uid().unwrap_or_default(), approvals::read(object), named_target(key, object));
    let mut fleet = hub.fleet();
    fleet.set_resource(key, &uid, is_terminating(object), &status.resolved_references);
    fleet.set_named_target(key, &uid, target);
    fleet.set_approvals(&HoldScope::Resource(key.clone().into()), approvals);
}

/// The object that the spec names, written `Kind/name`. It is known even while the resource fails.
fn named_target(key: &ResourceRef, object: &DynamicObject) -> Option<String> {
    let spec = &object.data["spec"];
    if key.kind == TSIG_KEYS.kind {
        return Some(format!("Secret/{}", TsigKeySpec::deserialize(spec).ok()?.secret_name(&key.name)));
    }
    let manifest = Deserialize::deserialize(&spec["target"]["manifest"]).ok()?;
    let name = spec["target"]["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(&key.name);
    let kind = Target { manifest, ..Target::default() }.qualified_kind();
    (key.kind == EXTERNAL_SECRETS.kind && spec["target"]["creationPolicy"] != "None")
        .then(|| format!("{kind}/{name}"))
}

/// Returns once the resource may deliver, and so never for one that is being deleted.
pub async fn keep_records(worker: &mut Worker, recent: &mut RecentStores) {
    recent.forget_old();
    let mut failures = 0;
    loop {
        let object = worker.object();
        match (settle_records(worker, &object, recent).await, is_terminating(&object)) {
            (Ok(_), false) => return,
            (Ok(Records::AtGate), true) => wait_at_gate(worker, &object).await,
            (Ok(Records::Settled), true) => {
                Box::pin(report::report_termination(worker)).await;
                if Arc::ptr_eq(&object, &worker.object()) {
                    worker.changed().await;
                }
            }
            (Err(refusal), true) => {
                worker.after_failure("recording the deletion", &refusal, &mut failures).await
            }
            (Err(refusal), false) => {
                if refusal.cause != Cause::Changed {
                    let message = format!("nothing is delivered without the finalizer: {refusal}");
                    publish_failure(worker, &object, Failure::new("Unprotected", message));
                }
                worker.after_failure("setting the finalizer", &refusal, &mut failures).await;
            }
        }
    }
}

/// Returns when the gate opens, or when it may no longer matter.
async fn wait_at_gate(worker: &mut Worker, object: &DynamicObject) {
    let (hub, key, kind) = (worker.hub.clone(), worker.key.clone(), worker.kind);
    let Some(signals) = hub.fleet().signals(&key, &object.uid().unwrap_or_default()) else {
        return worker.changed().await;
    };
    let opened = async {
        while !hub.fleet().ask_to_withdraw(&key) {
            let held = hub.fleet().hold_on_withdrawal(&key);
            if let Some(message) = held {
                hub.management.record_event(kind, object, true, Hold::REASON, &message).await;
                return std::future::pending().await;
            }
            sleep(GATE_POLL).await;
        }
    };
    tokio::select! {
        biased;
        () = signals.gate_moved.notified() => {}
        () = worker.changed() => {}
        () = opened => {}
    }
}

/// A living resource has the finalizer and no tombstone. A deleted one trades the first for the second.
async fn settle_records(
    worker: &Worker,
    object: &DynamicObject,
    recent: &RecentStores,
) -> Result<Records, Refusal> {
    let Worker { hub, kind, key, .. } = worker;
    let management = &hub.management;
    if !is_terminating(object) {
        let stale = hub.fleet().tombstone(key);
        if let Some(stale) = stale {
            management.delete_own::<ConfigMap>(&stale.tombstone.config_map_name(), None).await?;
            hub.fleet().set_tombstone(key, None);
        }
    } else if has_finalizer(object)
        && !is_recorded(hub, key, object)
        && !management.is_being_uninstalled(kind).await?
    {
        let unwatched = is_unwatched(object);
        if unwatched {
            hub.fleet().note_unwatched_deletion(key, &object.uid().unwrap_or_default());
        }
        let is_push = kind.kind == PUSH_SECRETS.kind;
        let deletes_pushed = object.data["spec"]["deletionPolicy"] == "Delete" && !leaves_objects(object);
        let keeps = (is_push && !deletes_pushed) || owns_its_import(hub, key, object).await?;
        let on_removal = if keeps { OnRemoval::Keep } else { on_removal(object) };
        if is_push {
            let mut sources = Sources::new(hub, key, Instant::now(), Default::default());
            sources.recent = recent.clone();
            match push::withdraw(&sources, deletes_pushed).await {
                Ok(Withdrawal::Done) => {}
                Ok(Withdrawal::AtGate) => return Ok(Records::AtGate),
                Err(Failure { reason, message }) => {
                    let message = format!("{message}; deletionPolicy None would let the resource go");
                    management.record_event(kind, object, true, reason, &message).await;
                    return Err(Refusal::new(Cause::Unavailable, message));
                }
            }
        }
        let (ResourceRef { kind, namespace, name }, objects) = (key.clone(), hub.fleet().object_names(key));
        let tombstone = Tombstone { kind, namespace, name, on_removal, clusters: None, unwatched, objects };
        match management.store_tombstone(tombstone).await {
            Ok(stored) => hub.fleet().set_tombstone(key, Some(stored)),
            // The hub itself is being uninstalled.
            Err(Refusal { cause: Cause::NamespaceTerminating | Cause::NamespaceMissing, .. }) => {}
            Err(refusal) => return Err(refusal),
        }
    }
    if has_finalizer(object) == is_terminating(object) {
        management.set_finalizer(kind, object, !is_terminating(object)).await?;
    }
    Ok(Records::Settled)
}

/// Whether an earlier hub, which saw more of the deletion than this one, has stored its tombstone already.
fn is_recorded(hub: &Hub, key: &ResourceRef, object: &DynamicObject) -> bool {
    is_unwatched(object)
        && hub.fleet().tombstone(key).is_some_and(|stored| stored.tombstone.clusters.is_none())
}

fn leaves_objects(object: &DynamicObject) -> bool {
    orphans_dependents(object) || keeps_on_delete(object.annotations())
}

/// Reads only the fields that it needs, since the rest of the spec may be broken. In doubt the objects stay.
fn on_removal(object: &DynamicObject) -> OnRemoval {
    let spec = &object.data["spec"];
    let placement = Option::<Placement>::deserialize(&spec["placement"]);
    match (placement, Option::<CreationPolicy>::deserialize(&spec["target"]["creationPolicy"])) {
        (Ok(placement), Ok(None | Some(CreationPolicy::Owner)))
            if spec.is_object() && !leaves_objects(object) =>
        {
            placement.unwrap_or_default().on_removal
        }
        _ => OnRemoval::Keep,
    }
}
