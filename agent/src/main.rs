//! `keyfleet-agent`

use std::{
    convert::Infallible,
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, atomic::AtomicBool},
};

use anyhow::{Context, Result};
use clap::Parser;
use keyfleet_agent::{
    Agent,
    cluster::Kubernetes,
    link::{IdentityStore, Link},
    process::ProcessOptions,
};
use keyfleet_proto::v1::JoinToken;

/// Applies what a keyfleet hub sends, keeps it that way and reports drift.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// From `keyfleet cluster add`. Ignored once it is spent
    #[arg(long, env = "KEYFLEET_JOIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    join_token: Option<String>,
    /// A file that holds the join token
    #[arg(long, env = "KEYFLEET_JOIN_TOKEN_FILE", value_name = "FILE", conflicts_with = "join_token")]
    join_token_file: Option<PathBuf>,
    /// Where to reach the hub, if not at the address in the token
    #[arg(long, env = "KEYFLEET_HUB_URL", value_name = "URL")]
    hub_url: Option<String>,
    #[command(flatten)]
    process: ProcessOptions,
}

impl Options {
    fn token(&self) -> Result<Option<JoinToken>> {
        let text = match &self.join_token_file {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("--join-token-file {}", path.display()))?,
            None => self.join_token.clone().unwrap_or_default(),
        };
        Ok((!text.trim().is_empty()).then(|| JoinToken::from_text(&text)).transpose()?)
    }
}

async fn run(options: &Options, client: kube::Client, ready: Arc<AtomicBool>) -> Result<Infallible> {
    let namespace = &options.process.namespace;
    let agent = Agent::new(&format!("agent/{namespace}"));
    let link = Link {
        agent: agent.clone(),
        keeper: Arc::new(IdentityStore::new(client.clone(), namespace)),
        token: options.token()?,
        hub_url: options.hub_url.clone(),
        ready,
    };
    let cluster = Arc::new(Kubernetes::new(client, namespace, "keyfleet-agent-kinds"));
    tokio::select! {
        never = agent.run(cluster, options.process.concurrency.into()) => Ok(never),
        failure = link.run() => failure,
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.process.run(|client, ready| run(&options, client, ready)).await
}
