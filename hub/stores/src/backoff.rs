//! Paces the calls to one store: a rate, a deadline, a limit on concurrency, and a pause after it fails as a whole.

use std::time::Duration;

use keyfleet_api::store::rate::Rate;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep, timeout},
};

use crate::{Error, ErrorKind, Pace, error::Failure};

pub(crate) const DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const CONCURRENCY: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

/// If no read has tried the store for this long after a pause, a check may end the outage.
const ABANDONED: Duration = Duration::from_secs(30);

pub(crate) struct Backoff {
    label: String,
    deadline: Duration,
    pace: Mutex<Pace>,
    health: Mutex<Health>,
    permits: Semaphore,
    /// Held by the one call that finds out whether an outage is over.
    probe: tokio::sync::Mutex<()>,
    recovery: Notify,
    onset: Notify,
}

#[derive(Default)]
struct Health {
    outage: Option<Outage>,
    /// Moves with each change, so that calls which were under way together count once.
    epoch: u64,
}

struct Outage {
    error: Error,
    pause: Duration,
    is_from_check: bool,
}

impl Backoff {
    pub fn new(label: String, rate: Rate, deadline: Duration) -> Self {
        Self {
            label,
            deadline,
            pace: Mutex::new(Pace::new(rate.per_second, rate.burst)),
            health: Mutex::default(),
            permits: Semaphore::new(CONCURRENCY),
            probe: Default::default(),
            recovery: Notify::new(),
            onset: Notify::new(),
        }
    }

    /// Fails during a pause, with the error that caused it.
    pub fn admit(&self) -> Result<(), Error> {
        match &self.health.lock().outage {
            Some(Outage { error, .. }) if error.retry_at > Some(Instant::now()) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Runs `request` when its turn comes, or never. The error has `retry_at` if the store failed as a whole.
    pub async fn call<T>(&self, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Error> {
        self.run(request, false).await
    }

    /// A service may pass a check while it fails reads, so an outage that those found is theirs to end.
    pub async fn check(&self, request: impl Future<Output = Result<(), Failure>>) -> Result<(), Error> {
        if let Some(Outage { error, is_from_check: false, .. }) = &self.health.lock().outage
            && error.retry_at.is_some_and(|retry_at| retry_at.elapsed() < ABANDONED)
        {
            return Err(error.clone());
        }
        self.run(request, true).await
    }

    async fn run<T>(
        &self,
        request: impl Future<Output = Result<T, Failure>>,
        is_check: bool,
    ) -> Result<T, Error> {
        self.admit()?;
        let _permit = self.permits.acquire().await;
        self.admit()?;
        let wait = self.pace.lock().spend(1);
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let mut probe = None;
        if self.is_failing() {
            probe = Some(self.probe.lock().await);
            self.admit()?;
        }
        let _probe = probe.filter(|_| self.is_failing());

        let epoch = self.health.lock().epoch;
        let outcome = match timeout(self.deadline, request).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(Failure::Request(error))) => Err(Error { retry_at: None, ..error }),
            Ok(Err(Failure::Store { error, retry_after })) => {
                return Err(self.failed(epoch, error, retry_after, is_check));
            }
            Err(_) => {
                let message = format!("the store gave no answer within {} s", self.deadline.as_secs_f64());
                return Err(self.failed(epoch, Error::new(ErrorKind::Unavailable, message), None, is_check));
            }
        };
        self.answered(epoch);
        outcome
    }

    pub async fn recovered(&self) {
        self.recovery.notified().await;
    }

    pub async fn failing(&self) {
        self.onset.notified().await;
    }

    pub fn is_failing(&self) -> bool {
        self.health.lock().outage.is_some()
    }

    fn answered(&self, epoch: u64) {
        let mut health = self.health.lock();
        if health.epoch == epoch && health.outage.take().is_some() {
            health.epoch += 1;
            tracing::info!(store = self.label, "the store answers again");
            self.recovery.notify_waiters();
        }
    }

    fn failed(
        &self,
        epoch: u64,
        mut error: Error,
        retry_after: Option<Duration>,
        is_from_check: bool,
    ) -> Error {
        let now = Instant::now();
        let mut health = self.health.lock();
        if health.epoch == epoch {
            if health.outage.is_none() {
                tracing::warn!(store = self.label, %error, "backing off from the store");
                self.onset.notify_waiters();
            }
            let pause = health.outage.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
            let retry_at = Some(now + pause.mul_f64(1.0 - fastrand::f64() / 4.0));
            *health = Health {
                outage: Some(Outage { error: Error { retry_at, ..error.clone() }, pause, is_from_check }),
                epoch: epoch + 1,
            };
        }
        error.retry_at = Some(now + retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
        if let Some(outage) = &mut health.outage {
            error.retry_at = error.retry_at.max(outage.error.retry_at);
            outage.error.retry_at = error.retry_at;
        }
        error
    }
}
