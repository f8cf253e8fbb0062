//! The hub: watches resources, resolves and renders each once, and streams the result to agents.
//!
//! `fleet` holds every decision. `watches` and `workers` feed it from the management cluster and the
//! stores, and `serve` connects it to agents and to callers of the Fleet API. All of that runs in a
//! `term`, and only in the replica that has the `leadership`.

mod authority;
mod backlog;
mod chores;
mod fleet;
mod hashing;
mod hold;
mod hub;
mod leadership;
mod management;
pub mod metrics;
mod notices;
mod options;
mod push;
mod records;
mod references;
mod resolve;
mod serve;
mod stager;
mod startup;
mod term;
#[cfg(test)]
mod testing;
mod tokens;
mod turns;
mod watches;
mod workers;

pub use options::Options;
pub use startup::run;
