//! How the clusters of each wave stand.

use std::mem;

use keyfleet_proto::{
    MAX_LISTED,
    v1::{self, ResourceRef, State, Straggler, WavePhase},
};

use super::Staging;
use crate::fleet::{
    Fleet,
    cluster::Cluster,
    publication::Published,
    resource::Resource,
    target::{Role, Target},
};

/// In the order in which stragglers are listed.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Failed,
    Skipped,
    Awaited,
    Confirmed,
}

fn lacks_only_namespaces(target: &Target) -> bool {
    let mut problems = target.details.iter().flat_map(|details| &details.problems);
    problems.all(|problem| matches!(problem.reason.as_str(), "NamespaceMissing" | "NamespaceTerminating"))
}

impl Fleet {
    pub(super) fn survey(
        &self,
        key: &ResourceRef,
        resource: &Resource,
        published: &Published,
        staging: &Staging,
    ) -> Vec<v1::Wave> {
        let started = staging.progress.started().unwrap_or(usize::MAX);
        let positions = 0..staging.rollout.wave_count();
        let mut waves: Vec<(_, [Vec<Straggler>; 3])> =
            positions.map(|position| (staging.uncounted_wave(position), Default::default())).collect();
        for (name, cluster) in self.clusters.iter() {
            // One that the change takes the resource from belongs to its wave too.
            if !published.all().any(|it| it.terms().is_some_and(|terms| terms.places(name, cluster.facts())))
            {
                continue;
            }
            let position = staging.rollout.wave_of(name, cluster.labels());
            let Some((wave, stragglers)) = waves.get_mut(position) else { continue };
            wave.clusters += 1;
            if position >= started {
                continue;
            }
            let target = resource.targets.get(name);
            let standing = self.standing(name, cluster, target, published);
            *match standing {
                Standing::Failed => &mut wave.failed,
                Standing::Skipped => &mut wave.skipped,
                Standing::Awaited => &mut wave.awaited,
                Standing::Confirmed => &mut wave.confirmed,
            } += 1;
            if let Some(listed) = stragglers.get_mut(standing as usize).filter(|it| it.len() < MAX_LISTED) {
                let unheard = || ("Unheard".to_owned(), "its agent has not told what it holds".to_owned());
                let (reason, message) =
                    target.map_or_else(unheard, |it| self.explain(key, resource, name, it));
                let state = target.map_or(State::Offline, Target::state).into();
                listed.push(Straggler { cluster: name.to_string(), state, reason, message });
            }
        }
        let finish = |(wave, stragglers): &mut (v1::Wave, [Vec<Straggler>; 3])| v1::Wave {
            stragglers: stragglers.concat(),
            ..mem::take(wave)
        };
        waves.iter_mut().map(finish).collect()
    }

    fn standing(&self, name: &str, cluster: &Cluster, target: Option<&Target>, goal: &Published) -> Standing {
        if cluster.session.is_none() {
            // After a failover every cluster is away for a moment, the failing ones too.
            let is_expected = cluster.has_joined(name) && cluster.grace_until > Some(self.now.instant);
            return if is_expected { Standing::Awaited } else { Standing::Skipped };
        }
        let Some(target) = target else {
            return if cluster.surveyed { Standing::Confirmed } else { Standing::Awaited };
        };
        match target.state() {
            State::Synced => Standing::Confirmed,
            _ if cluster.is_paused() => Standing::Skipped,
            // It has the change in all the namespaces that it has.
            State::Waiting if target.holds && lacks_only_namespaces(target) => Standing::Confirmed,
            State::Paused | State::Waiting => Standing::Skipped,
            State::Held
                if matches!(target.role, Role::Held { .. })
                    && goal.failure(cluster.facts()).is_some_and(|failure| failure.may_pass()) =>
            {
                Standing::Awaited
            }
            State::Held | State::Drifted | State::Conflict | State::Forbidden | State::Failed => {
                Standing::Failed
            }
            _ => Standing::Awaited,
        }
    }
}

impl Staging {
    fn uncounted_wave(&self, position: usize) -> v1::Wave {
        let (name, listed) = (self.rollout.wave_name(position), self.rollout.waves.get(position));
        let phase = match self.progress.started() {
            _ if self.progress.halt.as_ref().is_some_and(|halt| halt.wave == name) => WavePhase::Halted,
            Some(started) if position >= started => WavePhase::Queued,
            Some(started) if position + 1 == started && self.progress.soaking_since.is_some() => {
                WavePhase::Soaking
            }
            Some(started) if position + 1 == started => WavePhase::Delivering,
            _ => WavePhase::Done,
        };
        v1::Wave {
            name,
            phase: phase.into(),
            soak: listed.and_then(|wave| wave.soak?.0.try_into().ok()),
            max_failures: listed.map_or(0, |wave| wave.max_failures),
            ..v1::Wave::default()
        }
    }
}
