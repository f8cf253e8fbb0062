//! When a burst of losses is over, and so can be judged whole.
//!
//! Every removal waits for losses to pause, so that none of a burst is carried out before the burst is known to be
//! a small one.

use std::time::Instant;

use super::{Fleet, RemovalLimits};

pub struct Gate {
    pub limits: RemovalLimits,
    /// When the watches had listed. Before that a share of all resources means nothing.
    began: Option<Instant>,
    /// Whether the hub has learnt what was lost before it began, or has stopped waiting for that.
    is_informed: bool,
    pub latest_loss: Option<Instant>,
}

impl Gate {
    pub fn new(limits: RemovalLimits) -> Self {
        Self { limits, began: None, is_informed: false, latest_loss: None }
    }

    pub fn has_begun(&self) -> bool {
        self.began.is_some()
    }

    pub fn is_informed(&self) -> bool {
        self.is_informed
    }

    /// Whether what has waited `since` then has waited as long as anything does.
    pub fn is_overdue(&self, since: Instant, now: Instant) -> bool {
        self.began.is_some_and(|began| now >= since.max(began) + self.limits.window)
    }

    /// Whether a removal that has waited `since` then has waited enough.
    pub fn has_waited(&self, since: Instant, now: Instant) -> bool {
        let quiet = self.limits.quiet;
        let is_quiet = self.is_informed && self.latest_loss.is_none_or(|latest| now >= latest + quiet);
        self.has_begun() && (quiet.is_zero() || is_quiet || self.is_overdue(since, now))
    }
}

impl Fleet {
    /// Says that every watch has listed. Until then nothing is judged and nothing is removed.
    pub fn begin_judging(&mut self) {
        self.gate.began = Some(self.now.instant);
        self.hold_for_crds();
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
        let is_waiting = awaits_agent || records().any(|it| it.published.is_none() && !it.awaits_withdrawal);
        self.gate.is_informed = !is_waiting || self.gate.is_overdue(began, now);
        if self.gate.is_informed && self.holds.exist() {
            self.gate_moved();
        }
    }
}
