//! The agent that serves the management cluster, joined to the hub by channels.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use keyfleet_agent::{Agent, Restarter, cluster::Kubernetes};
use keyfleet_api::LOCAL_CLUSTER;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use super::session;
use crate::{Options, fleet::Greeting, hub::Hub};

/// Returns once it has finished the writes that were under way at `stopping`.
pub async fn run(hub: Arc<Hub>, options: &Options, stopping: CancellationToken) {
    let heartbeat = options.heartbeat_interval;
    let namespace = &hub.management.namespace;
    let kinds = &options.process.cluster_kind;
    let agent = Agent::new(&format!("hub/{namespace}")).installed(namespace, kinds);
    let cluster = Arc::new(
        Kubernetes::new(hub.management.client(), namespace, "keyfleet-hub-kinds").with_cluster_kinds(kinds),
    );
    let restarter =
        Restarter::new(agent.clone(), hub.management.client(), namespace, "keyfleet-hub-restarts");
    let link = async {
        // A stream ends only when the process stood still for longer than the heartbeats allow.
        loop {
            let (up, from_agent) = mpsc::channel(1);
            let (down, from_hub) = mpsc::channel(1);
            let greeting = Greeting { cluster: LOCAL_CLUSTER.to_owned(), ..Greeting::default() };
            let status = tokio::select! {
                Err(status) = session::run(&hub, greeting, heartbeat, ReceiverStream::new(from_agent).map(Ok), &down) => status,
                status = keyfleet_agent::session::run(&agent, up, ReceiverStream::new(from_hub), |_| {}) => status,
            };
            tracing::warn!(cluster = LOCAL_CLUSTER, "the link ended: {}", status.message());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        () = agent.clone().run(cluster, options.process.concurrency.into(), stopping) => {}
        () = link => {}
        _ = restarter.run() => {}
    }
}
