//! Looks after a `PlacementGrant`.

use keyfleet_api::{grant::PlacementGrantSpec, parse_spec, status::Readiness};
use keyfleet_proto::v1::ResourceRef;
use kube::api::DynamicObject;

use super::Worker;
use crate::{hub::Hub, management::is_terminating};

pub fn note(hub: &Hub, key: &ResourceRef, object: Option<&DynamicObject>) {
    let grant = object
        .filter(|object| !is_terminating(object))
        .and_then(|object| parse_spec(&object.data["spec"]).ok());
    hub.fleet().set_grant(&key.name, grant);
}

pub async fn run(mut worker: Worker) {
    let guard = worker.clone();
    let work = async {
        loop {
            let object = worker.object();
            let readiness = match parse_spec::<PlacementGrantSpec>(&object.data["spec"]) {
                Ok(_) => Readiness::ready("Valid", "the grant is in force"),
                Err(invalid) => Readiness::failed("InvalidSpec", invalid.to_string()),
            };
            worker.keep_condition(readiness, object.metadata.generation).await;
            if worker.object().metadata.generation == object.metadata.generation {
                worker.changed().await;
            }
        }
    };
    guard.until_gone(work).await;
}
