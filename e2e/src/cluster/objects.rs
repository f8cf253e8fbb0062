//! Creating and reading objects as the administrator.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Cluster;
use crate::eventually;

/// The field manager of all that the harness applies.
const MANAGER: &str = "e2e";

impl Cluster {
    /// Applies YAML documents of any kind, server-side, taking over fields from other managers.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        let command = self
            .kubectl_command()
            .args(["apply", "--server-side", "--force-conflicts", "--filename=-"])
            .flag("--field-manager", MANAGER);
        let output = command.run_with_input(yaml).await?;
        output.success().map(drop).with_context(|| format!("in cluster {}", self.name))
    }

    /// Applies CRDs and waits until they are established, discoverable and served.
    pub async fn apply_crds(&self, yaml: &str) -> Result<()> {
        self.apply(yaml).await?;
        self.wait_for_crds().await
    }

    /// Waits until all CRDs are established, discoverable and served.
    pub async fn wait_for_crds(&self) -> Result<()> {
        let crds = Api::<CustomResourceDefinition>::all(self.client());
        let crds = crds.list_metadata(&ListParams::default()).await?;
        let names = crds.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(",");
        let list_all = ["get", &names];
        eventually("the CRDs are served", || self.kubectl(&list_all)).await.map(drop)
    }

    /// Does nothing if it exists.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let patch =
            Patch::Apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        Api::<Namespace>::all(self.client()).patch(name, &PatchParams::apply(MANAGER), &patch).await?;
        Ok(())
    }

    /// Does nothing if it exists.
    pub async fn create_service_account(&self, namespace: &str, name: &str) -> Result<()> {
        let patch =
            Patch::Apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}));
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        accounts.patch(name, &PatchParams::apply(MANAGER), &patch).await?;
        Ok(())
    }

    /// Mints a token for a ServiceAccount. Without an audience it is for the API server.
    pub async fn token(
        &self,
        namespace: &str,
        service_account: &str,
        audience: Option<&str>,
    ) -> Result<String> {
        let request = json!({"spec": {"audiences": audience.as_slice(), "expirationSeconds": 24 * 3600}});
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        let reply: TokenRequest =
            accounts.create_subresource("token", service_account, &Default::default(), &request).await?;
        Ok(reply.status.context("the API server sent no token")?.token)
    }

    /// Any object, named as for kubectl: `externalsecret/db`. A cluster-scoped kind ignores `namespace`.
    pub async fn get(&self, namespace: &str, object: &str) -> Result<Value> {
        let args = ["get", object, "--namespace", namespace, "--output=json", "--show-managed-fields"];
        self.try_kubectl(&args).await?.json()
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        Ok(Api::namespaced(self.client(), namespace).get_opt(name).await?)
    }

    /// Fails if the Secret is missing.
    pub async fn secret_data(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let secret = self.secret(namespace, name).await?;
        let secret =
            secret.with_context(|| format!("cluster {} has no Secret {namespace}/{name}", self.name))?;
        Ok(secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect())
    }

    /// One key of a Secret, as text. Fails if either is missing.
    pub async fn secret_value(&self, namespace: &str, name: &str, key: &str) -> Result<String> {
        let describe = || format!("key {key} of Secret {namespace}/{name} in cluster {}", self.name);
        let value = self.secret_data(namespace, name).await?.remove(key);
        let value = value.with_context(|| format!("{} is missing", describe()))?;
        String::from_utf8(value).with_context(|| format!("{} is not text", describe()))
    }
}
