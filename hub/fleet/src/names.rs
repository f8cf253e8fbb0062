//! How the fleet names things.

use std::{fmt::Debug, sync::Arc};

use keyfleet_proto::v1::ResourceRef;

/// The name of a resource.
pub type Key = Arc<ResourceRef>;
/// The name of a cluster.
pub type Name = Arc<str>;

/// A target that the caches say should go.
pub type Removal = (Key, Name);

/// Which incarnation and edit of a resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub uid: String,
    pub generation: i64,
}
