//! The newest copy of each record that this replica has seen, which takes the place of one that is deleted or that a
//! restore has taken back in time.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use keyfleet_api::records::{ResourceRecord, Stamp, UnreadableRecord, subject};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::in_time;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{Error, dependency};
use crate::{hub::Hub, management::RETRY};

/// By the name of the Secret. It outlasts a term, since restoring etcd takes longer than the Lease lasts.
#[derive(Clone, Default)]
pub struct Copies(Arc<Mutex<HashMap<String, Arc<Copy>>>>);

pub(super) struct Copy {
    pub secret: Secret,
    pub stamp: Stamp,
    /// Whether this replica wrote it.
    pub is_own: bool,
    pub place: Place,
}

/// Which record of which resource.
#[derive(Clone)]
pub(super) struct Place {
    pub name: String,
    key: ResourceRef,
    check: fn(&Secret, &str) -> Result<(), UnreadableRecord>,
}

impl Place {
    pub fn of<R: ResourceRecord>(key: &ResourceRef) -> Self {
        let check = |secret: &Secret, resource: &str| R::from_secret(secret, resource).map(drop);
        Self { name: R::secret_name(&key.to_string()), key: key.clone(), check }
    }
}

impl Copy {
    /// Equal stamps on other content show an edit by hand, which counts. Without stamps that can't be told from
    /// a restore.
    fn is_newer_than(&self, stored: &Secret) -> bool {
        let version = Stamp::of(stored).version();
        self.secret.data != stored.data && (self.stamp.version() > version || version == 0)
    }
}

impl Copies {
    /// For when another replica leads, and may erase records.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub(super) fn get(&self, name: &str) -> Option<Arc<Copy>> {
        self.0.lock().get(name).cloned()
    }

    pub(super) fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }

    pub(super) fn keep(&self, place: &Place, mut secret: Secret, is_own: bool) -> Arc<Copy> {
        secret.metadata.managed_fields = None;
        let copy = Arc::new(Copy { stamp: Stamp::of(&secret), secret, is_own, place: place.clone() });
        self.0.lock().insert(place.name.clone(), copy.clone());
        copy
    }
}

/// Reads a record, and stores this replica's copy again if that is newer. The caller has the record's turn.
pub(super) async fn read(hub: &Hub, place: &Place) -> Result<Option<Arc<Copy>>, Error> {
    let (Place { name, key, check }, copies) = (place, &hub.records.copies);
    let stored = in_time(hub.management.own::<Secret>().get_opt(name)).await?;
    if let Some(stored) = &stored {
        check(stored, &key.to_string()).map_err(|why| Error::Unreadable(name.clone(), why))?;
    }
    let known = copies.get(name);
    let Some(newer) = known.as_ref().filter(|known| stored.as_ref().is_none_or(|it| known.is_newer_than(it)))
    else {
        let is_own =
            |stored: &Secret| known.is_some_and(|known| known.is_own && known.secret.data == stored.data);
        return Ok(stored
            .map(|stored| (is_own(&stored), stored))
            .map(|(is_own, it)| copies.keep(place, it, is_own)));
    };
    let mut secret = newer.secret.clone();
    (secret.metadata.uid, secret.metadata.creation_timestamp) = (None, None);
    secret.metadata.resource_version = stored.and_then(|stored| stored.metadata.resource_version);
    let written = hub.management.swap_own(&secret).await.map_err(|refusal| Error::of_write(name, refusal))?;
    tracing::warn!(resource = %key, name, "a record was deleted or went back in time, and is stored again");
    Ok(Some(copies.keep(place, written, newer.is_own)))
}

/// Takes what the watch shows of a record's Secret. `None` if it is gone.
pub fn notice(hub: &Arc<Hub>, name: String, metadata: Option<ObjectMeta>) {
    let mut watched = hub.records.watched.lock();
    watched.remove(&name);
    watched.extend(metadata.as_ref().map(|_| name.clone()));
    drop(watched);
    hub.fleet().set_record(&name, metadata.as_ref().and_then(subject).and_then(ResourceRef::parse));
    // Until then no worker runs, and each reads its records when it starts.
    if !*hub.listed.borrow() {
        return;
    }
    let hub = hub.clone();
    tokio::spawn(async move {
        let mut failures = 0u32;
        while let Err(error) = reconcile(&hub, &name, metadata.as_ref()).await {
            tracing::warn!(name, "a record can't be checked: {error}");
            sleep(RETRY.jittered(failures)).await;
            failures = failures.saturating_add(1);
        }
    });
}

/// Wakes the resource if the record now holds something that this hub did not know.
async fn reconcile(hub: &Hub, name: &str, seen: Option<&ObjectMeta>) -> Result<(), Error> {
    let _turn = hub.records.turn(name).await;
    let wake = |key: &ResourceRef| hub.catalog.changed(&dependency(key));
    let Some(known) = hub.records.copies.get(name) else {
        seen.and_then(subject).and_then(ResourceRef::parse).inspect(wake);
        return Ok(());
    };
    let is_known = seen.is_some_and(|seen| seen.resource_version == known.secret.metadata.resource_version);
    // Without its resource, the record is stored again only if that comes back.
    if is_known || !hub.fleet().exists(&known.place.key) {
        return Ok(());
    }
    match read(hub, &known.place).await {
        Ok(Some(copy)) if copy.secret.data == known.secret.data => {}
        Ok(_) | Err(Error::Unreadable(..)) => wake(&known.place.key),
        Err(error) => return Err(error),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use keyfleet_api::records::Generated;

    use super::*;

    #[test]
    fn a_copy_replaces_only_what_is_older() {
        let key = ResourceRef::new("TSIGKey", "dns", "zone");
        let secret = |content: &str, second: Option<i64>| {
            let record = Generated { rotations: vec![content.to_owned()], ..Generated::default() };
            let stamp = second.map(|second| Stamp::after(None, Timestamp::from_second(second).unwrap()));
            stamp.map_or(record.to_secret(&key.to_string()), |it| {
                record.to_stamped_secret(&key.to_string(), &it)
            })
        };
        for (known, stored, is_newer) in [
            (Some(2), Some(1), true),
            (Some(2), None, true),
            (None, None, true),
            (Some(2), Some(2), false),
            (Some(2), Some(3), false),
            (None, Some(1), false),
        ] {
            let copy = Copies::default().keep(&Place::of::<Generated>(&key), secret("known", known), true);
            assert_eq!(copy.is_newer_than(&secret("stored", stored)), is_newer, "{known:?} {stored:?}");
            assert!(!copy.is_newer_than(&copy.secret));
        }
    }
}
