//! A request to read one pinned key again, as after a leak. It is the only way to replace a `CreatedOnce` value.

use keyfleet_api::{UNPIN_ANNOTATION, lookup::Lookup};
use keyfleet_render::Source;
use keyfleet_stores::Store;
use kube::{ResourceExt, api::DynamicObject};

/// How many requests are remembered, so that one which comes back with a restore is not carried out again.
const REMEMBERED: usize = 8;

pub struct Unpin {
    /// A keyed hash of the annotation.
    pub id: String,
    /// Written `Kind/name`.
    store: String,
    key: String,
}

impl Unpin {
    pub fn read(object: &DynamicObject, hash: impl FnOnce(&str) -> String) -> Option<Self> {
        let text = object.annotations().get(UNPIN_ANNOTATION)?;
        let (store, key) = text.split_once(' ')?.1.split_once(' ')?;
        Some(Self { id: hash(text), store: store.to_owned(), key: key.to_owned() })
    }

    /// A `find` is made again as a whole.
    pub fn covers(&self, Source { store: reference, lookup, .. }: &Source, store: &Store) -> bool {
        self.store == format!("{:?}/{}", reference.kind, reference.name)
            && match lookup {
                Lookup::Value(it) | Lookup::Extract(it) => {
                    store.secret_name(&it.key) == store.secret_name(&self.key)
                }
                Lookup::Find(_) => true,
            }
    }

    pub fn remember(&self, done: &mut Vec<String>) {
        done.extend((!done.contains(&self.id)).then(|| self.id.clone()));
        done.drain(..done.len().saturating_sub(REMEMBERED));
    }
}
