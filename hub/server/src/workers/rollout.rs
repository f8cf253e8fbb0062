//! Moves a resource's rollout on, between two reads of its sources.

use std::{convert::Infallible, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Worker, resource::publish};
use crate::{
    fleet::{Failure, Progress, Publication, Step},
    management::RETRY,
    resolve::Sources,
    stager::Stager,
};

/// A burst of reports costs one pass over the clusters.
const PAUSE: Duration = Duration::from_millis(200);

/// Loses nothing when it is cancelled. `moved` is woken when a target changes.
pub async fn keep_moving(
    mut worker: Worker,
    stager: &mut Stager<'_>,
    live: &Publication,
    sources: &Sources<'_>,
    moved: &Notify,
) -> Infallible {
    let mut failures = 0u32;
    loop {
        match take_step(&mut worker, stager, live, sources).await {
            Ok(Step::Store(_)) => {}
            Ok(Step::Rest) => worker.changed().await,
            Ok(Step::Wait(longest)) => {
                tokio::select! {
                    _ = timeout(longest, moved.notified()) => sleep(PAUSE).await,
                    () = worker.changed() => {}
                }
            }
            Err(Failure { message, .. }) => {
                tracing::warn!(resource = %worker.key, "a rollout waits: {message}");
                sleep(RETRY.jittered(failures)).await;
                failures = failures.saturating_add(1);
                continue;
            }
        }
        failures = 0;
    }
}

async fn take_step(
    worker: &mut Worker,
    stager: &mut Stager<'_>,
    live: &Publication,
    sources: &Sources<'_>,
) -> Result<Step, Failure> {
    let object = worker.object();
    let Worker { hub, key, .. } = &*worker;
    // A write that failed may have been carried out all the same.
    if stager.load(sources).await? {
        publish(worker, stager.stage(live.clone()));
    }
    let step = hub.fleet().next_step(key, stager.request(&object));
    if let Step::Store(progress) = &step {
        stager.step(Progress::clone(progress), sources).await?;
        publish(worker, stager.stage(live.clone()));
    }
    Ok(step)
}
