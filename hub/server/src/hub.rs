//! What all parts of a running hub share.

use std::ops::{Deref, DerefMut};

use keyfleet_agent::Now;
use keyfleet_stores::Stores;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::{fleet::Fleet, hashing::HashKey, management::Management, references::Catalog};

pub struct Hub {
    pub management: Management,
    pub catalog: Catalog,
    pub stores: Stores,
    pub hash_key: HashKey,
    /// Becomes true once every watch has listed. Until then nothing is resolved or served.
    pub listed: watch::Sender<bool>,
    fleet: Mutex<Fleet>,
    changes: watch::Sender<u64>,
}

impl Hub {
    pub fn new(management: Management, stores: Stores, hash_key: HashKey, fleet: Fleet) -> Self {
        Self {
            catalog: Catalog::new(management.client()),
            management,
            stores,
            hash_key,
            listed: watch::Sender::new(false),
            fleet: Mutex::new(fleet),
            changes: watch::Sender::new(0),
        }
    }

    pub fn fleet(&self) -> FleetGuard<'_> {
        let mut fleet = self.fleet.lock();
        fleet.now = Now::read();
        FleetGuard { changes_before: fleet.changes, fleet, changes: &self.changes }
    }

    /// Signals each change of the fleet.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    pub async fn wait_listed(&self) {
        // The sender lives as long as `self`.
        self.listed.subscribe().wait_for(|listed| *listed).await.ok();
    }
}

/// The fleet with its clock set. Announces what was changed through it.
pub struct FleetGuard<'a> {
    fleet: MutexGuard<'a, Fleet>,
    changes_before: u64,
    changes: &'a watch::Sender<u64>,
}

impl Deref for FleetGuard<'_> {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for FleetGuard<'_> {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}

impl Drop for FleetGuard<'_> {
    fn drop(&mut self) {
        if self.fleet.changes != self.changes_before {
            self.changes.send(self.fleet.changes).ok();
        }
    }
}
