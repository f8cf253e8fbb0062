//! The one life cycle of the records that the hub keeps for a resource, such as its pins and generated values.
//!
//! A record is checked to be ours when it is read, and written or erased only over the version that was read.
//! It outlives its resource until the resource's objects are gone, so that putting the resource back changes nothing.

mod copies;
mod lineage;
mod slot;
mod succession;

use std::collections::{HashMap, HashSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use keyfleet_api::records::{
    Carried, Generated, Pins, Pushed, RECORD_LABEL, Record, ResourceRecord, Succession, UnreadableRecord,
    check_ours, object_name, subject,
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Cause, Refusal, decoding, in_time};
use kube::api::ListParams;
use parking_lot::Mutex;

pub use self::{
    copies::{Copies, notice},
    lineage::asked_at,
    slot::Slot,
    succession::{hand_over, identify, restarting_after_hand_over},
};
use crate::{hub::Hub, stager::History, turns::PerName};

/// Every kind of record that a resource can have, in the order of erasure.
pub const LABELS: [&str; 6] =
    [Carried::LABEL, Pins::LABEL, History::LABEL, Pushed::LABEL, Generated::LABEL, Succession::LABEL];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("something else has written Secret {0} meanwhile")]
    Changed(String),
    #[error("Secret {0} is left as it is: {1}")]
    Unreadable(String, UnreadableRecord),
    #[error("together they exceed 1 MiB")]
    TooLarge,
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Error {
    fn of_write(name: &str, refusal: Refusal) -> Self {
        match refusal.cause {
            Cause::Changed | Cause::NotFound => Self::Changed(name.to_owned()),
            _ => Self::Refused(refusal),
        }
    }
}

/// What the hub knows of all records.
#[derive(Default)]
pub struct Records {
    copies: Copies,
    /// The names of the Secrets that the watch shows.
    watched: Mutex<HashSet<String>>,
    /// By the name of its Secret, one request at a time is made for a record.
    turns: PerName<tokio::sync::Mutex<()>>,
    /// Of the resources that have taken over from another.
    lines: Mutex<HashMap<ResourceRef, succession::Line>>,
    workers: PerName<succession::Interruption>,
}

impl Records {
    pub fn new(copies: Copies) -> Self {
        Self { copies, ..Self::default() }
    }

    /// Whether there is a record in a Secret of this name. It spares a resource that has none a request.
    pub fn has(&self, name: &str) -> bool {
        self.watched.lock().contains(name) || self.copies.get(name).is_some()
    }

    async fn turn(&self, name: &str) -> tokio::sync::OwnedMutexGuard<()> {
        self.turns.get(name, Default::default).lock_owned().await
    }
}

/// A resource that depends on this hears when something other than this hub has changed one of its records.
pub fn dependency(key: &ResourceRef) -> ResourceRef {
    ResourceRef::new(format!("{}Records", key.kind), &key.namespace, &key.name)
}

/// The records of one kind that can be read, each with its resource.
pub async fn list<R: ResourceRecord>(hub: &Hub) -> Result<Vec<(ResourceRef, R)>, Refusal> {
    let params = ListParams::default().labels(&format!("{RECORD_LABEL}={}", R::LABEL));
    let secrets = in_time(decoding::list(&hub.management.own::<Secret>(), &params)).await?.items;
    let read = |secret: &Secret| {
        let resource = subject(&secret.metadata)?;
        Some((ResourceRef::parse(resource)?, R::from_secret(secret, resource).ok()?))
    };
    Ok(secrets.iter().filter_map(read).collect())
}

/// Erases every record of a resource whose objects are gone. False if there are some and `may_erase` refuses.
///
/// The versions are read before `may_erase` is asked, so whatever a resource writes after coming back stays.
pub async fn erase_all(
    hub: &Hub,
    key: &ResourceRef,
    may_erase: impl Future<Output = bool>,
) -> Result<bool, Refusal> {
    let mut found = try_join_all(LABELS.map(|label| find(hub, key, label))).await?;
    found.retain(|(name, version)| version.is_some() || hub.records.copies.get(name).is_some());
    if !found.is_empty() && !may_erase.await {
        return Ok(false);
    }
    for (name, version) in found {
        let _turn = hub.records.turn(&name).await;
        if let Some(version) = version {
            hub.management.delete_own::<Secret>(&name, Some(&version)).await?;
        }
        hub.records.copies.forget(&name);
    }
    hub.records.lines.lock().remove(key);
    Ok(true)
}

/// The name of a record's Secret, and its version if it exists and is ours.
async fn find(hub: &Hub, key: &ResourceRef, label: &str) -> Result<(String, Option<String>), Refusal> {
    let resource = key.to_string();
    let name = object_name(label, &resource);
    if !hub.records.has(&name) {
        return Ok((name, None));
    }
    let secret = in_time(hub.management.own::<Secret>().get_metadata_opt(&name)).await?;
    let ours = secret.filter(|secret| check_ours(&secret.metadata, label, &resource).is_ok());
    Ok((name, ours.and_then(|secret| secret.metadata.resource_version)))
}
