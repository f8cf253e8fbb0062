//! Stands in for the hub's Service when it has several replicas.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Replica;
use crate::{Proxy, http};

/// That of the chart's readiness probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Passes each connection to the next replica that is ready.
pub(super) struct Balancer {
    proxy: Proxy,
    endpoints: Arc<Mutex<Vec<Endpoint>>>,
}

#[derive(Clone)]
struct Endpoint {
    grpc: SocketAddr,
    probe: String,
}

impl Balancer {
    pub async fn start() -> Result<Self> {
        let endpoints = Arc::new(Mutex::new(Vec::<Endpoint>::new()));
        let (shared, client) = (Arc::clone(&endpoints), http::loopback()?);
        let proxy = Proxy::routed(move || {
            let mut endpoints = shared.lock();
            let turn = endpoints.len().min(1);
            endpoints.rotate_left(turn);
            first_ready(endpoints.clone(), client.clone())
        });
        Ok(Self { proxy: proxy.await?, endpoints })
    }

    pub fn add(&self, replica: &Replica) {
        let probe = format!("http://{}/readyz", replica.http_address());
        self.endpoints.lock().push(Endpoint { grpc: replica.address(), probe });
    }

    pub fn address(&self) -> SocketAddr {
        self.proxy.address()
    }
}

async fn first_ready(endpoints: Vec<Endpoint>, client: reqwest::Client) -> Option<SocketAddr> {
    for Endpoint { grpc, probe } in endpoints {
        if let Ok(Ok(_)) = timeout(PROBE_TIMEOUT, http::get_text(&client, &probe)).await {
            return Some(grpc);
        }
    }
    None
}
