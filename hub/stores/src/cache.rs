//! The secrets last read from one store, and the merging of requests for them.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    Error, ErrorKind,
    backoff::Backoff,
    provider::{Key, Provider, Secret},
};

const READ_SPACING: Duration = Duration::from_secs(1);
const SHORTEST_RETENTION: Duration = Duration::from_secs(300);
const LONGEST_RETENTION: Duration = Duration::from_secs(3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Read<T> {
    pub outcome: Result<T, Error>,
    /// The outcome reflects every change that the store took before this.
    pub started: Instant,
}

impl<T> Read<T> {
    pub(crate) fn failed(error: Error) -> Self {
        Self { outcome: Err(error), started: Instant::now() }
    }
}

type Entry = Read<Arc<dyn Secret>>;

pub(crate) struct Cache {
    pub provider: Box<dyn Provider>,
    pub backoff: Backoff,
    slots: Mutex<HashMap<Key, Arc<Slot>>>,
}

#[derive(Default)]
struct Slot {
    state: Mutex<SlotState>,
    /// Held during a read. It guards the time at which the last one started.
    turn: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

#[derive(Default)]
struct SlotState {
    entry: Option<Entry>,
    wanted_until: Option<Instant>,
}

impl Cache {
    pub fn start(provider: Box<dyn Provider>, backoff: Backoff) -> Arc<Self> {
        let cache = Arc::new(Self { provider, backoff, slots: Mutex::default() });
        tokio::spawn(sweep(Arc::downgrade(&cache)));
        cache
    }

    pub async fn read(self: &Arc<Self>, key: Key, not_before: Instant) -> Entry {
        let not_before = not_before.min(Instant::now());
        let slot = Arc::clone(self.slots.lock().entry(key.clone()).or_default());
        if let Some(entry) = slot.reuse(not_before) {
            return entry;
        }
        let mut turn = Arc::clone(&slot.turn).lock_owned().await;
        if let Some(entry) = slot.reuse(not_before) {
            return entry;
        }
        if let Err(error) = self.backoff.admit() {
            return Read::failed(error);
        }
        // In a task, so that the read goes on for the others if this caller gives up.
        let cache = Arc::clone(self);
        let read = tokio::spawn(async move { cache.fetch(&key, &slot, &mut turn).await });
        read.await
            .unwrap_or_else(|_| Read::failed(Error::new(ErrorKind::Unavailable, "the read was cut off")))
    }

    async fn fetch(&self, key: &Key, slot: &Slot, last_start: &mut Option<Instant>) -> Entry {
        if let Some(due) = last_start.map(|start| start + READ_SPACING).filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
        let mut started = Instant::now();
        let request = async {
            started = Instant::now();
            *last_start = Some(started);
            self.provider.fetch(key).await
        };
        let entry = Read { outcome: self.backoff.call(request).await, started };
        // The backoff remembers a failure of the whole store, and knows when it is over.
        if !entry.outcome.as_ref().is_err_and(|error| error.retry_at.is_some()) {
            slot.state.lock().entry = Some(entry.clone());
        }
        entry
    }
}

impl Slot {
    fn reuse(&self, not_before: Instant) -> Option<Entry> {
        let now = Instant::now();
        // Where one caller takes a read of this age, the next one probably will too.
        let retention = (now - not_before).clamp(SHORTEST_RETENTION, LONGEST_RETENTION);
        let mut state = self.state.lock();
        state.wanted_until = state.wanted_until.max(Some(now + retention));
        state.entry.clone().filter(|entry| entry.started >= not_before)
    }
}

async fn sweep(cache: Weak<Cache>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        let Some(cache) = cache.upgrade() else { return };
        let now = Some(Instant::now());
        cache
            .slots
            .lock()
            .retain(|_, slot| Arc::strong_count(slot) > 1 || slot.state.lock().wanted_until > now);
    }
}
