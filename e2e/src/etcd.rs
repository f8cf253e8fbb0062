//! The etcd that a run's API servers share.

use std::sync::Arc;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Command, Port, Process, Tool, WorkDir, http};

/// Runs until it and every [`Cluster`](crate::Cluster) on it are dropped.
pub struct Etcd {
    _process: Process,
    // Apart from the logs, which may be kept: etcd sets aside over 100 MiB.
    _data: TempDir,
    _peer_port: Port,
    port: Port,
    pub(crate) dir: WorkDir,
}

impl Etcd {
    pub async fn start(dir: &WorkDir) -> Result<Arc<Self>> {
        let program = Tool::Etcd.path().await?;
        let data = TempDir::with_prefix("keyfleet-etcd-")?;
        let (port, peer_port) = (Port::reserve()?, Port::reserve()?);
        let (url, peer_url) = (format!("http://{port}"), format!("http://{peer_port}"));
        let command = Command::new(dir, program)
            .with_lazy_collector()
            .flag("--data-dir", data.path().join("data"))
            .flag("--listen-client-urls", &url)
            .flag("--advertise-client-urls", &url)
            .flag("--listen-peer-urls", &peer_url)
            .flag("--initial-advertise-peer-urls", &peer_url)
            .flag("--initial-cluster", format!("default={peer_url}"))
            // A lone member has to sit out one election before it serves.
            .args(["--heartbeat-interval=20", "--election-timeout=100", "--unsafe-no-fsync"]);
        let process = Process::spawn("etcd", command)?;
        let (client, health) = (http::loopback()?, format!("{url}/health"));
        process.wait_until("etcd is healthy", || http::get_text(&client, &health)).await?;
        Ok(Self { _process: process, _data: data, _peer_port: peer_port, port, dir: dir.clone() }.into())
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.port)
    }
}
