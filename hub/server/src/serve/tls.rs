//! Accepts TLS connections, with or without a client certificate.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use futures::Stream;
use keyfleet_agent::process::crypto_provider;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_stream::wrappers::ReceiverStream;
use url::Url;

use crate::authority::Authority;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(20);
/// Accepting fails at once for as long as the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub fn acceptor(authority: &Authority, urls: &[Url]) -> Result<TlsAcceptor> {
    let provider = Arc::new(crypto_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.ca_pem.as_bytes())?)?;
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let hosts = urls.iter().filter_map(Url::host_str).map(|host| host.trim_matches(['[', ']']).to_owned());
    let (certificate, key) = authority.server_identity(hosts.collect())?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(verifier.allow_unauthenticated().build()?)
        .with_single_cert(vec![certificate], key)?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    // A resumed session would skip the check of the certificate's dates.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

/// Handshakes run side by side, so that a slow peer delays no other.
pub fn connections(
    listener: TcpListener,
    acceptor: TlsAcceptor,
) -> impl Stream<Item = Result<TlsStream<TcpStream>, Infallible>> {
    let (sender, receiver) = mpsc::channel(64);
    tokio::spawn(async move {
        while !sender.is_closed() {
            let (socket, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    tracing::warn!(%error, "a connection was not accepted");
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            socket.set_nodelay(true).ok();
            let (handshake, sender) = (timeout(HANDSHAKE_DEADLINE, acceptor.accept(socket)), sender.clone());
            tokio::spawn(async move {
                match handshake.await.map_err(Into::into).flatten() {
                    Ok(stream) => drop(sender.send(Ok(stream)).await),
                    Err(error) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
                }
            });
        }
    });
    ReceiverStream::new(receiver)
}
