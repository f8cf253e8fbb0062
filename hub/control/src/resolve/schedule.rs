//! When the timer and the sync windows allow a refresh.

use std::time::Duration;

use jiff::Timestamp;
use keyfleet_api::Spec;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);

pub fn refresh_period(spec: &Spec) -> Option<Duration> {
    spec.refresh().period.map(|period| period.max(SHORTEST_PERIOD))
}

/// The first time from `now` on at which the timer and the windows allow a refresh.
pub fn next_refresh(spec: &Spec, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
    // A last refresh in the future comes from a clock that was wrong.
    let earliest = if last > now + Duration::from_secs(60) {
        now
    } else {
        last.checked_add(refresh_period(spec)?).ok()?.max(now)
    };
    spec.refresh().windows.map_or(Some(earliest), |windows| windows.next_opening(earliest))
}
