//! Commands and waits that both tasks use. All resources and targets are in one namespace.

use anyhow::{Context, Result, ensure};
use keyfleet_e2e::{Cluster, Command, Fleet, eventually, eventually_eq};
use serde_json::json;

pub const APPS: &str = "apps";

/// Runs a command line with its arguments written as one line.
pub async fn keyfleet(cli: &Command, line: &str) -> Result<String> {
    cli.clone().args(line.split_whitespace()).run().await?.success()
}

pub async fn kubectl(cluster: &Cluster, line: &str) -> Result<String> {
    cluster.kubectl(&Vec::from_iter(line.split_whitespace())).await
}

pub async fn store_password(fleet: &Fleet, key: &str, password: &str) -> Result<()> {
    fleet.vault()?.put("secret", key, json!({"password": password})).await
}

pub async fn becomes(cluster: &Cluster, name: &str, password: &str) -> Result<()> {
    let description = format!("Secret {name} in {} has the password", cluster.name());
    eventually_eq(&description, password, || cluster.secret_value(APPS, name, "password")).await
}

pub async fn goes(cluster: &Cluster, name: &str) -> Result<()> {
    let description = format!("Secret {name} in {} is gone", cluster.name());
    eventually_eq(&description, false, || async { Ok(cluster.secret(APPS, name).await?.is_some()) }).await
}

/// Waits for the `Ready` condition of an ExternalSecret's latest generation to have this reason.
pub async fn settles(fleet: &Fleet, name: &str, reason: &str) -> Result<()> {
    eventually(&format!("{name} is {reason}"), || async {
        let found = fleet.management().get(APPS, &format!("kfes/{name}")).await?;
        let mut conditions = found["status"]["conditions"].as_array().into_iter().flatten();
        let ready = conditions.find(|condition| condition["type"] == "Ready").context("it has no status")?;
        let is_current = ready["observedGeneration"] == found["metadata"]["generation"];
        ensure!(is_current && ready["reason"] == reason, "its condition is {ready}");
        Ok(())
    })
    .await
}

/// Waits until `keyfleet approve` would remove exactly these targets, each written `RESOURCE in CLUSTER`.
pub async fn held(cli: &Command, targets: &[&str]) -> Result<()> {
    eventually_eq("the removals are held", targets, || async {
        let listing = cli.clone().args(["approve", "--dry-run", "-o", "json"]).run().await?.json()?;
        let listed = listing["targets"].as_array().into_iter().flatten();
        let listed = listed.map(|target| format!("{} in {}", target["resource"]["name"], target["cluster"]));
        let mut listed = Vec::from_iter(listed.map(|target| target.replace('"', "")));
        listed.sort();
        Ok(listed)
    })
    .await
}
