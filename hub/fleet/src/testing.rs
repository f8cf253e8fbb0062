//! What the simulation's checks need to see of the fleet's insides.

use keyfleet_proto::v1::{Object, ResourceRef, State};

use crate::state::Fleet;

/// Each target that is shown as synced, with the objects that are published for its cluster.
pub fn synced_targets(fleet: &Fleet) -> impl Iterator<Item = (&ResourceRef, &str, Option<&[Object]>)> {
    fleet.resources.iter().flat_map(move |(key, resource)| {
        let synced = resource.targets.iter().filter(|(_, target)| target.state() == State::Synced);
        synced.map(move |(name, _)| {
            let facts = fleet.clusters.get(name).and_then(|cluster| cluster.facts());
            let output = resource.published().and_then(|published| published.outcome(facts)?.1.as_ref().ok());
            (&**key, &**name, output.map(|output| &output.objects[..]))
        })
    })
}

/// How a resource stands in each cluster that its placement has.
pub fn placed_states(fleet: &Fleet, key: &ResourceRef) -> Vec<Option<State>> {
    let Some(resource) = fleet.resources.get(key) else { return Vec::new() };
    let placed = fleet.clusters.iter().filter(|(name, cluster)| {
        resource.placements().any(|placement| match cluster.facts() {
            Some(facts) => placement.includes(name, &facts.labels),
            None => placement.clusters.iter().any(|named| **named == ***name),
        })
    });
    placed.map(|(name, _)| resource.targets.get(name).map(|target| target.state())).collect()
}
