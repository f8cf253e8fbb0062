//! Turns the events of a watch, which may list again at any time, into changes of single objects.

use std::{collections::BTreeMap, mem};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use keyfleet_runtime::watching::Event;

/// An object's namespace, which may be empty, and name.
pub type ObjectName = (String, String);

/// A restore of etcd gives the same resource versions out again, so the time of the last write counts too.
type Stamp = (Option<String>, Option<Timestamp>);

pub struct Change<K> {
    pub name: ObjectName,
    /// `None` for one that is gone, however that was learnt.
    pub object: Option<K>,
    /// Whether it is from a listing, which may have skipped versions.
    pub is_listed: bool,
}

pub struct Mirror<K> {
    metadata: fn(&K) -> &ObjectMeta,
    known: BTreeMap<ObjectName, Stamp>,
    /// Known before the listing that is under way, and not in it so far.
    unlisted: BTreeMap<ObjectName, Stamp>,
    is_listing: bool,
}

fn identify(metadata: &ObjectMeta) -> (ObjectName, Stamp) {
    let name = (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default());
    let writes = metadata.managed_fields.iter().flatten().filter_map(|entry| Some(entry.time.as_ref()?.0));
    (name, (metadata.resource_version.clone(), writes.max()))
}

impl<K> Mirror<K> {
    pub fn new(metadata: fn(&K) -> &ObjectMeta) -> Self {
        Self { metadata, known: BTreeMap::new(), unlisted: BTreeMap::new(), is_listing: true }
    }

    pub fn take(&mut self, event: Event<K>, mut tell: impl FnMut(Change<K>)) {
        match event {
            Event::ListStarted => {
                self.unlisted.append(&mut self.known);
                self.is_listing = true;
            }
            Event::Seen(object) => {
                let (name, stamp) = identify((self.metadata)(&object));
                // Or else each new listing would have every resource read its store.
                let is_unchanged = self.unlisted.remove(&name).is_some_and(|earlier| earlier == stamp);
                self.known.insert(name.clone(), stamp);
                if !is_unchanged {
                    tell(Change { name, object: Some(object), is_listed: self.is_listing });
                }
            }
            Event::Left(object) => {
                let (name, _) = identify((self.metadata)(&object));
                self.known.remove(&name);
                tell(Change { name, object: None, is_listed: false });
            }
            Event::Withheld(..) => {}
            Event::ListEnded => {
                let gone = mem::take(&mut self.unlisted).into_keys();
                gone.for_each(|name| tell(Change { name, object: None, is_listed: true }));
                self.is_listing = false;
            }
        }
    }
}
