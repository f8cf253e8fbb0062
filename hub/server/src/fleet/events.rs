//! The log lines of holds and removals, and the Events that are still to be recorded for them.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
};

use keyfleet_api::records::Hold;
use keyfleet_proto::{MAX_LISTED, v1::Removal};
use tokio::sync::Notify;

use super::{Fleet, HoldScope, Key, Name, drift::clean_object};

/// While the API server takes no Events, the oldest are dropped. The log has them all.
const MAX_WAITING: usize = 10_000;

#[derive(Debug, PartialEq)]
pub struct Event {
    pub about: HoldScope,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Default)]
pub struct Events {
    holds: VecDeque<Event>,
    /// The first few removals of each resource, and how many there are. They share one Event.
    removals: BTreeMap<Key, (Vec<String>, usize)>,
    pub due: Arc<Notify>,
}

impl Events {
    pub fn hold_began(&mut self, scope: &HoldScope, message: String) {
        tracing::warn!(%scope, "{message}");
        self.add(Event { about: scope.clone(), is_warning: true, reason: Hold::REASON, message });
    }

    pub fn hold_ended(&mut self, scope: &HoldScope, reason: &'static str, why: &str) {
        let message = format!("the hold for {scope} has ended: {why}");
        tracing::info!(%scope, "{message}");
        self.add(Event { about: scope.clone(), is_warning: false, reason, message });
    }

    pub fn refusal(&mut self, cluster: &str, reason: &'static str, message: &str) {
        tracing::warn!(cluster, "an agent was refused: {message}");
        self.add(Event {
            about: HoldScope::Cluster(cluster.into()),
            is_warning: true,
            reason,
            message: message.to_owned(),
        });
    }

    fn add(&mut self, event: Event) {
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

impl Fleet {
    /// For a removal that an agent has made by itself, as after a rename or a change of namespaces.
    pub(super) fn note_removal(&mut self, name: &Name, removal: Removal) -> Option<()> {
        let key = self.clusters.get(name)?.resources.get(removal.resource.as_ref()?)?.clone();
        let mut object = removal.object?;
        clean_object(&mut object);
        let verb = if removal.released { "released" } else { "deleted" };
        self.events.removal(&key, name, &format!("{object} was {verb}"));
        Some(())
    }

    /// The `Notify` is woken when there are more.
    pub fn take_events(&mut self) -> (Vec<Event>, Arc<Notify>) {
        let removals = mem::take(&mut self.events.removals).into_iter().map(|(key, (listed, count))| {
            let more = (count > listed.len()).then(|| format!("and {} more", count - listed.len()));
            let message = Vec::from_iter(listed.into_iter().chain(more)).join("; ");
            Event { about: HoldScope::Resource(key), is_warning: false, reason: "Removed", message }
        });
        (self.events.holds.drain(..).chain(removals).collect(), self.events.due.clone())
    }

    /// `kubectl describe` shows only the Events that name the object's UID.
    pub fn uid_of(&self, key: &Key) -> Option<String> {
        Some(self.resources.get(key)?.record.as_ref()?.uid.clone())
    }
}
