//! One pod of the hub, on loopback.

use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;

use super::Service;
use crate::{Pod, Port};

/// A hub process with gRPC ports of its own. It is also a [`Service`].
pub struct Replica {
    service: Service,
    port: Arc<Port>,
    fleet_port: Option<Port>,
}

impl Replica {
    pub(super) fn spawn(name: &str, mut pod: Pod, port: Arc<Port>, args: &[&str]) -> Result<Self> {
        pod.replace_flag("--listen", &port.to_string());
        let fleet_port = pod.has_flag("--fleet-listen").then(Port::reserve).transpose()?;
        if let Some(fleet_port) = &fleet_port {
            pod.replace_flag("--fleet-listen", &fleet_port.to_string());
        }
        let service = Service::spawn(name, pod.command(&format!("keyfleet-{name}")).args(args))?;
        Ok(Self { service, port, fleet_port })
    }

    /// Where it serves agents.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where it serves the Fleet API, which differs under the chart's `privateFleetApi`.
    pub fn fleet_address(&self) -> SocketAddr {
        self.fleet_port.as_ref().unwrap_or(&self.port).address()
    }

    /// For the `--hub-url` of an agent or of the command line.
    pub fn url(&self) -> String {
        format!("https://{}", self.port)
    }
}

impl Deref for Replica {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}
