//! Feeds the fleet, the catalog and the workers from the management cluster.

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use keyfleet_agent::watching::{Event, keep_watching, watch};
use keyfleet_api::{
    GROUP,
    records::{Enrolment, FleetRecord, Holds, RECORD_LABEL, Record, StoreInstances, Tombstone},
};
use keyfleet_proto::v1::ResourceRef;
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    runtime::watcher::Config,
};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    hold,
    hub::Hub,
    management::{
        CLUSTER_SECRET_STORES, DELIVERING, GENERATORS, Kind, Own, PLACEMENT_GRANTS, SECRET_STORES,
        WORKLOAD_CLUSTERS, read_tombstone,
    },
    records,
    workers::{self, Workers},
};

/// An object's namespace, which may be empty, and name.
type Place = (String, String);

trait Watchable: Resource + Clone + DeserializeOwned + Debug + Send + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Watchable for K {}

fn place(object: &impl Resource) -> Place {
    (object.namespace().unwrap_or_default(), object.name_any())
}

struct Starter<'a> {
    hub: &'a Arc<Hub>,
    tasks: &'a mut JoinSet<()>,
    /// Each watch holds a clone until it has listed.
    unlisted: mpsc::Sender<()>,
}

/// Returns once every watch has listed.
pub async fn start(hub: &Arc<Hub>, tasks: &mut JoinSet<()>) {
    let (unlisted, mut all_listed) = mpsc::channel(1);
    let mut starter = Starter { hub, tasks, unlisted };
    for kind in DELIVERING {
        starter.resources(kind, workers::lifecycle::note, workers::resource::run);
    }
    for kind in GENERATORS {
        starter.resources(kind, workers::generator::note, workers::generator::run);
    }
    starter.resources(&SECRET_STORES, workers::store::note, workers::store::run);
    starter.resources(&CLUSTER_SECRET_STORES, workers::store::note, workers::store::run);
    starter.resources(&WORKLOAD_CLUSTERS, workers::cluster::note, workers::cluster::run);
    starter.resources(&PLACEMENT_GRANTS, workers::grant::note, workers::grant::run);
    starter.namespaces();
    starter.enrolments();
    starter.tombstones();
    starter
        .fleet_record::<Holds>(|hub, stored| hub.fleet().set_stored_holds(stored.as_ref().map(hold::read)));
    starter.fleet_record::<StoreInstances>(|hub, stored| {
        let instances = stored.and_then(|stored| StoreInstances::from_config_map(&stored).ok());
        hub.fleet().set_stored_instances(instances.unwrap_or_default());
    });
    starter.crds();
    starter.resource_records();
    starter.references::<Secret>();
    starter.references::<ConfigMap>();
    starter.references::<ServiceAccount>();
    drop(starter);
    all_listed.recv().await;
}

