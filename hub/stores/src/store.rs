//! The handle through which one store is read.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use keyfleet_api::{
    external_secret::RemoteRef,
    value::{SecretData, SecretValue},
};
use tokio::time::Instant;

use crate::{
    Error, Read,
    backoff::Backoff,
    cache::Cache,
    provider::{Provider, Secret},
};

const MAX_KEY_BYTES: usize = 2048;

/// A session with a store, its cache and its backoff. All are freed with the last clone.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<Cache>);

impl Store {
    pub(crate) fn new(address: String, provider: Box<dyn Provider>) -> Self {
        Self(Cache::start(provider, Backoff::new(address)))
    }

    /// The secret, or one property of it, from a read that started at or after `not_before`.
    pub async fn value(&self, reference: &RemoteRef, not_before: Instant) -> Read<SecretValue> {
        self.read(reference, not_before, |secret| secret.value(&reference.property)).await
    }

    /// The members of the secret, or of one property of it, from a read that started at or after `not_before`.
    pub async fn extract(&self, reference: &RemoteRef, not_before: Instant) -> Read<SecretData> {
        self.read(reference, not_before, |secret| secret.extract(&reference.property)).await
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

    async fn read<T>(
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
        let Read { outcome, started } = match self.0.provider.locate(reference) {
            Ok(key) => self.0.read(key, not_before).await,
            Err(error) => Read::failed(error),
        };
        let outcome = outcome.and_then(|secret| select(&*secret)).map_err(|error| match error.retry_at {
            Some(_) => error,
            None if reference.version.is_empty() => error.within(format_args!("key {:?}", reference.key)),
            None => error.within(format_args!("key {:?}, version {:?}", reference.key, reference.version)),
        });
        Read { outcome, started }
    }
}
