//! The objects of the management cluster, and its watches.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use keyfleet_api::{Kind, placement::Labels};
use keyfleet_control::{ApiObject, Selection};
use keyfleet_runtime::watching::Event;
use tokio::{
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::Instant,
};

#[derive(Clone)]
pub enum Stored {
    Resource(ApiObject),
    Secret(Secret),
    ConfigMap(ConfigMap),
}

impl Stored {
    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Resource(ApiObject { metadata, .. })
            | Self::Secret(Secret { metadata, .. })
            | Self::ConfigMap(ConfigMap { metadata, .. }) => metadata,
        }
    }

    pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Resource(ApiObject { metadata, .. })
            | Self::Secret(Secret { metadata, .. })
            | Self::ConfigMap(ConfigMap { metadata, .. }) => metadata,
        }
    }

    pub fn to_api_object(&self) -> ApiObject {
        match self {
            Self::Resource(object) => object.clone(),
            other => ApiObject { metadata: other.metadata().clone(), ..ApiObject::default() },
        }
    }

    fn is_in(&self, Selection { namespace, name, labels, .. }: &Selection) -> bool {
        let metadata = self.metadata();
        (namespace.is_empty() || metadata.namespace.as_ref() == Some(namespace))
            && (name.is_none() || metadata.name == *name)
            && labels.matches(metadata.labels.as_ref().unwrap_or(&Labels::new()))
    }
}

/// A change, and when it was made.
pub type Change = (Instant, Event<Arc<Stored>>);

#[derive(Default)]
pub struct ApiServer {
    version: u64,
    objects: BTreeMap<(Kind, String, String), Arc<Stored>>,
    watchers: Vec<(Kind, Selection, UnboundedSender<Change>)>,
}

impl ApiServer {
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Arc<Stored>> {
        self.objects.get(&(kind, namespace.to_owned(), name.to_owned())).cloned()
    }

    pub fn list(&self, kind: Kind, selection: &Selection) -> Vec<Arc<Stored>> {
        let selected = self.objects.iter().filter(|(key, object)| key.0 == kind && object.is_in(selection));
        selected.map(|(_, object)| object.clone()).collect()
    }

    /// The changes from now on.
    pub fn watch(&mut self, kind: Kind, selection: &Selection) -> UnboundedReceiver<Change> {
        let (watcher, changes) = unbounded_channel();
        self.watchers.retain(|(.., watcher)| !watcher.is_closed());
        self.watchers.push((kind, selection.clone(), watcher));
        changes
    }

    /// Creates or replaces the object, and gives it as stored.
    pub fn put(&mut self, kind: Kind, namespace: &str, mut object: Stored) -> Arc<Stored> {
        self.version += 1;
        let metadata = object.metadata_mut();
        metadata.namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
        metadata.resource_version = Some(self.version.to_string());
        let (key, object) = ((kind, namespace.to_owned(), metadata.name.clone().unwrap()), Arc::new(object));
        self.objects.insert(key, object.clone());
        self.tell(kind, &object, Event::Seen);
        object
    }

    pub fn delete(&mut self, kind: Kind, namespace: &str, name: &str) {
        if let Some(object) = self.objects.remove(&(kind, namespace.to_owned(), name.to_owned())) {
            self.tell(kind, &object, Event::Left);
        }
    }

    fn tell(&self, kind: Kind, object: &Arc<Stored>, event: fn(Arc<Stored>) -> Event<Arc<Stored>>) {
        for (.., watcher) in
            self.watchers.iter().filter(|(of, selection, _)| *of == kind && object.is_in(selection))
        {
            watcher.send((Instant::now(), event(object.clone()))).ok();
        }
    }
}
