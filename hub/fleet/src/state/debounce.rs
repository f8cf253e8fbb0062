//! When a burst of losses is over, and so can be judged whole.
//!
//! Every removal waits for losses to pause, so that none of a burst is carried out before the burst is known to be
//! a small one.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug)]
pub struct RemovalLimits {
    /// A removal waits until nothing more has come up for removal for this long.
    pub quiet: Duration,
    /// Losses within this time are counted together. A removal waits for quiet no longer than this.
    pub window: Duration,
    /// A namespace, the fleet or a cluster is held when it loses more than this many resources within the window.
    pub count: usize,
    /// And only if that is more than this share of them.
    pub percent: u8,
}

impl RemovalLimits {
    pub(crate) fn is_over_share(&self, part: usize, all: usize) -> bool {
        part * 100 > all * usize::from(self.percent)
    }
}

#[derive(Clone)]
pub struct Debounce {
    pub limits: RemovalLimits,
    /// When the watches had listed. Before that a share of all resources means nothing.
    pub began: Option<Instant>,
    /// Whether the hub has learnt what was lost before it began, or has stopped waiting for that.
    pub is_informed: bool,
    pub latest_loss: Option<Instant>,
}

impl Debounce {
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
