//! Reads and writes in the management cluster.

use std::{sync::LazyLock, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Event, Namespace, Secret},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::Time,
};
use keyfleet_api::{
    FINALIZER,
    bundle::Bundle,
    cluster::WorkloadCluster,
    external_secret::ExternalSecret,
    generator::{Password, SshKey, Uuid},
    grant::PlacementGrant,
    push_secret::PushSecret,
    records::{RECORD_LABEL, Record, Tombstone},
    store::{ClusterSecretStore, SecretStore},
    tsig_key::TsigKey,
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::{Cause, Refusal, backoff::Backoff, in_time};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{json, value::RawValue};

use crate::{fleet::StoredTombstone, turns::FairQueue};

pub const FIELD_MANAGER: &str = "keyfleet-hub";
pub const RETRY: Backoff = Backoff::millis(250, 30_000);
/// Status and Events have their own share, so that they never hold up a delivery.
const FINALIZER_WRITES: usize = 16;
const STATUS_WRITES: usize = 4;

/// One of our resource kinds. They are read untyped, so that a bad spec fails alone.
pub type Kind = &'static LazyLock<ApiResource>;

pub static EXTERNAL_SECRETS: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<ExternalSecret>(&()));
pub static BUNDLES: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<Bundle>(&()));
pub static PUSH_SECRETS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<PushSecret>(&()));
pub static TSIG_KEYS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<TsigKey>(&()));
pub static PASSWORDS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<Password>(&()));
pub static UUIDS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<Uuid>(&()));
pub static SSH_KEYS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<SshKey>(&()));
pub static SECRET_STORES: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<SecretStore>(&()));
pub static CLUSTER_SECRET_STORES: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<ClusterSecretStore>(&()));
pub static WORKLOAD_CLUSTERS: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<WorkloadCluster>(&()));
pub static PLACEMENT_GRANTS: LazyLock<ApiResource> =
    LazyLock::new(|| ApiResource::erase::<PlacementGrant>(&()));
pub static NAMESPACES: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<Namespace>(&()));
pub static CONFIG_MAPS: LazyLock<ApiResource> = LazyLock::new(|| ApiResource::erase::<ConfigMap>(&()));

/// The kinds that deliver objects.
pub static DELIVERING: [Kind; 4] = [&EXTERNAL_SECRETS, &BUNDLES, &PUSH_SECRETS, &TSIG_KEYS];
pub static GENERATORS: [Kind; 3] = [&PASSWORDS, &UUIDS, &SSH_KEYS];

pub fn key_of(kind: Kind, object: &DynamicObject) -> ResourceRef {
    ResourceRef::new(&kind.kind, object.namespace().unwrap_or_default(), object.name_any())
}

fn requests_for(kind: Kind, object: &DynamicObject) -> Request {
    Request::new(DynamicObject::url_path(kind, object.metadata.namespace.as_deref()))
}

/// Without its label it is none, as the watch would not show it.
pub fn read_tombstone(config_map: &ConfigMap) -> Option<StoredTombstone> {
    config_map.labels().get(RECORD_LABEL).filter(|record| *record == Tombstone::LABEL)?;
    let tombstone = Tombstone::from_config_map(config_map).ok()?;
    Some(StoredTombstone { tombstone, resource_version: config_map.resource_version()? })
}

