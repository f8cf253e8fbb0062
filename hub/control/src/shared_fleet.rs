//! The one [`Fleet`] of a term, behind its lock.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use keyfleet_fleet::Fleet;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::environment::Replica;

pub struct SharedFleet {
    fleet: Mutex<Fleet>,
    changes: watch::Sender<u64>,
    replica: Arc<dyn Replica>,
}

impl SharedFleet {
    pub fn new(fleet: Fleet, replica: Arc<dyn Replica>) -> Self {
        Self { fleet: Mutex::new(fleet), changes: watch::Sender::new(0), replica }
    }

    pub fn lock(&self) -> FleetGuard<'_> {
        let mut fleet = self.fleet.lock();
        fleet.now = self.replica.now();
        FleetGuard { changes_before: fleet.changes, fleet, changes: &self.changes }
    }

    /// Signals each change of the fleet.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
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
