//! One stretch of leading. It starts with nothing in memory but copies of records, and leaves no task behind.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::records::hub_info;
use keyfleet_runtime::{Now, in_time};
use keyfleet_stores::{Stores, Variables};
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::{
    runtime::Runtime,
    sync::oneshot,
    task::{JoinSet, spawn_blocking},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::{
    Options,
    authority::{Authority, Custodian},
    chores,
    fleet::Fleet,
    hub::Hub,
    leadership::Tenure,
    management::{FIELD_MANAGER, Management, persist},
    metrics::METRICS,
    records::Copies,
    serve::{self, Entrance},
    tokens::ClusterTokens,
    watches,
};

/// How long writes to the hub's own cluster may delay the next leader.
const DRAIN_DEADLINE: Duration = Duration::from_millis(1500);
/// A template that is being rendered can't be stopped, and is not waited for.
const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(200);

pub struct Term {
    pub options: Options,
    pub config: kube::Config,
    pub tenure: Tenure,
    pub stopping: CancellationToken,
    pub copies: Copies,
}

impl Term {
    /// Ends with the tenure, when the process stops, and when the hub's keys change. Calls `open` once it serves.
    pub async fn serve(self, open: impl FnOnce(Entrance)) -> Result<()> {
        let (opened, entrance) = oneshot::channel();
        let thread = spawn_blocking(move || {
            let runtime = Runtime::new()?;
            let outcome = runtime.block_on(async {
                tokio::select! {
                    biased;
                    () = self.tenure.ended() => Ok(()),
                    outcome = self.run(opened) => outcome,
                }
            });
            METRICS.stop_leading();
            runtime.shutdown_timeout(SHUTDOWN_DEADLINE);
            outcome
        });
        entrance.await.map(open).ok();
        thread.await?
    }

    async fn run(&self, opened: oneshot::Sender<Entrance>) -> Result<()> {
        let mut tasks = JoinSet::new();
        let Some(started) = self.stopping.run_until_cancelled(self.start(&mut tasks, opened)).await else {
            return Ok(());
        };
        let (hub, custodian) = started?;
        let draining = CancellationToken::new();
        let mut local = pin!(serve::local::run(hub.clone(), &self.options, draining.clone()));
        let behind = || hub.fleet().members_behind_ca();
        tokio::select! {
            () = self.stopping.cancelled() => {}
            () = custodian.changed(&behind) => tracing::info!("the hub's keys have changed"),
            () = &mut local => return Err(anyhow!("the hub's own agent ended")),
            // A hub that has lost a part would give wrong answers.
            Some(ended) = tasks.join_next() => {
                ended.context("a task of the hub failed")?;
                return Err(anyhow!("a task of the hub ended"));
            }
        }
        draining.cancel();
        timeout(DRAIN_DEADLINE, local).await.ok();
        Ok(())
    }

    async fn start(
        &self,
        tasks: &mut JoinSet<()>,
        opened: oneshot::Sender<Entrance>,
    ) -> Result<(Arc<Hub>, Custodian)> {
        let Self { options, config, tenure, .. } = self;
        let (namespace, urls) = (&options.process.namespace, options.urls()?);
        let client = tenure.client(config.clone())?;
        let management = Management::new(client.clone(), config, namespace);
        let (custodian, authority) = Custodian::load(management.own(), options).await?;
        let authority = Arc::new(authority);
        let tokens = Arc::new(ClusterTokens::new(client, config.clone()));
        let stores = Stores::new(options.address_policy(), tokens, Variables::of_process());
        let fleet = Fleet::new(
            namespace,
            authority.hash_key.clone(),
            options.reconnect_grace,
            options.removal,
            Now::read(),
        );
        let hub = Arc::new(Hub::new(
            tenure.clone(),
            management,
            stores,
            authority.hash_key.clone(),
            fleet,
            self.copies.clone(),
            options.allow_generic_targets,
        ));

        watches::start(&hub, tasks).await;
        hub.listed.send_replace(true);
        tasks.spawn(chores::run(hub.clone()));
        let entrance = serve::start(&hub, &authority, options, tasks).await?;
        persist("publishing the hub's address", || publish(&hub.management, &urls, &authority)).await;
        METRICS.start_leading(&hub, authority.expires);
        opened.send(entrance).ok();
        tracing::info!(url = %urls[0], "serving");
        Ok((hub, custodian))
    }
}

async fn publish(management: &Management, urls: &[Url; 2], authority: &Authority) -> Result<()> {
    let [url, fleet_url] = urls.each_ref().map(|url| url.as_str().trim_end_matches('/'));
    let data = json!({hub_info::URL: url, hub_info::FLEET_URL: fleet_url, hub_info::CA: authority.ca_pem});
    let config_maps = management.own::<ConfigMap>();
    if in_time(config_maps.get_opt(hub_info::NAME)).await?.is_none_or(|stored| json!(stored.data) != data) {
        let content = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": hub_info::NAME}, "data": data}),
        );
        in_time(config_maps.patch(hub_info::NAME, &PatchParams::apply(FIELD_MANAGER).force(), &content))
            .await?;
    }
    Ok(())
}
