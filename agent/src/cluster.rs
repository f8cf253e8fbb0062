//! The requests that an agent makes of its cluster.

mod confined;
mod kubernetes;
#[cfg(any(test, feature = "testing"))]
pub mod memory;
mod refusal;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use async_trait::async_trait;
use keyfleet_proto::v1::ObjectRef;
use serde_json::Value;

use crate::watching::Watch;
pub use kubernetes::{Kubernetes, in_time};
pub use refusal::{Cause, Refusal};

/// A kind at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind(Arc<(String, String)>);

impl Kind {
    pub fn new(api_version: &str, name: &str) -> Self {
        Self(Arc::new((api_version.to_owned(), name.to_owned())))
    }

    pub fn secret() -> Self {
        Self::new("v1", "Secret")
    }

    pub fn is_secret(&self) -> bool {
        self.api_version() == "v1" && self.name() == "Secret"
    }

    pub fn api_version(&self) -> &str {
        &self.0.0
    }

    pub fn name(&self) -> &str {
        &self.0.1
    }

    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Secrets and ConfigMaps, which the API server stores as they are sent.
    pub fn holds_keys(&self) -> bool {
        self.api_version() == "v1" && matches!(self.name(), "Secret" | "ConfigMap")
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version(), self.name())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub terminating: bool,
}

#[derive(Clone, Copy)]
pub enum Request<'a> {
    Get,
    /// Server-side apply, with force.
    Apply {
        manager: &'a str,
        content: &'a Value,
        dry_run: bool,
    },
    /// A create that stores nothing. The API server validates before it looks for the name.
    TryCreate {
        content: &'a Value,
    },
    MergePatch {
        manager: &'a str,
        patch: &'a Value,
    },
    Delete {
        preconditions: &'a Value,
    },
}

#[async_trait]
pub trait Cluster: Send + Sync + 'static {
    /// Gives the API server's reply.
    async fn request(&self, kind: &Kind, at: &ObjectRef, request: Request<'_>) -> Result<Value, Refusal>;

    /// Watches the objects of a kind that have keyfleet's label.
    async fn watch(&self, kind: &Kind) -> Result<Watch<Value>, Refusal>;

    async fn watch_namespaces(&self) -> Result<Watch<Namespace>, Refusal>;

    /// The only namespaces that can be seen and written in. Empty for all.
    fn allowed_namespaces(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// As it is now, whatever a watch has said.
    async fn namespace(&self, name: &str) -> Result<Namespace, Refusal>;

    /// The kinds besides Secret of which the cluster may hold our objects.
    async fn load_kinds(&self) -> Result<BTreeSet<Kind>, Refusal>;

    async fn store_kinds(&self, kinds: &BTreeSet<Kind>) -> Result<(), Refusal>;
}
