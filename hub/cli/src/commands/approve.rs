//! `keyfleet approve`

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_api::records::Hold;
use keyfleet_proto::v1::{Filter, RemovalHold, Resource, State, Target};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    fleet::{Fleet, UNLIMITED},
    names,
    output::{
        self, Format, FormatFlag, Report, confirm, count, json,
        table::table,
        targets::{self, straggling},
    },
    session::Session,
};

/// How long the hub may take to act on an approval.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(200);
const OUTDATED: &str = "more was lost meanwhile, so removals are still held; run `keyfleet approve` again";

#[derive(clap::Args)]
pub struct Args {
    /// List what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: FormatFlag,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let mut fleet = Fleet::new(session);
    let mut held = Held::read(&mut fleet).await?;
    let Some(id) = held.hold.as_ref().map(|hold| hold.id.clone()).filter(|_| !args.dry_run) else {
        return held.print(args.output.format);
    };
    if !args.yes {
        output::note(held.text(Timestamp::now()));
        confirm("End the hold, and remove what is listed?", "approve", "nothing was approved").await?;
    }
    let approve = |stored: Option<&ConfigMap>| {
        let missing =
            || format!("the hub has not stored ConfigMap {}; try again, or see its log", Hold::CONFIG_MAP);
        let mut record = stored.cloned().with_context(missing)?;
        record.data.get_or_insert_default().insert(Hold::APPROVED.to_owned(), id.clone());
        Ok(record)
    };
    session.management().await?.revise_record(Hold::CONFIG_MAP, approve).await?;
    await_release(&mut fleet, &id).await?;
    held.approved = true;
    if args.yes || args.output.format == Format::Json {
        return held.print(args.output.format);
    }
    output::print(APPROVED)
}

async fn await_release(fleet: &mut Fleet<'_>, id: &str) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let summary = fleet.summary(&Filter::default()).await;
        let Some(hold) =
            summary.context("the approval is stored, but the hub has not confirmed it")?.removal_hold
        else {
            return Ok(());
        };
        ensure!(hold.id == id, OUTDATED);
        if Instant::now() >= deadline {
            bail!("the approval is stored, but the hub has not acted on it within {PATIENCE:?}");
        }
        sleep(POLL).await;
    }
}

const APPROVED: &str = "Approved. `keyfleet status` lists the targets until they are gone.";

#[derive(Default)]
struct Held {
    hold: Option<RemovalHold>,
    targets: Vec<Target>,
    /// The PushSecrets that would delete from stores.
    resources: Vec<Resource>,
    approved: bool,
}

impl Held {
    /// The hold is read first, so that the lists are no older than its id.
    async fn read(fleet: &mut Fleet<'_>) -> Result<Self> {
        let all = Filter::default();
        let Some(hold) = fleet.summary(&all).await?.removal_hold else { return Ok(Self::default()) };
        let states = [straggling(), vec![State::RemovalHeld]].concat();
        let mut targets = fleet.targets(&all, &states, UNLIMITED).await?;
        targets.retain(|target| target.state() == State::RemovalHeld || !target.held_objects.is_empty());
        let mut resources = fleet.resources(&all).await?;
        resources.retain(|resource| resource.withdrawal_held);
        Ok(Self { hold: Some(hold), targets, resources, approved: false })
    }

    fn rows(&self) -> impl Iterator<Item = [String; 4]> {
        let in_clusters = self.targets.iter().map(|target| {
            let objects = match target.held_objects.as_slice() {
                [] => "any that it has there".to_owned(),
                objects => targets::list_objects(objects),
            };
            (&target.resource, target.cluster.clone(), objects)
        });
        let in_stores = self.resources.iter();
        let in_stores = in_stores
            .map(|resource| (&resource.resource, String::new(), "what it pushed to stores".to_owned()));
        in_clusters.chain(in_stores).map(|(name, cluster, objects)| {
            let name = name.clone().unwrap_or_default();
            [name.namespace.clone(), names::short(&name), cluster, objects]
        })
    }
}

impl Report for Held {
    fn text(&self, now: Timestamp) -> String {
        let Some(hold) = &self.hold else { return "No removal is held.".to_owned() };
        let mut sections = Vec::from_iter((!self.approved).then(|| targets::describe_hold(hold, now)));
        if self.targets.is_empty() && self.resources.is_empty() {
            sections.push("Nothing is waiting to be removed.".to_owned());
        } else {
            let owners = self.targets.iter().map(|target| &target.resource);
            let owners: BTreeSet<_> = owners.chain(self.resources.iter().map(|it| &it.resource)).collect();
            let clusters: BTreeSet<_> = self.targets.iter().map(|target| &target.cluster).collect();
            sections.push(table(["NAMESPACE", "RESOURCE", "CLUSTER", "OBJECTS"], self.rows()));
            let (owners, clusters) = (count(owners.len(), "resource"), count(clusters.len(), "cluster"));
            sections.push(format!("In all: {owners}, {clusters}."));
        }
        sections.extend(self.approved.then(|| APPROVED.to_owned()));
        sections.join("\n\n")
    }

    fn json(&self) -> Result<Value> {
        Ok(json!({
            "approved": self.approved,
            "hold": self.hold.as_ref().map(json::message).transpose()?,
            "resources": json::list(&self.resources)?,
            "targets": json::list(&self.targets)?,
        }))
    }
}

#[cfg(test)]
mod tests {
    use keyfleet_proto::v1::{ObjectRef, ResourceRef};

    use super::*;

    #[test]
    fn all_that_would_go_is_listed_under_the_cause() {
        let name = |kind| Some(ResourceRef::new(kind, "apps", "db"));
        let object = ObjectRef {
            kind: "Secret".into(),
            namespace: "apps".into(),
            name: "db".into(),
            ..Default::default()
        };
        let target = |cluster: &str, held_objects| Target {
            resource: name("ExternalSecret"),
            cluster: cluster.into(),
            held_objects,
            ..Default::default()
        };
        let since = Some(prost_types::Timestamp { seconds: -180, nanos: 0 });
        let (reason, message) = ("RemovalHeld".into(), "much was lost".into());
        let held = Held {
            hold: Some(RemovalHold { id: "a".into(), reason, message, since, ..Default::default() }),
            targets: vec![target("eu", vec![object]), target("us", vec![])],
            resources: vec![Resource { resource: name("PushSecret"), ..Default::default() }],
            approved: false,
        };
        let expected = "\
RemovalHeld (3m ago): much was lost.

NAMESPACE   RESOURCE            CLUSTER   OBJECTS
apps        externalsecret/db   eu        Secret apps/db
apps        externalsecret/db   us        any that it has there
apps        pushsecret/db       -         what it pushed to stores

In all: 2 resources, 2 clusters.";
        assert_eq!(held.text(Timestamp::UNIX_EPOCH), expected);
    }
}
