//! Stores what holds rest on, so that they outlast the hub and can be approved, and records their Events.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::records::{FleetRecord, Hold, Holds};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Refusal, in_time};
use kube::{ResourceExt, api::DynamicObject};
use tokio::time::sleep;

use crate::{
    fleet::{Event, HoldChore, HoldScope, StoredHolds},
    hub::Hub,
    management::{
        CLUSTER_SECRET_STORES, CONFIG_MAPS, DELIVERING, Kind, NAMESPACES, RETRY, SECRET_STORES,
        WORKLOAD_CLUSTERS,
    },
};

/// Lets the watch show a write before the next one is considered, and lets a burst of removals share an Event.
const PAUSE: Duration = Duration::from_millis(250);
const EVENTS_AT_ONCE: usize = 4;

pub fn read(config_map: &ConfigMap) -> StoredHolds {
    let approved = config_map.data.as_ref().and_then(|data| data.get(Hold::APPROVED));
    StoredHolds {
        holds: Holds::from_config_map(config_map).ok(),
        approved: approved.iter().flat_map(|ids| ids.split_whitespace()).map(str::to_owned).collect(),
        resource_version: config_map.resource_version().unwrap_or_default(),
    }
}

/// The fleet learns what is stored from the watches alone, as a reply could overtake an approval.
pub async fn keep_stored(hub: &Hub) {
    let (due, mut failures) = (hub.fleet().records_due(), 0u32);
    loop {
        match store(hub).await {
            Ok(false) => due.notified().await,
            Ok(true) => {
                failures = 0;
                sleep(PAUSE).await;
            }
            Err(refusal) => {
                tracing::warn!(%refusal, "the record of holds or of stores was not brought up to date");
                sleep(RETRY.jittered(failures) + PAUSE).await;
                failures = failures.saturating_add(1);
            }
        }
    }
}

/// Whether there was anything to write.
async fn store(hub: &Hub) -> Result<bool, Refusal> {
    let (chore, instances) = {
        let mut fleet = hub.fleet();
        (fleet.hold_chore(), fleet.instances_to_store())
    };
    match &chore {
        Some(HoldChore::Store(holds)) => drop(hub.management.store_own(&holds.to_config_map()).await?),
        Some(HoldChore::Erase { resource_version }) => {
            hub.management.delete_own::<ConfigMap>(Hold::CONFIG_MAP, Some(resource_version)).await?
        }
        None => {}
    }
    if let Some(instances) = &instances {
        hub.management.store_own(&instances.to_config_map()).await?;
    }
    Ok(chore.is_some() || instances.is_some())
}

pub async fn keep_recording_events(hub: &Hub) {
    loop {
        let (events, due) = hub.fleet().take_events();
        stream::iter(events).for_each_concurrent(EVENTS_AT_ONCE, |event| record(hub, event)).await;
        due.notified().await;
        sleep(PAUSE).await;
    }
}

async fn record(hub: &Hub, Event { about, is_warning, reason, message }: Event) {
    let subject = about.subject().unwrap_or_else(|| ResourceRef::new("ConfigMap", "", Hold::CONFIG_MAP));
    let others: [Kind; 5] =
        [&CONFIG_MAPS, &NAMESPACES, &SECRET_STORES, &CLUSTER_SECRET_STORES, &WORKLOAD_CLUSTERS];
    let Some(kind) = DELIVERING.into_iter().chain(others).find(|kind| kind.kind == subject.kind) else {
        return;
    };
    let mut object = DynamicObject::new(&subject.name, kind);
    object.metadata.namespace = match &about {
        HoldScope::Fleet => Some(hub.management.namespace.clone()),
        // Where its tenant can see it.
        HoldScope::Namespace(name) => Some(name.clone()),
        _ => Some(subject.namespace.clone()).filter(|namespace| !namespace.is_empty()),
    };
    object.metadata.uid = match &about {
        HoldScope::Resource(key) => hub.fleet().uid_of(key),
        HoldScope::Store(_) | HoldScope::Cluster(_) => {
            let found =
                in_time(hub.management.api(kind, &subject.namespace).get_metadata(&subject.name)).await;
            found.ok().and_then(|found| found.metadata.uid)
        }
        HoldScope::Fleet | HoldScope::Namespace(_) => None,
    };
    hub.management.record_event(kind, &object, is_warning, reason, &message).await;
}
