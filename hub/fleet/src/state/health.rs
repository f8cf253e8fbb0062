//! The parts of the hub that have stopped working, and the records that it stores.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_proto::v1::ResourceRef;

#[derive(Clone, Default)]
pub struct Health {
    /// By the kind that is watched.
    pub stalls: BTreeMap<String, String>,
    pub crashed: BTreeSet<ResourceRef>,
    /// The resource of each record, by the name of its Secret.
    pub stored_records: BTreeMap<String, ResourceRef>,
}
