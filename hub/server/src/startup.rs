//! Puts a hub together.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_agent::{Now, cluster::in_time};
use keyfleet_api::records::hub_info;
use keyfleet_stores::Stores;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::task::JoinSet;
use url::Url;

use crate::{
    Options,
    authority::Authority,
    chores,
    fleet::Fleet,
    hub::Hub,
    management::{FIELD_MANAGER, Management, persist},
    serve,
    tokens::ClusterTokens,
    watches,
};

/// Runs a hub until it fails. Sets `ready` once it serves.
pub async fn run(options: &Options, client: kube::Client, ready: Arc<AtomicBool>) -> Result<Infallible> {
    let namespace = &options.process.namespace;
    let urls = options.urls()?;
    let listeners = serve::Listeners::bind(options).await?;
    let config = kube::Config::infer().await?;
    let management = Management::new(client.clone(), &config, namespace);
    let authority = Arc::new(Authority::load_or_create(&management).await?);
    let stores = Stores::new(options.address_policy(), Arc::new(ClusterTokens::new(client, config)));
    let fleet = Fleet::new(namespace, authority.hash_key.clone(), options.reconnect_grace, Now::read());
    let hub = Arc::new(Hub::new(
        management,
        stores,
        authority.hash_key.clone(),
        fleet,
        options.allow_generic_targets,
    ));

    let mut tasks = JoinSet::new();
    watches::start(&hub, &mut tasks).await;
    hub.listed.send_replace(true);
    tasks.spawn(chores::run(hub.clone()));
    serve::start(&hub, &authority, options, listeners, &mut tasks).await?;
    persist("publishing the hub's address", || publish(&hub.management, &urls, &authority)).await;
    ready.store(true, Ordering::Relaxed);
    tracing::info!(url = %urls[0], "serving");

    // A hub that has lost a part would give wrong answers.
    tasks.join_next().await.transpose().context("a task of the hub failed")?;
    Err(anyhow!("a task of the hub ended"))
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
