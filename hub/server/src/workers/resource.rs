//! Looks after a resource that delivers: resolves and publishes it when due.

use std::{convert::Infallible, future::pending, time::Duration};

use futures::future::OptionFuture;
use keyfleet_api::{FORCE_SYNC_ANNOTATION, ROTATE_ANNOTATION, Spec, UNPIN_PREFIX};
use keyfleet_runtime::backoff::Backoff;
use kube::{ResourceExt, api::DynamicObject};
use tokio::time::{Instant, sleep, sleep_until};

use super::{Worker, lifecycle::keep_records, report, rollout};
use crate::{
    fleet::{Failure, Publication, Pushing, Terms, Variant, Version},
    management::{has_finalizer, is_terminating},
    metrics::METRICS,
    push, records,
    resolve::{FORCE_SYNC_ANNOTATIONS, RecentStores, Resolution, Resolver, Sources},
    stager::Stager,
};

const RETRY: Backoff = Backoff::millis(1000, 120_000);
/// A burst of changes to clusters costs one pass over them.
const AUDIENCE_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(worker: Worker) {
    let deliver = || keep_delivering(worker.clone());
    let deliver = records::restarting_after_hand_over(&worker.hub, &worker.key, deliver);
    let work = async { tokio::join!(deliver, report::run(worker.clone())).0 };
    worker.until_gone(work).await;
}

fn is_edited(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    latest.metadata.generation != handled.metadata.generation || is_terminating(latest)
}

fn has_new_metadata(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    (latest.labels(), latest.annotations()) != (handled.labels(), handled.annotations())
}

/// Whether the sources must be read again for this change.
fn asks_for_reads(handled: &DynamicObject, latest: &DynamicObject) -> bool {
    let is_forced = |name: &&str| latest.annotations().get(*name) != handled.annotations().get(*name);
    is_edited(handled, latest)
        || FORCE_SYNC_ANNOTATIONS.iter().any(is_forced)
        || latest.annotations().keys().any(|name| name.starts_with(UNPIN_PREFIX) && is_forced(&name.as_str()))
        || (latest.data["spec"]["refreshPolicy"] == "OnChange" && has_new_metadata(handled, latest))
}

impl Worker {
    async fn until(&mut self, condition: impl Fn(&DynamicObject) -> bool) {
        while !condition(&self.object()) {
            self.changed().await;
        }
    }
}

