//! The stores that a `PushSecret` has lately written to. Deleting a namespace or a folder of manifests takes its store
//! and the credential at the same moment, and what it pushed must still be taken back.

use std::{collections::HashMap, time::Duration};

use keyfleet_api::external_secret::StoreRef;
use keyfleet_stores::Store;
use tokio::time::Instant;

/// A store that went longer before its resource was deleted on purpose, and its credential is no longer used.
const KEPT: Duration = Duration::from_secs(120);

/// Each with the time since which it can't be opened, if any.
#[derive(Clone, Default)]
pub struct RecentStores(HashMap<StoreRef, (Store, Option<Instant>)>);

impl RecentStores {
    /// `open` has all that the resource could open just now.
    pub fn renew(&mut self, open: impl IntoIterator<Item = (StoreRef, Store)>) {
        self.0.values_mut().for_each(|(_, lost)| _ = lost.get_or_insert_with(Instant::now));
        self.0.extend(open.into_iter().map(|(reference, store)| (reference, (store, None))));
        self.forget_old();
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, (_, lost)| lost.is_none_or(|lost| lost.elapsed() <= KEPT));
    }

    pub fn get(&self, reference: &StoreRef) -> Option<Store> {
        self.0.get(reference).map(|(store, _)| store.clone())
    }
}
