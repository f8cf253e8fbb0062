//! Keeps the hold on removals in a ConfigMap, so that it outlasts the hub and can be approved.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::records::Hold;
use kube::ResourceExt;
use tokio::time::sleep;

use crate::{
    fleet::{HoldChore, StoredHold},
    hub::Hub,
    management::RETRY,
};

/// Lets the watch show a write before the next one is considered.
const PAUSE: Duration = Duration::from_millis(250);

pub fn read(config_map: &ConfigMap) -> StoredHold {
    StoredHold {
        hold: Hold::from_config_map(config_map).ok(),
        approved: config_map.data.as_ref().and_then(|data| data.get(Hold::APPROVED)).cloned(),
        resource_version: config_map.resource_version().unwrap_or_default(),
    }
}

/// The fleet learns what is stored from the watch alone, as a reply could overtake an approval.
pub async fn keep_stored(hub: Arc<Hub>) {
    let mut failures = 0u32;
    loop {
        let (chore, due) = hub.fleet().hold_chore();
        let outcome = match chore {
            Some(HoldChore::Store(hold)) => hub.management.store_own(&hold.to_config_map()).await.map(drop),
            Some(HoldChore::Erase { resource_version }) => {
                hub.management.delete_own::<ConfigMap>(Hold::CONFIG_MAP, Some(&resource_version)).await
            }
            None => {
                due.notified().await;
                continue;
            }
        };
        match outcome {
            Ok(()) => failures = 0,
            Err(refusal) => {
                tracing::warn!(%refusal, "ConfigMap {} was not brought up to date", Hold::CONFIG_MAP);
                sleep(RETRY.jittered(failures)).await;
                failures = failures.saturating_add(1);
            }
        }
        sleep(PAUSE).await;
    }
}
