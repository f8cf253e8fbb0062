//! The flags that all commands share, and the connections that follow from them.

use std::path::PathBuf;

use anyhow::Result;
use keyfleet_api::DEFAULT_NAMESPACE;
use tokio::sync::OnceCell;

use crate::{
    management::Management,
    names::{self, AccountName},
};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The namespace of the resources
    #[arg(short, long, global = true, value_parser = names::namespace)]
    pub namespace: Option<String>,
    /// The management cluster's kubeconfig [default: as for kubectl]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The namespace in which the hub runs
    #[arg(long, global = true, value_name = "NAMESPACE", default_value = DEFAULT_NAMESPACE)]
    #[arg(value_parser = names::namespace)]
    pub hub_namespace: String,
    /// Where the Fleet API is served [default: as the hub publishes]
    #[arg(long, global = true, value_name = "URL")]
    pub hub_url: Option<String>,
    /// The hub's CA certificate, in PEM [default: as the hub publishes]
    #[arg(long, global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// A bearer token for the Fleet API, in place of a minted one
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// Whose Fleet API token to mint; its rights apply [default: keyfleet-viewer; for notify, keyfleet-notifier]
    #[arg(long, global = true, value_name = "[NAMESPACE/]NAME", conflicts_with = "token")]
    pub service_account: Option<AccountName>,
}

pub struct Session {
    pub options: Options,
    management: OnceCell<Management>,
}

impl Session {
    pub fn new(options: Options) -> Self {
        Self { options, management: OnceCell::new() }
    }

    /// For another cluster of the same kubeconfig.
    pub fn with_context(&self, context: &str) -> Self {
        Self::new(Options { context: Some(context.to_owned()), ..self.options.clone() })
    }

    /// Loaded on first use, as some commands need no kubeconfig.
    pub async fn management(&self) -> Result<&Management> {
        self.management.get_or_try_init(|| Management::load(&self.options)).await
    }

    /// The namespace of a resource that is given by name.
    pub async fn namespace(&self) -> Result<&str> {
        match &self.options.namespace {
            Some(namespace) => Ok(namespace),
            None => Ok(self.management().await?.client.default_namespace()),
        }
    }
}
