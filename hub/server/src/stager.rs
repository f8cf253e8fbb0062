//! Keeps the revisions of a resource with `rollout`, and stores each step of a rollout before it is published.

mod history;

use std::collections::BTreeMap;

use keyfleet_api::{Spec, rollout::Rollout};
use keyfleet_proto::v1::ResourceRef;
use kube::api::DynamicObject;

use self::history::History;
use crate::{
    fleet::{Failure, Progress, Publication, Staging, Terms, Variant},
    hub::Hub,
    records::Slot,
    resolve::{Rendition, Revision, Sources},
};

pub struct Stager<'a> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    rollout: Option<Rollout>,
    /// It takes the place of a record that someone deletes.
    history: Option<Box<History>>,
    slot: Slot<'a, History>,
    /// Of the revisions that are delivered.
    renditions: BTreeMap<u32, Rendition>,
    /// Why what the sources last gave is not in the history.
    failure: Option<Failure>,
}

/// Where a resource's worker finds its annotation `keyfleet.io/rollout`.
pub const REQUEST_FIELD: &str = "rolloutRequest";

pub fn request(object: &DynamicObject) -> &str {
    object.data[REQUEST_FIELD].as_str().unwrap_or_default()
}

fn failure(why: impl std::fmt::Display) -> Failure {
    Failure::new("PinFailed", format!("its revisions can't be kept in the hub's namespace: {why}"))
}

impl<'a> Stager<'a> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        let (rollout, history, renditions, failure) = Default::default();
        Self { hub, key, rollout, history, slot: Slot::new(hub, key), renditions, failure }
    }

    pub fn is_active(&self) -> bool {
        self.rollout.is_some() && self.history.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some() || self.renditions.values().any(Rendition::has_failures)
    }

    /// Whether a change of the clusters can change what a revision gives.
    pub fn reads_cluster(&self) -> bool {
        self.renditions.values().any(Rendition::reads_cluster)
    }

    /// Takes what the spec and the sources give now. `live` is `None` if that fails everywhere.
    pub async fn consider(
        &mut self,
        object: &DynamicObject,
        spec: &Spec,
        live: Option<(Revision, Rendition)>,
        sources: &Sources<'_>,
    ) {
        self.rollout = spec.rollout().cloned();
        self.failure = match spec.rollout() {
            Some(rollout) => self.take(object, &Terms::of(spec), rollout, live, sources).await.err(),
            None => self.erase().await.err(),
        };
    }

    /// A record that stayed would take clusters back to its stable revision once the waves return.
    async fn erase(&mut self) -> Result<(), Failure> {
        if self.history.is_some() || self.hub.pinned.lock().contains(self.slot.name()) {
            self.slot.erase().await.map_err(failure)?;
            (self.history, self.renditions) = Default::default();
            self.slot = Slot::new(self.hub, self.key);
        }
        Ok(())
    }

    async fn take(
        &mut self,
        object: &DynamicObject,
        terms: &Terms,
        rollout: &Rollout,
        live: Option<(Revision, Rendition)>,
        sources: &Sources<'_>,
    ) -> Result<(), Failure> {
        self.load(sources).await?;
        let mut renditions = self.renditions.clone();
        let mut history = self.history.as_deref().cloned();
        history.iter_mut().for_each(|history| history.take_safeguards(&object.data["spec"], terms));
        let mut history = match (history, live) {
            (Some(mut history), Some(live)) => {
                history.take(live, rollout, &mut renditions, sources).await;
                history
            }
            (Some(history), None) => history,
            (None, Some((revision, rendition))) => {
                let history = History::new(revision, request(object));
                renditions.insert(history.progress.latest, rendition);
                history
            }
            (None, None) => return Ok(()),
        };
        // Again for a revision that is new, or else the next refresh would write the record.
        history.take_safeguards(&object.data["spec"], terms);
        history.progress.follow(rollout);
        self.commit(history, renditions, sources).await
    }

    /// Makes sure that the history is the one that is stored. True if it was read for that.
    pub async fn load(&mut self, sources: &Sources<'_>) -> Result<bool, Failure> {
        if self.slot.is_loaded() {
            return Ok(false);
        }
        // The slot counts as loaded only once the history is, as this may fail or be cancelled.
        let mut slot = Slot::<History>::new(self.hub, self.key);
        let Some(history) = slot.load().await.map_err(failure)? else {
            self.slot = slot;
            return Ok(false);
        };
        if !history.is_whole() {
            return Err(failure(format_args!("Secret {} lacks a revision", slot.name())));
        }
        // What these renders add is stored with the next commit, which adds it again.
        self.renditions = history.clone().render(&self.renditions, sources).await;
        (self.history, self.slot) = (Some(history.into()), slot);
        Ok(true)
    }

    pub async fn step(&mut self, progress: Progress, sources: &Sources<'_>) -> Result<(), Failure> {
        let Some(mut history) = self.history.as_deref().cloned() else { return Ok(()) };
        history.progress = progress;
        self.commit(history, self.renditions.clone(), sources).await
    }

    async fn commit(
        &mut self,
        mut history: History,
        earlier: BTreeMap<u32, Rendition>,
        sources: &Sources<'_>,
    ) -> Result<(), Failure> {
        let renditions = history.render(&earlier, sources).await;
        if self.history.as_deref() != Some(&history) || !self.slot.is_stored() {
            self.slot.store(&history).await.map_err(failure)?;
            let Progress { latest, stable, .. } = history.progress;
            let (phase, waves) = (history.progress.phase(), history.progress.started());
            tracing::info!(resource = %self.key, latest, stable, ?phase, waves, "rollout stored");
        }
        (self.history, self.renditions) = (Some(history.into()), renditions);
        Ok(())
    }

    /// What to publish, where a resource without waves would publish `live`.
    pub fn stage(&self, live: Publication) -> Publication {
        let failing = |failure| vec![Variant::everywhere(Err(failure))];
        let (Some(rollout), Some(History { progress, .. })) = (&self.rollout, self.history.as_deref()) else {
            // Without its terms, as a new placement must not get past the waves either.
            return match self.failure.clone() {
                Some(failure) => Publication { terms: None, variants: failing(failure), ..live },
                None => live,
            };
        };
        let publication = |number: u32| {
            let rendition = self.renditions.get(&number);
            Publication {
                version: live.version.clone(),
                force_sync: live.force_sync.clone(),
                terms: rendition.and_then(|rendition| rendition.terms.clone()),
                variants: rendition.map(Rendition::variants).unwrap_or_default(),
                pushing: live.pushing.clone(),
                staging: None,
            }
        };
        let goal = progress.goal();
        let earlier = progress.delivered().into_iter().filter(|number| *number != goal);
        let earlier = earlier.map(|number| (number, publication(number))).collect();
        let mut failure = self.failure.clone().or_else(|| live.failure_everywhere().cloned());
        // A stored revision does not outlast a refusal, but an undo or a promotion must work in an outage.
        let published = match failure.take_if(|failure| !progress.is_undone() && !failure.may_pass()) {
            Some(failure) => Publication { variants: failing(failure), ..publication(goal) },
            None if progress.is_undone() || failure.is_some() => publication(goal),
            None => live,
        };
        let staging = Staging { rollout: rollout.clone(), progress: progress.clone(), earlier, failure };
        Publication { staging: Some(staging.into()), ..published }
    }
}
