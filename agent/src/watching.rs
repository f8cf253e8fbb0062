//! Watches that start again from a listing whenever they fail or fall silent.

use std::{fmt::Debug, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{Api, Resource, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    backoff::Backoff,
    cluster::{Cause, Refusal},
};

const REWATCH: Backoff = Backoff::millis(200, 10_000);
/// kube has no deadline on a listing.
const LISTING_SILENCE: Duration = Duration::from_secs(60);
/// Small pages bound the memory that a listing takes.
const PAGE_SIZE: u32 = 100;
/// The API server ends each watch after this long, which is how a silent one is noticed.
const WATCH_SECONDS: u32 = 40;
/// Ends idle connections too, so that a watch is not opened again on one that fell silent with it.
pub(crate) const CONNECTION_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

/// What a watch says. It starts with a listing, and may list again at any time.
pub enum Event<T> {
    ListStarted,
    /// An item of the listing, or a later change.
    Seen(T),
    /// The listing lacks this namespace, in which the agent may not look.
    Withheld(String, Refusal),
    ListEnded,
    /// It was deleted, or no longer has the label.
    Left(T),
}

impl<T> Event<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Event<U> {
        match self {
            Self::ListStarted => Event::ListStarted,
            Self::Seen(item) => Event::Seen(convert(item)),
            Self::Withheld(namespace, refusal) => Event::Withheld(namespace, refusal),
            Self::ListEnded => Event::ListEnded,
            Self::Left(item) => Event::Left(convert(item)),
        }
    }
}

/// Of no more use after an error.
pub type Watch<T> = BoxStream<'static, Result<Event<T>, Refusal>>;

pub fn watch<K, T>(api: Api<K>, config: watcher::Config, convert: fn(K) -> T) -> Watch<T>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    T: 'static,
{
    let events = watcher(api, config.page_size(PAGE_SIZE).timeout(WATCH_SECONDS));
    let translate = move |event| match event {
        Ok(watcher::Event::Init) => Ok(Event::ListStarted),
        Ok(watcher::Event::InitApply(item) | watcher::Event::Apply(item)) => Ok(Event::Seen(convert(item))),
        Ok(watcher::Event::InitDone) => Ok(Event::ListEnded),
        Ok(watcher::Event::Delete(item)) => Ok(Event::Left(convert(item))),
        Err(
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error),
        ) => Err(Refusal::from(error)),
        Err(_) => Err(Refusal::new(Cause::Unavailable, "the API server ended the watch")),
    };
    events.map(translate).boxed()
}

/// Passes on the events and failures of one watch after another, for ever.
pub async fn keep_watching<T, F>(
    kind: &str,
    open: impl Fn() -> F,
    mut observe: impl FnMut(Result<Event<T>, Refusal>),
) where
    F: Future<Output = Result<Watch<T>, Refusal>>,
{
    let mut failures = 0;
    loop {
        let mut listed_at = None;
        let refusal = match open().await {
            Ok(watch) => follow(watch, &mut listed_at, |event| observe(Ok(event))).await,
            Err(refusal) => refusal,
        };
        tracing::warn!(kind, %refusal, "a watch failed");
        observe(Err(refusal));
        if listed_at.is_some_and(|listed| listed.elapsed() > REWATCH.longest) {
            failures = 0;
        }
        sleep(REWATCH.jittered(failures)).await;
        failures = failures.saturating_add(1);
    }
}

async fn follow<T>(
    mut watch: Watch<T>,
    listed_at: &mut Option<Instant>,
    mut observe: impl FnMut(Event<T>),
) -> Refusal {
    loop {
        let next = match listed_at {
            None => timeout(LISTING_SILENCE, watch.next()).await.ok().flatten(),
            Some(_) => watch.next().await,
        };
        match next.unwrap_or_else(|| Err(Refusal::timed_out())) {
            Ok(event) => {
                if matches!(event, Event::ListEnded) {
                    *listed_at = Some(Instant::now());
                }
                observe(event);
            }
            Err(refusal) => return refusal,
        }
    }
}
