//! Which revision each wave has, and how that moves on. It is stored before any cluster hears of it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use keyfleet_api::{
    placement::Labels,
    rollout::{Command, Request, Rollout, Wave},
};
use keyfleet_proto::{
    WORKLOAD_RELAPSED,
    v1::{self, RolloutPhase},
};
use serde::{Deserialize, Serialize};

use crate::fleet::Failure;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// What the spec and the sources last gave.
    pub latest: u32,
    /// What a cluster has unless a layer has reached it.
    pub stable: u32,
    /// What was stable before.
    previous: Option<u32>,
    /// What was stable before the data last changed.
    previous_data: Option<u32>,
    /// The latest revision differs from the one that it replaces only in metadata.
    is_cosmetic: bool,
    /// The revision that was undone, if the latest is an edit that would have brought it back.
    pub before_held_edit: Option<u32>,
    /// The highest number so far.
    issued: u32,
    /// Oldest first. The last is under way, and the others are what it superseded.
    layers: Vec<Layer>,
    pub soaking_since: Option<Timestamp>,
    pub halt: Option<Halt>,
    /// The failures of this many waves were waved through.
    excused: usize,
    paused: bool,
    /// The last request that was acted on, and why it was refused, if it was.
    pub request: String,
    pub refusal: String,
}

/// A revision, and the clusters that it has reached.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Layer {
    revision: u32,
    rollout: Rollout,
    /// How many waves have started.
    started: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Halt {
    pub wave: String,
    pub cause: String,
}

/// Which revisions a new one differs from only in the metadata of its objects.
#[derive(Clone, Copy, Default)]
pub struct Likeness {
    /// Then what halted that one would also halt this.
    pub to_latest: bool,
    pub to_stable: bool,
}

impl Layer {
    fn is_everywhere(&self) -> bool {
        self.started >= self.rollout.wave_count()
    }

    /// Whether its started waves are also the first of `other`.
    fn begins(&self, other: &Rollout) -> bool {
        let is_same = |position: usize| match (self.rollout.waves.get(position), other.waves.get(position)) {
            (Some(own), Some(other)) => own.has_clusters_of(other),
            _ => false,
        };
        (0..self.started).all(is_same)
    }
}

impl Progress {
    /// The first revision goes everywhere at once, and a request from before it asks for nothing.
    pub fn new(request: &str) -> Self {
        Self { latest: 1, stable: 1, issued: 1, request: request.to_owned(), ..Self::default() }
    }

    pub fn revision_of(&self, cluster: &str, labels: &Labels) -> u32 {
        let layer = self.layers.iter().rfind(|layer| layer.rollout.wave_of(cluster, labels) < layer.started);
        layer.map_or(self.stable, |layer| layer.revision)
    }

    /// What every cluster is to have in the end.
    pub fn goal(&self) -> u32 {
        if self.is_under_way() { self.latest } else { self.stable }
    }

    /// The revisions that some cluster has, or is to have.
    pub fn delivered(&self) -> BTreeSet<u32> {
        self.layers.iter().map(|layer| layer.revision).chain([self.stable]).collect()
    }

    /// Those, and the revisions that a request can bring back.
    pub fn kept(&self) -> BTreeSet<u32> {
        let others = [Some(self.latest), self.previous, self.previous_data, self.before_held_edit];
        self.delivered().into_iter().chain(others.into_iter().flatten()).collect()
    }

    pub fn needs(&self, revision: u32) -> bool {
        self.kept().contains(&revision)
    }

    pub fn is_under_way(&self) -> bool {
        !self.layers.is_empty()
    }

    pub fn is_undone(&self) -> bool {
        self.goal() != self.latest
    }

    /// How many waves have started. `None` unless a rollout is under way.
    pub fn started(&self) -> Option<usize> {
        self.layers.last().map(|layer| layer.started)
    }

    pub fn undo_revision(&self) -> Option<u32> {
        match self.is_undone() {
            // Two people who both undo must not bring back a value from long ago.
            true => self.previous_data.filter(|_| self.is_cosmetic),
            false if self.is_under_way() => Some(self.stable),
            false => self.previous,
        }
    }

