//! Turns a resource and its values into objects. Nothing here does I/O.
//!
//! [`sources`] says what to read, [`assemble`] makes one map of the replies, and [`render`] makes the object.

mod data;
mod metadata;
mod target;

pub use data::{Found, Lookup, Source, assemble, sources};
pub use metadata::Origin;
pub use target::{Manifest, render};
