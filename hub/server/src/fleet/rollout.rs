//! Changes that reach clusters in waves. Each cluster is decided under the revision that its wave has.

mod first;
mod progress;
mod survey;

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use keyfleet_api::{rollout::Rollout, status::Readiness};
use keyfleet_proto::v1::{self, ResourceRef, RolloutPhase};

pub use self::progress::{Likeness, Progress};
use super::{Failure, Fleet, Key, Publication, Scope, resource::Resource};

/// A grace that runs out, and a removal that is done, may wake no one.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// What a resource with `rollout` publishes besides the revision that every cluster is to have in the end.
#[derive(Clone, PartialEq)]
pub struct Staging {
    pub rollout: Rollout,
    pub progress: Progress,
    /// The other revisions that clusters have, by number.
    pub earlier: BTreeMap<u32, Publication>,
    /// Why the sources can't be resolved, while the stored revisions are delivered all the same.
    pub failure: Option<Failure>,
}

/// What a rollout needs next.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// This is to be stored, and then published.
    Store(Box<Progress>),
    /// Nothing, until a target changes or this much time has passed.
    Wait(Duration),
    /// Nothing, until there is a request or another revision.
    Rest,
}

impl Staging {
    pub(super) fn describe(&self) -> String {
        let Progress { latest, stable, halt, before_held_edit, blockage, .. } = &self.progress;
        let goal = self.progress.goal();
        let place = match self.progress.started().and_then(|started| started.checked_sub(1)) {
            Some(position) => format!("in wave {}", self.rollout.wave_name(position)),
            None => "before its first wave".to_owned(),
        };
        let state = match (halt, self.progress.phase()) {
            _ if self.progress.is_lost => format!(
                "the record of its rollout is lost, so each cluster keeps what it has; `keyfleet rollout resume` \
                 sends what the source gives now through the waves, as revision {latest}"
            ),
            _ if self.progress.holds_value => format!(
                "revision {latest} has a value that was undone or replaced, so no cluster changes until the \
                 source gives another, or `keyfleet rollout resume` sends it through the waves"
            ),
            (Some(halt), _) => format!("revision {goal} halted in wave {}: {}", halt.wave, halt.cause),
            (_, RolloutPhase::Undone) => {
                let undone = before_held_edit.unwrap_or(*latest);
                format!("revision {undone} is undone, and {stable} holds until the source changes again")
            }
            (_, RolloutPhase::Paused) if self.progress.is_under_way() => {
                format!("revision {goal} is paused {place}")
            }
            (_, RolloutPhase::Paused) => format!("revision {latest} is rolled out, and the next will wait"),
            _ if let Some(blockage) = blockage => format!("revision {goal} waits: {blockage}"),
            (_, RolloutPhase::Progressing) => format!("revision {goal} is {place}"),
            _ => format!("revision {latest} is rolled out"),
        };
        if self.progress.is_queued() { format!("{state}; revision {latest} is next") } else { state }
    }

    /// What keeps the resource from being ready, whatever its targets say.
    pub(super) fn obstacle(&self) -> Option<Readiness> {
        let progress = &self.progress;
        let reason = match &self.failure {
            Some(Failure { reason, message }) => return Some(Readiness::failed(*reason, message)),
            None if progress.is_lost => "RolloutLost",
            None if progress.holds_value => "ValueHeld",
            None if progress.is_held() => {
                let held = "an edit waits for that, or for `keyfleet rollout resume`";
                return Some(Readiness::failed("EditHeld", format!("{}; {held}", self.describe())));
            }
            None if progress.halt.is_some() => "RolloutHalted",
            None if progress.blockage.is_some() && progress.phase() != RolloutPhase::Paused => {
                "RolloutBlocked"
            }
            None => return None,
        };
        Some(Readiness::failed(reason, self.describe()))
    }
}

impl Fleet {
    /// `request` is the resource's annotation.
    pub fn next_step(&self, key: &ResourceRef, request: &str) -> Step {
        let Some((resource, published, staging)) = self.resources.get(key).and_then(|resource| {
            let published = resource.published()?;
            Some((resource, published, published.staging()?))
        }) else {
            return Step::Rest;
        };
        let mut progress = staging.progress.clone();
        let failure = published.failure(None).or(staging.failure.as_ref());
        if progress.is_new_request(request) {
            progress.obey(request, &staging.rollout, failure);
            return Step::Store(Box::new(progress));
        }
        if !progress.is_under_way() || progress.halt.is_some() || failure.is_some() {
            return Step::Rest;
        }
        let now = Timestamp::try_from(self.now.wall).unwrap_or_default();
        progress.advance(&staging.rollout, &self.survey(key, resource, published, staging), now);
        if progress != staging.progress {
            return Step::Store(Box::new(progress));
        }
        let soak = progress.soak_end().filter(|end| *end > now).map(|end| end.duration_since(now));
        Step::Wait(soak.map_or(LONGEST_WAIT, |soak| soak.unsigned_abs().min(LONGEST_WAIT)))
    }

    pub fn halted_rollouts(&self) -> u32 {
        let stagings = self.resources.values().filter_map(|resource| resource.published()?.staging());
        stagings.map(|staging| u32::from(staging.progress.phase() == RolloutPhase::Halted)).sum()
    }

    pub fn list_rollouts(
        &self,
        scope: &Scope,
        only_unfinished: bool,
        after: Option<&ResourceRef>,
        limit: usize,
    ) -> Vec<(String, v1::Rollout)> {
        let entry = |(key, resource): (&Key, &Resource)| {
            let published = resource.published().filter(|_| Some(&**key) != after)?;
            let staging = published.staging()?;
            let progress = Some(&staging.progress)
                .filter(|progress| !only_unfinished || progress.phase() != RolloutPhase::Complete)?;
            let warning = self.warning_about(&staging.rollout).filter(|_| progress.blockage.is_none());
            let message = v1::Rollout {
                resource: Some(ResourceRef::clone(key)),
                phase: progress.phase().into(),
                message: Vec::from_iter([staging.describe()].into_iter().chain(warning)).join("; "),
                revision: progress.latest,
                stable_revision: progress.stable,
                undo_revision: progress.undo_revision().unwrap_or_default(),
                waves: self.survey(key, resource, published, staging).waves,
                soak_end: progress.soak_end().map(|end| SystemTime::from(end).into()),
                observed_request: progress.request.clone(),
                refusal: progress.refusal.clone(),
            };
            Some((key.to_string(), message))
        };
        self.resources_in(scope, after.cloned()).filter_map(entry).take(limit).collect()
    }
}
