//! What the hub knows of stores: their health, who reads them, and which instance answered.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    time::{Instant, SystemTime},
};

use keyfleet_api::{records::StoreInstances, status::Readiness};
use keyfleet_proto::v1::ResourceRef;

#[derive(Clone)]
pub(crate) struct StoreHealth {
    pub provider: &'static str,
    pub readiness: Readiness,
    pub since: SystemTime,
    /// The value of [`Fleet::changes`] at its last change.
    pub changed: u64,
}

/// What a resource's last refresh found in one store.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoreRead {
    pub store: ResourceRef,
    /// Whether a key that is absent from the store would remove something.
    pub follows_absence: bool,
    pub has_absence: bool,
    /// Whether it has a `find`, from whose result a key goes without being absent.
    pub has_find: bool,
    /// Set by the fleet where a `find` reads a store that was made anew, until no cluster has lost a key by that.
    pub may_miss_keys: bool,
    /// Hashes of each place that was read, such as a Vault mount, and of the id that it has now.
    pub instances: Vec<(String, String)>,
}

impl StoreRead {
    pub(crate) fn lacks_keys(&self) -> bool {
        self.has_absence || self.may_miss_keys
    }
}

#[derive(Clone, Default)]
pub struct Reads {
    /// The id that each place had when its keys were last there, or when their removal was approved.
    pub instances: BTreeMap<String, String>,
    pub stored: StoreInstances,
    /// When the readers of each store were last asked to read again.
    pub asked: BTreeMap<ResourceRef, Instant>,
    pub to_ask: Vec<ResourceRef>,
}
