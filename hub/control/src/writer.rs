//! Writes to the resources of one cluster, with their namespaces taking turns.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use keyfleet_api::{FINALIZER, Kind};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::Refusal;
use serde::Serialize;
use serde_json::json;

use crate::{
    api_object::ApiObject,
    environment::{Event, ResourceWriter, WrittenStatus},
    fairness::FairQueue,
};

/// Status and Events have their own share, so that they never hold up a delivery.
const FINALIZER_WRITES: usize = 16;
const STATUS_WRITES: usize = 4;

pub struct Writer {
    cluster: Arc<dyn ResourceWriter>,
    finalizer_writes: FairQueue,
    status_writes: FairQueue,
}

fn namespace(object: &ObjectMeta) -> &str {
    object.namespace.as_deref().unwrap_or_default()
}

impl Writer {
    pub fn new(cluster: Arc<dyn ResourceWriter>) -> Self {
        let [finalizer_writes, status_writes] = [FINALIZER_WRITES, STATUS_WRITES].map(FairQueue::new);
        Self { cluster, finalizer_writes, status_writes }
    }

    /// Deleting a CRD deletes its resources, and says nothing of what their authors want.
    pub async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, Refusal> {
        let _turn = self.finalizer_writes.turn("").await;
        self.cluster.is_being_uninstalled(kind).await
    }

    /// Fails with `Cause::Changed` unless `object` is the latest version.
    pub async fn set_finalizer(&self, kind: Kind, object: &ApiObject, present: bool) -> Result<(), Refusal> {
        let others =
            object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers = Vec::from_iter(others.chain(present.then_some(FINALIZER)));
        let _turn = self.finalizer_writes.turn(namespace(&object.metadata)).await;
        self.cluster.set_finalizers(kind, &object.metadata, &finalizers).await
    }

    /// Asks `status` only when it is this write's turn, so that what is written is fresh.
    pub async fn write_status<S: Serialize>(
        &self,
        kind: Kind,
        object: &ApiObject,
        status: impl FnOnce() -> Option<S>,
    ) -> Result<Option<WrittenStatus>, Refusal> {
        let _turn = self.status_writes.turn(namespace(&object.metadata)).await;
        let Some(status) = status().map(|status| json!(status)) else { return Ok(None) };
        self.cluster.write_status(kind, &object.metadata, status).await.map(Some)
    }

    /// An Event is a courtesy, so a failure is only logged.
    pub async fn record_event(&self, kind: Kind, object: &ObjectMeta, event: Event<'_>) {
        let _turn = self.status_writes.turn(namespace(object)).await;
        if let Err(refusal) = self.cluster.record_event(kind, object, &event).await {
            let resource = ResourceRef::new(kind, namespace(object), object.name.clone().unwrap_or_default());
            tracing::warn!(%resource, %refusal, "an Event was not recorded");
        }
    }
}
