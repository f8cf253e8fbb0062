//! The cache and the backoff, on a paused clock.

use std::time::Duration;

use async_trait::async_trait;
use futures::{FutureExt, future::join_all};
use keyfleet_api::{external_secret::Find, store::rate::Rate};
use parking_lot::Mutex;
use tokio::time::{sleep, sleep_until, timeout};

use super::*;
use crate::{
    ErrorKind,
    backoff::{CONCURRENCY, DEADLINE},
    error::Failure,
    provider::{Folder, Key, Listed, Listing, Page, Search, Writer, takes_no_push},
    testing::{failure, key},
};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Script {
    latency: Duration,
    failure: Option<Failure>,
    calls: Vec<Instant>,
    /// Each secret holds a clone.
    alive: Arc<()>,
}

#[derive(Clone, Default)]
struct Scripted(Arc<Mutex<Script>>);

impl Scripted {
    fn start(latency: Duration) -> (Self, Store) {
        Self::with_rate(latency, Rate { per_second: 1000, burst: 1000 })
    }

    fn with_rate(latency: Duration, rate: Rate) -> (Self, Store) {
        let backoff = Backoff::new("test".to_owned(), rate, DEADLINE);
        let provider = Self::default();
        provider.0.lock().latency = latency;
        (provider.clone(), Store::new("test".to_owned(), Box::new(provider), backoff))
    }

    fn fail(&self, failure: Option<Failure>) {
        self.0.lock().failure = failure;
    }

    fn calls(&self) -> usize {
        self.0.lock().calls.len()
    }

    fn cached(&self) -> usize {
        Arc::strong_count(&self.0.lock().alive) - 1
    }
}

#[async_trait]
impl Provider for Scripted {
    fn locate(&self, reference: &RemoteRef) -> Result<Key, Error> {
        Ok(Key::versioned(&reference.key, &reference.version))
    }

    async fn fetch(&self, key: &Key) -> Result<Arc<dyn Secret>, Failure> {
        if key.name.starts_with("slow") {
            sleep(DEADLINE + 2 * SECOND).await;
        }
        if key.name.starts_with("broken") {
            return Err(Failure::store(Error::new(ErrorKind::Unavailable, "status 500")));
        }
        self.check().await?;
        Ok(Arc::new(Echo { _alive: Arc::clone(&self.0.lock().alive) }))
    }

    fn search(&self, _: &Find) -> Result<Search, Error> {
        Ok(Search { root: Folder::default(), prefix: String::new(), converts_keys: false })
    }

    /// Two pages of eight.
    async fn list(&self, _: &Folder, cursor: &str) -> Result<Page, Failure> {
        self.check().await?;
        let names = (0..8).map(|n| format!("{cursor}{n}"));
        let secrets = names.map(|name| Listed::new(&name, Key::named(&name))).collect();
        let next = cursor.is_empty().then(|| "more".to_owned());
        Ok(Page { listing: Listing { secrets, folders: Vec::new() }, next })
    }

    async fn check(&self) -> Result<(), Failure> {
        let (latency, failure) = {
            let mut script = self.0.lock();
            script.calls.push(Instant::now());
            (script.latency, script.failure.clone())
        };
        sleep(latency).await;
        failure.map_or(Ok(()), Err)
    }

    fn writer(&self) -> Result<&dyn Writer, Error> {
        Err(takes_no_push("scripted"))
    }
}

struct Echo {
    _alive: Arc<()>,
}

impl Secret for Echo {
    fn value(&self, property: &str) -> Result<SecretValue, Error> {
        Ok(property.to_owned().into())
    }

    fn extract(&self, _: &str) -> Result<SecretData, Error> {
        Ok(SecretData::new())
    }
}

fn outage() -> Option<Failure> {
    Some(Failure::store(Error::new(ErrorKind::Denied, "bad credential")))
}

async fn read_many(store: &Store, count: usize) -> Vec<Read<SecretValue>> {
    let now = Instant::now();
    join_all((0..count).map(|n| async move { store.value(&key(&n.to_string()), now).await })).await
}

