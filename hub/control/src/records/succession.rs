//! Remembers which resource has taken over from which, as after a rename.
//!
//! A successor keeps its predecessor's name in its keyed hashes, so that the same values give the same objects.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use keyfleet_api::records::Succession;
use keyfleet_fleet::Failure;
use keyfleet_proto::{Reason, v1::ResourceRef};
use tokio::sync::{Mutex, MutexGuard, Notify};

use super::{error::RecordError, slot::Slot, storage::Records};
use crate::fairness::PerName;

/// Of the resources that have taken over from another.
#[derive(Default)]
pub struct Successions {
    known: parking_lot::Mutex<HashMap<ResourceRef, Ancestry>>,
    controllers: PerName<Interruption>,
}

/// A [`Succession`] that has been read.
struct Ancestry {
    predecessor: ResourceRef,
    identity: ResourceRef,
}

/// Stops a resource's controller while its records are replaced.
#[derive(Default)]
pub struct Interruption {
    working: Mutex<()>,
    wanted: Notify,
}

impl Interruption {
    /// The controller starts afresh once the guard is dropped.
    pub async fn stop(&self) -> MutexGuard<'_, ()> {
        // The lock is asked for first, so that the controller can't take it again in between.
        tokio::join!(self.working.lock(), async { self.wanted.notify_one() }).0
    }
}

pub fn succession_failure(why: RecordError) -> Failure {
    Failure::new(Reason::PinFailed, format!("what it took over can't be kept in the hub's namespace: {why}"))
}

impl Successions {
    /// The name that a resource's keyed hashes and its seed include. [`Self::load`] must have come first.
    pub fn identity(&self, key: &ResourceRef) -> ResourceRef {
        self.known.lock().get(key).map_or(key, |ancestry| &ancestry.identity).clone()
    }

    /// The resource that it took over from last.
    pub fn predecessor(&self, key: &ResourceRef) -> Option<ResourceRef> {
        self.known.lock().get(key).map(|ancestry| ancestry.predecessor.clone())
    }

    /// Finds out whether a resource has taken over from another.
    pub async fn load(&self, records: &Records, key: &ResourceRef) -> Result<(), Failure> {
        let mut slot = Slot::<Succession>::new(records, key);
        if slot.exists() && !self.known.lock().contains_key(key) {
            slot.load()
                .await
                .map_err(succession_failure)?
                .inspect(|succession| self.remember(key, succession));
        }
        Ok(())
    }

    pub fn remember(&self, key: &ResourceRef, succession: &Succession) {
        let names = ResourceRef::parse(&succession.predecessor).zip(ResourceRef::parse(&succession.identity));
        let ancestry = names.map(|(predecessor, identity)| (key.clone(), Ancestry { predecessor, identity }));
        self.known.lock().extend(ancestry);
    }

    pub fn forget(&self, key: &ResourceRef) {
        self.known.lock().remove(key);
    }

    pub fn interruption(&self, key: &ResourceRef) -> Arc<Interruption> {
        self.controllers.get(&key.to_string(), Default::default)
    }

    /// Runs a resource's controller, and starts it afresh after a hand-over, so that nothing of its own values is left.
    pub async fn restarting<F: Future<Output = Infallible>>(
        &self,
        key: &ResourceRef,
        work: impl Fn() -> F,
    ) -> Infallible {
        let interruption = self.interruption(key);
        loop {
            let _working = interruption.working.lock().await;
            tokio::select! {
                biased;
                () = interruption.wanted.notified() => {}
                never = work() => return never,
            }
        }
    }
}
