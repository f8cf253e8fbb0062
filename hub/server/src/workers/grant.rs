//! Looks after a `PlacementGrant`.

use keyfleet_api::{grant::PlacementGrantSpec, parse_spec};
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

pub async fn run(worker: Worker) {
    worker
        .keep_validity("the grant is in force", |spec| parse_spec::<PlacementGrantSpec>(spec).map(drop))
        .await;
}
