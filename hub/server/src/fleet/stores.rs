//! The health of each store, as its last check found it.

use std::time::SystemTime;

use keyfleet_api::status::Readiness;
use keyfleet_proto::v1::{self, ResourceRef};

use super::{Fleet, Scope};

pub(super) struct Health {
    provider: &'static str,
    pub readiness: Readiness,
    since: SystemTime,
    /// The value of [`Fleet::changes`] at its last change.
    pub changed: u64,
}

impl Fleet {
    pub fn add_store(&mut self, key: &ResourceRef, provider: &'static str) {
        if self.stores.get(key).is_none_or(|health| health.provider != provider) {
            self.changes += 1;
            let readiness = Readiness::failed("Checking", "the first check has not ended");
            let health = Health { provider, readiness, since: self.now.wall, changed: self.changes };
            self.stores.insert(key.clone(), health);
        }
    }

    pub fn remove_store(&mut self, key: &ResourceRef) {
        self.changes += u64::from(self.stores.remove(key).is_some());
    }

    /// A check that ends after its store is gone leaves nothing behind.
    pub fn set_store_health(&mut self, key: &ResourceRef, readiness: &Readiness) {
        let Some(health) = self.stores.get_mut(key).filter(|health| health.readiness != *readiness) else {
            return;
        };
        if health.readiness.ready != readiness.ready {
            health.since = self.now.wall;
        }
        self.changes += 1;
        (health.readiness, health.changed) = (readiness.clone(), self.changes);
    }

    pub(super) fn stores_in<'a>(
        &'a self,
        scope: &'a Scope,
        after: Option<&'a ResourceRef>,
    ) -> impl Iterator<Item = (&'a ResourceRef, &'a Health)> {
        let stores = self.stores.range(after.cloned().unwrap_or_default()..);
        stores.filter(move |(key, _)| Some(*key) != after && scope.includes(key))
    }

    pub fn list_stores(
        &self,
        scope: &Scope,
        after: Option<&ResourceRef>,
        limit: usize,
    ) -> Vec<(String, v1::Store)> {
        let entry = |(key, health): (&ResourceRef, &Health)| {
            let Readiness { ready, reason, message } = health.readiness.clone();
            let (store, provider) = (Some(key.clone()), health.provider.to_owned());
            let since = Some(health.since.into());
            (key.to_string(), v1::Store { store, provider, ready, reason, message, since })
        };
        self.stores_in(scope, after).take(limit).map(entry).collect()
    }
}
