//! Choosing what a fleet has, and starting it.

use anyhow::Result;
use futures::future::try_join_all;

use super::{Fleet, NAMESPACE, Service, Workload};
use crate::{Cluster, Command, Etcd, Port, Proxy, Vault, WorkDir, program};

const LOOPBACK_STORES: [&str; 2] = ["http://127.0.0.1:*", "https://127.0.0.1:*"];

/// By default a fleet is a management cluster and a hub, and nothing else.
pub struct FleetBuilder {
    workloads: Vec<WorkloadPlan>,
    hub_args: Vec<String>,
    agent_args: Vec<String>,
    store_urls: Vec<String>,
    log_level: String,
    vault: bool,
    api_proxy: bool,
    link_proxies: bool,
    quiet: bool,
}

struct WorkloadPlan {
    name: String,
    /// `None` for a cluster that does not join.
    labels: Option<Vec<String>>,
}

impl FleetBuilder {
    pub(super) fn new() -> Self {
        Self {
            workloads: Vec::new(),
            hub_args: Vec::new(),
            agent_args: Vec::new(),
            store_urls: owned(&LOOPBACK_STORES),
            log_level: "info".to_owned(),
            vault: false,
            api_proxy: false,
            link_proxies: false,
            quiet: false,
        }
    }

    /// Adds a workload cluster with an agent. Labels are written `env=prod`.
    pub fn cluster(mut self, name: &str, labels: &[&str]) -> Self {
        self.workloads.push(WorkloadPlan { name: name.to_owned(), labels: Some(owned(labels)) });
        self
    }

    /// Adds workload clusters `cluster-1` to `cluster-COUNT`.
    pub fn clusters(self, count: usize, labels: &[&str]) -> Self {
        (1..=count).fold(self, |builder, number| builder.cluster(&format!("cluster-{number}"), labels))
    }

    /// Adds a control plane that the hub does not know and that has no agent.
    pub fn unjoined_cluster(mut self, name: &str) -> Self {
        self.workloads.push(WorkloadPlan { name: name.to_owned(), labels: None });
        self
    }

    pub fn vault(self) -> Self {
        Self { vault: true, ..self }
    }

    pub fn hub_args(mut self, args: &[&str]) -> Self {
        self.hub_args.extend(owned(args));
        self
    }

    /// Given to every agent.
    pub fn agent_args(mut self, args: &[&str]) -> Self {
        self.agent_args.extend(owned(args));
        self
    }

    /// Replaces the hub's `--allow-store-url` patterns, which otherwise allow all of 127.0.0.1.
    pub fn store_urls(self, patterns: &[&str]) -> Self {
        Self { store_urls: owned(patterns), ..self }
    }

    /// Of the hub and the agents.
    pub fn log_level(self, level: &str) -> Self {
        Self { log_level: level.to_owned(), ..self }
    }

    /// Puts [`Fleet::api_proxy`] between the hub and its API server.
    pub fn api_proxy(self) -> Self {
        Self { api_proxy: true, ..self }
    }

    /// Puts a [`Fleet::link_proxy`] between each agent and the hub.
    pub fn link_proxies(self) -> Self {
        Self { link_proxies: true, ..self }
    }

    /// See [`WorkDir::quiet`].
    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    /// Returns once the hub and every agent are ready.
    pub async fn start(self) -> Result<Fleet> {
        let dir = if self.quiet { WorkDir::quiet()? } else { WorkDir::new()? };
        let cli = Command::new(&dir, program("keyfleet").await?);
        let hub = Command::new(&dir, program("keyfleet-hub").await?).flag("--log-level", &self.log_level);
        let agent = Command::new(&dir, program("keyfleet-agent").await?).flag("--log-level", &self.log_level);

        let etcd = Etcd::start(&dir).await?;
        let start_cluster = async |name: &str| {
            let cluster = Cluster::start(&etcd, name).await?;
            cluster.create_namespace(NAMESPACE).await?;
            anyhow::Ok(cluster)
        };
        let (management, clusters, vault) = tokio::try_join!(
            start_cluster("management"),
            try_join_all(self.workloads.iter().map(|plan| start_cluster(&plan.name))),
            async { if self.vault { Vault::start(&dir).await.map(Some) } else { Ok(None) } },
        )?;

        let cli = cli.env("KUBECONFIG", management.kubeconfig());
        management.apply_crds(&cli.clone().args(["crds"]).run().await?.success()?).await?;
        management.apply(include_str!("viewer.yaml")).await?;

        let api_proxy = if self.api_proxy { Some(Proxy::start(management.address()).await?) } else { None };
        let kubeconfig = match &api_proxy {
            Some(proxy) => management.kubeconfig_via(proxy.address())?,
            None => management.kubeconfig().to_owned(),
        };
        let hub_port = Port::reserve()?;
        let hub = hub
            .env("KUBECONFIG", kubeconfig)
            .flag("--listen", hub_port.to_string())
            .flag("--public-url", format!("https://{hub_port}"))
            .args(self.store_urls.iter().flat_map(|pattern| ["--allow-store-url", pattern]))
            .args(&self.hub_args);
        let hub = Service::spawn("hub", hub)?;
        hub.wait_ready().await?;

        let mut fleet = Fleet {
            workloads: Vec::new(),
            agent: agent.args(&self.agent_args),
            hub,
            hub_port,
            api_proxy,
            management,
            vault,
            cli,
            dir,
        };
        for (plan, cluster) in self.workloads.iter().zip(clusters) {
            let workload = self.join(&fleet, plan, cluster).await?;
            fleet.workloads.push(workload);
        }
        try_join_all(fleet.workloads.iter().flat_map(|workload| &workload.agent).map(Service::wait_ready))
            .await?;
        Ok(fleet)
    }

    async fn join(&self, fleet: &Fleet, plan: &WorkloadPlan, cluster: Cluster) -> Result<Workload> {
        let Some(labels) = &plan.labels else {
            return Ok(Workload { agent: None, link_proxy: None, join_token: None, cluster });
        };
        let labels: Vec<_> = labels.iter().map(String::as_str).collect();
        let token = fleet.add_cluster(&plan.name, &labels).await?;
        let link_proxy =
            if self.link_proxies { Some(Proxy::start(fleet.hub_address()).await?) } else { None };
        let hub_url = link_proxy.as_ref().map(|proxy| format!("https://{}", proxy.address()));
        let mut args = vec!["--join-token", &token];
        args.extend(hub_url.iter().flat_map(|url| ["--hub-url", url]));
        let agent = fleet.spawn_agent(&plan.name, &cluster, &args)?;
        Ok(Workload { agent: Some(agent), link_proxy, join_token: Some(token), cluster })
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
