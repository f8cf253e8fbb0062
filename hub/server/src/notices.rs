//! Passes the news that a key has changed to the resources that read it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use keyfleet_api::lookup::Lookup;
use keyfleet_proto::v1::ResourceRef;
use keyfleet_stores::{Error, Pace, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub const NOTICES_PER_SECOND: u32 = 10;
const BURST: u32 = 100;

/// By store.
#[derive(Default)]
pub struct Notices(Mutex<HashMap<ResourceRef, Audience>>);

struct Audience {
    pace: Pace,
    interests: Vec<Weak<Interest>>,
}

/// What one resource reads from one store. It hears of changes for as long as it lives.
pub struct Interest {
    pub store: Store,
    wanted: Mutex<Wanted>,
    alarm: Arc<Notify>,
}

#[derive(Default)]
struct Wanted {
    secrets: HashSet<String>,
    /// Any key may have come to match a search.
    searches: bool,
}

pub enum Refusal {
    NoStore,
    TooFast,
    BadKey(Error),
}

impl Interest {
    /// Must come before the read, or a change during it would be missed.
    pub fn note(&self, lookup: &Lookup) {
        match lookup {
            Lookup::Value(reference) | Lookup::Extract(reference) => {
                self.wanted.lock().secrets.extend(self.store.secret_name(&reference.key));
            }
            Lookup::Find(_) => self.wanted.lock().searches = true,
        }
    }

    fn wants(&self, secret: &str) -> bool {
        let wanted = self.wanted.lock();
        wanted.searches || wanted.secrets.contains(secret)
    }
}

impl Notices {
    pub fn add_store(&self, key: &ResourceRef) {
        let audience = || Audience { pace: Pace::new(NOTICES_PER_SECOND, BURST), interests: Vec::new() };
        self.0.lock().entry(key.clone()).or_insert_with(audience);
    }

    pub fn remove_store(&self, key: &ResourceRef) {
        self.0.lock().remove(key);
    }

    pub fn listen(&self, key: &ResourceRef, store: Store, alarm: Arc<Notify>) -> Arc<Interest> {
        let interest = Arc::new(Interest { store, wanted: Mutex::default(), alarm });
        if let Some(Audience { interests, .. }) = self.0.lock().get_mut(key) {
            if interests.len() == interests.capacity() {
                interests.retain(|interest| interest.strong_count() > 0);
                // Or else a nearly full list would be swept at every call.
                interests.reserve(interests.len());
            }
            interests.push(Arc::downgrade(&interest));
        }
        interest
    }

    /// Gives the number of resources that will read again.
    pub fn announce(&self, store: &ResourceRef, key: &str) -> Result<usize, Refusal> {
        let interests: Vec<_> = {
            let mut stores = self.0.lock();
            let audience = stores.get_mut(store).ok_or(Refusal::NoStore)?;
            if !audience.pace.allows() {
                return Err(Refusal::TooFast);
            }
            audience.interests.iter().filter_map(Weak::upgrade).collect()
        };
        // Each credential has its own cache. It is outdated once, so that its readers share one read.
        let mut secrets = HashMap::new();
        for Interest { store, .. } in interests.iter().map(Arc::as_ref) {
            secrets.entry(store.id()).or_insert_with(|| {
                // A search knows a secret by its full name, to which no prefix applies.
                store.outdate(key);
                store.secret_name(key).inspect(|secret| store.outdate(secret))
            });
        }
        let is_told = |interest: &&Arc<Interest>| matches!(secrets.get(&interest.store.id()), Some(Ok(secret)) if interest.wants(secret));
        // A resource that is reading listens twice: for this time and the last.
        let mut told = HashSet::new();
        for interest in interests.iter().filter(is_told) {
            interest.alarm.notify_one();
            told.insert(Arc::as_ptr(&interest.alarm));
        }
        match secrets.into_values().find_map(Result::err) {
            Some(error) if told.is_empty() => Err(Refusal::BadKey(error)),
            _ => Ok(told.len()),
        }
    }
}
