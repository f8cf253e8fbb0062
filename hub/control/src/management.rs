//! Reading the management cluster, and keeping state in the hub's namespace there.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use keyfleet_api::Kind;
use keyfleet_runtime::Refusal;
use tokio::sync::Semaphore;

use crate::{
    api_object::ApiObject,
    environment::{Environment, Objects, Resources},
};

const WRITES_AT_ONCE: usize = 16;

pub struct Management {
    /// The hub's own.
    pub namespace: String,
    pub resources: Arc<dyn Resources>,
    pub secrets: Storage<Secret>,
    pub config_maps: Storage<ConfigMap>,
}

impl Management {
    pub fn new(environment: &Environment, namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            resources: environment.resources.clone(),
            secrets: Storage::new(environment.secrets.clone(), namespace),
            config_maps: Storage::new(environment.config_maps.clone(), namespace),
        }
    }

    /// As it is now. `None` if it is gone or being deleted; an error if its CRD is gone.
    pub async fn get_living(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ApiObject>, Refusal> {
        Ok(self.resources.get(kind, namespace, name).await?.filter(|object| !object.is_terminating()))
    }

    /// Of a Secret in the hub's namespace.
    pub async fn secret_metadata(&self, name: &str) -> Result<Option<ObjectMeta>, Refusal> {
        Ok(self.resources.get(Kind::Secret, &self.namespace, name).await?.map(|secret| secret.metadata))
    }
}

/// The Secrets or ConfigMaps of the hub's namespace. See [`Objects`] for what each method does.
pub struct Storage<K> {
    /// Those of every namespace.
    pub all: Arc<dyn Objects<K>>,
    namespace: String,
    writes: Semaphore,
}

impl<K> Storage<K> {
    fn new(all: Arc<dyn Objects<K>>, namespace: &str) -> Self {
        Self { all, namespace: namespace.to_owned(), writes: Semaphore::new(WRITES_AT_ONCE) }
    }

    pub async fn get(&self, name: &str) -> Result<Option<K>, Refusal> {
        self.all.get(&self.namespace, name).await
    }

    pub async fn apply(&self, object: &K) -> Result<K, Refusal> {
        let _turn = self.writes.acquire().await;
        self.all.apply(&self.namespace, object).await
    }

    pub async fn swap(&self, object: &K) -> Result<K, Refusal> {
        let _turn = self.writes.acquire().await;
        self.all.swap(&self.namespace, object).await
    }

    pub async fn delete(&self, name: &str, version: Option<&str>) -> Result<(), Refusal> {
        self.all.delete(&self.namespace, name, version).await
    }
}
