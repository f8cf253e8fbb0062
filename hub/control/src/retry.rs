//! Trying a request to the management cluster again.

use std::{fmt::Display, time::Duration};

use keyfleet_runtime::backoff::Backoff;

pub const RETRY: Backoff = Backoff::millis(250, 30_000);

/// Tries until it works, and logs why it has not.
pub async fn persist<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    attempt: impl Fn() -> F,
) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{what} failed: {error:#}"),
        }
        tokio::time::sleep(RETRY.jittered(failures).min(Duration::from_secs(5))).await;
        failures = failures.saturating_add(1);
    }
}
