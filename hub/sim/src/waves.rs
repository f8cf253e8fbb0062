//! The order that writes must keep in a run with waves.

use std::time::Duration;

use keyfleet_proto::v1::ObjectRef;
use tokio::time::Instant;

use crate::{
    truth::{Name, SOAK, WAVES},
    world::{LAG, Promise, World},
};

/// Long enough for any rollout in a fleet that works.
pub const ROLLOUT: Duration = Duration::from_secs(2 * SOAK.as_secs() + LAG.as_secs());

/// Whether a user has ever given one of these commands.
pub fn was_asked(world: &World, name: Name, commands: &[&str]) -> bool {
    let history = &world.state().history;
    history
        .iter()
        .filter_map(|(_, truth)| truth.resources.get(name)?.request)
        .any(|(it, _)| commands.contains(&it))
}

/// A resource's first value goes everywhere at once. Unless a user has hurried it, any other is written only once
/// each earlier wave has had it for the soak.
pub fn check_write(world: &World, cluster: Name, name: Name, at: &ObjectRef, value: &str) {
    let now = Instant::now();
    let (first_had, is_first) = {
        let mut state = world.state();
        state.first_writes.entry((cluster, value.to_owned())).or_insert(now);
        (state.first_writes.clone(), state.first_values.get(name).is_some_and(|first| first == value))
    };
    if is_first || was_asked(world, name, &["promote", "promote-all"]) {
        return;
    }
    for earlier in WAVES.into_iter().take_while(|earlier| *earlier != cluster) {
        let has_soaked =
            first_had.get(&(earlier, value.to_owned())).is_some_and(|since| *since + SOAK <= now);
        let otherwise = format_args!("{cluster} wrote {value} to {at} before it had soaked in {earlier}");
        world.require(has_soaked, Promise::WavesKeepTheirOrder, otherwise);
    }
}
