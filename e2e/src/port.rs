//! Loopback ports that parallel tests can't take from each other.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

use crate::eventually;

// Below Linux's ephemeral range, so that no outgoing connection takes the port of a stopped server.
const FIRST: usize = 20_000;
const COUNT: usize = 12_000;

/// A free TCP port, reserved until this is dropped.
///
/// The reservation is the UDP port of the same number: every process sees it, it leaves the TCP port
/// free for a server to bind again and again, and it ends with its holder.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        static TRIED: AtomicUsize = AtomicUsize::new(0);
        // Spreads processes out, so that a port that was just released is seldom reused at once.
        let offset = std::process::id() as usize % COUNT * 101;
        (0..COUNT)
            .find_map(|_| {
                let number = FIRST + (offset + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT;
                Self::take(u16::try_from(number).ok()?).ok()
            })
            .context("no loopback port is free")
    }

    /// Waits until this very port is free. Choose one below those that [`reserve`](Self::reserve) gives.
    pub async fn reserve_number(number: u16) -> Result<Self> {
        eventually(&format!("loopback port {number} is free"), || async { Self::take(number) }).await
    }

    fn take(number: u16) -> Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let reservation = UdpSocket::bind(address)?;
        TcpListener::bind(address)?;
        Ok(Self { address, _reservation: reservation })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// `127.0.0.1:PORT`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
