//! The drift that agents report. Nothing that an agent says is shown as it came.

use std::cmp::Reverse;

use keyfleet_proto::{
    MAX_LISTED,
    v1::{ClusterDrift, Drift, ObjectRef, ResourceRef, State},
};

use super::{Fleet, Name, Scope};

const REPAIRS_PER_CLUSTER: usize = 100;
const MAX_TEXT_CHARS: usize = 512;

pub fn clean_text(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(MAX_TEXT_CHARS).collect()
}

pub fn clean_object(object: &mut ObjectRef) {
    for part in [&mut object.group, &mut object.kind, &mut object.namespace, &mut object.name] {
        *part = clean_text(part);
    }
}

pub fn clean(drift: &mut Drift, owner: &ResourceRef) {
    drift.resource = Some(owner.clone());
    drift.object.iter_mut().for_each(clean_object);
    drift.fields = drift.fields.iter().take(MAX_LISTED).map(|field| clean_text(field)).collect();
    drift.manager = clean_text(&drift.manager);
}

/// Sorts newest first, and serves as a page token.
fn position(cluster: &str, drift: &Drift) -> String {
    let stamp = |time: Option<prost_types::Timestamp>| {
        let time = time.unwrap_or_default();
        format!("{:020}.{:010}", time.seconds.max(0), time.nanos.max(0))
    };
    let object = drift.object.clone().unwrap_or_default();
    format!("{} {} {cluster} {object} {}", stamp(drift.time), stamp(drift.repair_time), drift.manager)
}

impl Fleet {
    pub(super) fn note_repair(&mut self, name: &Name, mut repair: Drift) -> Option<()> {
        let cluster = self.clusters.get_mut(name)?;
        let key = cluster.resources.get(repair.resource.as_ref()?)?.clone();
        clean(&mut repair, &key);
        let object = repair.object.clone().unwrap_or_default();
        tracing::info!(cluster = %name, %object, manager = repair.manager, "drift was repaired");
        if cluster.repairs.len() == REPAIRS_PER_CLUSTER {
            cluster.repairs.pop_front();
        }
        cluster.repairs.push_back(repair);
        self.touch(&key);
        Some(())
    }

    /// Each entry comes with the page token that continues after it.
    pub fn list_drift(&self, scope: &Scope, after: &str, limit: usize) -> Vec<(String, ClusterDrift)> {
        let troubled = self.resources_in(scope, None).filter(|(_, resource)| {
            [State::Drifted, State::Conflict, State::Failed, State::Held]
                .iter()
                .any(|state| resource.counts.of(*state) > 0)
        });
        let standing =
            troubled.flat_map(|(_, resource)| scope.targets(resource, None)).flat_map(|(name, target)| {
                let problems =
                    target.details.iter().filter(|_| target.reported).flat_map(|details| &details.problems);
                problems
                    .flat_map(|problem| problem.drift.iter().chain(&problem.other_drifts))
                    .map(move |drift| (name, drift))
            });
        let repaired = scope.clusters(self, None).flat_map(|(name, cluster)| {
            let seen =
                |repair: &&Drift| repair.resource.as_ref().is_some_and(|resource| scope.includes(resource));
            cluster.repairs.iter().filter(seen).map(move |repair| (name, repair))
        });
        let placed =
            standing.chain(repaired).map(|(name, drift)| (Reverse(position(name, drift)), name, drift));
        let mut entries: Vec<_> =
            placed.filter(|(position, ..)| after.is_empty() || *position.0 < *after).collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let message = |name: &Name, drift: &Drift| ClusterDrift {
            cluster: name.to_string(),
            drift: Some(drift.clone()),
        };
        entries
            .into_iter()
            .take(limit)
            .map(|(position, name, drift)| (position.0, message(name, drift)))
            .collect()
    }
}
