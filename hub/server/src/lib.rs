//! The hub: watches resources, resolves and renders each once, and streams the result to agents.
//!
//! `fleet` holds every decision. `watches` and `workers` feed it from the management cluster and the
//! stores, and `serve` connects it to agents and to callers of the Fleet API.

mod authority;
mod chores;
mod fleet;
mod hashing;
mod hub;
mod management;
mod options;
mod push;
mod references;
mod resolve;
mod serve;
mod startup;
mod tokens;
mod watches;
mod workers;

pub use options::Options;
pub use startup::run;
