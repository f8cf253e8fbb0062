//! Pauses that grow while something keeps failing.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const fn millis(first: u64, longest: u64) -> Self {
        Self { first: Duration::from_millis(first), longest: Duration::from_millis(longest) }
    }

    /// The pause that follows `earlier` pauses.
    pub fn pause(self, earlier: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier)).min(self.longest)
    }

    /// Between half and all of [`pause`](Self::pause), so that a fleet does not return all at once.
    pub fn jittered(self, earlier: u32) -> Duration {
        self.pause(earlier).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}
