//! Paces the calls to one store: a deadline, a limit on concurrency, and a pause after it fails as a whole.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, timeout},
};

use crate::{Error, ErrorKind, error::Failure};

pub(crate) const DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const CONCURRENCY: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub(crate) struct Backoff {
    address: String,
    health: Mutex<Health>,
    permits: Semaphore,
    /// Held by the one call that finds out whether an outage is over.
    probe: tokio::sync::Mutex<()>,
    recovery: Notify,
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
}

impl Backoff {
    pub fn new(address: String) -> Self {
        Self {
            address,
            health: Mutex::default(),
            permits: Semaphore::new(CONCURRENCY),
            probe: Default::default(),
            recovery: Notify::new(),
        }
    }

    pub fn address(&self) -> &str {
        &self.address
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
        self.admit()?;
        let _permit = self.permits.acquire().await;
        let mut probe = None;
        if self.is_failing() {
            probe = Some(self.probe.lock().await);
            self.admit()?;
        }
        let _probe = probe.filter(|_| self.is_failing());

        let epoch = self.health.lock().epoch;
        let outcome = match timeout(DEADLINE, request).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(Failure::Request(error))) => Err(Error { retry_at: None, ..error }),
            Ok(Err(Failure::Store { error, retry_after })) => {
                return Err(self.failed(epoch, error, retry_after));
            }
            Err(_) => {
                let message = format!("the store gave no answer within {} s", DEADLINE.as_secs());
                return Err(self.failed(epoch, Error::new(ErrorKind::Unavailable, message), None));
            }
        };
        self.answered(epoch);
        outcome
    }

    pub async fn recovered(&self) {
        self.recovery.notified().await;
    }

    fn is_failing(&self) -> bool {
        self.health.lock().outage.is_some()
    }

    fn answered(&self, epoch: u64) {
        let mut health = self.health.lock();
        if health.epoch == epoch && health.outage.take().is_some() {
            health.epoch += 1;
            tracing::info!(store = self.address, "the store answers again");
            self.recovery.notify_waiters();
        }
    }

    fn failed(&self, epoch: u64, mut error: Error, retry_after: Option<Duration>) -> Error {
        let now = Instant::now();
        let mut health = self.health.lock();
        if health.epoch == epoch {
            if health.outage.is_none() {
                tracing::warn!(store = self.address, %error, "backing off from the store");
            }
            let pause = health.outage.as_ref().map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.pause * 2));
            let retry_at = Some(now + pause.mul_f64(1.0 - fastrand::f64() / 4.0));
            *health = Health {
                outage: Some(Outage { error: Error { retry_at, ..error.clone() }, pause }),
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