    pub fn phase(&self) -> RolloutPhase {
        match self.halt {
            Some(_) => RolloutPhase::Halted,
            None if self.is_undone() => RolloutPhase::Undone,
            None if self.paused => RolloutPhase::Paused,
            None if self.is_under_way() => RolloutPhase::Progressing,
            None => RolloutPhase::Complete,
        }
    }

    pub fn soak_end(&self) -> Option<Timestamp> {
        let layer = self.layers.last()?;
        let soak = layer.rollout.waves.get(layer.started.checked_sub(1)?)?.soak();
        Some(self.soaking_since?.checked_add(soak).unwrap_or(Timestamp::MAX))
    }

    /// Starts a new revision from the first wave.
    pub fn begin(&mut self, rollout: &Rollout, likeness: Likeness) {
        self.issued += 1;
        (self.latest, self.is_cosmetic) = (self.issued, likeness.to_stable);
        self.halt.take_if(|_| !likeness.to_latest);
        self.start_over(rollout);
    }

    fn start_over(&mut self, rollout: &Rollout) {
        (self.soaking_since, self.excused, self.before_held_edit) = (None, 0, None);
        let started = usize::from(!self.paused && self.halt.is_none());
        self.layers.push(Layer { revision: self.latest, rollout: rollout.clone(), started });
        self.drop_covered_layers();
    }

    /// The source is back at the stable revision, which needs no trial.
    pub fn revert(&mut self) {
        (self.latest, self.is_cosmetic, self.before_held_edit) = (self.stable, false, None);
        self.end();
    }

    /// A new revision that stays undone.
    pub fn hold_edit(&mut self) {
        self.before_held_edit.get_or_insert(self.latest);
        self.issued += 1;
        self.latest = self.issued;
    }

    pub fn drop_held_edit(&mut self) {
        self.latest = self.before_held_edit.take().unwrap_or(self.latest);
    }

    fn end(&mut self) {
        (self.layers, self.soaking_since, self.halt, self.excused) = Default::default();
    }

    /// Takes an edit of the waves, by which alone no cluster changes its revision.
    pub fn follow(&mut self, rollout: &Rollout) {
        let Some(layer) = self.layers.last_mut().filter(|layer| layer.rollout != *rollout) else { return };
        if layer.is_everywhere() {
            (layer.rollout, layer.started) = (rollout.clone(), rollout.wave_count());
        } else if layer.begins(rollout) {
            layer.rollout = rollout.clone();
        } else {
            (self.soaking_since, self.excused) = (None, 0);
            self.layers.push(Layer { revision: self.latest, rollout: rollout.clone(), started: 0 });
            self.drop_covered_layers();
        }
    }

    fn drop_covered_layers(&mut self) {
        let Some(top) = self.layers.pop() else { return };
        self.layers.retain(|layer| layer.started > top.started || !layer.begins(&top.rollout));
        self.layers.push(top);
    }

    fn start_next_wave(&mut self) {
        self.soaking_since = None;
        match self.layers.last_mut() {
            Some(layer) if layer.is_everywhere() => self.complete(),
            Some(layer) => layer.started += 1,
            None => {}
        }
        self.drop_covered_layers();
    }

    fn complete(&mut self) {
        if !self.is_cosmetic {
            self.previous_data = Some(self.stable);
        }
        (self.previous, self.stable) = (Some(self.stable), self.latest);
        self.end();
    }

