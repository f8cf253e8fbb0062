//! One task for each resource, so that none waits for another.
//!
//! A task is as large as its largest step, and there are thousands. So steps that soon end are boxed.

mod approvals;
pub mod cluster;
mod crash;
pub mod generator;
pub mod grant;
pub mod lifecycle;
mod report;
pub mod resource;
mod rollout;
pub mod store;

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use keyfleet_api::{
    Invalid,
    records::Hold,
    rollout::REQUEST_ANNOTATION,
    status::{ConditionStatus, Readiness},
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Cause, Refusal, health::supervise};
use kube::{ResourceExt, api::DynamicObject};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::watch, time::Instant};

use crate::{
    hub::Hub,
    management::{Kind, RETRY, WrittenStatus, is_terminating},
    stager::REQUEST_FIELD,
};

const ORPHAN: &str = "orphan";
const UNWATCHED: &str = "unwatched";

type Sender = watch::Sender<Arc<DynamicObject>>;

pub struct Workers<F> {
    hub: Arc<Hub>,
    kind: Kind,
    run: fn(Worker) -> F,
    started: Instant,
    senders: HashMap<ResourceRef, Sender>,
}

impl<F: Future<Output = ()> + Send + 'static> Workers<F> {
    pub fn new(hub: Arc<Hub>, kind: Kind, run: fn(Worker) -> F) -> Self {
        Self { hub, kind, run, started: Instant::now(), senders: HashMap::new() }
    }

    /// A worker serves one incarnation of an object. It learns of its end when its sender is dropped.
    /// A listing, unlike a watch, may have skipped versions of the object.
    pub fn set(&mut self, key: ResourceRef, object: Option<DynamicObject>, is_listed: bool) {
        let earlier = self.senders.remove(&key);
        let Some(mut object) = object else { return };
        object.metadata.managed_fields = None;
        object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
        // Among the annotations it would count as an edit, which reads the sources under `OnChange`.
        if let Some(request) = object.annotations_mut().remove(REQUEST_ANNOTATION) {
            object.data[REQUEST_FIELD] = request.into();
        }
        // These would also be passed on to the targets.
        object.annotations_mut().remove(Hold::APPROVE_ANNOTATION);
        object.annotations_mut().remove(Hold::APPROVED_ANNOTATION);
        let earlier = earlier.filter(|sender| sender.borrow().metadata.uid == object.metadata.uid);
        let known =
            earlier.as_ref().map(|sender| sender.borrow().clone()).filter(|known| is_terminating(known));
        if is_terminating(&object)
            && known.map_or(is_listed && !cascades(&object), |known| is_unwatched(&known))
        {
            object.data[UNWATCHED] = true.into();
        }
        let sender = match earlier {
            Some(sender) => {
                // The garbage collector takes its finalizer off at once, and the worker may skip that version.
                if orphans_dependents(&sender.borrow()) {
                    object.data[ORPHAN] = true.into();
                }
                sender.send_replace(Arc::new(object));
                sender
            }
            None => {
                let (sender, updates) = watch::channel(Arc::new(object));
                let born = if *self.hub.listed.borrow() { Instant::now() } else { self.started };
                let worker = Worker {
                    hub: self.hub.clone(),
                    kind: self.kind,
                    key: key.clone(),
                    born,
                    updates,
                    written: None,
                };
                let run = self.run;
                tokio::spawn(async move {
                    worker.hub.wait_listed().await;
                    supervise(|| run(worker.clone()), || crash::report(worker.clone())).await;
                });
                sender
            }
        };
        self.senders.insert(key, sender);
    }
}

#[derive(Clone)]
pub struct Worker {
    hub: Arc<Hub>,
    kind: Kind,
    key: ResourceRef,
    /// When the object appeared, or the hub started.
    born: Instant,
    updates: watch::Receiver<Arc<DynamicObject>>,
    /// The reply to the last status write, until the watch has caught up with it.
    written: Option<WrittenStatus>,
}

/// Whether it was deleted with `--cascade=orphan`.
fn orphans_dependents(object: &DynamicObject) -> bool {
    object.data[ORPHAN] == true || object.finalizers().iter().any(|finalizer| finalizer == ORPHAN)
}

/// Whether it was deleted with `--cascade=foreground`, which shows that nothing was meant to be left behind.
fn cascades(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == "foregroundDeletion")
}

