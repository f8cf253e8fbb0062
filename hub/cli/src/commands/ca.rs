//! `keyfleet ca`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use keyfleet_api::records::hub_keys::{FORCE_RETIRE, NAME, REFUSAL, REQUEST, RETIRE, ROTATE};
use kube::{Api, ResourceExt, api::Patch};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{management::call, output, session::Session};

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
                ask(session, if force { FORCE_RETIRE } else { RETIRE }).await?;
                output::note("Only the current CA is trusted.");
            }
        }
        Ok(())
    }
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
