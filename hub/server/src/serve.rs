//! The hub's gRPC services, and the agent that it runs for its own cluster.

mod access;
mod fleet_api;
mod link;
mod local;
mod session;
mod tls;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use keyfleet_proto::{
    FLEET_DESCRIPTORS, MAX_MESSAGE_BYTES,
    v1::{fleet_server::FleetServer, link_server::LinkServer},
};
use tokio::{net::TcpListener, task::JoinSet};
use tonic::{service::Routes, transport::Server};

use self::{fleet_api::FleetApi, link::Link};
use crate::{Options, authority::Authority, hub::Hub};

const MAX_REQUEST_BYTES: usize = 64 << 10;
const STREAMS_PER_CONNECTION: u32 = 32;
/// Ends connections whose peer is gone, which have no stream with heartbeats of its own.
const KEEPALIVE: Duration = Duration::from_secs(120);

/// Bound first, so that a taken port is noticed at once.
pub struct Listeners {
    agents: TcpListener,
    fleet: Option<TcpListener>,
}

impl Listeners {
    pub async fn bind(options: &Options) -> Result<Self> {
        let bind = async |flag, address: SocketAddr| {
            TcpListener::bind(address).await.with_context(|| format!("{flag} {address}"))
        };
        let fleet = match options.fleet_listen {
            Some(address) => Some(bind("--fleet-listen", address).await?),
            None => None,
        };
        Ok(Self { agents: bind("--listen", options.listen).await?, fleet })
    }
}

pub async fn start(
    hub: &Arc<Hub>,
    authority: &Arc<Authority>,
    options: &Options,
    listeners: Listeners,
    tasks: &mut JoinSet<()>,
) -> Result<()> {
    let acceptor = tls::acceptor(authority, &options.urls()?)?;
    let mut serve = |listener, routes| {
        let mut server = Server::builder()
            .max_concurrent_streams(STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(KEEPALIVE));
        let serving =
            server.add_routes(routes).serve_with_incoming(tls::connections(listener, acceptor.clone()));
        tasks.spawn(async {
            serving.await.unwrap_or_else(|error| tracing::error!("serving failed: {error}"))
        });
    };

    let link = Link::new(hub.clone(), authority.clone(), options);
    let link = LinkServer::new(link).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<FleetServer<FleetApi>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FLEET_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let fleet = Routes::new(
        FleetServer::new(FleetApi::new(hub.clone())).max_decoding_message_size(MAX_REQUEST_BYTES),
    )
    .add_service(health.clone())
    .add_service(reflection().build_v1()?)
    .add_service(reflection().build_v1alpha()?);
    match listeners.fleet {
        Some(listener) => {
            serve(listener, fleet);
            serve(listeners.agents, Routes::new(link).add_service(health));
        }
        None => serve(listeners.agents, fleet.add_service(link)),
    }
    tasks.spawn(local::run(hub.clone(), options.heartbeat_interval, options.process.concurrency.into()));
    Ok(())
}
