//! Looks after a `Password`, `UUID` or `SSHKey`.

use keyfleet_api::generator::Generator;
use keyfleet_proto::v1::ResourceRef;

use crate::{api_object::ApiObject, hub::Hub, worker::Worker};

pub fn observe(hub: &Hub, key: &ResourceRef, _: Option<&ApiObject>) {
    hub.catalog.changed(key);
}

pub async fn run(worker: Worker) {
    let kind = worker.kind;
    worker
        .keep_validity("resources can refer to it", |spec| Generator::parse(kind.name(), spec).map(drop))
        .await;
}
