//! The hold on all removals: how it begins, is stored, and ends by approval alone.

use std::{collections::BTreeSet, sync::Arc};

use keyfleet_api::records::Hold;
use keyfleet_proto::v1::{RemovalHold, ResourceRef, State};
use tokio::sync::Notify;

use super::Fleet;

/// What status says of whatever waits. It has neither id nor count, which change while the hold lasts.
pub const HELD: &str = "a mass removal is held; `keyfleet approve` shows it and lets it go ahead";

#[derive(Clone, Debug, PartialEq)]
pub struct StoredHold {
    /// `None` if it can't be read.
    pub hold: Option<Hold>,
    /// The id that someone has approved.
    pub approved: Option<String>,
    pub resource_version: String,
}

/// What would make the stored hold agree with the hub's.
#[derive(Clone, Debug, PartialEq)]
pub enum HoldChore {
    Store(Hold),
    Erase { resource_version: String },
}

#[derive(Default)]
pub struct Holding {
    current: Option<Hold>,
    stored: Option<StoredHold>,
    /// The id of the last hold that ended, whose record may be seen again before it is erased.
    released: Option<String>,
    ending_crds: BTreeSet<String>,
    ids_made: u64,
    chore_due: Arc<Notify>,
}

fn crd_cause(name: &str) -> String {
    format!("CustomResourceDefinition {name} was deleted")
}

impl Holding {
    pub fn crd_cause(&self) -> Option<String> {
        self.ending_crds.first().map(|name| crd_cause(name))
    }

    pub fn to_message(&self) -> Option<RemovalHold> {
        self.current.as_ref().map(|Hold { id, cause, since }| RemovalHold {
            id: id.clone(),
            reason: Hold::REASON.to_owned(),
            message: format!("{cause}; nothing is removed until `keyfleet approve`"),
            since: Some(std::time::SystemTime::from(*since).into()),
            ..RemovalHold::default()
        })
    }
}

impl Fleet {
    pub fn removals_held(&self) -> bool {
        self.holding.current.is_some()
    }

    /// Notes whether one of keyfleet's CRDs is being deleted or gone.
    pub fn set_crd(&mut self, name: &str, is_ending: bool) {
        if !is_ending {
            self.holding.ending_crds.remove(name);
        } else if self.holding.ending_crds.insert(name.to_owned()) && self.gate.has_begun() {
            if self.removals_held() {
                self.renew_hold(Some(crd_cause(name)));
                self.gate_moved();
            } else {
                self.hold(crd_cause(name));
            }
        }
    }

    /// A record that vanishes ends nothing, and one that can't be read holds.
    pub fn set_stored_hold(&mut self, stored: Option<StoredHold>) {
        self.holding.stored.clone_from(&stored);
        self.holding.chore_due.notify_one();
        let Some(StoredHold { hold, approved, .. }) = stored else { return };
        let id = hold.as_ref().map(|hold| hold.id.clone());
        let has_ended = |id: &Option<String>| id.is_some() && *id == self.holding.released;
        match (&self.holding.current, hold) {
            (Some(current), _) if approved.as_ref() == Some(&current.id) => self.release(),
            (Some(_), _) => {}
            (None, Some(_)) if id == approved || has_ended(&id) || has_ended(&approved) => {}
            (None, Some(hold)) => self.set_hold(Some(hold)),
            (None, None) => self.hold(format!("ConfigMap {} could not be read", Hold::CONFIG_MAP)),
        }
    }

    /// The `Notify` is woken when the answer may have changed.
    pub fn hold_chore(&self) -> (Option<HoldChore>, Arc<Notify>) {
        let chore = match (&self.holding.current, &self.holding.stored) {
            (Some(current), Some(stored)) if stored.hold.as_ref() == Some(current) => None,
            (Some(current), _) => Some(HoldChore::Store(current.clone())),
            (None, Some(stored)) => {
                Some(HoldChore::Erase { resource_version: stored.resource_version.clone() })
            }
            (None, None) => None,
        };
        (chore, self.holding.chore_due.clone())
    }

    pub(super) fn hold(&mut self, cause: String) {
        if !self.removals_held() {
            let since = self.now.wall.try_into().unwrap_or_default();
            let hold = Hold { id: self.new_hold_id(), cause, since };
            self.set_hold(Some(hold));
        }
    }

    /// Voids any approval that is on its way, as its author has not seen what was lost since.
    pub(super) fn renew_hold(&mut self, cause: Option<String>) {
        let Some(earlier) = self.holding.current.take() else { return };
        let cause = cause.unwrap_or(earlier.cause);
        self.holding.current = Some(Hold { id: self.new_hold_id(), cause, since: earlier.since });
        self.holding.chore_due.notify_one();
        self.changes += 1;
    }

    fn new_hold_id(&mut self) -> String {
        self.holding.ids_made += 1;
        let unique = format!("{:?} {}", self.now.wall, self.holding.ids_made);
        format!("{:.12}", self.hash_key.hex("hold", &ResourceRef::default(), &[unique.as_bytes()]))
    }

    fn release(&mut self) {
        self.holding.released = self.holding.current.as_ref().map(|hold| hold.id.clone());
        self.forget_all_losses();
        self.set_hold(None);
    }

    fn set_hold(&mut self, hold: Option<Hold>) {
        match &hold {
            Some(Hold { cause, .. }) => tracing::warn!(cause, "removals are held until `keyfleet approve`"),
            None => tracing::info!(id = self.holding.released, "the held removals were approved"),
        }
        self.holding.current = hold;
        self.holding.chore_due.notify_one();
        let parting = self.resources.iter().filter(|(_, resource)| {
            resource.counts.of(State::Removing) + resource.counts.of(State::RemovalHeld) > 0
        });
        let parting: Vec<_> = parting.map(|(key, _)| key.clone()).collect();
        parting.iter().for_each(|key| self.place(key));
        let sessions = self.clusters.values().filter_map(|cluster| cluster.session.as_ref());
        sessions.for_each(|session| session.wake.notify_one());
        self.gate_moved();
    }

    /// Wakes whatever may be waiting on the hold, or showing it.
    pub(super) fn gate_moved(&mut self) {
        for record in self.resources.values().filter_map(|resource| resource.record.as_ref()) {
            record.signals.gate_moved.notify_one();
            record.signals.status_due.notify_one();
        }
        self.chores.notify_one();
        self.changes += 1;
    }
}
