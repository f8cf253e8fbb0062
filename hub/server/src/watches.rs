//! Feeds the fleet, the catalog and the workers from the management cluster.

use std::{
    collections::HashMap,
    fmt::Debug,
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, Secret, ServiceAccount},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use keyfleet_api::{
    GROUP, LOCAL_CLUSTER,
    records::{Enrolment, FleetRecord, Holds, RECORD_LABEL, Record, StoreInstances, Tombstone},
};
use keyfleet_proto::{IDENTIFYING_NAMESPACE, v1::ResourceRef};
use keyfleet_runtime::watching::{Event, Stall, keep_watching, watch};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, ListParams, PartialObjectMeta},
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

trait Watchable: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static {}
impl<K: Resource + Clone + DeserializeOwned + Debug + Send + Sync + 'static> Watchable for K {}

fn place(object: &impl Resource) -> Place {
    (object.namespace().unwrap_or_default(), object.name_any())
}

/// A restore of etcd gives the same resource versions out again, so the time of the last write counts too.
fn version(object: &impl Resource) -> (Option<String>, Option<Timestamp>) {
    let writes = object.managed_fields().iter().filter_map(|entry| Some(entry.time.as_ref()?.0));
    (object.resource_version(), writes.max())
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
        params: ListParams,
        mut observe: impl FnMut(Event<K>) + Send + 'static,
    ) {
        let (hub, mut unlisted) = (self.hub.clone(), Some(self.unlisted.clone()));
        self.tasks.spawn(async move {
            let open = move || std::future::ready(Ok(watch(&api, params.clone())));
            let mut stall = Stall::new(&kind);
            let observe = |event| {
                let (is_news, has_listed) = (stall.note(&event), matches!(event, Ok(Event::ListEnded)));
                event.map(&mut observe).ok();
                unlisted.take_if(|_| has_listed);
                if is_news {
                    hub.fleet().set_stall(&kind, stall.message());
                }
            };
            keep_watching(&kind, open, observe).await;
        });
    }

    /// Calls `set` with each object as it changes, and with `None` for one that is gone, however that is learnt.
    fn mirror<K: Watchable>(
        &mut self,
        kind: &str,
        api: Api<K>,
        params: ListParams,
        mut set: impl FnMut(Place, Option<K>) + Send + 'static,
    ) {
        self.mirror_with_origin(kind, api, params, move |place, object, _| set(place, object));
    }

    /// Also tells `set` whether it has the object from a listing, and not from the watch that follows.
    fn mirror_with_origin<K: Watchable>(
        &mut self,
        kind: &str,
        api: Api<K>,
        params: ListParams,
        mut set: impl FnMut(Place, Option<K>, bool) + Send + 'static,
    ) {
        let (mut known, mut unlisted, mut is_listing) = (HashMap::new(), HashMap::new(), true);
        self.events(kind.to_owned(), api, params, move |event| match event {
            Event::ListStarted => {
                unlisted.extend(known.drain());
                is_listing = true;
            }
            Event::Seen(object) => {
                let (place, version) = (place(&object), version(&object));
                // Or else each new listing would have every resource read its store.
                let is_unchanged = unlisted.remove(&place).is_some_and(|earlier| earlier == version);
                known.insert(place.clone(), version);
                if !is_unchanged {
                    set(place, Some(object), is_listing);
                }
            }
            Event::Left(object) => {
                known.remove(&place(&object));
                set(place(&object), None, false);
            }
            Event::Withheld(..) => {}
            Event::ListEnded => {
                mem::take(&mut unlisted).into_keys().for_each(|place| set(place, None, true));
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
            ListParams::default(),
            move |(namespace, name), object, is_listed| {
                let key = ResourceRef::new(&kind.kind, namespace, name);
                // What makes it panic does the same to the object's worker, which then says so.
                catch_unwind(AssertUnwindSafe(|| note(&hub, &key, object.as_ref()))).ok();
                workers.set(key, object, is_listed);
            },
        );
    }

    fn namespaces(&mut self) {
        let hub = self.hub.clone();
        let api = Api::<PartialObjectMeta<Namespace>>::all(hub.management.client());
        self.mirror("Namespace", api, ListParams::default(), move |(_, name), namespace| {
            if name == IDENTIFYING_NAMESPACE {
                hub.fleet().set_cluster_uid(LOCAL_CLUSTER, namespace.as_ref().and_then(ResourceExt::uid));
            }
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
        let params = ListParams::default().labels(&format!("{RECORD_LABEL}={record}"));
        self.mirror(record, hub.management.own::<K>(), params, move |(_, name), object| {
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
                let (id, uid) = membership.flatten().map(|it| (it.id, it.cluster_uid)).unzip();
                let mut fleet = hub.fleet();
                fleet.set_membership(cluster, id);
                fleet.set_cluster_uid(cluster, uid.flatten());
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
        let params = ListParams::default().fields(&format!("metadata.name={}", R::CONFIG_MAP));
        self.mirror(R::LABEL, hub.management.own::<ConfigMap>(), params, move |_, stored| set(&hub, stored));
    }

    fn crds(&mut self) {
        let hub = self.hub.clone();
        let api = Api::<PartialObjectMeta<CustomResourceDefinition>>::all(hub.management.client());
        self.mirror("CustomResourceDefinition", api, ListParams::default(), move |(_, name), crd| {
            if name.split_once('.').is_some_and(|(_, group)| group == GROUP) {
                hub.fleet().set_crd(&name, crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()));
            }
        });
    }

    fn resource_records(&mut self) {
        let hub = self.hub.clone();
        let api =
            Api::<PartialObjectMeta<Secret>>::namespaced(hub.management.client(), &hub.management.namespace);
        let params =
            ListParams::default().labels(&format!("{RECORD_LABEL} in ({})", records::LABELS.join(",")));
        self.mirror("record", api, params, move |(_, name), secret| {
            records::notice(&hub, name, secret.map(|secret| secret.metadata));
        });
    }

    /// Watches only metadata, and keeps only names and versions.
    fn references<K: Watchable + Resource<DynamicType = ()>>(&mut self) {
        let (hub, kind) = (self.hub.clone(), K::kind(&()));
        let api = Api::<PartialObjectMeta<K>>::all(hub.management.client());
        self.mirror(&kind.clone(), api, ListParams::default(), move |(namespace, name), _| {
            hub.catalog.changed(&ResourceRef::new(kind.clone(), namespace, name));
        });
    }
}
