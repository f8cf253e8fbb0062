//! Reads from the stores of the input.

use std::{collections::HashMap, sync::Arc};

use keyfleet_api::{
    external_secret::{StoreKind, StoreRef},
    lookup::{Found, Lookup},
    store::StoreSpec,
};
use keyfleet_stores::{AddressPolicy, Store, Stores, Variables};
use tokio::{sync::Mutex, time::Instant};

use super::{
    catalog::{self, Catalog},
    tokens::KubeconfigTokens,
};
use crate::session::Session;

pub struct Sources<'a> {
    catalog: &'a Catalog,
    stores: Stores,
    /// By the reader's namespace. An open store keeps its login and all that it has read.
    open: Mutex<HashMap<(StoreRef, String), Result<Store, String>>>,
    started: Instant,
}

impl<'a> Sources<'a> {
    pub async fn new(catalog: &'a Catalog, session: &Session) -> Self {
        let tokens = Arc::new(KubeconfigTokens::find(&session.options).await);
        let stores = Stores::new(AddressPolicy::Unrestricted, tokens, Variables::of_process());
        Self { catalog, stores, open: Mutex::default(), started: Instant::now() }
    }

    pub async fn read(
        &self,
        reference: &StoreRef,
        namespace: &str,
        lookup: &Lookup,
    ) -> Result<Found, String> {
        let (mut open, key) = (self.open.lock().await, (reference.clone(), namespace.to_owned()));
        let store = match open.get(&key) {
            Some(store) => store.clone(),
            None => open.entry(key).or_insert(self.open(reference, namespace).await).clone(),
        };
        drop(open);
        store?.read(lookup, self.started).await.outcome.map_err(|error| error.message)
    }

    async fn open(&self, reference: &StoreRef, namespace: &str) -> Result<Store, String> {
        let StoreRef { kind, name } = reference;
        let document = self.catalog.get(&format!("{kind:?}"), namespace, name).ok_or_else(|| match kind {
            StoreKind::SecretStore => format!("the input has no SecretStore {name} in namespace {namespace}"),
            StoreKind::ClusterSecretStore => format!("the input has no ClusterSecretStore {name}"),
        })?;
        let refusal = |cause: String| format!("{}: {cause}", document.title());
        let spec: StoreSpec = catalog::spec(document)
            .map_err(|faults| refusal(Vec::from_iter(faults.iter().map(ToString::to_string)).join("; ")))?;
        let labels = self.catalog.namespace_labels(namespace).map_err(|error| error.message)?;
        if *kind == StoreKind::ClusterSecretStore && !spec.admits(namespace, &labels) {
            return Err(refusal(format!(
                "spec.conditions: none admits namespace {namespace}, with the labels that the input gives it"
            )));
        }
        let store = self.stores.open(*kind, name, Some(namespace), &spec, self.catalog).await;
        store.map_err(|error| refusal(error.message))
    }
}
