//! What each call says of where the agent runs, so that the hub can tell it from a copy.

use std::sync::LazyLock;

use anyhow::Result;
use keyfleet_proto::{CLUSTER_UID_HEADER, INSTANCE_HEADER};
use tonic::{Request, metadata::MetadataMap};

static INSTANCE: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));

pub struct Whereabouts(MetadataMap);

impl Whereabouts {
    pub fn new(cluster_uid: Option<String>) -> Result<Self> {
        let mut metadata = MetadataMap::new();
        metadata.insert(INSTANCE_HEADER, (*INSTANCE).into());
        if let Some(uid) = cluster_uid {
            metadata.insert(CLUSTER_UID_HEADER, uid.parse()?);
        }
        Ok(Self(metadata))
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.0.clone(), Default::default(), message)
    }
}
