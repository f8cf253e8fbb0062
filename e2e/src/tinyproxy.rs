//! Debian's Tinyproxy, an outbound HTTP proxy on loopback.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::net::TcpStream;

use crate::tools::{Cache, debian::program};
use crate::{Port, Process, WorkDir};

pub struct Tinyproxy {
    process: Process,
    port: Port,
}

impl Tinyproxy {
    /// It asks for this login, and opens tunnels only to `target_port`.
    pub async fn start(dir: &WorkDir, user: &str, password: &str, target_port: u16) -> Result<Self> {
        let root = Cache::from_env()?.debian("tinyproxy", &["tinyproxy-bin"]).await?;
        let port = Port::reserve()?;
        let config = format!(
            "Listen 127.0.0.1\nPort {}\nTimeout 600\nBasicAuth {user} {password}\nConnectPort {target_port}\n",
            port.address().port()
        );
        let command = program(dir, &root, "usr/bin/tinyproxy").args(["-d"]);
        let process = Process::spawn("tinyproxy", command.flag("-c", dir.write("tinyproxy.conf", config)?))?;
        process
            .wait_until("tinyproxy listens", || async { Ok(TcpStream::connect(port.address()).await?) })
            .await?;
        Ok(Self { process, port })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }
}
