//! Takes the result of each check of a store.

use keyfleet_api::status::Readiness;
use keyfleet_proto::{Reason, v1::ResourceRef};

use crate::state::{Fleet, stores::StoreHealth};

impl Fleet {
    pub fn add_store(&mut self, key: &ResourceRef, provider: &'static str) {
        if self.stores.get(key).is_none_or(|health| health.provider != provider) {
            self.changes += 1;
            let readiness = Readiness::failed(Reason::Checking, "the first check has not ended");
            let health = StoreHealth { provider, readiness, since: self.now.wall, changed: self.changes };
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
}
