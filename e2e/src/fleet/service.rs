//! A running hub or agent.

use std::net::SocketAddr;
use std::process::ExitStatus;

use anyhow::{Result, ensure};

use crate::{Command, Metrics, Port, Process, http};

/// A hub or an agent. It keeps its ports and arguments across restarts.
pub struct Service {
    name: String,
    process: Process,
    http_port: Port,
    client: reqwest::Client,
}

impl Service {
    /// Adds `--http-listen` and starts the program, without waiting for it.
    pub fn spawn(name: &str, command: Command) -> Result<Self> {
        let http_port = Port::reserve()?;
        let name = format!("keyfleet-{name}");
        let process = Process::spawn(&name, command.flag("--http-listen", http_port.to_string()))?;
        Ok(Self { name, process, http_port, client: http::loopback()? })
    }

    pub async fn wait_ready(&self) -> Result<()> {
        self.process.wait_until(&format!("{} is ready", self.name), || self.get("/readyz")).await.map(drop)
    }

    /// Sends SIGTERM, and fails unless the program then exits with status 0.
    pub async fn stop(&self) -> Result<()> {
        let status = self.process.stop().await?;
        ensure!(status.success(), "{} answered SIGTERM with {status}", self.name);
        Ok(())
    }

    /// Sends SIGKILL.
    pub async fn kill(&self) -> Result<ExitStatus> {
        self.process.kill().await
    }

    /// Sends SIGSTOP.
    pub fn freeze(&self) -> Result<()> {
        self.process.freeze()
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) -> Result<()> {
        self.process.thaw()
    }

    /// Starts it again and waits until it is ready. `process().start()` does not wait.
    pub async fn start(&self) -> Result<()> {
        self.process.start()?;
        self.wait_ready().await
    }

    pub async fn restart(&self) -> Result<()> {
        self.stop().await?;
        self.start().await
    }

    /// That of `--http-listen`.
    pub fn http_address(&self) -> SocketAddr {
        self.http_port.address()
    }

    /// The body at a path of `--http-listen`. Fails on an error status.
    pub async fn get(&self, path: &str) -> Result<String> {
        http::get_text(&self.client, &format!("http://{}{path}", self.http_port)).await
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        self.get("/metrics").await.map(Metrics)
    }

    pub fn log(&self) -> Result<String> {
        self.process.log()
    }

    pub fn rss_bytes(&self) -> Result<u64> {
        self.process.rss_bytes()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }
}
