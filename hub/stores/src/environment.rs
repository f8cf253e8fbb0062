//! What stores need from the program that uses them.

use std::{collections::BTreeMap, ffi::OsString, time::Duration};

use async_trait::async_trait;
use keyfleet_api::{
    placement::Labels,
    value::{SecretData, SecretValue},
};

use crate::Error;

/// The objects that hold credentials and certificates. `Ok(None)` means that there is no such object.
#[async_trait]
pub trait References: Send + Sync {
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error>;
    async fn config_map(&self, namespace: &str, name: &str) -> Result<Option<SecretData>, Error>;
    async fn secret_labels(&self, namespace: &str, name: &str) -> Result<Option<Labels>, Error>;
    async fn service_account_annotations(&self, namespace: &str, name: &str)
    -> Result<Option<Labels>, Error>;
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

    /// Whether the program's own identity in a cloud may go to a server that a ClusterSecretStore names.
    fn is_hub(&self) -> bool;

    /// What a `kubernetes` store without `server.url` reads from.
    fn own_api_server(&self) -> Option<ApiServer>;
}

#[derive(Clone, Debug)]
pub struct ApiServer {
    pub url: String,
    /// In DER. If there are none, the system's roots are trusted.
    pub root_certificates: Vec<Vec<u8>>,
}

/// The environment variables that move a cloud's endpoints, or give the hub an identity in it.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    pub fn of_process() -> Self {
        let text =
            |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        std::env::vars_os().filter_map(text).collect()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}
