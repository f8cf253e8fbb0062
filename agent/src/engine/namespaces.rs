//! The cluster's namespaces, and the objects that wait for one.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use keyfleet_proto::v1::ObjectRef;

use crate::{
    cluster::{Namespace, Refusal},
    watching::Event,
};

#[derive(Default)]
pub struct Namespaces {
    /// Whether each is terminating. `None` while they are not watched.
    known: Option<HashMap<String, bool>>,
    listing: Option<HashMap<String, bool>>,
    waiting: HashMap<String, BTreeSet<ObjectRef>>,
}

impl Namespaces {
    /// Gives the objects to decide on again.
    pub fn observe(&mut self, event: Event<Namespace>) -> Vec<ObjectRef> {
        let name = match event {
            Event::ListStarted => {
                self.listing = Some(HashMap::new());
                return Vec::new();
            }
            Event::ListEnded => {
                self.known = self.listing.take();
                return self.take_waiting();
            }
            Event::Seen(Namespace { name, terminating }) => {
                if let Some(namespaces) = self.listing.as_mut().or(self.known.as_mut()) {
                    namespaces.insert(name.clone(), terminating);
                }
                name
            }
            Event::Left(Namespace { name, .. }) => {
                self.known.as_mut().map(|known| known.remove(&name));
                name
            }
        };
        self.waiting.remove(&name).into_iter().flatten().collect()
    }

    pub fn forget(&mut self) -> Vec<ObjectRef> {
        self.listing = None;
        self.known.take().map_or_else(Vec::new, |_| self.take_waiting())
    }

    fn take_waiting(&mut self) -> Vec<ObjectRef> {
        mem::take(&mut self.waiting).into_values().flatten().collect()
    }

    /// Why nothing can be created in a namespace, if that is known.
    pub fn obstacle(&self, name: &str) -> Option<Refusal> {
        match self.known.as_ref()?.get(name) {
            None => Some(Refusal::namespace_missing()),
            Some(true) => Some(Refusal::namespace_terminating()),
            Some(false) => None,
        }
    }

    pub fn set_waiting(&mut self, at: &ObjectRef, waits: bool) {
        if waits {
            self.waiting.entry(at.namespace.clone()).or_default().insert(at.clone());
        } else if let Some(waiting) = self.waiting.get_mut(&at.namespace) {
            waiting.remove(at);
            if waiting.is_empty() {
                self.waiting.remove(&at.namespace);
            }
        }
    }
}
