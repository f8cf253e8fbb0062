//! `keyfleet cluster remove --with-objects`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use keyfleet_api::cluster::EMPTY_ANNOTATION;
use keyfleet_proto::{Reason, v1::Filter};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{annotate, clusters, unknown};
use crate::{
    fleet::{Fleet, UNLIMITED},
    management::optional,
    output::{self, confirm, count, targets},
    session::Session,
};

const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// First remove the objects that were delivered to it. Its agent must be connected
    #[arg(long)]
    with_objects: bool,
    /// Don't ask for confirmation of that
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    /// Whether the objects were removed. The agent is cut off only after that, as it is the one to do it.
    pub async fn run(&self, session: &Session, name: &str) -> Result<bool> {
        if !self.with_objects {
            return Ok(false);
        }
        let (mut fleet, management) = (Fleet::new(session), session.management().await?);
        let filter = Filter { cluster: name.to_owned(), ..Filter::default() };
        let cluster = fleet.clusters().await?.into_iter().find(|cluster| cluster.name == name);
        let cluster = cluster.with_context(|| unknown(name))?;
        ensure!(
            cluster.connected && !cluster.paused,
            "cluster {name} is {}, so its objects can't be removed; without --with-objects they stay",
            if cluster.connected { "paused" } else { "not connected" }
        );
        let held = fleet.targets(&filter, &[], UNLIMITED).await?;
        let invalid =
            Vec::from_iter(held.iter().filter(|target| target.reason == Reason::InvalidSpec).cloned());
        if !invalid.is_empty() {
            output::note(targets::render([].iter(), &invalid, Timestamp::now()));
            bail!(
                "nothing was removed: mend or delete these resources first, as the hub can't tell whether their objects may go"
            );
        }
        if !self.yes {
            output::note(targets::render([].iter(), &held, Timestamp::now()));
            let question =
                format!("Remove the objects of {} from cluster {name}?", count(held.len(), "resource"));
            confirm(&question, "remove them", "nothing was removed").await?;
        }
        let object =
            optional(clusters(management).get_metadata(name)).await?.with_context(|| unknown(name))?;
        annotate(management, name, &json!({EMPTY_ANNOTATION: object.metadata.uid})).await?;

        let deadline = Instant::now() + PATIENCE;
        loop {
            let left = fleet.targets(&filter, &[], targets::SHOWN).await?;
            // A hub that has just taken over lists no target until the agent has told it of them.
            if left.is_empty() && fleet.clusters().await?.iter().any(|it| it.name == name && it.connected) {
                return Ok(true);
            }
            if Instant::now() >= deadline {
                output::note(targets::render([].iter(), &left, Timestamp::now()));
                bail!(
                    "cluster {name} still has objects after {PATIENCE:?}, and is not removed; repeat the command, or \
                     have the objects delivered again with `kubectl annotate kfcluster {name} {EMPTY_ANNOTATION}-`"
                );
            }
            sleep(POLL).await;
        }
    }
}
