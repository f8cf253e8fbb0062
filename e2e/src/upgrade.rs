//! What the tests of an upgrade share: the recorded state of a release, and the means to see that nothing changed.

mod objects;
mod overview;
mod recording;
mod snapshot;
mod vault_secrets;

pub use overview::{Overview, at_rest};
pub use recording::{Recording, Settings, builder_with_fixed_ports};
pub use snapshot::Snapshot;
