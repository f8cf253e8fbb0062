//! Applies what a hub sends, keeps it that way, and reports what it sees.
//!
//! [`Engine`] makes every decision and does no I/O. [`Agent`] runs it against a [`Cluster`], and
//! [`session`] connects it to a hub. A [`Restarter`] rolls workloads. The hub runs the same for its own cluster.

mod action;
mod adoption;
pub mod backoff;
pub mod cluster;
mod desired;
mod driver;
mod engine;
mod fields;
mod lineage;
pub mod link;
mod live;
pub mod marks;
pub mod metrics;
pub mod process;
mod restart;
pub mod session;
pub mod watching;

pub use action::Action;
pub use cluster::Cluster;
pub use driver::Agent;
pub use engine::{Engine, Now};
pub use live::Live;
pub use restart::Restarter;
