//! Resolves a resource that a caller sends, to say what applying it would do.

use std::{sync::Arc, time::Duration};

use keyfleet_api::{
    Spec,
    records::{Carried, Generated, Hold, Pins, ResourceRecord},
    rollout::REQUEST_ANNOTATION,
};
use keyfleet_proto::{
    MAX_PLANNED_BYTES,
    v1::{PlanRequest, PlanResponse, ResourceRef, RolloutPhase},
};
use kube::{ResourceExt, api::DynamicObject};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};
use tonic::{Request, Status, Streaming};

use super::{access::Access, connection::Peer};
use crate::{
    fleet::{Failure, HoldScope, Publication, Terms, Version},
    hub::Hub,
    management::WORKLOAD_CLUSTERS,
    resolve::Resolver,
    turns::PerName,
};

const PLANS_PER_NAMESPACE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(15);

pub struct Planner {
    hub: Arc<Hub>,
    access: Arc<Access>,
    turns: PerName<Semaphore>,
}

impl Planner {
    pub fn new(hub: Arc<Hub>, access: Arc<Access>) -> Self {
        Self { hub, access, turns: PerName::default() }
    }

    /// The resource comes in parts, so that no more than the first is read from a caller without the right.
    pub async fn plan(&self, request: Request<Streaming<PlanRequest>>) -> Result<PlanResponse, Status> {
        let (metadata, extensions, mut parts) = request.into_parts();
        let plan = async {
            let PlanRequest { resource, part: mut text } = parts.message().await?.unwrap_or_default();
            let key = resource.unwrap_or_default();
            let is_cluster = key.kind == WORKLOAD_CLUSTERS.kind;
            self.access.allow_plan(&metadata, if is_cluster { "patch" } else { "create" }, &key).await?;
            // Its templates would see them, and the right to create gives no other way to.
            if self.has_stored_values(&key) {
                self.access.allow_plan(&metadata, "patch", &key).await?;
            }
            if let Some(peer) = extensions.get::<Arc<Peer>>() {
                peer.seat_as_viewer().await;
            }
            let _turn =
                self.turns.get(&key.namespace, || Semaphore::new(PLANS_PER_NAMESPACE)).acquire_owned().await;
            while let Some(PlanRequest { part, .. }) = parts.message().await? {
                text.extend(part);
                if text.len() > MAX_PLANNED_BYTES {
                    return Err(Status::invalid_argument("part: the resource exceeds 1.5 MiB"));
                }
            }
            // serde's message may quote a value.
            let object: DynamicObject = serde_json::from_slice(&text).map_err(|_| {
                Status::invalid_argument("part: the parts are not a Kubernetes object in JSON")
            })?;
            let approval = object.annotations().get(Hold::APPROVE_ANNOTATION).cloned();
            let (mut plan, subject) = if is_cluster {
                let (scope, labels) = (self.access.scope(&metadata, None).await?, object.labels().clone());
                let plan = self.hub.fleet().forecast_relabel(&key.name, labels, &scope);
                (PlanResponse { resource: Some(key.clone()), ..plan }, HoldScope::Cluster(key.name.into()))
            } else {
                (self.compare(&key, object).await, HoldScope::Resource(key.into()))
            };
            if !plan.holds.is_empty() && self.hub.fleet().would_approve(&subject, approval.as_ref()) {
                plan.holds.clear();
                plan.warnings.push(format!(
                    "its new {} approves the removals, so no hold stops them",
                    Hold::APPROVE_ANNOTATION
                ));
            }
            Ok(plan)
        };
        let late =
            |_| Status::deadline_exceeded(format!("the plan took over {DEADLINE:?}; is a store slow?"));
        timeout(DEADLINE, plan).await.map_err(late)?
    }

    fn has_stored_values(&self, key: &ResourceRef) -> bool {
        let resource = key.to_string();
        let names =
            [Generated::secret_name, Pins::secret_name, Carried::secret_name].map(|name| name(&resource));
        names.iter().any(|name| self.hub.records.has(name)) && self.hub.fleet().exists(key)
    }

    async fn compare(&self, key: &ResourceRef, mut object: DynamicObject) -> PlanResponse {
        for name in [REQUEST_ANNOTATION, Hold::APPROVE_ANNOTATION, Hold::APPROVED_ANNOTATION] {
            object.annotations_mut().remove(name);
        }
        let outline = PlanResponse {
            resource: Some(key.clone()),
            is_new: !self.hub.fleet().exists(key),
            ..PlanResponse::default()
        };
        let failed = |Failure { reason, message }| PlanResponse {
            reason: reason.to_owned(),
            message,
            ..outline.clone()
        };
        let spec = match Spec::parse(&key.kind, &object.data["spec"]) {
            Ok(spec) => spec,
            Err(invalid) => return failed(Failure::new("InvalidSpec", invalid)),
        };
        let (terms, mut resolver) = (Terms::of(&spec), Resolver::dry(&self.hub, key));
        let resolution = loop {
            if let Some(resolution) = resolver.resolve(&object, &spec, &terms, Instant::now()).await {
                break resolution;
            }
        };
        let publication = Publication {
            version: Version::default(),
            force_sync: String::new(),
            terms: Some(terms),
            variants: resolution.variants,
            pushing: None,
            staging: None,
        };
        let pushes = resolution.pushes.as_ref().and_then(|(_, pushes)| pushes.as_ref().err());
        if let Some(failure) = publication.failure_everywhere().or(pushes) {
            return failed(failure.clone());
        }
        let forecast = self.hub.fleet().forecast(key, publication);
        let phase = forecast.phase;
        let obstacle = match phase {
            Some(RolloutPhase::Undone) => {
                Some("its rollout is undone, so nothing changes while the source has the undone value")
            }
            Some(RolloutPhase::Paused) => {
                Some("its rollout is paused, so nothing changes until it is resumed")
            }
            Some(RolloutPhase::Halted) => Some("its rollout is halted, and only a change of data ends that"),
            _ => None,
        };
        let flaw = spec.rollout().and_then(|rollout| self.hub.fleet().warning_about(rollout));
        PlanResponse {
            is_staged: phase.is_some() || (spec.rollout().is_some() && !outline.is_new),
            holds: forecast.holds.clone(),
            warnings: obstacle.map(str::to_owned).into_iter().chain(flaw).collect(),
            pushes_to_stores: matches!(&spec, Spec::PushSecret(push) if !push.secret_store_refs.is_empty()),
            groups: self.hub.compute(&key.namespace, || forecast.groups()).await.unwrap_or_default(),
            ..outline
        }
    }
}
