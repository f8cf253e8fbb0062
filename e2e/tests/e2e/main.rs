//! Scenarios on real servers. They share one binary, so that they are linked once.

mod bundles;
mod cli;
mod conformance;
mod delivery;
mod demo;
mod docs;
mod drift;
mod fan_out;
mod fleet_api;
mod generators;
mod harness;
mod kinds;
mod link;
mod migrate;
mod outages;
mod policies;
mod push_fleet;
mod push_stores;
mod refresh;
mod removal;
mod silence;
mod stores;
mod support;
mod templates;
mod tsig_keys;