#[tokio::test(start_paused = true)]
async fn properties_and_extract_of_one_key_and_version_cost_one_read() {
    let (provider, store) = Scripted::start(SECOND);
    let now = Instant::now();
    let references: Vec<_> = (0..100).map(|n| RemoteRef { property: n.to_string(), ..key("db") }).collect();
    let reads = join_all(references.iter().map(|reference| store.value(reference, now))).await;
    assert_eq!(reads[7].outcome, Ok("7".into()));
    assert_eq!(store.extract(&key("db"), now).await.started, now);
    assert_eq!(provider.calls(), 1);
    store.value(&RemoteRef { version: "2".to_owned(), ..key("db") }, now).await;
    assert_eq!(provider.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_started_too_early_is_repeated_a_second_later() {
    let (provider, store) = Scripted::start(SECOND / 2);
    let (start, db) = (Instant::now(), key("db"));
    let late = || async {
        sleep(SECOND / 4).await;
        store.value(&db, Instant::now()).await.started
    };
    let (first, second, third) = tokio::join!(store.value(&db, start), late(), late());
    assert_eq!([first.started, second, third], [start, start + SECOND, start + SECOND]);
    assert_eq!(provider.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_gives_up_does_not_cancel_the_read() {
    let (provider, store) = Scripted::start(2 * SECOND);
    let now = Instant::now();
    assert!(timeout(SECOND, store.value(&key("db"), now)).await.is_err());
    assert_eq!(store.value(&key("db"), now).await.started, now);
    assert_eq!(provider.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_answer_about_one_key_is_cached_and_starts_no_backoff() {
    for kind in [ErrorKind::Absent, ErrorKind::Denied] {
        let (provider, store) = Scripted::start(SECOND);
        let now = Instant::now();
        provider.fail(Some(Failure::request(kind, "no")));
        assert_eq!(failure(&store, "db").await, Error::new(kind, "key \"db\": no"));
        provider.fail(None);
        assert_eq!(store.value(&key("db"), now).await.outcome.unwrap_err().kind, kind);
        assert!(store.value(&key("other"), now).await.outcome.is_ok());
        assert_eq!(provider.calls(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_gets_one_probe_per_pause_and_all_recover_together() {
    let (provider, store) = Scripted::start(SECOND / 10);
    provider.fail(outage());
    for (round, seconds) in [1, 2, 4, 8, 16, 30, 30].into_iter().enumerate() {
        let errors: Vec<_> =
            read_many(&store, 500).await.into_iter().map(|read| read.outcome.unwrap_err()).collect();
        assert!(errors.iter().all(|error| *error == errors[0] && error.message == "bad credential"));
        let (now, retry_at) = (Instant::now(), errors[0].retry_at.unwrap());
        assert!((seconds * SECOND * 3 / 4..=seconds * SECOND).contains(&(retry_at - now)), "round {round}");

        assert_eq!(store.check().await.unwrap_err(), errors[0]);
        assert_eq!(failure(&store, "0").await, errors[0]);
        assert_eq!((Instant::now(), provider.calls()), (now, CONCURRENCY + round));
        sleep_until(retry_at.max(now + SECOND)).await;
    }

    provider.fail(None);
    let (reads, ()) = tokio::join!(read_many(&store, 500), store.recovered());
    assert!(reads.iter().all(|read| read.outcome.is_ok()));
    provider.fail(outage());
    assert!(failure(&store, "new").await.retry_at.unwrap() <= Instant::now() + SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_never_failed_does_not_recover() {
    let (_, store) = Scripted::start(SECOND);
    let mut recovered = Box::pin(store.recovered());
    assert!((&mut recovered).now_or_never().is_none());
    store.check().await.unwrap();
    assert!(recovered.now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured_within_reason() {
    for (asked, granted) in [(120 * SECOND, 120 * SECOND), (Duration::MAX, 600 * SECOND)] {
        let (provider, store) = Scripted::start(SECOND);
        let error = Error::new(ErrorKind::Throttled, "slow down");
        provider.fail(Some(Failure::Store { error, retry_after: Some(asked) }));
        assert_eq!(failure(&store, "db").await.retry_at, Some(Instant::now() + granted));
        sleep(granted - SECOND).await;
        assert_eq!((failure(&store, "db").await.kind, provider.calls()), (ErrorKind::Throttled, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_leaves_the_last_good_read_in_the_cache() {
    let (provider, store) = Scripted::start(SECOND);
    let start = Instant::now();
    store.value(&key("db"), start).await;
    provider.fail(outage());
    assert!(failure(&store, "db").await.retry_at.is_some());
    assert!(store.value(&key("db"), start).await.outcome.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_hanging_store_fails_all_at_the_deadline_and_delays_no_other() {
    let (hanging, slow) = Scripted::start(3600 * SECOND);
    let (_, healthy) = Scripted::start(SECOND);
    let start = Instant::now();
    let (reads, other_done) = tokio::join!(read_many(&slow, 500), healthy.check().map(|_| Instant::now()));
    assert_eq!((other_done, Instant::now()), (start + SECOND, start + DEADLINE));
    assert!(reads.into_iter().all(|read| read.outcome.unwrap_err().kind == ErrorKind::Unavailable));
    assert_eq!(hanging.calls(), CONCURRENCY);
}

#[tokio::test(start_paused = true)]
async fn each_call_of_a_find_has_its_own_deadline_and_half_the_permits_stay_free() {
    let latency = DEADLINE - SECOND;
    let (provider, store) = Scripted::start(latency);
    let start = Instant::now();
    let read = store.read(&Lookup::Find(Find::default()), start).await;
    assert!(matches!(read.outcome, Ok(Found::Map(map)) if map.len() == 16));
    let expected = [vec![start, start + latency], vec![start + 2 * latency; 8], vec![start + 3 * latency; 8]];
    assert_eq!((read.started, &provider.0.lock().calls), (start, &expected.concat()));
}

#[tokio::test(start_paused = true)]
async fn values_are_freed_when_nobody_asks_for_them_or_holds_the_store() {
    let (provider, store) = Scripted::start(SECOND);
    read_many(&store, 3).await;
    assert_eq!(provider.cached(), 3);
    for _ in 0..7 {
        sleep(60 * SECOND).await;
        store.value(&key("0"), Instant::now()).await;
    }
    assert_eq!(provider.cached(), 1);
    drop(store);
    assert_eq!((provider.cached(), Arc::strong_count(&provider.0)), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn calls_keep_to_the_rate_and_waiting_for_it_is_no_failure() {
    let (provider, store) = Scripted::with_rate(Duration::ZERO, Rate { per_second: 1, burst: 5 });
    let start = Instant::now();
    assert!(read_many(&store, 40).await.iter().all(|read| read.outcome.is_ok()));
    let expected = (0..40u32).map(|call| start + call.saturating_sub(4) * SECOND);
    assert_eq!(provider.0.lock().calls, Vec::from_iter(expected));
}

#[tokio::test(start_paused = true)]
async fn a_check_ends_an_outage_of_reads_only_once_they_have_stopped() {
    let (provider, store) = Scripted::start(SECOND / 10);
    provider.fail(outage());
    let (error, ()) = tokio::join!(failure(&store, "db"), store.failing());
    provider.fail(None);
    sleep(20 * SECOND).await;
    assert_eq!((store.check().await, provider.calls()), (Err(error), 1));
    sleep(20 * SECOND).await;
    assert_eq!((store.check().await, store.is_failing()), (Ok(()), false));
}

#[tokio::test(start_paused = true)]
async fn an_outdated_secret_is_read_again_once_a_second_at_most_and_no_other_is() {
    let (provider, store) = Scripted::start(SECOND / 10);
    let start = Instant::now();
    let started = async |name| store.value(&key(name), start).await.started;
    assert_eq!(tokio::join!(started("db"), started("other")), (start, start));
    store.outdate(&store.secret_name("db").unwrap());
    let again = tokio::join!(started("db"), started("db"), started("other"));
    assert_eq!((again, provider.calls()), ((start + SECOND, start + SECOND, start), 3));
}

#[tokio::test(start_paused = true)]
async fn keys_that_get_no_answer_fail_alone_and_by_name() {
    for (stem, count) in [("slow", 1), ("slow", 10), ("broken", 1)] {
        let (_, store) = Scripted::start(SECOND / 10);
        let keep_failing = |number| {
            let (store, name) = (&store, format!("{stem}-{number}"));
            async move {
                for _ in 0..20 {
                    failure(store, &name).await;
                    sleep(SECOND).await;
                }
                assert!(failure(store, &name).await.message.contains(&name));
            }
        };
        let keep_reading = async {
            loop {
                sleep(3 * SECOND).await;
                let start = Instant::now();
                assert!(
                    read_many(&store, 3).await.iter().all(|read| read.outcome.is_ok()),
                    "beside {count} {stem}"
                );
                assert!(start.elapsed() < SECOND && !store.is_failing());
            }
        };
        tokio::select! { _ = join_all((0..count).map(keep_failing)) => {}, () = keep_reading => {} }
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_tells_whether_one_key_or_the_store_has_failed() {
    for is_down in [false, true] {
        let (provider, store) = Scripted::start(SECOND / 10);
        failure(&store, "slow").await;
        provider.fail(outage().filter(|_| is_down));
        assert_eq!((store.check().await.is_err(), store.is_failing()), (is_down, is_down));
    }
}

#[tokio::test(start_paused = true)]
async fn keys_that_took_the_store_for_down_do_not_keep_the_others_from_ending_that() {
    let (_, store) = Scripted::start(SECOND / 10);
    for _ in 0..6 {
        let (error, _) = tokio::join!(failure(&store, "slow-1"), failure(&store, "slow-2"));
        sleep_until(error.retry_at.unwrap()).await;
    }
    failure(&store, "slow-1").await;
    assert!(read_many(&store, 3).await.iter().all(|read| read.outcome.is_ok()) && !store.is_failing());
}
