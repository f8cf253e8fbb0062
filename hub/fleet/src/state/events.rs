//! The Events that are still to be recorded. Each is logged at once.

use std::{
    collections::{BTreeMap, VecDeque},
    fmt::Debug,
    sync::Arc,
};

use keyfleet_proto::{MAX_LISTED, Reason};
use tokio::sync::Notify;

use super::hold_scope::HoldScope;
use crate::names::Key;

/// While the API server takes no Events, the oldest are dropped. The log has them all.
const MAX_WAITING: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct PendingEvent {
    pub about: HoldScope,
    pub is_warning: bool,
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Default)]
pub struct Events {
    pub holds: VecDeque<PendingEvent>,
    /// The first few removals of each resource, and how many there are. They share one Event.
    pub removals: BTreeMap<Key, (Vec<String>, usize)>,
    pub due: Arc<Notify>,
}

impl Events {
    pub fn hold_began(&mut self, scope: &HoldScope, message: String) {
        tracing::warn!(%scope, "{message}");
        self.add(PendingEvent {
            about: scope.clone(),
            is_warning: true,
            reason: Reason::RemovalHeld,
            message,
        });
    }

    pub fn hold_ended(&mut self, scope: &HoldScope, reason: Reason, why: &str) {
        let message = format!("the hold for {scope} has ended: {why}");
        tracing::info!(%scope, "{message}");
        self.add(PendingEvent { about: scope.clone(), is_warning: false, reason, message });
    }

    pub fn refusal(&mut self, cluster: &str, reason: Reason, message: &str) {
        tracing::warn!(cluster, "an agent was refused: {message}");
        self.add(PendingEvent {
            about: HoldScope::Cluster(cluster.into()),
            is_warning: true,
            reason,
            message: message.to_owned(),
        });
    }

    pub fn add(&mut self, event: PendingEvent) {
        if self.holds.len() == MAX_WAITING {
            self.holds.pop_front();
        }
        self.holds.push_back(event);
        self.due.notify_one();
    }

    /// `cluster` is empty for what was pushed to stores.
    pub fn removal(&mut self, key: &Key, cluster: &str, what: &str) {
        tracing::info!(resource = %key, cluster, "a removal: {what}");
        let (listed, count) = self.removals.entry(key.clone()).or_default();
        let place = if cluster.is_empty() { "stores" } else { cluster };
        listed.extend((*count < MAX_LISTED).then(|| format!("{place}: {what}")));
        *count += 1;
        self.due.notify_one();
    }
}
