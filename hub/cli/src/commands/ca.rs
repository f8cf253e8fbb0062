//! `keyfleet ca`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Secret;
use keyfleet_api::records::hub_keys::{NAME, REFUSAL, REQUEST, RETIRE, ROTATE};
use keyfleet_proto::MAX_LISTED;
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    fleet::Fleet,
    management::call,
    output::{self, count},
    session::Session,
};

/// Outlasts a change of leader.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a new CA. Agents move to it as they connect
    Rotate,
    /// Stop trusting former CAs, once every agent has moved
    Retire {
        /// Go ahead although some agents have not moved. Those must join again
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Rotate => {
                ask(session, ROTATE).await?;
                output::note("The CA is new. `keyfleet ca retire` ends trust in the former one.");
            }
            Self::Retire { force } => {
                if !force {
                    ensure_all_moved(session).await?;
                }
                ask(session, RETIRE).await?;
                output::note("Only the current CA is trusted.");
            }
        }
        Ok(())
    }
}

async fn ensure_all_moved(session: &Session) -> Result<()> {
    let clusters = Fleet::new(session).clusters().await?;
    let behind = clusters.iter().filter(|cluster| cluster.joined && !cluster.certificate_is_current);
    let names: Vec<_> = behind.map(|cluster| cluster.name.as_str()).collect();
    ensure!(
        names.is_empty(),
        "{} may still rely on a former CA ({}); wait for the agents to connect, or pass --force",
        count(names.len(), "cluster"),
        names[..names.len().min(MAX_LISTED)].join(", "),
    );
    Ok(())
}

/// The hub changes the keys, so only their metadata comes here.
async fn ask(session: &Session, request: &str) -> Result<()> {
    let secrets: Api<Secret> = session.management().await?.in_hub_namespace();
    let annotate = async |value: Option<&str>| {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {REQUEST: value}}}));
        let patched = call(secrets.patch_metadata(NAME, &Default::default(), &patch)).await;
        patched.with_context(|| format!("annotating Secret {NAME}"))
    };
    let mut keys = annotate(Some(request)).await?;
    let answered = async {
        while keys.annotations().contains_key(REQUEST) {
            sleep(POLL).await;
            keys = call(secrets.get_metadata(NAME)).await?;
        }
        anyhow::Ok(())
    };
    let Ok(outcome) = timeout(PATIENCE, answered).await else {
        annotate(None).await?;
        bail!("no hub answered within {PATIENCE:?}, so the request was withdrawn");
    };
    outcome?;
    keys.annotations().get(REFUSAL).map_or(Ok(()), |refusal| bail!("the hub refused: {refusal}"))
}
