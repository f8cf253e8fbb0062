//! The handle through which one store is read.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use keyfleet_api::{
    external_secret::{MetadataPolicy, RemoteRef},
    lookup::{Found, Lookup},
    value::{SecretData, SecretValue},
};
use tokio::time::Instant;

use crate::{
    Error, ErrorKind, Read,
    backoff::Backoff,
    cache::Cache,
    find,
    provider::{Provider, Secret},
};

pub(crate) const MAX_KEY_BYTES: usize = 2048;

/// A session with a store, its cache and its backoff. All are freed with the last clone.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Cache>);

impl Store {
    pub(crate) fn new(address: String, provider: Box<dyn Provider>) -> Self {
        Self(Cache::start(provider, Backoff::new(address)))
    }

    /// Answers from reads that started at or after `not_before`. A sure absence is an answer, not an error.
    pub async fn read(&self, lookup: &Lookup, not_before: Instant) -> Read<Found> {
        let Read { outcome, started } = match lookup {
            Lookup::Value(reference) => self.value(reference, not_before).await.map(Found::Value),
            Lookup::Extract(reference) => self.extract(reference, not_before).await.map(Found::Map),
            Lookup::Find(search) => find::find(&self.0, search, not_before).await.map(Found::Map),
        };
        let outcome = outcome.or_else(|error| match error.kind {
            ErrorKind::Absent => Ok(Found::Absent(error.message)),
            _ => Err(error),
        });
        Read { outcome, started }
    }

    /// The secret, or one property of it, from a read that started at or after `not_before`.
    pub(crate) async fn value(&self, reference: &RemoteRef, not_before: Instant) -> Read<SecretValue> {
        self.select(reference, not_before, |secret| secret.value(&reference.property)).await
    }

    /// The members of the secret, or of one property of it, from a read that started at or after `not_before`.
    pub(crate) async fn extract(&self, reference: &RemoteRef, not_before: Instant) -> Read<SecretData> {
        self.select(reference, not_before, |secret| secret.extract(&reference.property)).await
    }

    /// Tries the address and the credential, reading no secret.
    pub async fn check(&self) -> Result<(), Error> {
        self.0.backoff.call(self.0.provider.check()).await
    }

    /// Where the keys live. It holds no credential, and stays the same when the credential changes.
    pub fn address(&self) -> &str {
        self.0.backoff.address()
    }

    /// Resolves when a call next ends a backoff. It makes no call itself.
    pub async fn recovered(&self) {
        self.0.backoff.recovered().await;
    }

    async fn select<T>(
        &self,
        reference: &RemoteRef,
        not_before: Instant,
        select: impl FnOnce(&dyn Secret) -> Result<T, Error>,
    ) -> Read<T> {
        if reference.key.len() + reference.version.len() > MAX_KEY_BYTES {
            return Read::failed(Error::invalid(format!(
                "the key and version are over {MAX_KEY_BYTES} bytes"
            )));
        }
        let read = match self.0.provider.locate(reference) {
            Ok(key) if key.is_metadata => self.0.read(key, not_before).await.map_err(Error::never_absent),
            Ok(key) => self.0.read(key, not_before).await,
            Err(error) => Read::failed(error),
        };
        let read = read.and_then(|secret| match (reference.metadata_policy, secret.metadata()) {
            (MetadataPolicy::Fetch, Some(metadata)) => select(metadata),
            _ => select(&*secret),
        });
        read.map_err(|error| match reference.version.as_str() {
            "" => error.about(format_args!("key {:?}", reference.key)),
            version => error.about(format_args!("key {:?}, version {version:?}", reference.key)),
        })
    }
}
