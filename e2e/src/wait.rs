//! Waiting on conditions.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::time::{sleep, timeout};

/// Long enough that only a fault reaches it, even on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(90);

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Calls `probe` until it returns `Ok`, whatever the value: state conditions with `ensure!`.
/// At the deadline it fails with the probe's last error.
pub async fn eventually<T, F>(description: &str, mut probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut last_error = anyhow!("the first attempt never finished");
    let attempts = async {
        let mut pause = FIRST_PAUSE;
        loop {
            match probe().await {
                Ok(value) => return value,
                Err(error) => last_error = error,
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    let outcome = timeout(DEADLINE, attempts).await;
    outcome.map_err(|_| last_error.context(format!("waited {DEADLINE:?} in vain for: {description}")))
}

/// Calls `probe` until it returns `expected`. At the deadline it fails with the last value or error.
pub async fn eventually_eq<T, E, F>(
    description: &str,
    expected: E,
    mut probe: impl FnMut() -> F,
) -> Result<()>
where
    T: PartialEq<E> + Debug,
    E: Debug,
    F: Future<Output = Result<T>>,
{
    let expected = &expected;
    eventually(description, || {
        let attempt = probe();
        async move {
            let found = attempt.await?;
            ensure!(found == *expected, "expected {expected:?}, found {found:?}");
            Ok(())
        }
    })
    .await
}
