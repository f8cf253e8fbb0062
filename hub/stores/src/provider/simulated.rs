//! A provider whose service is a simulation's, behind the real cache and backoff.

use std::sync::Arc;

use async_trait::async_trait;
use keyfleet_api::{
    external_secret::{Find, RemoteRef},
    store::rate::Rate,
};

use super::{Folder, Key, Page, Provider, Search, Secret, Writer, fake::Text, no_such_secret, takes_no_push};
use crate::{
    Error, Store,
    backoff::{Backoff, DEADLINE},
    error::Failure,
};

#[async_trait]
pub trait SimulatedService: Send + Sync + 'static {
    /// `None` for a key that surely does not exist. An error is one of the whole store.
    async fn read(&self, key: &str) -> Result<Option<String>, Error>;

    async fn check(&self) -> Result<(), Error>;
}

impl Store {
    pub fn simulated(address: &str, rate: Rate, service: impl SimulatedService) -> Self {
        Self::new(
            address.to_owned(),
            Box::new(Simulated(service)),
            Backoff::new(address.to_owned(), rate, DEADLINE),
        )
    }
}

struct Simulated<S>(S);

fn takes_no_find() -> Error {
    Error::invalid("find: a simulated store lists nothing")
}

#[async_trait]
impl<S: SimulatedService> Provider for Simulated<S> {
    fn locate(&self, reference: &RemoteRef) -> Result<Key, Error> {
        Ok(Key::named(&reference.key))
    }

    async fn fetch(&self, key: &Key) -> Result<Arc<dyn Secret>, Failure> {
        let value = self.0.read(&key.name).await.map_err(Failure::store)?;
        Ok(Arc::new(Text(value.ok_or_else(no_such_secret)?)))
    }

    fn search(&self, _: &Find) -> Result<Search, Error> {
        Err(takes_no_find())
    }

    async fn list(&self, _: &Folder, _: &str) -> Result<Page, Failure> {
        Err(Failure::store(takes_no_find()))
    }

    async fn check(&self) -> Result<(), Failure> {
        self.0.check().await.map_err(Failure::store)
    }

    fn writer(&self) -> Result<&dyn Writer, Error> {
        Err(takes_no_push("simulated"))
    }
}
