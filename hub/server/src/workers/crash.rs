//! Says that a worker has crashed, wherever its resource would otherwise go on looking ready.

use std::{sync::Arc, time::Duration};

use keyfleet_api::status::Readiness;
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::health::{Part, Trouble};
use tokio::time::timeout;

use super::{Worker, resource::publish_failure};
use crate::{fleet::Failure, hub::Hub};

const REASON: &str = "WorkerFailed";
const MESSAGE: &str = "its worker in the hub crashed, and is started again; the hub's log says where";
/// A status that can't be written must not keep the worker from starting again.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

/// Lasts until the worker has recovered, or its resource is gone.
pub struct Crash {
    hub: Arc<Hub>,
    key: ResourceRef,
    _trouble: Trouble,
}

pub async fn report(mut worker: Worker) -> Crash {
    let (hub, key, object) = (worker.hub.clone(), worker.key.clone(), worker.object());
    tracing::error!(resource = %key, "{MESSAGE}");
    let readiness = Readiness::failed(REASON, MESSAGE);
    hub.fleet().set_crashed(&key, true);
    hub.fleet().set_store_health(&key, &readiness);
    publish_failure(&worker, &object, Failure::new(REASON, MESSAGE));
    let _trouble = Trouble::begin(Part::Worker, format!("the worker of {key} has crashed"));
    timeout(WRITE_PATIENCE, worker.keep_condition(readiness, object.metadata.generation)).await.ok();
    Crash { hub, key, _trouble }
}

impl Drop for Crash {
    fn drop(&mut self) {
        self.hub.fleet().set_crashed(&self.key, false);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use serde_json::json;
    use tokio::time::sleep;

    use super::*;
    use crate::{
        fleet::Scope,
        management::EXTERNAL_SECRETS,
        testing::hub,
        workers::{Workers, lifecycle},
    };

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_panics_says_so_and_is_started_again() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        let ((hub, mut written), key) = (hub(), ResourceRef::new("ExternalSecret", "apps", "db"));
        let object = json!({"metadata": {"namespace": "apps", "name": "db", "uid": "uid", "generation": 1}});
        let object = serde_json::from_value(object).unwrap();
        lifecycle::note(&hub, &key, Some(&object));
        let mut workers = Workers::new(hub.clone(), &EXTERNAL_SECRETS, |_| async {
            assert!(HAS_RUN.swap(true, Ordering::Relaxed), "a crash");
            std::future::pending().await
        });
        workers.set(key.clone(), Some(object), false);

        let condition = written.recv().await.unwrap()["status"]["conditions"][0].take();
        assert_eq!((&condition["status"], &condition["reason"]), (&json!("False"), &json!(REASON)));
        assert_eq!(hub.fleet().list_resources(&Scope::everything(), None, 1)[0].1.reason, REASON);
        let troubles = || hub.fleet().summary(&Scope::everything()).0.troubles;
        assert_eq!(troubles()[0].subject, Some(key));
        sleep(Duration::from_secs(20)).await;
        assert_eq!(troubles(), []);
    }
}
