//! The way to the hub: straight there, or through a port-forward of the API server.

use std::{env, pin::pin, time::Duration};

use anyhow::{Context, Result, anyhow};
use hyper_util::client::legacy::connect::HttpConnector;
use k8s_openapi::api::core::v1::{Pod, Service};
use keyfleet_api::records::hub_info;
use kube::{Api, ResourceExt, api::ListParams, core::Selector};
use rand::seq::SliceRandom;
use tokio::{io::DuplexStream, net::TcpStream, time::timeout};
use tokio_util::either::Either;
use tonic::transport::Uri;
use tower::ServiceExt;

use crate::{
    error::root_cause,
    management::{Management, call, optional},
};

/// How long the published address may stay silent before the API server is asked.
const HEAD_START: Duration = Duration::from_secs(2);
/// The names of the ports in the hub's chart that may serve the Fleet API, the better first.
const PORT_NAMES: [&str; 2] = ["fleet", "grpc"];

/// Whether only pods of the hub's own cluster can resolve its host.
pub fn is_cluster_internal(url: &Uri) -> bool {
    url.host().is_some_and(|host| host.ends_with(".svc"))
}

#[derive(Clone)]
pub struct Route {
    services: Api<Service>,
    pods: Api<Pod>,
}

impl Route {
    pub fn new(management: &Management) -> Self {
        Self { services: management.in_hub_namespace(), pods: management.in_hub_namespace() }
    }

    /// TLS runs over the stream, so the API server reads none of it.
    pub async fn open(self, url: Uri) -> Result<Either<TcpStream, DuplexStream>> {
        if is_cluster_internal(&url) && env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            let failed = |error| anyhow!("it is not exposed, and a port-forward failed: {error:#}");
            return self.forward().await.map(Either::Right).map_err(failed);
        }
        let mut direct = pin!(dial(url));
        let early = match timeout(HEAD_START, &mut direct).await {
            Ok(Ok(stream)) => return Ok(Either::Left(stream)),
            Ok(failed) => Some(failed),
            Err(_) => None,
        };
        let no_forward = match self.forward().await {
            Ok(stream) => return Ok(Either::Right(stream)),
            Err(error) => error,
        };
        let direct = match early {
            Some(failed) => failed,
            None => direct.await,
        };
        direct
            .map(Either::Left)
            .map_err(|error| anyhow!("{error}, and a port-forward failed: {no_forward:#}"))
    }

    async fn forward(&self) -> Result<DuplexStream> {
        let service = optional(self.services.get(hub_info::NAME)).await?;
        let selector = service.and_then(|service| service.spec?.selector);
        let selector = selector.with_context(|| format!("no Service {} selects its pods", hub_info::NAME))?;
        let params = ListParams::default().labels_from(&Selector::from_iter(selector));
        let mut pods = call(self.pods.list(&params)).await?.items;
        // One that died a moment ago still counts as ready, and must not get every attempt.
        pods.shuffle(&mut rand::rng());
        // A hub that has stalled is not ready, and can still say why.
        pods.sort_by_key(|pod| !is_ready(pod));
        let mut failure = anyhow!("none of its pods is running");
        for (name, port) in pods.iter().filter_map(|pod| Some((pod.name_any(), running_port(pod)?))) {
            match self.pods.portforward(&name, &[port]).await {
                Ok(mut forwarder) => return forwarder.take_stream(port).context("it gave no stream"),
                Err(error) => failure = anyhow!("pods/portforward of {name}: {}", root_cause(&error)),
            }
        }
        Err(failure)
    }
}

async fn dial(url: Uri) -> Result<TcpStream> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    let stream = connector.oneshot(url).await.map_err(|error| anyhow!("{}", root_cause(&error)))?;
    Ok(stream.into_inner())
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn running_port(pod: &Pod) -> Option<u16> {
    let is_running = is_ready(pod) || pod.status.as_ref()?.phase.as_deref() == Some("Running");
    if !is_running || pod.metadata.deletion_timestamp.is_some() {
        return None;
    }
    let containers = &pod.spec.as_ref()?.containers;
    let ports = || containers.iter().flat_map(|container| container.ports.iter().flatten());
    let named = |name: &str| ports().find(|port| port.name.as_deref() == Some(name));
    PORT_NAMES.into_iter().find_map(named)?.container_port.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_ready_pod_that_stays_is_used_and_its_fleet_port_comes_first() {
        let port = |metadata: Value, ready: &str, ports: &[&Value]| {
            let pod = json!({
                "metadata": metadata,
                "spec": {"containers": [{"name": "sidecar"}, {"name": "hub", "ports": ports}]},
                "status": {"conditions": [{"type": "Ready", "status": ready}]},
            });
            running_port(&serde_json::from_value(pod).unwrap())
        };
        let grpc = json!({"name": "grpc", "containerPort": 8443});
        let fleet = json!({"name": "fleet", "containerPort": 8444});
        assert_eq!(port(json!({}), "True", &[&grpc]), Some(8443));
        assert_eq!(port(json!({}), "True", &[&grpc, &fleet]), Some(8444));
        assert_eq!(port(json!({}), "False", &[&grpc]), None);
        assert_eq!(port(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), "True", &[&grpc]), None);
    }
}
