//! The result of a login, shared by a store's calls until it runs out or is refused.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::{sync::Mutex, time::Instant};

use crate::error::Failure;

const LONGEST_LEASE: Duration = Duration::from_secs(12 * 3600);

pub(crate) struct Lease<T> {
    pub value: T,
    pub lasts: Duration,
}

pub(crate) struct Session<T> {
    /// The last login, with the time until which it is used, or at which it failed.
    last: Mutex<Option<(Result<T, Failure>, Instant)>>,
    is_refused: AtomicBool,
}

impl<T: Clone> Session<T> {
    pub fn new() -> Self {
        Self { last: Mutex::new(None), is_refused: AtomicBool::new(false) }
    }

    /// Runs `log_in` only if it must. Those who waited for a login share its failure.
    pub async fn get(&self, log_in: impl Future<Output = Result<Lease<T>, Failure>>) -> Result<T, Failure> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        if self.is_refused.swap(false, Ordering::Relaxed) {
            last.take_if(|(outcome, _)| outcome.is_ok());
        }
        let started = Instant::now();
        match &*last {
            Some((Ok(value), until)) if *until > started => return Ok(value.clone()),
            Some((Err(failure), at)) if *at > asked => return Err(failure.clone()),
            _ => {}
        }
        let next = match log_in.await {
            // Short of the lease, so that it does not run out on the way.
            Ok(Lease { value, lasts }) => (Ok(value), started + lasts.min(LONGEST_LEASE).mul_f64(0.8)),
            Err(failure) => (Err(failure.of_whole_store()), Instant::now()),
        };
        last.insert(next).0.clone()
    }

    /// Makes the next call log in again.
    pub fn end(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;
    use crate::ErrorKind;

    #[tokio::test(start_paused = true)]
    async fn callers_share_a_login_and_its_failure() {
        let (session, logins) = (Session::new(), Cell::new(0));
        let log_in = async || {
            sleep(Duration::from_secs(1)).await;
            logins.set(logins.get() + 1);
            match logins.get() {
                1 => Err(Failure::request(ErrorKind::Absent, "no such role")),
                value => Ok(Lease { value, lasts: Duration::from_secs(100) }),
            }
        };
        let many = async || join_all((0..10).map(|_| session.get(log_in()))).await;
        for outcome in many().await {
            assert!(matches!(outcome, Err(Failure::Store { error, .. }) if error.kind == ErrorKind::Invalid));
        }
        assert!(many().await.into_iter().all(|outcome| outcome.ok() == Some(2)));
        sleep(Duration::from_secs(80)).await;
        assert_eq!(session.get(log_in()).await.ok(), Some(3));
        session.end();
        assert!(many().await.into_iter().all(|outcome| outcome.ok() == Some(4)));
    }
}
