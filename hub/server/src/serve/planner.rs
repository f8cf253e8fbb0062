//! `Fleet.Plan`: checks the caller, and reads the resource that it sends.

use std::{sync::Arc, time::Duration};

use keyfleet_api::Kind;
use keyfleet_control::{
    ApiObject, Hub, PerName,
    plan::{has_stored_values, plan_relabel, plan_resource},
};
use keyfleet_proto::{
    MAX_PLANNED_BYTES,
    v1::{PlanRequest, PlanResponse},
};
use tokio::{sync::Semaphore, time::timeout};
use tonic::{Request, Status, Streaming};

use super::{access::Access, connection::Peer};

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
            let is_cluster = key.kind == Kind::WorkloadCluster;
            self.access.allow_plan(&metadata, if is_cluster { "patch" } else { "create" }, &key).await?;
            // Its templates would see them, and the right to create gives no other way to.
            if has_stored_values(&self.hub, &key) {
                self.access.allow_plan(&metadata, "patch", &key).await?;
            }
            if let Some(peer) = extensions.get::<Arc<Peer>>() {
                peer.count_as_viewer().await;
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
            let object: ApiObject = serde_json::from_slice(&text).map_err(|_| {
                Status::invalid_argument("part: the parts are not a Kubernetes object in JSON")
            })?;
            Ok(match is_cluster {
                true => plan_relabel(&self.hub, key, &object, &self.access.scope(&metadata, None).await?),
                false => plan_resource(&self.hub, key, object).await,
            })
        };
        let late =
            |_| Status::deadline_exceeded(format!("the plan took over {DEADLINE:?}; is a store slow?"));
        timeout(DEADLINE, plan).await.map_err(late)?
    }
}
