//! What stores need from the program that uses them.

use std::time::Duration;

use async_trait::async_trait;
use keyfleet_api::value::{SecretData, SecretValue};

use crate::Error;

/// The objects that hold credentials and certificates. `Ok(None)` means that there is no such object.
#[async_trait]
pub trait References: Send + Sync {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error>;
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error>;
}

/// Identities in the cluster that the hub runs in.
#[async_trait]
pub trait Tokens: Send + Sync {
    async fn service_account_token(
        &self,
        namespace: &str,
        name: &str,
        audiences: &[String],
        lifetime: Duration,
    ) -> Result<SecretValue, Error>;

    /// The hub's own identity. Only a ClusterSecretStore asks for it.
    async fn own_token(&self) -> Result<SecretValue, Error>;

    /// What a `kubernetes` store without `server.url` reads from.
    fn own_api_server(&self) -> Option<ApiServer>;
}

#[derive(Clone, Debug)]
pub struct ApiServer {
    pub url: String,
    /// In DER. If there are none, the system's roots are trusted.
    pub root_certificates: Vec<Vec<u8>>,
}
