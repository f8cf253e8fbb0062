//! A loopback TCP proxy that stands in for a network that stalls.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::{JoinHandle, JoinSet};

/// Forwards connections to one address. Dropping it closes them all.
pub struct Proxy {
    address: SocketAddr,
    /// Connections with a lower number pass nothing on.
    held_below: watch::Sender<usize>,
    accepted: Arc<AtomicUsize>,
    cut: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(upstream: SocketAddr) -> Result<Self> {
        Self::routed(move || std::future::ready(Some(upstream))).await
    }

    /// Asks `route` where each connection goes, and closes it if that is nowhere.
    pub(crate) async fn routed<F>(route: impl Fn() -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Option<SocketAddr>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let (held_below, held) = watch::channel(0);
        let accepted = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&accepted);
        let cut = Arc::new(Notify::new());
        let scissors = Arc::clone(&cut);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let client = tokio::select! {
                    () = scissors.notified() => {
                        connections.abort_all();
                        continue;
                    }
                    accepted = listener.accept() => accepted,
                };
                let Ok((client, _)) = client else { break };
                let number = counter.fetch_add(1, Ordering::Relaxed);
                connections.spawn(forward(client, route(), Gate { number, held_below: held.clone() }));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, held_below, accepted, cut, task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Goes on accepting connections, but passes nothing on in either direction, not even a close.
    pub fn freeze(&self) {
        self.held_below.send_replace(usize::MAX);
    }

    /// Freezes only the connections that it has now, as a NAT does that has lost its table.
    pub fn forget(&self) {
        self.held_below.send_replace(self.connections());
    }

    /// Closes the connections that it has now.
    pub fn cut(&self) {
        self.cut.notify_one();
    }

    /// Delivers what was held, and carries on.
    pub fn release(&self) {
        self.held_below.send_replace(0);
    }

    /// How many connections it has accepted, frozen or not.
    pub fn connections(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
struct Gate {
    number: usize,
    held_below: watch::Receiver<usize>,
}

impl Gate {
    async fn pass(&mut self) -> io::Result<()> {
        self.held_below.wait_for(|held| self.number >= *held).await.map(drop).map_err(io::Error::other)
    }
}

async fn forward(
    mut client: TcpStream,
    upstream: impl Future<Output = Option<SocketAddr>>,
    mut gate: Gate,
) -> io::Result<()> {
    gate.pass().await?;
    let mut server = TcpStream::connect(upstream.await.ok_or(io::ErrorKind::NotConnected)?).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.split();
    let (from_server, to_server) = server.split();
    tokio::try_join!(pump(from_client, to_server, gate.clone()), pump(from_server, to_client, gate))?;
    Ok(())
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, mut gate: Gate) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let read = from.read(&mut buffer).await;
        gate.pass().await?;
        match read? {
            0 => return to.shutdown().await,
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
