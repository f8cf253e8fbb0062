//! Hands the pending Events over to be recorded.

use std::{mem, sync::Arc};

use keyfleet_proto::Reason;
use tokio::sync::Notify;

use crate::{
    names::Key,
    state::{Fleet, events::PendingEvent, hold_scope::HoldScope},
};

impl Fleet {
    /// The `Notify` is woken when there are more.
    pub fn take_events(&mut self) -> (Vec<PendingEvent>, Arc<Notify>) {
        let removals = mem::take(&mut self.events.removals).into_iter().map(|(key, (listed, count))| {
            let more = (count > listed.len()).then(|| format!("and {} more", count - listed.len()));
            let message = Vec::from_iter(listed.into_iter().chain(more)).join("; ");
            PendingEvent {
                about: HoldScope::Resource(key),
                is_warning: false,
                reason: Reason::Removed,
                message,
            }
        });
        (mem::take(&mut self.events.holds).into_iter().chain(removals).collect(), self.events.due.clone())
    }

    /// `kubectl describe` shows only the Events that name the object's UID.
    pub fn resource_uid(&self, key: &Key) -> Option<String> {
        Some(self.resources.get(key)?.object.as_ref()?.uid.clone())
    }
}
