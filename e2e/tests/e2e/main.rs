//! Scenarios on real servers. They share one binary, so that they are linked once.

mod cli;
mod harness;
mod stores;
