//! Looks after a `WorkloadCluster`: shows its link, and voids its certificate when it is deleted.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::Secret;
use keyfleet_api::{
    Invalid,
    cluster::{EMPTY_ANNOTATION, WorkloadClusterSpec, WorkloadClusterStatus, validate_name},
    parse_spec,
    records::Enrolment,
    status::Readiness,
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Refusal, in_time};
use kube::{ResourceExt, api::DynamicObject};
use tokio::time::{Instant, sleep_until};

use super::{Worker, approvals, terminating};
use crate::{
    fleet::{ClusterRecord, Connection, HoldScope},
    hub::Hub,
    management::{has_finalizer, is_terminating, persist},
};

fn parse(object: &DynamicObject) -> Result<WorkloadClusterSpec, Invalid> {
    validate_name(&object.name_any())?;
    parse_spec(&object.data["spec"])
}

pub fn note(hub: &Hub, key: &ResourceRef, object: Option<&DynamicObject>) {
    if validate_name(&key.name).is_ok() {
        let living = object.filter(|object| !is_terminating(object));
        let record = living.map(|object| {
            // A misspelt `paused` must not let writes through.
            let spec = parse(object).unwrap_or(WorkloadClusterSpec { paused: true, ..Default::default() });
            let asked = object.annotations().get(EMPTY_ANNOTATION);
            ClusterRecord {
                is_being_emptied: asked.is_some() && asked == object.metadata.uid.as_ref(),
                ..ClusterRecord::new(&key.name, object.labels().clone(), spec.variables, spec.paused)
            }
        });
        // Under one lock, so that a relabel that comes with its approval is never held.
        let mut fleet = hub.fleet();
        fleet.set_cluster(&key.name, record);
        if let Some(object) = living {
            fleet.set_approvals(&HoldScope::Cluster(key.name.as_str().into()), approvals::read(object));
        }
    }
}

pub async fn run(mut worker: Worker) {
    let work = async { tokio::join!(keep_finalizer(worker.clone()), keep_status(worker.clone())).0 };
    worker.until_gone(work).await;
    if !is_terminating(&worker.object()) {
        let void = || async { Ok(void_if_gone(&worker).await?) };
        Box::pin(persist("voiding a removed cluster's certificate", void)).await;
    }
}

/// For a cluster that went without its finalizer. A new one of its name may have been enrolled since.
async fn void_if_gone(worker: &Worker) -> Result<(), Refusal> {
    let management = &worker.hub.management;
    let name = Enrolment::secret_name(&worker.key.name);
    let Some(enrolment) = in_time(management.own::<Secret>().get_metadata_opt(&name)).await? else {
        return Ok(());
    };
    if management.is_being_uninstalled(worker.kind).await?
        || management.get_living(worker.kind, "", &worker.key.name).await?.is_some()
    {
        return Ok(());
    }
    management.delete_own::<Secret>(&name, enrolment.metadata.resource_version.as_deref()).await
}

async fn keep_finalizer(mut worker: Worker) -> Infallible {
    let mut failures = 0;
    loop {
        let object = worker.object();
        let management = &worker.hub.management;
        let step = async {
            match (is_terminating(&object), has_finalizer(&object)) {
                (false, false) => management.set_finalizer(worker.kind, &object, true).await,
                (true, true) => {
                    if !management.is_being_uninstalled(worker.kind).await? {
                        management
                            .delete_own::<Secret>(&Enrolment::secret_name(&worker.key.name), None)
                            .await?;
                    }
                    management.set_finalizer(worker.kind, &object, false).await
                }
                _ => Ok(()),
            }
        };
        match Box::pin(step).await {
            Ok(()) => worker.changed().await,
            Err(refusal) => worker.after_failure("setting the finalizer", &refusal, &mut failures).await,
        }
    }
}

async fn keep_status(mut worker: Worker) -> Infallible {
    let (hub, name) = (worker.hub.clone(), worker.key.name.clone());
    loop {
        let object = worker.object();
        let next = |stored: &WorkloadClusterStatus| {
            let connection = hub.fleet().connection(&name).map(|(connection, _)| connection);
            let status = status(&object, connection, stored).unwrap_or_else(|| stored.clone());
            if is_terminating(&object) {
                return (!has_finalizer(&object)).then_some(status);
            }
            let seen_approvals = hub.fleet().seen_approvals(&name)?;
            Some(WorkloadClusterStatus { seen_approvals, ..status })
        };
        let link = hub.fleet().connection(&name);
        worker.keep_status(next).await;
        let link_changed = async {
            match link {
                Some((Connection::Expected(until), due)) => {
                    tokio::select! { () = due.notified() => {}, () = sleep_until(Instant::from_std(until)) => {} }
                }
                Some((_, due)) => due.notified().await,
                None => std::future::pending().await,
            }
        };
        if worker.object().metadata.generation == object.metadata.generation {
            tokio::select! { () = link_changed => {}, () = worker.changed() => {} }
        }
    }
}

/// `None` while the agent is expected back.
fn status(
    object: &DynamicObject,
    connection: Option<Connection>,
    stored: &WorkloadClusterStatus,
) -> Option<WorkloadClusterStatus> {
    let mut agent_version = stored.agent_version.clone();
    let readiness = match (parse(object), connection) {
        _ if is_terminating(object) => terminating(object, "so its agent is cut off"),
        (Err(invalid), _) => {
            Readiness::failed("InvalidSpec", format!("{invalid}; the cluster counts as paused"))
        }
        (_, Some(Connection::Connected { agent_version: version })) => {
            agent_version = Some(version);
            Readiness::ready("Connected", "the agent is connected")
        }
        (_, Some(Connection::NotJoined)) => {
            Readiness::failed("NotJoined", "no agent has joined; see `keyfleet cluster token`")
        }
        (_, Some(Connection::Offline)) => Readiness::failed("Offline", "the agent is not connected"),
        (_, Some(Connection::Expected(_)) | None) => return None,
    };
    let conditions =
        readiness.into_conditions(&stored.conditions, object.metadata.generation?, jiff::Timestamp::now());
    Some(WorkloadClusterStatus { conditions, agent_version, ..stored.clone() })
}