pub fn is_terminating(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

pub fn has_finalizer(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

/// Tries until it works, and logs why it has not.
pub async fn persist<T, F: Future<Output = Result<T>>>(what: &str, attempt: impl Fn() -> F) -> T {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{what} failed: {error:#}"),
        }
        tokio::time::sleep(RETRY.jittered(failures).min(Duration::from_secs(5))).await;
        failures = failures.saturating_add(1);
    }
}

/// The kinds in which the hub keeps its own state.
pub trait Own:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()>
    + Clone
    + Serialize
    + DeserializeOwned
    + std::fmt::Debug
    + Send
    + Sync
    + 'static
{
}
impl Own for Secret {}
impl Own for ConfigMap {}

/// What matters of the reply to a write of status.
#[derive(Clone, Deserialize)]
pub struct WrittenStatus {
    pub metadata: Versioned,
    pub status: Option<Box<RawValue>>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Versioned {
    pub resource_version: Option<String>,
}

pub struct Management {
    client: Client,
    pub namespace: String,
    /// The host and port of its API server.
    pub authority: String,
    finalizer_writes: FairQueue,
    status_writes: FairQueue,
}

impl Management {
    pub fn new(client: Client, config: &kube::Config, namespace: &str) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            authority: config.cluster_url.authority().map(ToString::to_string).unwrap_or_default(),
            finalizer_writes: FairQueue::new(FINALIZER_WRITES),
            status_writes: FairQueue::new(STATUS_WRITES),
        }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The objects of the hub's own namespace.
    pub fn own<K: Own>(&self) -> Api<K> {
        Api::namespaced(self.client(), &self.namespace)
    }

    /// With an empty namespace, those of all namespaces or of none.
    pub fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client(), &**kind),
            namespace => Api::namespaced_with(self.client(), namespace, &**kind),
        }
    }

    /// For writes that every resource makes, as decoding the whole reply costs more than the rest of one.
    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T, Refusal> {
        in_time(self.client.request(request.map_err(kube::Error::BuildRequest)?)).await
    }

    /// As it is now. `None` if it is gone or being deleted; an error if its CRD is gone.
    pub async fn get_living(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<DynamicObject>, Refusal> {
        match in_time(self.api(kind, namespace).get(name)).await {
            Ok(object) => Ok(Some(object).filter(|object| !is_terminating(object))),
            Err(Refusal { cause: Cause::NotFound, .. }) => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    /// Deleting a CRD deletes its resources, and says nothing of what their authors want.
    pub async fn is_being_uninstalled(&self, kind: Kind) -> Result<bool, Refusal> {
        let _turn = self.finalizer_writes.turn(&self.namespace).await;
        let name = format!("{}.{}", kind.plural, kind.group);
        let crd =
            in_time(Api::<CustomResourceDefinition>::all(self.client()).get_metadata_opt(&name)).await?;
        Ok(crd.is_none_or(|crd| crd.metadata.deletion_timestamp.is_some()))
    }

    /// Fails with `Cause::Changed` unless `object` is the latest version.
    pub async fn set_finalizer(
        &self,
        kind: Kind,
        object: &DynamicObject,
        present: bool,
    ) -> Result<(), Refusal> {
        let others =
            object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
        let metadata = json!({"resourceVersion": object.metadata.resource_version, "finalizers": finalizers});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let _turn = self.finalizer_writes.turn(&object.namespace().unwrap_or_default()).await;
        let request =
            requests_for(kind, object).patch(&object.name_any(), &PatchParams::apply(FIELD_MANAGER), &patch);
        self.send::<IgnoredAny>(request).await.map(drop)
    }

    /// Asks `status` only when it is this write's turn, so that what is written is fresh.
    pub async fn write_status<S: Serialize>(
        &self,
        kind: Kind,
        object: &DynamicObject,
        status: impl FnOnce() -> Option<S>,
    ) -> Result<Option<WrittenStatus>, Refusal> {
        let _turn = self.status_writes.turn(&object.namespace().unwrap_or_default()).await;
        let Some(status) = status().map(|status| json!(status)) else { return Ok(None) };
        let patch = Patch::Merge(json!({"metadata": {"uid": object.metadata.uid}, "status": status}));
        let params = PatchParams::apply(FIELD_MANAGER);
        let request =
            requests_for(kind, object).patch_subresource("status", &object.name_any(), &params, &patch);
        self.send(request).await.map(Some)
    }

    /// An Event is a courtesy, so a failure is only logged.
    pub async fn record_event(
        &self,
        kind: Kind,
        object: &DynamicObject,
        is_warning: bool,
        reason: &str,
        message: &str,
    ) {
        let now = jiff::Timestamp::now();
        let namespace = object.metadata.namespace.as_deref();
        let _turn = self.status_writes.turn(namespace.unwrap_or_default()).await;
        // The API server cuts a long prefix, and a name may not have a dot before a dash.
        let prefix: String = format!("{}-", object.name_any().replace('.', "-")).chars().take(58).collect();
        let event = json!({
            "metadata": {"generateName": prefix},
            "involvedObject": object.object_ref(kind),
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
            "count": 1,
            "reportingComponent": FIELD_MANAGER,
        });
        let events = Request::new(Event::url_path(&(), namespace.or(Some("default"))));
        let request = events.create(&Default::default(), event.to_string().into());
        if let Err(refusal) = self.send::<IgnoredAny>(request).await {
            tracing::warn!(resource = %key_of(kind, object), %refusal, "an Event was not recorded");
        }
    }

    pub async fn store_tombstone(&self, tombstone: Tombstone) -> Result<StoredTombstone, Refusal> {
        let stored = self.store_own(&tombstone.to_config_map()).await?;
        Ok(StoredTombstone { tombstone, resource_version: stored.resource_version().unwrap_or_default() })
    }

    /// As it is now. One that can't be read counts as missing, which removes nothing.
    pub async fn reread_tombstone(&self, known: &Tombstone) -> Result<Option<StoredTombstone>, Refusal> {
        let config_map = in_time(self.own::<ConfigMap>().get_opt(&known.config_map_name())).await?;
        Ok(config_map.as_ref().and_then(read_tombstone))
    }

    /// Creates or replaces an object of the hub's namespace.
    pub async fn store_own<K: Own>(&self, object: &K) -> Result<K, Refusal> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let _turn = self.finalizer_writes.turn(&self.namespace).await;
        in_time(self.own::<K>().patch(&object.name_any(), &params, &Patch::Apply(object))).await
    }

    /// Like [`Self::store_own`], but fails with `Cause::Changed` unless the stored version is that of
    /// `object`, or there is none and `object` has none.
    pub async fn swap_own<K: Own>(&self, object: &K) -> Result<K, Refusal> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        let _turn = self.finalizer_writes.turn(&self.namespace).await;
        match object.meta().resource_version {
            Some(_) => in_time(self.own::<K>().replace(&object.name_any(), &params, object)).await,
            None => in_time(self.own::<K>().create(&params, object)).await,
        }
    }

    /// Deletes an object of the hub's namespace. With a version, fails if it has changed since.
    pub async fn delete_own<K: Own>(&self, name: &str, version: Option<&str>) -> Result<(), Refusal> {
        let preconditions = Preconditions { resource_version: version.map(str::to_owned), uid: None };
        match in_time(self.own::<K>().delete(name, &DeleteParams::default().preconditions(preconditions)))
            .await
        {
            Ok(_) | Err(Refusal { cause: Cause::NotFound, .. }) => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }
}
