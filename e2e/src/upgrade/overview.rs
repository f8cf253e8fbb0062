//! What the command line shows of a fleet, without the wording and the times that a newer hub may give otherwise.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Command, Fleet, eventually};

/// Longer than an agent waits before it rolls a workload, and than the hub waits before a removal or a status.
const REFRESHES: usize = 8;

/// Such as `"target ExternalSecret/db in east": "STATE_SYNCED"`.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct Overview(BTreeMap<String, String>);

impl Overview {
    pub async fn read(cli: &Command) -> Result<Self> {
        let ask = async |words: &[&str]| cli.clone().args(words).args(["-o", "json"]).run().await?.json();
        let (status, rollouts) = (ask(&["status", "--all"]).await?, ask(&["rollout", "status"]).await?);
        let mut shown = BTreeMap::new();
        let resource = |item| words(item, &["/resource/kind", "/resource/name"]).replace(' ', "/");
        for item in items(&status["resources"]) {
            shown.insert(format!("resource {}", resource(item)), words(item, &["/reason", "/revision"]));
        }
        for item in items(&status["targets"]) {
            let name = format!("target {} in {}", resource(item), words(item, &["/cluster"]));
            shown.insert(name, words(item, &["/state"]));
        }
        for item in items(&rollouts["rollouts"]) {
            let fields = ["/phase", "/revision", "/stableRevision", "/undoRevision", "/soakEnd"];
            shown.insert(format!("rollout {}", resource(item)), words(item, &fields));
        }
        Ok(Self(shown))
    }

    /// Waits until the command line shows the same.
    pub async fn is_shown_by(&self, cli: &Command) -> Result<()> {
        eventually("the command line shows what it showed before", || async {
            let Self(found) = Self::read(cli).await?;
            let names = self.0.keys().chain(found.keys().filter(|name| !self.0.contains_key(*name)));
            let differences = names
                .filter(|name| self.0.get(*name) != found.get(*name))
                .map(|name| format!("{name} was {:?}, and is {:?}", self.0.get(name), found.get(name)));
            let differences = Vec::from_iter(differences);
            ensure!(differences.is_empty(), "{}", differences.join("\n"));
            Ok(())
        })
        .await
    }
}

/// Returns once any write that was due has gone out. Its clock is ExternalSecret `db`, which is read every second.
pub async fn at_rest(fleet: &Fleet) -> Result<()> {
    let reads = || fleet.vault()?.reads("secret/data/db");
    let enough = reads()? + REFRESHES;
    eventually("the hub keeps refreshing", || async {
        let count = reads()?;
        ensure!(count >= enough, "Vault has served secret/db {count} times, of {enough}");
        Ok(())
    })
    .await
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(item: &Value, pointers: &[&str]) -> String {
    let values = pointers.iter().filter_map(|pointer| item.pointer(pointer)).filter(|value| !value.is_null());
    Vec::from_iter(values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        .join(" ")
}
