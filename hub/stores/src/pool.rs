//! Opens stores, and shares one handle among all that have the same settings and credential.

#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::{Arc, Weak},
};

use keyfleet_api::{
    external_secret::StoreKind,
    store::{Provider, StoreSpec},
};
use parking_lot::Mutex;
use ring::digest;

use crate::{
    AddressPolicy, Error, References, Store, Tokens,
    cache::Cache,
    credentials::Scope,
    guard::Guard,
    provider::{Settings, fake, kubernetes, vault},
};

pub struct Stores {
    guard: Guard,
    tokens: Arc<dyn Tokens>,
    open: Mutex<HashMap<Vec<u8>, Weak<Cache>>>,
}

impl Stores {
    /// `policy` applies to namespaced stores only.
    pub fn new(policy: AddressPolicy, tokens: Arc<dyn Tokens>) -> Self {
        Self { guard: Guard::new(policy), tokens, open: Mutex::default() }
    }

    /// Resolves the store's references, without calling the store.
    ///
    /// `namespace` is a SecretStore's own. For a ClusterSecretStore it is the consumer's, or `None` to check
    /// the store itself.
    pub async fn open(
        &self,
        kind: StoreKind,
        namespace: Option<&str>,
        spec: &StoreSpec,
        references: &dyn References,
    ) -> Result<Store, Error> {
        spec.validate_as(kind)?;
        let guard = match kind {
            StoreKind::SecretStore => self.guard.clone(),
            StoreKind::ClusterSecretStore => Guard::none(),
        };
        let scope = Scope { kind, namespace, references, tokens: &*self.tokens, guard };
        match spec.provider.chosen()? {
            Provider::Fake(spec) => self.share(fake::FakeSettings::new(spec)),
            Provider::Kubernetes(spec) => {
                self.share(kubernetes::KubernetesSettings::resolve(spec, &scope).await?)
            }
            Provider::Vault(spec) => self.share(vault::VaultSettings::resolve(spec, &scope).await?),
        }
    }

    fn share<S: Settings>(&self, settings: S) -> Result<Store, Error> {
        let mut hasher = Sha256(digest::Context::new(&digest::SHA256));
        (std::any::type_name::<S>(), &settings).hash(&mut hasher);
        let fingerprint = hasher.0.finish().as_ref().to_vec();
        if let Some(shared) = self.open.lock().get(&fingerprint).and_then(Weak::upgrade) {
            return Ok(Store(shared));
        }

        // Outside the lock, as it may load the system's certificates.
        let store = Store::new(settings.address(), settings.provider(&self.tokens)?);
        let mut open = self.open.lock();
        if let Some(shared) = open.get(&fingerprint).and_then(Weak::upgrade) {
            return Ok(Store(shared));
        }
        if open.len() == open.capacity() {
            open.retain(|_, cache| cache.strong_count() > 0);
        }
        open.insert(fingerprint, Arc::downgrade(&store.0));
        Ok(store)
    }
}

/// Whether, as a ClusterSecretStore, it takes its credential from the namespace of each consumer.
pub fn needs_consumer(spec: &StoreSpec) -> bool {
    let namespaces = match spec.provider.chosen() {
        Ok(Provider::Kubernetes(spec)) => kubernetes::credential_namespaces(spec),
        Ok(Provider::Vault(spec)) => vault::credential_namespaces(spec),
        Ok(Provider::Fake(_)) | Err(_) => Vec::new(),
    };
    namespaces.into_iter().any(|namespace| namespace.as_deref().is_none_or(str::is_empty))
}

/// A collision would give one tenant another's session, so 64 bits won't do.
struct Sha256(digest::Context);

impl Hasher for Sha256 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.clone().finish().as_ref().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}