async fn keep_delivering(mut worker: Worker) -> Infallible {
    let (hub, key) = (worker.hub.clone(), worker.key.clone());
    let mut object = worker.object();
    let Some(signals) = hub.fleet().signals(&key, &object.uid().unwrap_or_default()) else {
        return pending().await;
    };
    let mut resolver = Resolver::new(&hub, &key);
    let mut stager = Stager::new(&hub, &key, object.clone());
    let (mut not_before, mut recent) = (worker.born, RecentStores::default());
    let (mut read_failures, mut pushed) = (0u32, None);
    loop {
        let latest = worker.object();
        if asks_for_reads(&object, &latest) {
            (not_before, read_failures) = (Instant::now(), 0);
        }
        object = latest;
        Box::pin(keep_records(&mut worker, &mut recent)).await;

        let (mut next, mut staged) = (None, None);
        match Spec::parse(&key.kind, &object.data["spec"]) {
            Ok(spec) => {
                let terms = Terms::of(&spec);
                let resolution = tokio::select! {
                    resolution = Box::pin(resolver.resolve(&object, &spec, &terms, not_before)) => resolution,
                    () = worker.until(|latest| is_edited(&object, latest)) => None,
                };
                let Some(Resolution { variants, pushes, revision }) = resolution else {
                    not_before = Instant::now();
                    continue;
                };
                let works_somewhere = variants.iter().any(|variant| variant.outcome.is_ok());
                let mut has_failed = variants.iter().any(|variant| variant.outcome.is_err());
                let mut publication = publication(&object, Some(terms), variants);
                publication.pushing = pushes
                    .as_ref()
                    .map(|(revision, _)| Pushing { revision: revision.clone(), outcome: None });
                if let Some(sources) = resolver.sources() {
                    let live = revision.map(|live| *live);
                    tokio::select! {
                        () = Box::pin(stager.consider(&object, &spec, live, &publication, sources)) => {}
                        () = worker.until(is_terminating) => continue,
                    }
                }
                has_failed |= stager.has_failed();
                if let (Some((revision, pushes)), Spec::PushSecret(spec), Some(sources)) =
                    (pushes, &spec, resolver.sources())
                {
                    // The fleet does not wait for the stores. A mere refresh leaves the last outcome standing.
                    let inputs =
                        (publication.version.clone(), publication.force_sync.clone(), revision.clone());
                    let standing =
                        pushed.take().filter(|(earlier, _)| *earlier == inputs).map(|(_, outcome)| outcome);
                    publication.pushing = Some(Pushing { revision: revision.clone(), outcome: standing });
                    publish(&worker, stager.stage(publication.clone()));
                    let is_rotated = object.annotations().contains_key(ROTATE_ANNOTATION);
                    let outcome =
                        Box::pin(async { push::push(sources, spec, pushes?, is_rotated).await }).await;
                    has_failed |= outcome.is_err();
                    publication.pushing = Some(Pushing { revision, outcome: Some(outcome.clone()) });
                    pushed = Some((inputs, outcome));
                }
                if matches!(spec, Spec::PushSecret(_)) {
                    recent.renew(resolver.sources().into_iter().flat_map(Sources::open_stores));
                }
                METRICS.note_resolution(publication.variants.iter().any(|variant| variant.outcome.is_err()));
                read_failures = if has_failed { read_failures.saturating_add(1) } else { 0 };
                next = next_read(&spec, &resolver, read_failures, works_somewhere);
                staged = stager.is_active().then(|| Box::new(publication.clone()));
                publish(&worker, stager.stage(publication));
            }
            Err(invalid) => {
                resolver.rest();
                publish_failure(&worker, &object, Failure::new("InvalidSpec", invalid));
            }
        }

        let sources = resolver.sources();
        let reads_cluster = sources.is_some() && (resolver.reads_cluster() || stager.reads_cluster());
        let moving = staged.as_deref().zip(sources).map(|(live, sources)| {
            Box::pin(rollout::keep_moving(worker.clone(), &mut stager, live, sources, &signals.wave_moved))
        });
        let changed = async {
            loop {
                let latest = worker.object();
                let lost_finalizer = has_finalizer(&object) && !has_finalizer(&latest);
                if lost_finalizer || is_edited(&object, &latest) || has_new_metadata(&object, &latest) {
                    break;
                }
                object = latest;
                worker.changed().await;
            }
        };
        tokio::select! {
            () = changed => {}
            Some(never) = OptionFuture::from(moving) => return never,
            // Another credential has another cache, which may hold something older than what was delivered.
            Some(()) = OptionFuture::from(sources.map(Sources::changed)) => not_before = Instant::now(),
            // The cache no longer answers for that key, and the others need no read.
            () = resolver.noticed() => {}
            Some(()) = OptionFuture::from(sources.map(Sources::recovered)), if read_failures > 0 => {}
            Some(()) = OptionFuture::from(next.map(|(due, _)| sleep_until(due))) => {
                not_before = next.and_then(|(_, fresh_from)| fresh_from).unwrap_or(not_before).max(not_before);
            }
            () = signals.gate_moved.notified(), if read_failures > 0 && pushed.is_some() => {}
            () = signals.audience_changed.notified(), if reads_cluster => {
                sleep(AUDIENCE_PAUSE).await;
            }
        }
    }
}

/// When to resolve again, and the earliest read that will do then, if not the same as now.
fn next_read(
    spec: &Spec,
    resolver: &Resolver,
    failures: u32,
    works_somewhere: bool,
) -> Option<(Instant, Option<Instant>)> {
    let refresh = resolver.next_refresh(spec).map(|(due, fresh_from)| (due, Some(fresh_from)));
    let Some(earlier) = failures.checked_sub(1) else { return refresh };
    let now = Instant::now();
    let pause = RETRY.jittered(earlier).min(spec.refresh().period.unwrap_or(Duration::MAX));
    let due =
        resolver.sources().and_then(Sources::retry_at).unwrap_or(now + pause).max(now + RETRY.first / 2);
    if !works_somewhere {
        return Some((due, Some(now)));
    }
    // The variants that work need no read for the sake of one that fails.
    refresh.filter(|(refresh, _)| *refresh <= due).or(Some((due, None)))
}

fn publication(object: &DynamicObject, terms: Option<Terms>, variants: Vec<Variant>) -> Publication {
    let version = Version {
        uid: object.uid().unwrap_or_default(),
        generation: object.metadata.generation.unwrap_or_default(),
    };
    let force_sync = object.annotations().get(FORCE_SYNC_ANNOTATION).cloned().unwrap_or_default();
    Publication { version, force_sync, terms, variants, pushing: None, staging: None }
}

pub(super) fn publish(worker: &Worker, mut publication: Publication) {
    if let Some(failure) = publication.variants.iter().find_map(|variant| variant.outcome.as_ref().err()) {
        tracing::debug!(resource = %worker.key, reason = failure.reason, "{}", failure.message);
    }
    let (Worker { hub, key, .. }, object) = (worker, worker.updates.borrow().clone());
    hub.records.add_lineages(key, object.annotations().get(ROTATE_ANNOTATION), &mut publication);
    let (uid, predecessor) = (publication.version.uid.clone(), hub.records.predecessor(key));
    let mut fleet = hub.fleet();
    fleet.publish(key, publication);
    fleet.set_predecessor(key, &uid, predecessor.as_ref());
}

/// For a resource of which not even the placement is known.
pub(super) fn publish_failure(worker: &Worker, object: &DynamicObject, failure: Failure) {
    publish(worker, publication(object, None, vec![Variant::everywhere(Err(failure))]));
}
