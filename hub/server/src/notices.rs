//! Passes the news that a key has changed to the resources that read it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use keyfleet_api::lookup::{Found, Lookup};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_stores::{Error, Pace, Store};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

pub const NOTICES_PER_SECOND: u32 = 10;
const BURST: u32 = 100;
/// A store may take a while to give the value that it has announced. These are the pauses before each further look.
const PAUSES: [Duration; 4] =
    [Duration::from_secs(3), Duration::from_secs(7), Duration::from_secs(20), Duration::from_secs(30)];
/// Outlasts the last of those looks.
pub const LOOKING: Duration = Duration::from_secs(75);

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
    resource: ResourceRef,
    read: Mutex<Wanted>,
    pinned: Mutex<Pinned>,
    alarm: Arc<Notify>,
}

#[derive(Default)]
struct Wanted {
    secrets: HashSet<String>,
    /// Any key may have come to match a search.
    searches: bool,
}

#[derive(Default)]
struct Pinned {
    secrets: HashSet<String>,
    /// The members of its searches, which no other key can join. `None` if it has pinned no search.
    members: Option<HashSet<String>>,
}

pub enum Refusal {
    NoStore,
    TooFast,
    BadKey(Error),
}

/// Who uses a key.
#[derive(Default)]
pub struct Readers {
    pub following: BTreeSet<ResourceRef>,
    pub pinned: BTreeSet<ResourceRef>,
}

/// What each cache of a store had of a key before it was announced, by the cache's id.
pub struct Before(HashMap<usize, u64>);

impl Wanted {
    fn note(&mut self, store: &Store, lookup: &Lookup) {
        match lookup {
            Lookup::Value(reference) | Lookup::Extract(reference) => {
                self.secrets.extend(store.secret_name(&reference.key))
            }
            Lookup::Find(_) => self.searches = true,
        }
    }

    fn has(&self, secret: &str) -> bool {
        self.searches || self.secrets.contains(secret)
    }
}

impl Interest {
    /// Must come before the read, or a change during it would be missed.
    pub fn note(&self, lookup: &Lookup) {
        self.read.lock().note(&self.store, lookup);
    }

    pub fn note_pinned(&self, lookup: &Lookup, found: &Found) {
        let mut pinned = self.pinned.lock();
        match (lookup, found) {
            (Lookup::Find(_), Found::Map(map)) => {
                pinned.members.get_or_insert_default().extend(map.keys().cloned())
            }
            (Lookup::Find(_), _) => {}
            (Lookup::Value(it) | Lookup::Extract(it), _) => {
                pinned.secrets.extend(self.store.secret_name(&it.key))
            }
        }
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

    pub fn listen(
        &self,
        key: &ResourceRef,
        store: Store,
        resource: &ResourceRef,
        alarm: Arc<Notify>,
    ) -> Arc<Interest> {
        let interest = Arc::new(Interest {
            store,
            resource: resource.clone(),
            read: Mutex::default(),
            pinned: Mutex::default(),
            alarm,
        });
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

    fn interests(&self, store: &ResourceRef) -> Vec<Arc<Interest>> {
        self.0.lock().get(store).into_iter().flat_map(|it| &it.interests).filter_map(Weak::upgrade).collect()
    }

    /// Makes those that use the key read it again. What it gives is for [`Self::look_again`].
    pub fn announce(&self, store: &ResourceRef, key: &str) -> Result<(Readers, Before), Refusal> {
        if !self.0.lock().get_mut(store).ok_or(Refusal::NoStore)?.pace.allows() {
            return Err(Refusal::TooFast);
        }
        let interests = self.interests(store);
        let mut before = HashMap::new();
        for Interest { store, .. } in interests.iter().map(Arc::as_ref) {
            before.entry(store.id()).or_insert_with(|| store.digest(key));
        }
        let readers = tell(&interests, key);
        match interests.iter().find_map(|interest| interest.store.secret_name(key).err()) {
            Some(error) if readers.following.is_empty() && readers.pinned.is_empty() => {
                Err(Refusal::BadKey(error))
            }
            _ => Ok((readers, Before(before))),
        }
    }

    /// Goes on for as long as a store gives what it gave before, and for a minute at most.
    pub async fn look_again(&self, store: &ResourceRef, key: &str, Before(mut before): Before) {
        for pause in PAUSES {
            sleep(pause).await;
            let (mut interests, mut unchanged) = (self.interests(store), HashMap::new());
            interests.retain(|interest| {
                let id = interest.store.id();
                *unchanged.entry(id).or_insert_with(|| before.get(&id) == Some(&interest.store.digest(key)))
            });
            before.retain(|id, _| unchanged.get(id) == Some(&true));
            tell(&interests, key);
            if before.is_empty() {
                return;
            }
        }
    }
}

fn tell(interests: &[Arc<Interest>], key: &str) -> Readers {
    // Each credential has its own cache. It is outdated once, so that its readers share one read.
    let mut secrets = HashMap::new();
    for Interest { store, .. } in interests.iter().map(Arc::as_ref) {
        secrets.entry(store.id()).or_insert_with(|| {
            // A search knows a secret by its full name, to which no prefix applies.
            store.outdate(key);
            store.secret_name(key).inspect(|secret| store.outdate(secret))
        });
    }
    let mut readers = Readers::default();
    for interest in interests {
        let Some(Ok(secret)) = secrets.get(&interest.store.id()) else { continue };
        let is_read = interest.read.lock().has(secret);
        if is_read {
            interest.alarm.notify_one();
        }
        let Pinned { secrets, members } = &*interest.pinned.lock();
        let is_member = |all: &HashSet<_>| interest.store.names_in_find(key).any(|name| all.contains(&name));
        if secrets.contains(secret) || members.as_ref().is_some_and(is_member) {
            readers.pinned.insert(interest.resource.clone());
        } else if is_read && members.is_none() {
            readers.following.insert(interest.resource.clone());
        }
    }
    readers
}
