//! Checks removals against the API server before they are ordered, and hands over or erases the records of
//! deleted resources.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::{LOCAL_CLUSTER, placement::Labels};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::Refusal;
use kube::ResourceExt;
use tokio::time::{sleep, timeout};

use crate::{
    fleet::{Found, Key, Name, Version},
    hold,
    hub::Hub,
    management::{DELIVERING, WORKLOAD_CLUSTERS},
    records,
};

const REQUESTS_AT_ONCE: usize = 16;
/// Between two rounds, so that a burst is handled in few.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

/// Starts once every watch has listed.
pub async fn run(hub: Arc<Hub>) {
    hub.fleet().begin_judging();
    tokio::join!(hold::keep_stored(&hub), hold::keep_recording_events(&hub), keep_removing(&hub));
}

async fn keep_removing(hub: &Hub) {
    let due = hub.fleet().chores.clone();
    loop {
        let is_done = check_removals(hub).await
            & hand_over(hub).await
            & erase_records(hub).await
            & erase_tombstones(hub).await;
        sleep(PAUSE).await;
        if !is_done {
            timeout(RETRY, due.notified()).await.ok();
        } else if !hub.fleet().removals_are_waiting() {
            due.notified().await;
        }
    }
}

/// Whether all that were due are ordered.
async fn check_removals(hub: &Hub) -> bool {
    let mut removals = hub.fleet().due_removals();
    let suspect = hub.fleet().take_suspect_stores();
    suspect.iter().for_each(|store| hub.catalog.changed(store));
    let (keys, names): (BTreeSet<_>, BTreeSet<_>) = removals.iter().cloned().unzip();
    let resources = gather(keys.into_iter().map(|key| look_up(hub, key)).collect()).await;
    let labels = gather(names.into_iter().map(|name| labels_of(hub, name)).collect()).await;
    let mut fleet = hub.fleet();
    removals.retain(|removal| match (resources.get(&removal.0), labels.get(&removal.1)) {
        (Some(found), Some(Some(labels))) => !fleet.check_removal(removal, found, labels),
        // The objects of a removed cluster stay, and the fleet drops their removal once it learns of that.
        _ => true,
    });
    removals.is_empty()
}

async fn gather<K: Ord, V>(reads: Vec<impl Future<Output = Option<(K, V)>>>) -> BTreeMap<K, V> {
    stream::iter(reads)
        .buffer_unordered(REQUESTS_AT_ONCE)
        .collect::<Vec<_>>()
        .await
        .into_iter()
        .flatten()
        .collect()
}

async fn look_up(hub: &Hub, key: Key) -> Option<(Key, Found)> {
    let kind = DELIVERING.iter().find(|kind| kind.kind == key.kind)?;
    let warn = |refusal: &Refusal| tracing::warn!(resource = %key, %refusal, "a removal waits");
    let cached = hub.fleet().tombstone(&key);
    let object = hub.management.get_living(kind, &key.namespace, &key.name).await.inspect_err(warn).ok()?;
    let found = match (object, cached) {
        (Some(object), _) => Found::Living(Version {
            uid: object.uid().unwrap_or_default(),
            generation: object.metadata.generation.unwrap_or_default(),
        }),
        (None, Some(cached)) => {
            let stored = hub.management.reread_tombstone(&cached.tombstone).await.inspect_err(warn).ok()?;
            hub.fleet().correct_tombstone(&key, &cached, stored.clone());
            Found::Gone(stored)
        }
        (None, None) => Found::Gone(None),
    };
    Some((key, found))
}

async fn labels_of(hub: &Hub, name: Name) -> Option<(Name, Option<Labels>)> {
    if &*name == LOCAL_CLUSTER {
        return Some((name, Some(Labels::new())));
    }
    let object = hub.management.get_living(&WORKLOAD_CLUSTERS, "", &name).await;
    let object =
        object.inspect_err(|refusal| tracing::warn!(cluster = %name, %refusal, "a removal waits")).ok()?;
    Some((name, object.map(|object| object.labels().clone())))
}

/// Whether each successor that was due has got its records.
async fn hand_over(hub: &Hub) -> bool {
    let due = hub.fleet().due_handovers();
    let count = due.len();
    let hand_over = |(old, new): (Key, Key)| async move {
        look_up(hub, old.clone()).await.filter(|(_, found)| matches!(found, Found::Gone(Some(_))))?;
        let handed = records::hand_over(hub, &old, &new).await;
        handed
            .inspect_err(|why| tracing::warn!(resource = %new, "a hand-over waits: {}", why.message))
            .ok()?;
        Some((old, ()))
    };
    gather(due.into_iter().map(hand_over).collect()).await.len() == count
}

/// Whether all that were due are erased.
async fn erase_records(hub: &Hub) -> bool {
    let due = hub.fleet().due_erasures();
    let count = due.len();
    gather(due.into_iter().map(|key| erase(hub, key)).collect()).await.len() == count
}

/// `None` if the resource is back, its tombstone is gone, or its records are to stay a little longer.
async fn erase(hub: &Hub, key: Key) -> Option<(Key, ())> {
    let may_erase = async {
        look_up(hub, key.clone()).await.is_some_and(|(_, found)| hub.fleet().may_erase(&key, &found))
    };
    let erased = records::erase_all(hub, &key, may_erase).await;
    let erased =
        erased.inspect_err(|refusal| tracing::warn!(resource = %key, %refusal, "records were not erased"));
    erased.ok()?.then(|| hub.fleet().note_erased(&key))?;
    Some((key, ()))
}

async fn erase_tombstones(hub: &Hub) -> bool {
    let spent = hub.fleet().spent_tombstones();
    let mut all_erased = true;
    for stored in spent {
        let tombstone = &stored.tombstone;
        let resource = ResourceRef::new(&tombstone.kind, &tombstone.namespace, &tombstone.name);
        match hub
            .management
            .delete_own::<ConfigMap>(&tombstone.config_map_name(), Some(&stored.resource_version))
            .await
        {
            Ok(()) => hub.fleet().correct_tombstone(&resource, &stored, None),
            Err(refusal) => {
                tracing::warn!(%resource, %refusal, "a tombstone was not erased");
                all_erased = false;
            }
        }
    }
    all_erased
}
