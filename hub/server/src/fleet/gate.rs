//! Counts the resources that were lost of late, and says whether a removal may go ahead.
//!
//! A resource is *lost* when it is deleted or loses a cluster. Every removal waits for losses to pause, so
//! that none of a burst is carried out before the burst is known to be a small one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{Fleet, Key, RemovalLimits};

/// How the hub knows of a loss.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// It saw the change.
    Witnessed,
    /// It found the result, which an earlier hub may have judged already.
    Inferred,
}

pub struct Gate {
    pub limits: RemovalLimits,
    /// When the watches had listed. Before that a share of all resources means nothing.
    began: Option<Instant>,
    /// Whether the hub has learnt what was lost before it began, or has stopped waiting for that.
    is_informed: bool,
    /// The latest loss of each resource within the window.
    losses: BTreeMap<Key, Instant>,
    by_age: BTreeSet<(Instant, Key)>,
    latest: Option<Instant>,
    /// The resources that exist and are not in `losses`.
    spared: BTreeSet<Key>,
}

impl Gate {
    pub fn new(limits: RemovalLimits) -> Self {
        Self {
            limits,
            began: None,
            is_informed: false,
            losses: BTreeMap::new(),
            by_age: BTreeSet::new(),
            latest: None,
            spared: BTreeSet::new(),
        }
    }

    pub fn has_begun(&self) -> bool {
        self.began.is_some()
    }

    pub fn is_informed(&self) -> bool {
        self.is_informed
    }

    pub fn set_exists(&mut self, key: &Key, exists: bool) {
        if exists && !self.losses.contains_key(key) {
            self.spared.insert(key.clone());
        } else {
            self.spared.remove(key);
        }
    }

    fn count(&mut self, key: &Key, now: Instant) {
        if let Some(earlier) = self.losses.insert(key.clone(), now) {
            self.by_age.remove(&(earlier, key.clone()));
        }
        self.by_age.insert((now, key.clone()));
        self.spared.remove(key);
        self.latest = Some(now);
    }

    /// Says what was lost, if that is too much.
    fn excess(&self) -> Option<String> {
        let RemovalLimits { window, count, percent, .. } = self.limits;
        let (lost, all) = (self.losses.len(), self.losses.len() + self.spared.len());
        (lost > count && lost * 100 > all * usize::from(percent))
            .then(|| format!("{lost} of {all} resources were deleted or lost a cluster within {window:?}"))
    }

    /// Whether a removal that has waited `since` then has waited enough.
    fn has_waited(&self, since: Instant, now: Instant) -> bool {
        let RemovalLimits { quiet, window, .. } = self.limits;
        let is_quiet = self.is_informed && self.latest.is_none_or(|latest| now >= latest + quiet);
        self.began.is_some_and(|began| quiet.is_zero() || is_quiet || now >= since.max(began) + window)
    }
}

impl Fleet {
    /// Says that every watch has listed. Until then nothing is judged and nothing is removed.
    pub fn begin_judging(&mut self) {
        let now = self.now.instant;
        let lost: Vec<_> = self.gate.losses.keys().cloned().collect();
        lost.iter().for_each(|key| self.gate.count(key, now));
        self.gate.began = Some(now);
        if let Some(cause) = self.holding.crd_cause().or_else(|| self.gate.excess()) {
            self.hold(cause);
        }
    }

    pub(super) fn note_loss(&mut self, key: &Key, loss: Loss) {
        let (now, window) = (self.now.instant, self.gate.limits.window);
        self.gate.count(key, now);
        if !self.gate.has_begun() {
            return;
        }
        self.forget_losses(|time| time + window < now);
        match (self.gate.excess(), self.removals_held()) {
            (Some(cause), false) => self.hold(cause),
            (cause, true) if loss == Loss::Witnessed => self.renew_hold(cause),
            _ => {}
        }
    }

    /// What was approved counts against no later removal.
    pub(super) fn forget_all_losses(&mut self) {
        self.forget_losses(|_| true);
        self.gate.latest = None;
    }

    fn forget_losses(&mut self, is_old: impl Fn(Instant) -> bool) {
        while self.gate.by_age.first().is_some_and(|(time, _)| is_old(*time))
            && let Some((_, key)) = self.gate.by_age.pop_first()
        {
            self.gate.losses.remove(&key);
            let exists = self.resources.get(&key).is_some_and(|resource| resource.record.is_some());
            self.gate.set_exists(&key, exists);
        }
    }

    /// A hub that has just begun learns of earlier losses only as resources resolve and agents report.
    pub(super) fn review_what_is_known(&mut self) {
        let now = self.now.instant;
        let Some(began) = self.gate.began.filter(|_| !self.gate.is_informed) else { return };
        let awaits_agent = self.clusters.iter().any(|(name, cluster)| {
            let is_expected =
                cluster.session.is_some() || cluster.grace_until.is_some_and(|until| until > now);
            cluster.has_joined(name) && !cluster.surveyed && is_expected
        });
        let records = || self.resources.values().filter_map(|resource| resource.record.as_ref());
        let is_waiting =
            awaits_agent || records().any(|record| record.published.is_none() && !record.terminating);
        self.gate.is_informed = !is_waiting || now >= began + self.gate.limits.window;
        if self.gate.is_informed && self.removals_held() {
            self.gate_moved();
        }
    }

    pub(super) fn may_remove(&self, waiting_since: Instant) -> bool {
        !self.removals_held() && self.gate.has_waited(waiting_since, self.now.instant)
    }
}
