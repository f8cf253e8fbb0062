//! The one life cycle of the records that the hub keeps for a resource: pins, generated values, rollout history
//! and what it pushed.
//!
//! A record is checked to be ours when it is read, and written or erased only over the version that was read.
//! It outlives its resource until the resource's objects are gone, so that putting the resource back changes nothing.

use std::marker::PhantomData;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use keyfleet_agent::cluster::{Cause, Refusal, in_time};
use keyfleet_api::records::{
    Generated, Pins, Pushed, RECORD_LABEL, Record, ResourceRecord, UnreadableRecord, check_ours, object_name,
    revisions, subject,
};
use keyfleet_proto::v1::ResourceRef;
use kube::api::ListParams;

use crate::hub::Hub;

/// Every kind of record that a resource can have.
const LABELS: [&str; 4] = [Pins::LABEL, revisions::LABEL, Pushed::LABEL, Generated::LABEL];
/// What a Secret can hold.
const MAX_BYTES: usize = 1 << 20;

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

/// One record of one resource, and the version in which it was last read or written.
pub struct Slot<'a, R> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    name: String,
    stored: Stored,
    record: PhantomData<fn() -> R>,
}

#[derive(PartialEq)]
enum Stored {
    /// Not read yet, or a write has failed or was cancelled, and may have taken effect all the same.
    Unknown,
    Nothing,
    At(String),
}

impl<'a, R: ResourceRecord> Slot<'a, R> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self {
            hub,
            key,
            name: R::secret_name(&key.to_string()),
            stored: Stored::Unknown,
            record: PhantomData,
        }
    }

    /// Of the Secret in the hub's namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// False if [`Self::load`] must come before the next write.
    pub fn is_loaded(&self) -> bool {
        self.stored != Stored::Unknown
    }

    pub fn is_stored(&self) -> bool {
        matches!(self.stored, Stored::At(_))
    }

    pub async fn load(&mut self) -> Result<Option<R>, Error> {
        self.stored = Stored::Unknown;
        let Some(secret) = in_time(self.hub.management.own::<Secret>().get_opt(&self.name)).await? else {
            self.stored = Stored::Nothing;
            return Ok(None);
        };
        let record = R::from_secret(&secret, &self.key.to_string());
        let record = record.map_err(|why| Error::Unreadable(self.name.clone(), why))?;
        self.stored = Stored::At(secret.metadata.resource_version.unwrap_or_default());
        Ok(Some(record))
    }

    /// Without a version that was read it can only create, and so overwrites nothing.
    pub async fn store(&mut self, record: &R) -> Result<(), Error> {
        let mut secret = record.to_secret(&self.key.to_string());
        if secret.data.iter().flatten().any(|(_, document)| document.0.len() > MAX_BYTES) {
            return Err(Error::TooLarge);
        }
        if let Stored::At(version) = std::mem::replace(&mut self.stored, Stored::Unknown) {
            secret.metadata.resource_version = Some(version);
        }
        let written = self.hub.management.swap_own(&secret).await.map_err(|refusal| self.error(refusal))?;
        self.stored = Stored::At(written.metadata.resource_version.unwrap_or_default());
        Ok(())
    }

    /// For a living resource that has nothing more to keep in it.
    pub async fn erase(&mut self) -> Result<(), Error> {
        if !self.is_loaded() {
            self.load().await?;
        }
        if let Stored::At(version) = std::mem::replace(&mut self.stored, Stored::Unknown) {
            let erased = self.hub.management.delete_own::<Secret>(&self.name, Some(&version)).await;
            erased.map_err(|refusal| self.error(refusal))?;
        }
        self.stored = Stored::Nothing;
        Ok(())
    }

    fn error(&self, refusal: Refusal) -> Error {
        match refusal.cause {
            Cause::Changed | Cause::NotFound => Error::Changed(self.name.clone()),
            _ => Error::Refused(refusal),
        }
    }
}

/// The records of one kind that can be read, each with its resource.
pub async fn list<R: ResourceRecord>(hub: &Hub) -> Result<Vec<(ResourceRef, R)>, Refusal> {
    let params = ListParams::default().labels(&format!("{RECORD_LABEL}={}", R::LABEL));
    let secrets = in_time(hub.management.own::<Secret>().list(&params)).await?;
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
    may_erase: impl AsyncFn() -> bool,
) -> Result<bool, Refusal> {
    let found = try_join_all(LABELS.map(|label| find(hub, key, label))).await?;
    let found = Vec::from_iter(found.into_iter().flatten());
    if !found.is_empty() && !may_erase().await {
        return Ok(false);
    }
    for (name, version) in found {
        hub.management.delete_own::<Secret>(&name, Some(&version)).await?;
    }
    Ok(true)
}

/// The name and version of a record, unless there is none or it is not ours.
async fn find(hub: &Hub, key: &ResourceRef, label: &str) -> Result<Option<(String, String)>, Refusal> {
    let resource = key.to_string();
    let name = object_name(label, &resource);
    let secret = in_time(hub.management.own::<Secret>().get_metadata_opt(&name)).await?;
    let ours = secret.filter(|secret| check_ours(&secret.metadata, label, &resource).is_ok());
    Ok(ours.and_then(|secret| Some((name, secret.metadata.resource_version?))))
}
