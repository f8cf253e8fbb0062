//! Follows the records' Secrets, and notices when something other than this hub has changed one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use keyfleet_api::records::subject;
use keyfleet_proto::v1::ResourceRef;

use super::{error::RecordError, storage::Records};
use crate::shared_fleet::SharedFleet;

impl Records {
    /// Takes what the watch shows of a record's Secret.
    pub fn set_watched(&self, name: &str, exists: bool) {
        let mut watched = self.watched.lock();
        watched.remove(name);
        watched.extend(exists.then(|| name.to_owned()));
    }

    /// Gives the resource to wake, if the record now holds something that this hub did not know. `seen` is `None`
    /// for a Secret that is gone.
    pub async fn check_change(
        &self,
        name: &str,
        seen: Option<&ObjectMeta>,
        fleet: &SharedFleet,
    ) -> Result<Option<ResourceRef>, RecordError> {
        let _turn = self.turn(name).await;
        let Some(known) = self.copies.get(name) else {
            return Ok(seen.and_then(subject).and_then(ResourceRef::parse));
        };
        let is_known =
            seen.is_some_and(|seen| seen.resource_version == known.secret.metadata.resource_version);
        // Without its resource, the record is stored again only if that comes back.
        if is_known || !fleet.lock().exists(&known.record_key.key) {
            return Ok(None);
        }
        match self.read(&known.record_key).await {
            Ok(Some(copy)) if copy.secret.data == known.secret.data => Ok(None),
            Ok(_) | Err(RecordError::Unreadable(..)) => Ok(Some(known.record_key.key.clone())),
            Err(error) => Err(error),
        }
    }
}
