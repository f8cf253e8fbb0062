//! Records the fleet's Events: those of holds, removals and refused agents.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use keyfleet_api::{Kind, records::Hold};
use keyfleet_fleet::{HoldScope, PendingEvent};
use keyfleet_proto::v1::ResourceRef;
use tokio::time::sleep;

use crate::{environment::Event, hub::Hub};

/// Lets a burst of removals share an Event.
const PAUSE: Duration = Duration::from_millis(250);

const EVENTS_AT_ONCE: usize = 4;

pub async fn keep_recording_events(hub: &Hub) {
    loop {
        let (events, due) = hub.fleet().take_events();
        stream::iter(events).for_each_concurrent(EVENTS_AT_ONCE, |event| record(hub, event)).await;
        due.notified().await;
        sleep(PAUSE).await;
    }
}

async fn record(hub: &Hub, PendingEvent { about, is_warning, reason, message }: PendingEvent) {
    let subject = about.subject().unwrap_or_else(|| ResourceRef::new(Kind::ConfigMap, "", Hold::CONFIG_MAP));
    let Some(kind) = Kind::named(&subject.kind) else { return };
    let namespace = match &about {
        HoldScope::Fleet => Some(hub.management.namespace.clone()),
        // Where its tenant can see it.
        HoldScope::Namespace(name) => Some(name.clone()),
        _ => Some(subject.namespace.clone()).filter(|namespace| !namespace.is_empty()),
    };
    let uid = match &about {
        HoldScope::Resource(key) => hub.fleet().resource_uid(key),
        HoldScope::Store(_) | HoldScope::Cluster(_) => {
            let found = hub.management.resources.get(kind, &subject.namespace, &subject.name).await;
            found.ok().flatten().and_then(|found| found.metadata.uid)
        }
        HoldScope::Fleet | HoldScope::Namespace(_) => None,
    };
    let object = ObjectMeta { namespace, name: Some(subject.name), uid, ..ObjectMeta::default() };
    hub.writer
        .record_event(kind, &object, Event { is_warning, reason: reason.name(), message: &message })
        .await;
}
