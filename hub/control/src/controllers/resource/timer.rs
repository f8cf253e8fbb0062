//! When a resource reads its sources again, if nothing else happens.

use std::time::Duration;

use keyfleet_api::Spec;
use keyfleet_runtime::backoff::Backoff;
use tokio::time::Instant;

use crate::resolve::{resolver::Resolver, sources::Sources};

const RETRY: Backoff = Backoff::millis(1000, 120_000);

#[derive(Clone, Copy)]
pub struct NextRead {
    pub due: Instant,
    /// No read that began earlier will do then. `None` if what was read last still does.
    pub not_before: Option<Instant>,
}

/// `failures` counts the refreshes in a row in which something failed.
pub fn next_read(spec: &Spec, resolver: &Resolver, failures: u32, works_somewhere: bool) -> Option<NextRead> {
    let refresh =
        resolver.next_refresh(spec).map(|(due, not_before)| NextRead { due, not_before: Some(not_before) });
    let Some(earlier) = failures.checked_sub(1) else { return refresh };
    let now = Instant::now();
    let pause = RETRY.jittered(earlier).min(spec.refresh().period.unwrap_or(Duration::MAX));
    let due =
        resolver.sources().and_then(Sources::retry_at).unwrap_or(now + pause).max(now + RETRY.first / 2);
    if !works_somewhere {
        return Some(NextRead { due, not_before: Some(now) });
    }
    // The renders that work need no read for the sake of one that fails.
    refresh.filter(|refresh| refresh.due <= due).or(Some(NextRead { due, not_before: None }))
}
