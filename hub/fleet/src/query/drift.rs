//! Standing drift and recent repairs.

use std::cmp::Reverse;

use keyfleet_proto::v1::{ClusterDrift, Drift, State};

use super::select::resources_in;
use crate::{names::Name, scope::Scope, state::Fleet};

/// Sorts newest first, and serves as a page token.
fn position(cluster: &str, drift: &Drift) -> String {
    let stamp = |time: Option<prost_types::Timestamp>| {
        let time = time.unwrap_or_default();
        format!("{:020}.{:010}", time.seconds.max(0), time.nanos.max(0))
    };
    let object = drift.object.clone().unwrap_or_default();
    format!("{} {} {cluster} {object} {}", stamp(drift.time), stamp(drift.repair_time), drift.manager)
}

/// Each entry comes with the page token that continues after it.
pub fn list_drift(fleet: &Fleet, scope: &Scope, after: &str, limit: usize) -> Vec<(String, ClusterDrift)> {
    let troubled = resources_in(fleet, scope, None).filter(|(_, resource)| {
        [State::Drifted, State::Conflict, State::Failed, State::Held]
            .iter()
            .any(|state| resource.counts.of(*state) > 0)
    });
    let standing =
        troubled.flat_map(|(_, resource)| scope.targets(resource, None)).flat_map(|(name, target)| {
            let problems = target
                .agent
                .details
                .iter()
                .filter(|_| target.agent.reported)
                .flat_map(|details| &details.problems);
            problems
                .flat_map(|problem| problem.drift.iter().chain(&problem.other_drifts))
                .map(move |drift| (name, drift))
        });
    let repaired = scope.clusters(fleet, None).flat_map(|(name, cluster)| {
        let seen =
            |repair: &&Drift| repair.resource.as_ref().is_some_and(|resource| scope.includes(resource));
        cluster.repairs.iter().filter(seen).map(move |repair| (name, repair))
    });
    let placed = standing.chain(repaired).map(|(name, drift)| (Reverse(position(name, drift)), name, drift));
    let mut entries: Vec<_> =
        placed.filter(|(position, ..)| after.is_empty() || *position.0 < *after).collect();
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let message =
        |name: &Name, drift: &Drift| ClusterDrift { cluster: name.to_string(), drift: Some(drift.clone()) };
    entries
        .into_iter()
        .take(limit)
        .map(|(position, name, drift)| (position.0, message(name, drift)))
        .collect()
}
