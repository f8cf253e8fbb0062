//! The stores, Secrets and ConfigMaps that resources refer to, and telling them when one changes.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use futures::{StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use keyfleet_agent::{
    cluster::{Refusal, in_time},
    marks::owner_of,
};
use keyfleet_api::{
    Invalid,
    external_secret::is_valid_name,
    placement::{Labels, Selector},
    store::StoreSpec,
    value::{SecretData, SecretValue},
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_stores::{Error, ErrorKind, References};
use kube::{Api, Client};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio_util::sync::CancellationToken;

type Entries = Arc<Mutex<HashMap<ResourceRef, Weak<Entry>>>>;
pub type ParsedStore = Arc<Result<StoreSpec, Invalid>>;

/// To depend on it is to depend on all objects of a kind in a namespace, as a selector does.
pub fn every(kind: &str, namespace: &str) -> ResourceRef {
    ResourceRef::new(kind, namespace, "*")
}

/// Holds a Secret or ConfigMap only while a resource depends on it.
pub struct Catalog {
    client: Client,
    stores: Mutex<HashMap<ResourceRef, ParsedStore>>,
    /// Of the stores that are not being deleted.
    store_labels: Mutex<HashMap<ResourceRef, Labels>>,
    entries: Entries,
}

/// One object as it is until its next change.
struct Entry {
    key: ResourceRef,
    entries: Entries,
    changed: CancellationToken,
    content: OnceCell<Option<Content>>,
}

struct Content {
    data: SecretData,
    owner: Option<ResourceRef>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut entries = self.entries.lock();
        if entries.get(&self.key).is_some_and(|entry| entry.strong_count() == 0) {
            entries.remove(&self.key);
        }
    }
}

impl Catalog {
    pub fn new(client: Client) -> Self {
        Self { client, stores: Mutex::default(), store_labels: Mutex::default(), entries: Entries::default() }
    }

    pub fn set_store(&self, key: &ResourceRef, store: Option<ParsedStore>) {
        let earlier = match store.clone() {
            Some(store) => self.stores.lock().insert(key.clone(), store),
            None => self.stores.lock().remove(key),
        };
        if earlier != store {
            self.changed(key);
        }
    }

    /// `None` for a store that is gone or being deleted. Only selectors hear of a change.
    pub fn set_store_labels(&self, key: &ResourceRef, labels: Option<&Labels>) {
        let earlier = match labels {
            Some(labels) => self.store_labels.lock().insert(key.clone(), labels.clone()),
            None => self.store_labels.lock().remove(key),
        };
        if earlier.as_ref() != labels {
            self.changed(&every(&key.kind, &key.namespace));
        }
    }

    /// `None` for a store that is gone or being deleted.
    pub fn store_labels(&self, key: &ResourceRef) -> Option<Labels> {
        self.store_labels.lock().get(key).cloned()
    }

    /// The names of the stores that match, but for those that are being deleted.
    pub fn select_stores(&self, kind: &str, namespace: &str, selector: &Selector) -> Vec<String> {
        let stores = self.store_labels.lock();
        let matching = stores.iter().filter(|(key, labels)| {
            key.kind == kind && key.namespace == namespace && selector.matches(labels)
        });
        matching.map(|(key, _)| key.name.clone()).collect()
    }

    pub fn changed(&self, key: &ResourceRef) {
        for key in [key, &every(&key.kind, &key.namespace)] {
            let entry = self.entries.lock().remove(key);
            entry.and_then(|entry| entry.upgrade()).inspect(|entry| entry.changed.cancel());
        }
    }

    /// For when a watch may have missed changes.
    pub fn all_changed(&self, kind: &str) {
        let keys: Vec<_> = self.entries.lock().keys().filter(|key| key.kind == kind).cloned().collect();
        keys.iter().for_each(|key| self.changed(key));
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { catalog: self, read: Mutex::default(), read_more: Notify::new() }
    }
}

/// Reads from the catalog, and remembers what it read.
pub struct Reader<'a> {
    catalog: &'a Catalog,
    read: Mutex<Vec<Arc<Entry>>>,
    read_more: Notify,
}

impl Reader<'_> {
    pub fn depend_on(&self, key: &ResourceRef) {
        self.entry(key);
    }

    fn entry(&self, key: &ResourceRef) -> Arc<Entry> {
        let mut entries = self.catalog.entries.lock();
        let entry = entries.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let entry = Arc::new(Entry {
                key: key.clone(),
                entries: self.catalog.entries.clone(),
                changed: CancellationToken::new(),
                content: OnceCell::new(),
            });
            entries.insert(key.clone(), Arc::downgrade(&entry));
            entry
        });
        self.read.lock().push(entry.clone());
        self.read_more.notify_waiters();
        entry
    }

    pub fn store(&self, key: &ResourceRef) -> Option<ParsedStore> {
        self.depend_on(key);
        self.catalog.stores.lock().get(key).cloned()
    }

    /// The resource that owned a Secret or ConfigMap when it was read.
    pub fn owner(&self, key: &ResourceRef) -> Option<ResourceRef> {
        let read = self.read.lock();
        read.iter()
            .filter(|entry| entry.key == *key)
            .find_map(|entry| entry.content.get()?.as_ref()?.owner.clone())
    }

    /// Resolves once something that was read, before or during the wait, has changed.
    pub async fn changed(&self) {
        let mut changes = FuturesUnordered::new();
        loop {
            let more = self.read_more.notified();
            let known = changes.len();
            changes.extend(
                self.read.lock().iter().skip(known).map(|entry| entry.changed.clone().cancelled_owned()),
            );
            tokio::select! {
                Some(()) = changes.next() => return,
                () = more => {}
            }
        }
    }

    async fn content(
        &self,
        key: ResourceRef,
        fetch: impl Future<Output = Result<Option<Content>, Refusal>>,
    ) -> Result<Option<SecretData>, Error> {
        if !is_valid_name(&key.namespace) || !is_valid_name(&key.name) {
            return Ok(None);
        }
        let entry = self.entry(&key);
        let content = entry.content.get_or_try_init(|| fetch).await;
        content
            .map(|content| content.as_ref().map(|content| content.data.clone()))
            .map_err(|refusal| Error::new(ErrorKind::Unavailable, format!("reading {key}: {refusal}")))
    }
}

#[async_trait]
impl References for Reader<'_> {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error> {
        let fetch = async {
            let secret =
                in_time(Api::<Secret>::namespaced(self.catalog.client.clone(), namespace).get_opt(name))
                    .await?;
            Ok(secret.map(|secret| Content {
                owner: owner_of(&secret.metadata),
                data: secret.data.into_iter().flatten().map(|(key, value)| (key, value.0.into())).collect(),
            }))
        };
        self.content(ResourceRef::new("Secret", namespace, name), fetch).await
    }

    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error> {
        let fetch = async {
            let map =
                in_time(Api::<ConfigMap>::namespaced(self.catalog.client.clone(), namespace).get_opt(name))
                    .await?;
            Ok(map.map(|map| Content {
                owner: owner_of(&map.metadata),
                data: map
                    .data
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key, SecretValue::from(value)))
                    .collect(),
            }))
        };
        self.content(ResourceRef::new("ConfigMap", namespace, name), fetch).await
    }
}
