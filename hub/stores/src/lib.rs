//! Secret store providers and the read cache that they share.
//!
//! [`Stores::open`] turns a store's spec into a [`Store`]. A read goes through the store's cache, then its
//! backoff, and then to the provider, which knows only how to talk to its service. A write starts
//! as a [`Draft`], and goes through the same backoff.

mod backoff;
mod cache;
mod credentials;
mod draft;
mod environment;
mod error;
mod find;
mod guard;
mod http;
mod json;
mod pool;
mod provider;
mod store;
#[cfg(test)]
mod testing;

pub use cache::Read;
pub use draft::Draft;
pub use environment::{ApiServer, References, Tokens};
pub use error::{Error, ErrorKind};
pub use guard::{AddressPolicy, UrlPattern};
pub use pool::{Stores, needs_consumer};
pub use provider::Saved;
pub use store::Store;