    /// `waves` says how each stands under this very progress.
    pub fn advance(&mut self, rollout: &Rollout, waves: &[v1::Wave], now: Timestamp) {
        let Some(started) = self.started().filter(|_| self.halt.is_none()) else { return };
        let watched = waves.get(self.excused..started).unwrap_or_default();
        if let Some(wave) = watched.iter().find(|wave| wave.failed > wave.max_failures) {
            (self.halt, self.soaking_since) = (Some(Halt::of(wave)), None);
            return;
        }
        if watched.last().is_some_and(|wave| {
            wave.stragglers.iter().any(|it| it.reason == WORKLOAD_RELAPSED) && wave.awaited > 0
        }) {
            self.soaking_since = None;
        }
        // With no cluster at all, as in a restore that is half done, every wave would pass.
        if self.paused
            || watched.iter().any(|wave| wave.awaited > 0)
            || waves.iter().all(|wave| wave.clusters == 0)
        {
            return;
        }
        if let Some(wave) = watched.last().filter(|wave| wave.clusters > 0) {
            if wave.confirmed == 0 {
                return;
            }
            if rollout.waves.get(started - 1).map(Wave::soak).is_some_and(|soak| !soak.is_zero()) {
                self.soaking_since.get_or_insert(now);
                if self.soak_end() > Some(now) {
                    return;
                }
            }
        }
        let empty = waves.iter().skip(started).take_while(|wave| wave.clusters == 0).count();
        (0..=empty).for_each(|_| self.start_next_wave());
    }

    /// Acts on the text of a request, once. `failure` is why the sources give nothing now.
    pub fn obey(&mut self, text: &str, rollout: &Rollout, failure: Option<&Failure>) {
        let outcome = Request::parse(text).ok_or("the hub knows no such request");
        let outcome = outcome.and_then(|request| self.carry_out(request, rollout, failure));
        (self.request, self.refusal) =
            (text.chars().take(Self::REQUEST_CHARS).collect(), outcome.err().unwrap_or_default().to_owned());
    }

    const REQUEST_CHARS: usize = 200;

    /// An annotation that is removed asks for nothing.
    pub fn is_new_request(&self, text: &str) -> bool {
        !text.is_empty() && !text.chars().take(Self::REQUEST_CHARS).eq(self.request.chars())
    }

    fn carry_out(
        &mut self,
        request: Request,
        rollout: &Rollout,
        failure: Option<&Failure>,
    ) -> Result<(), &'static str> {
        if request.revision.is_some_and(|revision| revision != self.latest) {
            return Err("another revision has superseded the one that it was meant for");
        }
        match request.command {
            Command::Pause => self.paused = true,
            Command::Resume => {
                (self.paused, self.halt) = (false, None);
                if self.is_undone() {
                    self.start_over(rollout);
                }
            }
            Command::Promote | Command::PromoteAll if !self.is_under_way() => {
                return Err("no rollout is under way");
            }
            Command::Promote | Command::PromoteAll if failure.is_some_and(|it| !it.may_pass()) => {
                return Err("the resource fails, and so no cluster would get the revision");
            }
            Command::Promote => {
                if self.halt.take().is_some() {
                    self.excused = self.started().unwrap_or_default();
                }
                self.start_next_wave();
            }
            Command::PromoteAll => {
                self.paused = false;
                self.complete();
            }
            Command::Undo if !self.is_under_way() && failure.is_some_and(Failure::is_of_content) => {
                return Err(
                    "the source now gives something that has reached no cluster; mend it, or put the last value back, first",
                );
            }
            Command::Undo => {
                let none =
                    if self.is_undone() { "it is undone already" } else { "there is no earlier revision" };
                self.stable = self.undo_revision().ok_or(none)?;
                self.previous.take_if(|previous| *previous >= self.stable);
                self.is_cosmetic &= self.previous_data.take_if(|data| *data == self.stable).is_none();
                self.paused = false;
                self.end();
            }
        }
        Ok(())
    }
}

impl Halt {
    fn of(wave: &v1::Wave) -> Self {
        let failed = wave.stragglers.iter().take(3.min(wave.failed as usize));
        let causes = failed.map(|it| format!("; {}: {}: {}", it.cluster, it.reason, it.message));
        let v1::Wave { failed, clusters, max_failures, .. } = wave;
        let cause = format!("{failed} of {clusters} failed, and maxFailures is {max_failures}");
        Self { wave: wave.name.clone(), cause: cause + &String::from_iter(causes) }
    }
}
