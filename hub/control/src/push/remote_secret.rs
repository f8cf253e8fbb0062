//! What a push writes to.

use keyfleet_api::external_secret::StoreRef;

use crate::catalog::Dependency;

/// One remote secret, whichever store leads to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RemoteSecret {
    pub address: String,
    pub place: String,
}

impl RemoteSecret {
    pub fn dependency(&self) -> Dependency {
        Dependency::Pushed { address: self.address.clone(), place: self.place.clone() }
    }
}

pub fn title(store: &StoreRef) -> String {
    format!("{:?} {}", store.kind, store.name)
}
