//! What all parts of a running hub share.

use std::ops::{Deref, DerefMut};

use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::Now;
use keyfleet_stores::Stores;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Semaphore, watch};

use crate::{
    backlog::Backlog,
    fleet::Fleet,
    hashing::HashKey,
    leadership::Tenure,
    management::Management,
    notices::Notices,
    records::{Copies, Records},
    references::Catalog,
    serve::Invitations,
    turns::PerName,
};

/// However many runaway templates a namespace has, they take no more threads than this.
const RENDERS_PER_NAMESPACE: usize = 4;

pub struct Hub {
    pub tenure: Tenure,
    pub invitations: Invitations,
    pub management: Management,
    pub catalog: Catalog,
    pub stores: Stores,
    pub notices: Notices,
    pub hash_key: HashKey,
    pub allow_generic_targets: bool,
    /// Becomes true once every watch has listed. Until then nothing is resolved or served.
    pub listed: watch::Sender<bool>,
    pub records: Records,
    fleet: Mutex<Fleet>,
    changes: watch::Sender<u64>,
    render_turns: PerName<Semaphore>,
    backlog: Backlog,
}

impl Hub {
    pub fn new(
        tenure: Tenure,
        management: Management,
        stores: Stores,
        hash_key: HashKey,
        fleet: Fleet,
        copies: Copies,
        allow_generic_targets: bool,
    ) -> Self {
        Self {
            tenure,
            invitations: Invitations::default(),
            catalog: Catalog::new(management.client()),
            management,
            stores,
            notices: Notices::default(),
            hash_key,
            allow_generic_targets,
            records: Records::new(copies),
            render_turns: PerName::default(),
            backlog: Backlog::default(),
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

    /// A keyed hash for a resource, which stays the same when another takes over from it.
    pub fn hash(&self, purpose: &str, key: &ResourceRef, parts: &[&[u8]]) -> String {
        self.hash_key.hex(purpose, &self.records.identity(key), parts)
    }

    /// Decides the random output of a resource's templates.
    pub fn seed(&self, key: &ResourceRef) -> [u8; 32] {
        self.hash_key.seed(&self.records.identity(key))
    }

    /// Signals each change of the fleet.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    /// Runs a template or a generator on a thread of its own, so that a slow one delays no other namespace.
    /// `None` if it panicked.
    pub async fn compute<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        // The turn goes with the work, which runs on if its caller gives up.
        let turn =
            self.render_turns.get(namespace, || Semaphore::new(RENDERS_PER_NAMESPACE)).acquire_owned().await;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.ok()
    }

    /// For a write that no delivery depends on.
    pub async fn give_way_to_delivery(&self) {
        self.backlog.give_way(|| self.fleet().backlog()).await;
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
