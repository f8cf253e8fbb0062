//! Says that a worker has crashed, wherever its resource would otherwise go on looking ready.

use std::{sync::Arc, time::Duration};

use keyfleet_api::status::Readiness;
use keyfleet_fleet::Failure;
use keyfleet_proto::{Reason, v1::ResourceRef};
use keyfleet_runtime::health::{Part, Trouble};
use tokio::time::timeout;

use super::Worker;
use crate::hub::Hub;

const MESSAGE: &str = "its worker in the hub crashed, and is started again; the hub's log says where";
/// A status that can't be written must not keep the worker from starting again.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

/// Lasts until the worker has recovered, or its resource is gone.
pub struct Crash {
    hub: Arc<Hub>,
    key: ResourceRef,
    _trouble: Trouble,
}

pub async fn report_crash(mut worker: Worker) -> Crash {
    let (hub, key, object) = (worker.hub.clone(), worker.key.clone(), worker.object());
    tracing::error!(resource = %key, "{MESSAGE}");
    let readiness = Readiness::failed(Reason::WorkerFailed, MESSAGE);
    hub.fleet().set_crashed(&key, true);
    hub.fleet().set_store_health(&key, &readiness);
    worker.publish_failure(&object, Failure::new(Reason::WorkerFailed, MESSAGE));
    let _trouble = Trouble::begin(Part::Worker, format!("the worker of {key} has crashed"));
    timeout(WRITE_PATIENCE, worker.keep_condition(readiness, object.metadata.generation)).await.ok();
    Crash { hub, key, _trouble }
}

impl Drop for Crash {
    fn drop(&mut self) {
        self.hub.fleet().set_crashed(&self.key, false);
    }
}
