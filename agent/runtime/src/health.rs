//! What is wrong with this process, for `/readyz` and its metrics.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, pin::pin, sync::LazyLock, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus_client::{metrics::gauge::Gauge, registry::Registry};
use tokio::time::{Instant, sleep, timeout};

use crate::backoff::Backoff;

/// A watch that lists again within this time, as after a restart of the API server, leaves the process ready.
const TOLERATED_STALL: Duration = Duration::from_secs(10);
const RESTART: Backoff = Backoff::millis(1000, 60_000);
/// A worker that has run for this long since its restart has recovered.
const SURVIVAL: Duration = Duration::from_secs(15);
const MAX_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Watch,
    Worker,
}

#[derive(Default)]
struct Health {
    troubles: BTreeMap<u64, (Part, Instant, String)>,
    /// By part.
    counts: [Gauge; 2],
}

static HEALTH: LazyLock<Mutex<Health>> = LazyLock::new(Mutex::default);

pub fn register_metrics(registry: &mut Registry) {
    let [watches, workers] = HEALTH.lock().counts.clone();
    registry.register("stalled_watches", "Watches that have failed, and have not listed again yet", watches);
    registry.register("dead_workers", "Workers that have crashed, and have not recovered yet", workers);
}

/// Lasts until it is dropped.
pub struct Trouble(u64);

impl Trouble {
    pub fn begin(part: Part, message: String) -> Self {
        let mut health = HEALTH.lock();
        let number = health.troubles.last_key_value().map_or(0, |(last, _)| last + 1);
        health.troubles.insert(number, (part, Instant::now(), message));
        health.counts[part as usize].inc();
        Self(number)
    }

    pub fn message(&self) -> String {
        HEALTH.lock().troubles.get(&self.0).map(|(.., message)| message.clone()).unwrap_or_default()
    }
}

impl Drop for Trouble {
    fn drop(&mut self) {
        let mut health = HEALTH.lock();
        health.troubles.remove(&self.0).inspect(|(part, ..)| _ = health.counts[*part as usize].dec());
    }
}

/// Whether the process is still fit to serve, and a line for each trouble. A dead worker concerns one resource, and
/// must not take the others out of service.
pub(crate) fn describe() -> (bool, String) {
    let health = HEALTH.lock();
    let is_grave =
        |(part, since, _): &(Part, Instant, _)| *part == Part::Watch && since.elapsed() > TOLERATED_STALL;
    let lines = health.troubles.values().take(MAX_SHOWN).map(|(.., message)| format!("{message}\n"));
    (!health.troubles.values().any(is_grave), lines.collect())
}

/// Runs `work` to its end, and starts it again after each panic. `report` is then called, and what it gives is kept
/// until the work has recovered.
pub async fn supervise<W, R>(mut work: impl FnMut() -> W, mut report: impl FnMut() -> R)
where
    W: Future<Output = ()>,
    R: Future,
{
    let (mut crashes, mut death) = (0u32, None);
    loop {
        let mut run = pin!(AssertUnwindSafe(work()).catch_unwind());
        let outcome = match death.is_some() {
            true => timeout(SURVIVAL, &mut run).await.ok(),
            false => None,
        };
        let outcome = match outcome {
            Some(outcome) => outcome,
            None => {
                (crashes, _) = (0, death.take());
                run.await
            }
        };
        if outcome.is_ok() {
            return;
        }
        drop(death.take());
        death = Some(Box::pin(report()).await);
        sleep(RESTART.jittered(crashes)).await;
        crashes = crashes.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::{
        Refusal,
        watching::{Event, Stall},
    };

    /// One test, as the process has one health.
    #[tokio::test(start_paused = true)]
    async fn a_stalled_watch_makes_the_process_unready_and_a_dead_worker_shows_until_it_recovers() {
        let counts = || HEALTH.lock().counts.each_ref().map(Gauge::get);
        let mut stall = Stall::new("Secret");
        assert!(stall.note::<()>(&Err(Refusal::timed_out())));
        sleep(TOLERATED_STALL).await;
        assert!(describe().0);
        sleep(Duration::from_secs(1)).await;
        let line = "the watch of Secret has stalled: the API server did not answer in time\n";
        assert_eq!((describe(), counts()), ((false, line.to_owned()), [1, 0]));
        assert!(stall.note::<()>(&Ok(Event::ListEnded)));

        let starts = Cell::new(0);
        let work = || async {
            assert!(starts.replace(starts.get() + 1) >= 2, "a crash");
            sleep(4 * SURVIVAL).await;
        };
        let observe = async {
            sleep(SURVIVAL).await;
            assert_eq!((describe(), counts(), starts.get()), ((true, "dead\n".to_owned()), [0, 1], 3));
            sleep(SURVIVAL).await;
            assert_eq!((describe(), counts()), ((true, String::new()), [0, 0]));
        };
        tokio::join!(supervise(work, || async { Trouble::begin(Part::Worker, "dead".into()) }), observe);
    }
}
