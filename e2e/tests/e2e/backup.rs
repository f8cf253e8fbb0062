//! Loses the management cluster, and restores it into a new one with the commands of the manual.

use std::path::Path;

use anyhow::{Context, Result};
use keyfleet_e2e::{Chart, Cluster, Command, Fleet, NAMESPACE, Tool, eventually_eq};
use serde_json::json;

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/operating.md");

/// Runs the part of the manual's script that starts with this comment.
async fn follow(fleet: &Fleet, cluster: &Cluster, comment: &str) -> Result<String> {
    let (_, rest) = MANUAL.split_once(comment).with_context(|| format!("the manual lacks {comment}"))?;
    let script: Vec<_> = rest.lines().skip(1).take_while(|line| !["", "```"].contains(line)).collect();
    let kubectl = Tool::Kubectl.path().await?;
    let shell = Command::new(fleet.dir(), "/bin/sh").env("KUBECONFIG", cluster.kubeconfig());
    let shell =
        shell.env("PATH", kubectl.parent().unwrap_or(Path::new("/"))).env("BACKUP", fleet.dir().path());
    shell.args(["-ec", &format!("cd \"$BACKUP\"\n{}", script.join("\n"))]).run().await?.success()
}

#[tokio::test]
async fn a_restored_hub_carries_on_without_a_write_or_a_new_join() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).bare_cluster("new").start().await?;
    let (old, new, east) = (fleet.management(), fleet.cluster("new")?, fleet.cluster("east")?);
    let generated = json!({"sourceRef": {"generatorRef": {"kind": "Password", "name": "password"}}});
    fleet
        .create(&[fake_store(NAMESPACE, "one"), resource("Password", NAMESPACE, "password", json!({}))])
        .await?;
    fleet.deliver("generated", json!({"dataFrom": [generated]})).await?;
    fleet.deliver("pinned", json!({"refreshPolicy": "CreatedOnce"})).await?;
    fleet.deliver("deleted", json!({})).await?;
    fleet.deliver("db", json!({})).await?;
    fleet.cli("wait --all").await?;
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, NAMESPACE, "db", "two").await?;
    fleet.agent("east")?.stop().await?;
    kubectl(old, "delete kfes/deleted -n keyfleet-system").await?;

    follow(&fleet, old, "# Back up").await?;
    fleet.hub().kill().await?;
    old.stop().await?;
    let before = east.writes("", "secrets", "").await?;

    follow(&fleet, new, "# Restore the hub's state").await?;
    Chart::Hub.install(new, &json!({})).await?;
    let hub = fleet.deploy_hub_in("restored", new).await?;
    hub.wait_ready().await?;
    let agent = fleet.agent("east")?;
    agent.process().start()?;
    logs(agent, "the hub refused").await?;
    follow(&fleet, new, "# Restore the resources").await?;
    let cli = fleet.keyfleet_command().env("KUBECONFIG", new.kubeconfig());
    cli.args(["wait", "--all"]).run().await?.success()?;

    // The one write is the removal that was due before the backup.
    goes(east, NAMESPACE, "deleted").await?;
    eventually_eq("the removal is counted", before + 1, || east.writes("", "secrets", "")).await?;
    apply(new, &[fake_store(NAMESPACE, "three")]).await?;
    becomes(east, NAMESPACE, "db", "three").await?;
    becomes(east, NAMESPACE, "pinned", "one").await
}
