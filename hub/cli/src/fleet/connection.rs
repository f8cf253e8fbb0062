//! Where the Fleet API is, and the token that opens it.

use std::{fs, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures::TryFutureExt;
use hyper_util::rt::TokioIo;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use keyfleet_api::TOKEN_AUDIENCE;
use keyfleet_proto::HUB_SERVER_NAME;
use kube::{Api, api::PostParams};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use super::route::Route;
use crate::{error::root_cause, management::optional, names::AccountName, session::Session};

/// The shortest that Kubernetes grants.
const TOKEN_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Lets a quiet `--watch` notice a hub that has vanished.
const PING_INTERVAL: Duration = Duration::from_secs(20);

pub struct Connection {
    pub url: String,
    pub channel: Channel,
}

impl Connection {
    pub async fn open(session: &Session) -> Result<Self> {
        let read = |path| fs::read_to_string(path).with_context(|| format!("reading --ca-file {path:?}"));
        let ca = session.options.ca_file.as_ref().map(read).transpose()?;
        let (url, ca) = match (session.options.hub_url.clone(), ca) {
            (Some(url), Some(ca)) => (url, ca),
            (url, ca) => {
                let published = session.management().await?.hub_info().await?;
                (url.unwrap_or(published.fleet_url), ca.unwrap_or(published.ca_pem))
            }
        };
        let endpoint = endpoint(&url, &ca)?;
        if session.options.hub_url.is_some() {
            return Ok(Self { channel: endpoint.connect_lazy(), url });
        }
        let route = Route::new(session.management().await?);
        let connector = tower::service_fn(move |url| route.clone().open(url).map_ok(TokioIo::new));
        Ok(Self { channel: endpoint.connect_with_connector_lazy(connector), url })
    }
}

fn endpoint(url: &str, ca_pem: &str) -> Result<Endpoint> {
    // Under any other scheme tonic would leave TLS out, and send the token in the clear.
    let endpoint = Endpoint::from_shared(url.to_owned())
        .ok()
        .filter(|endpoint| endpoint.uri().scheme_str() == Some("https"))
        .with_context(|| format!("the hub's URL must look like https://HOST:PORT, not {url:?}"))?;
    ensure!(CertificateDer::from_pem_slice(ca_pem.as_bytes()).is_ok(), "the hub's CA is no PEM certificate");
    let tls =
        ClientTlsConfig::new().domain_name(HUB_SERVER_NAME).ca_certificate(Certificate::from_pem(ca_pem));
    let endpoint = endpoint.connect_timeout(CONNECT_TIMEOUT).http2_keep_alive_interval(PING_INTERVAL);
    endpoint.tls_config(tls).map_err(|error| anyhow!("can't use the hub's CA: {}", root_cause(&error)))
}

pub struct Credentials {
    usual_account: &'static str,
    /// With the time of minting by the wall clock, which runs on while a laptop sleeps.
    minted: Option<(AsciiMetadataValue, Timestamp)>,
}

impl Credentials {
    pub fn new(usual_account: &'static str) -> Self {
        Self { usual_account, minted: None }
    }

    /// The value of `authorization`. A minted token is replaced at half life.
    pub async fn header(&mut self, session: &Session) -> Result<AsciiMetadataValue> {
        if let Some(token) = &session.options.token {
            return bearer(token);
        }
        let now = Timestamp::now();
        match &self.minted {
            Some((header, minted)) if now.duration_since(*minted) < TOKEN_LIFETIME / 2 => Ok(header.clone()),
            _ => Ok(self.minted.insert((bearer(&mint(session, self.usual_account).await?)?, now)).0.clone()),
        }
    }
}

fn bearer(token: &str) -> Result<AsciiMetadataValue> {
    let mut header: AsciiMetadataValue =
        format!("Bearer {}", token.trim()).parse().context("the token has characters that no token has")?;
    header.set_sensitive(true);
    Ok(header)
}

async fn mint(session: &Session, usual_account: &str) -> Result<String> {
    let management = session.management().await?;
    let usual = AccountName { namespace: None, name: usual_account.to_owned() };
    let account = session.options.service_account.as_ref().unwrap_or(&usual);
    let namespace = account.namespace.as_ref().unwrap_or(&management.hub_namespace);
    let spec = TokenRequestSpec {
        audiences: vec![TOKEN_AUDIENCE.to_owned()],
        expiration_seconds: Some(TOKEN_LIFETIME.as_secs()),
        bound_object_ref: None,
    };
    let request = TokenRequest { spec, ..Default::default() };
    let accounts = Api::<ServiceAccount>::namespaced(management.client.clone(), namespace);
    optional(accounts.create_token_request(&account.name, &PostParams::default(), &request))
        .await
        .and_then(|reply| reply.context("it does not exist"))
        .and_then(|reply| Ok(reply.status.context("the API server sent none")?.token))
        .with_context(|| {
            format!(
                "can't get a token for ServiceAccount {namespace}/{} (--service-account or --token picks another)",
                account.name
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_without_tls_is_refused() {
        for url in ["http://127.0.0.1:1", "127.0.0.1:1", "unix:///hub", ""] {
            assert!(endpoint(url, "").unwrap_err().to_string().contains("https://HOST:PORT"), "{url}");
        }
    }

    #[test]
    fn a_token_is_trimmed_and_never_quoted() {
        assert_eq!(bearer("abc\r\n").unwrap(), "Bearer abc");
        assert!(!format!("{:#}", bearer("hunter2\nx-other: 1").unwrap_err()).contains("hunter2"));
    }
}
