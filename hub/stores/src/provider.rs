//! What a provider implements. Caching, deadlines and backoff are done for it.

pub(crate) mod fake;
pub(crate) mod kubernetes;
pub(crate) mod vault;

use std::{hash::Hash, sync::Arc};

use async_trait::async_trait;
use keyfleet_api::{
    external_secret::RemoteRef,
    value::{SecretData, SecretValue},
};

use crate::{Error, ErrorKind, Tokens, error::Failure};

/// A store's spec with its references resolved. Stores whose settings hash alike share everything, so the
/// hash must cover all that the provider uses, the credential above all.
pub(crate) trait Settings: Hash {
    /// Hashed into the status of resources: once its text changes, an absent key deletes nothing.
    fn address(&self) -> String;

    /// Makes no call.
    fn provider(self, tokens: &Arc<dyn Tokens>) -> Result<Box<dyn Provider>, Error>;
}

#[async_trait]
pub(crate) trait Provider: Send + Sync {
    /// Validates a reference. All that name one secret must give one key.
    fn locate(&self, reference: &RemoteRef) -> Result<Key, Error>;

    /// May fail with `Absent` only on the service's own word that this very secret does not exist.
    async fn fetch(&self, key: &Key) -> Result<Arc<dyn Secret>, Failure>;

    /// Tries the address and the credential, reading no secret.
    async fn check(&self) -> Result<(), Failure>;
}

/// What one read fetches and one cache entry holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub name: String,
    pub version: String,
}

/// A fetched secret, with its provider's rules for properties. An empty property means all of it.
pub(crate) trait Secret: Send + Sync {
    fn value(&self, property: &str) -> Result<SecretValue, Error>;
    fn extract(&self, property: &str) -> Result<SecretData, Error>;
}

fn no_such_secret() -> Failure {
    Failure::request(ErrorKind::Absent, "no such secret")
}

fn no_such_property(kind: ErrorKind, property: &str) -> Error {
    Error::new(kind, format!("the secret has no property {property:?}"))
}
