//! Steps 5 and 6: erases a deleted resource's records once its objects are gone, and last of all its tombstone.

use keyfleet_fleet::Key;
use keyfleet_proto::v1::ResourceRef;

use super::verify::{gather, look_up};
use crate::hub::Hub;

/// Whether all that were due are erased.
pub async fn erase_records(hub: &Hub) -> bool {
    let due = hub.fleet().due_erasures();
    let count = due.len();
    gather(due.into_iter().map(|key| erase(hub, key)).collect()).await.len() == count
}

/// `None` if the resource is back, its tombstone is gone, or its records are to stay a little longer.
async fn erase(hub: &Hub, key: Key) -> Option<(Key, ())> {
    let may_erase = async {
        look_up(hub, key.clone()).await.is_some_and(|(_, found)| hub.fleet().may_erase(&key, &found))
    };
    let erased = hub.records.erase_all(&key, may_erase).await;
    let erased =
        erased.inspect_err(|refusal| tracing::warn!(resource = %key, %refusal, "records were not erased"));
    erased.ok()?.then(|| hub.successions.forget(&key))?;
    hub.fleet().note_erased(&key);
    Some((key, ()))
}

/// Whether all that were spent are erased.
pub async fn erase_tombstones(hub: &Hub) -> bool {
    let spent = hub.fleet().spent_tombstones();
    let mut all_erased = true;
    for stored in spent {
        let tombstone = &stored.tombstone;
        let resource = ResourceRef::new(&tombstone.kind, &tombstone.namespace, &tombstone.name);
        match hub
            .management
            .config_maps
            .delete(&tombstone.config_map_name(), Some(&stored.resource_version))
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