/// Whether this hub found it already being deleted. The garbage collector may have taken off the finalizer that
/// tells of `--cascade=orphan` by then.
fn is_unwatched(object: &DynamicObject) -> bool {
    object.data[UNWATCHED] == true
}

/// For an object that is being deleted, and that only the finalizers of others still hold.
fn terminating(object: &DynamicObject, consequence: &str) -> Readiness {
    Readiness::failed(
        "Terminating",
        format!("it is being deleted, {consequence}; {} still holds it", object.finalizers().join(", ")),
    )
}

fn version(resource_version: &Option<String>) -> u64 {
    resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or_default()
}

impl Worker {
    fn object(&mut self) -> Arc<DynamicObject> {
        self.updates.borrow_and_update().clone()
    }

    /// Resolves at the next change of the object, and never if it is gone.
    async fn changed(&mut self) {
        if self.updates.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Runs `work` until the object is gone.
    fn until_gone(&self, work: impl Future<Output = Infallible>) -> impl Future<Output = ()> {
        let (mut updates, work) = (self.updates.clone(), Box::pin(work));
        async move {
            tokio::select! {
                biased;
                () = async { while updates.changed().await.is_ok() {} } => {}
                _ = work => {}
            }
        }
    }

    /// Waits before the next try of a write. A newer version of the object ends the wait.
    async fn after_failure(&mut self, what: &str, refusal: &Refusal, failures: &mut u32) {
        if !matches!(refusal.cause, Cause::Changed | Cause::NotFound) {
            tracing::warn!(resource = %self.key, %refusal, "{what} failed");
        }
        tokio::time::timeout(RETRY.jittered(*failures), self.changed()).await.ok();
        *failures = failures.saturating_add(1);
    }

    /// The status as it is stored, even while the watch lags behind our own write.
    fn stored_status<S: DeserializeOwned + Default>(&mut self) -> S {
        let watched = self.object();
        let latest = version(&watched.metadata.resource_version);
        self.written.take_if(|written| version(&written.metadata.resource_version) <= latest);
        let status = match self.written.as_ref().and_then(|written| written.status.as_ref()) {
            Some(status) => serde_json::from_str(status.get()),
            None => S::deserialize(&watched.data["status"]),
        };
        status.unwrap_or_default()
    }

    /// Stores what `next` makes of the stored status, unless that is `None` or the same.
    /// Gives the status before and after a write.
    async fn keep_status<S>(&mut self, mut next: impl FnMut(&S) -> Option<S>) -> Option<(S, S)>
    where
        S: Serialize + DeserializeOwned + Default + PartialEq,
    {
        let mut failures = 0;
        loop {
            let (object, stored) = (self.object(), self.stored_status());
            let mut differing = || next(&stored).filter(|status| *status != stored);
            differing()?;
            match Box::pin(self.hub.management.write_status(self.kind, &object, differing)).await {
                Ok(written) => {
                    self.written = Some(written?);
                    return Some((stored, self.stored_status()));
                }
                Err(refusal) => self.after_failure("writing status", &refusal, &mut failures).await,
            }
        }
    }

    /// All the work for a resource whose status says only whether its spec is valid.
    async fn keep_validity(
        mut self,
        if_valid: &str,
        check: impl Fn(&serde_json::Value) -> Result<(), Invalid>,
    ) {
        let guard = self.clone();
        let work = async {
            loop {
                let object = self.object();
                let readiness = match check(&object.data["spec"]) {
                    _ if is_terminating(&object) => terminating(&object, "so it no longer counts"),
                    Ok(()) => Readiness::ready("Valid", if_valid),
                    Err(invalid) => Readiness::failed("InvalidSpec", invalid.to_string()),
                };
                self.keep_condition(readiness, object.metadata.generation).await;
                if self.object().metadata.generation == object.metadata.generation {
                    self.changed().await;
                }
            }
        };
        guard.until_gone(work).await;
    }

    async fn keep_condition(&mut self, readiness: Readiness, generation: Option<i64>) {
        self.keep_status(|stored: &ConditionStatus| {
            let conditions =
                readiness.clone().into_conditions(&stored.conditions, generation?, jiff::Timestamp::now());
            Some(ConditionStatus { conditions })
        })
        .await;
    }
}
