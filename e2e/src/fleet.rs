//! A whole installation: management cluster, hub, workload clusters, agents and Vault.

mod builder;
mod service;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::Value;

use crate::{Cluster, Command, Output, Port, Proxy, Tool, Vault, WorkDir};
pub use builder::FleetBuilder;
pub use service::Service;

/// The hub's and the agents' own namespace.
pub const NAMESPACE: &str = "keyfleet-system";

/// Everything in it ends when it is dropped.
pub struct Fleet {
    // Clients come before their servers, so that the logs don't end in complaints about the teardown.
    workloads: Vec<Workload>,
    hub: Service,
    hub_port: Port,
    api_proxy: Option<Proxy>,
    management: Cluster,
    vault: Option<Vault>,
    cli: Command,
    agent: Command,
    dir: WorkDir,
}

struct Workload {
    agent: Option<Service>,
    link_proxy: Option<Proxy>,
    join_token: Option<String>,
    cluster: Cluster,
}

impl Fleet {
    pub fn builder() -> FleetBuilder {
        FleetBuilder::new()
    }

    pub fn dir(&self) -> &WorkDir {
        &self.dir
    }

    pub fn management(&self) -> &Cluster {
        &self.management
    }

    pub fn hub(&self) -> &Service {
        &self.hub
    }

    /// Where the hub serves gRPC.
    pub fn hub_address(&self) -> SocketAddr {
        self.hub_port.address()
    }

    pub fn vault(&self) -> Result<&Vault> {
        self.vault.as_ref().context("this fleet was built without vault()")
    }

    pub fn api_proxy(&self) -> Result<&Proxy> {
        self.api_proxy.as_ref().context("this fleet was built without api_proxy()")
    }

    /// The workload clusters, in the order in which they were added.
    pub fn clusters(&self) -> impl Iterator<Item = &Cluster> {
        self.workloads.iter().map(|workload| &workload.cluster)
    }

    pub fn cluster(&self, name: &str) -> Result<&Cluster> {
        Ok(&self.workload(name)?.cluster)
    }

    pub fn agent(&self, cluster: &str) -> Result<&Service> {
        self.workload(cluster)?.agent.as_ref().with_context(|| format!("cluster {cluster} has no agent"))
    }

    /// The token that the cluster's agent spent.
    pub fn join_token(&self, cluster: &str) -> Result<&str> {
        self.workload(cluster)?
            .join_token
            .as_deref()
            .with_context(|| format!("cluster {cluster} did not join"))
    }

    pub fn link_proxy(&self, cluster: &str) -> Result<&Proxy> {
        self.workload(cluster)?.link_proxy.as_ref().context("this fleet was built without link_proxies()")
    }

    /// Runs `keyfleet cluster add` and returns the join token. Labels are written `env=prod`.
    pub async fn add_cluster(&self, name: &str, labels: &[&str]) -> Result<String> {
        let mut args = vec!["cluster", "add", name];
        args.extend(labels.iter().flat_map(|label| ["--label", label]));
        Ok(self.keyfleet(&args).await?.success()?.trim().to_owned())
    }

    /// Starts one more agent, under a name that no other has, and does not wait for it to be ready.
    pub fn spawn_agent(&self, name: &str, cluster: &Cluster, args: &[&str]) -> Result<Service> {
        self.spawn_agent_as(name, cluster.kubeconfig(), args)
    }

    /// Like [`spawn_agent`](Self::spawn_agent), with the rights of a kubeconfig.
    pub fn spawn_agent_as(&self, name: &str, kubeconfig: &Path, args: &[&str]) -> Result<Service> {
        let command = self.agent.clone().env("KUBECONFIG", kubeconfig).args(args);
        Service::spawn(&format!("agent-{name}"), command)
    }

    /// `keyfleet` as the management cluster's administrator, to be given arguments or another `KUBECONFIG`.
    pub fn keyfleet_command(&self) -> Command {
        self.cli.clone()
    }

    pub async fn keyfleet(&self, args: &[&str]) -> Result<Output> {
        self.keyfleet_command().args(args).run().await
    }

    /// Adds `-o json`, and fails if the command does.
    pub async fn keyfleet_json(&self, args: &[&str]) -> Result<Value> {
        self.keyfleet_command().args(args).args(["-o", "json"]).run().await?.json()
    }

    /// A Fleet API token that may see everything.
    pub async fn viewer_token(&self) -> Result<String> {
        self.management.token(NAMESPACE, "keyfleet-viewer", Some("keyfleet")).await
    }

    /// Writes the CA certificate that the hub publishes to a file.
    pub async fn hub_ca_file(&self) -> Result<PathBuf> {
        let published = Api::<ConfigMap>::namespaced(self.management.client(), NAMESPACE);
        let ca = published.get("keyfleet-hub").await?.data.and_then(|mut data| data.remove("ca.crt"));
        self.dir.write("hub-ca.crt", ca.context("ConfigMap keyfleet-hub has no ca.crt")?)
    }

    /// Runs `grpcurl FLAGS HUB WORDS`, where the words are `list` or a method, for instance.
    pub async fn grpcurl(&self, token: Option<&str>, flags: &[&str], words: &[&str]) -> Result<Output> {
        let mut command = Command::new(&self.dir, Tool::Grpcurl.path().await?);
        command = command.flag("-cacert", self.hub_ca_file().await?);
        if let Some(token) = token {
            command = command.flag("-H", format!("authorization: Bearer {token}"));
        }
        command.args(flags).args([self.hub_port.to_string()]).args(words).run().await
    }

    fn workload(&self, name: &str) -> Result<&Workload> {
        let found = self.workloads.iter().find(|workload| workload.cluster.name() == name);
        found.with_context(|| format!("this fleet has no workload cluster {name}"))
    }
}
