//! Takes a resource's values through its waves.
//!
//! `controller` decides what is a new revision and what to publish, `history` is what it stores, and `steps` starts each
//! wave once the fleet says that it is due.

pub mod controller;
mod earlier;
pub mod history;
pub mod steps;
mod undone;