impl Starter<'_> {
    fn events<K: Watchable>(
        &mut self,
        kind: String,
        api: Api<K>,
        config: Config,
        mut observe: impl FnMut(Event<K>) + Send + 'static,
    ) {
        let mut unlisted = Some(self.unlisted.clone());
        self.tasks.spawn(async move {
            let open = move || std::future::ready(Ok(watch(api.clone(), config.clone(), |object| object)));
            let observe = move |event| {
                let Ok(event) = event else { return };
                let has_listed = matches!(event, Event::ListEnded);
                observe(event);
                unlisted.take_if(|_| has_listed);
            };
            keep_watching(&kind, open, observe).await;
        });
    }

    /// Calls `set` with each object as it changes, and with `None` for one that is gone, however that is learnt.
    fn mirror<K: Watchable>(
        &mut self,
        kind: &str,
        api: Api<K>,
        config: Config,
        mut set: impl FnMut(Place, Option<K>) + Send + 'static,
    ) {
        self.mirror_with_origin(kind, api, config, move |place, object, _| set(place, object));
    }

    /// Also tells `set` whether it has the object from a listing, and not from the watch that follows.
    fn mirror_with_origin<K: Watchable>(
        &mut self,
        kind: &str,
        api: Api<K>,
        config: Config,
        mut set: impl FnMut(Place, Option<K>, bool) + Send + 'static,
    ) {
        let (mut known, mut unlisted, mut is_listing) = (HashSet::new(), HashSet::new(), true);
        self.events(kind.to_owned(), api, config, move |event| match event {
            Event::ListStarted => {
                unlisted.extend(known.drain());
                is_listing = true;
            }
            Event::Seen(object) => {
                unlisted.remove(&place(&object));
                known.insert(place(&object));
                set(place(&object), Some(object), is_listing);
            }
            Event::Left(object) => {
                known.remove(&place(&object));
                set(place(&object), None, false);
            }
            Event::Withheld(..) => {}
            Event::ListEnded => {
                unlisted.drain().for_each(|place| set(place, None, true));
                is_listing = false;
            }
        });
    }

    /// `note` is told of each change at once and in order. `run` looks after one object.
    fn resources<F>(
        &mut self,
        kind: Kind,
        note: fn(&Hub, &ResourceRef, Option<&DynamicObject>),
        run: fn(workers::Worker) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let hub = self.hub.clone();
        let mut workers = Workers::new(hub.clone(), kind, run);
        self.mirror_with_origin(
            &kind.kind,
            hub.management.api(kind, ""),
            Config::default(),
            move |(namespace, name), object, is_listed| {
                let key = ResourceRef::new(&kind.kind, namespace, name);
                note(&hub, &key, object.as_ref());
                workers.set(key, object, is_listed);
            },
        );
    }

    fn namespaces(&mut self) {
        let hub = self.hub.clone();
        let api = Api::<PartialObjectMeta<Namespace>>::all(hub.management.client());
        self.mirror("Namespace", api, Config::default(), move |(_, name), namespace| {
            hub.fleet().set_namespace(&name, namespace.map(|namespace| namespace.labels().clone()));
            hub.catalog.changed(&ResourceRef::new("Namespace", "", name));
        });
    }

    /// Mirrors the records of one kind. One that can't be read counts as missing, which removes nothing.
    fn records<K, S, R>(&mut self, record: &str, read: fn(&K) -> Option<(S, R)>, set: fn(&Hub, &S, Option<R>))
    where
        K: Own,
        S: Send + 'static,
        R: 'static,
    {
        let hub = self.hub.clone();
        let mut subjects = HashMap::new();
        let config = Config::default().labels(&format!("{RECORD_LABEL}={record}"));
        self.mirror(record, hub.management.own::<K>(), config, move |(_, name), object| {
            match object.as_ref().map(read) {
                Some(Some((subject, record))) => {
                    set(&hub, &subject, Some(record));
                    subjects.insert(name, subject);
                }
                unread => {
                    if unread.is_some() {
                        tracing::warn!(
                            name,
                            "a record in the hub's namespace is damaged, or from a later hub"
                        );
                    }
                    subjects.remove(&name).inspect(|subject| set(&hub, subject, None));
                }
            }
        });
    }

    fn enrolments(&mut self) {
        self.records(
            Enrolment::LABEL,
            |secret| {
                Enrolment::from_secret(secret).ok().map(|enrolment| (enrolment.cluster.clone(), enrolment))
            },
            |hub, cluster, enrolment| {
                let (invitation, membership) =
                    enrolment.map(|both| (both.invitation, both.membership)).unzip();
                hub.invitations.set(cluster, invitation.flatten());
                hub.fleet().set_membership(cluster, membership.flatten().map(|membership| membership.id));
            },
        );
    }

    fn tombstones(&mut self) {
        let read = |config_map: &ConfigMap| {
            let stored = read_tombstone(config_map)?;
            let Tombstone { kind, namespace, name, .. } = &stored.tombstone;
            Some((ResourceRef::new(kind, namespace, name), stored))
        };
        self.records(Tombstone::LABEL, read, |hub, resource, tombstone| {
            hub.fleet().set_tombstone(resource, tombstone)
        });
    }

    /// By name, so that it is seen whatever becomes of its label.
    fn fleet_record<R: FleetRecord>(&mut self, set: fn(&Hub, Option<ConfigMap>)) {
        let hub = self.hub.clone();
        let config = Config::default().fields(&format!("metadata.name={}", R::CONFIG_MAP));
        self.mirror(R::LABEL, hub.management.own::<ConfigMap>(), config, move |_, stored| set(&hub, stored));
    }

    fn crds(&mut self) {
        let hub = self.hub.clone();
        let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(hub.management.client());
        self.mirror("CustomResourceDefinition", api, Config::default(), move |(_, name), crd| {
            if name.split_once('.').is_some_and(|(_, group)| group == GROUP) {
                hub.fleet().set_crd(&name, crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()));
            }
        });
    }

    fn resource_records(&mut self) {
        let hub = self.hub.clone();
        let api =
            Api::<PartialObjectMeta<Secret>>::namespaced(hub.management.client(), &hub.management.namespace);
        let config = Config::default().labels(&format!("{RECORD_LABEL} in ({})", records::LABELS.join(",")));
        self.mirror("record", api, config, move |(_, name), secret| {
            records::notice(&hub, name, secret.map(|secret| secret.metadata));
        });
    }

    /// Watches only metadata, and keeps none of it.
    fn references<K: Watchable + Resource<DynamicType = ()>>(&mut self) {
        let (hub, kind) = (self.hub.clone(), K::kind(&()));
        let api = Api::<PartialObjectMeta<K>>::all(hub.management.client());
        self.events(kind.to_string(), api, Config::default(), move |event| match event {
            Event::Seen(object) | Event::Left(object) => {
                let (namespace, name) = place(&object);
                hub.catalog.changed(&ResourceRef::new(kind.clone(), namespace, name));
            }
            Event::ListStarted | Event::Withheld(..) => {}
            Event::ListEnded => hub.catalog.all_changed(&kind),
        });
    }
}
