//! Looks after a `PlacementGrant`.

use keyfleet_api::{grant::PlacementGrantSpec, parse_spec};
use keyfleet_proto::v1::ResourceRef;

use crate::{api_object::ApiObject, hub::Hub, worker::Worker};

pub fn observe(hub: &Hub, key: &ResourceRef, object: Option<&ApiObject>) {
    let grant =
        object.filter(|object| !object.is_terminating()).and_then(|object| parse_spec(&object.spec).ok());
    hub.fleet().set_grant(&key.name, grant);
}

pub async fn run(worker: Worker) {
    worker
        .keep_validity("the grant is in force", |spec| parse_spec::<PlacementGrantSpec>(spec).map(drop))
        .await;
}
