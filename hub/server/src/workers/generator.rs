//! Looks after a `Password`, `UUID` or `SSHKey`.

use keyfleet_api::generator::Generator;
use keyfleet_proto::v1::ResourceRef;
use kube::api::DynamicObject;

use super::Worker;
use crate::hub::Hub;

pub fn note(hub: &Hub, key: &ResourceRef, _: Option<&DynamicObject>) {
    hub.catalog.changed(key);
}

pub async fn run(worker: Worker) {
    let kind = worker.kind;
    worker
        .keep_validity("resources can refer to it", |spec| Generator::parse(&kind.kind, spec).map(drop))
        .await;
}
