//! Has a release's programs store every kind of record, mark and identity, except for a hold and its tombstones.

use anyhow::{Result, ensure};
use keyfleet_e2e::upgrade::{Settings, at_rest};
use keyfleet_e2e::{Fleet, eventually, eventually_eq};
use serde_json::json;

use crate::steps::{APPS, becomes, keyfleet, kubectl, settles, store_password};

pub const LABELS: [&str; 2] = ["env=prod", "tier=web"];

/// The keys in Vault that have the password `one`, and later `two`.
const ROTATED: [&str; 5] = ["db", "pinned", "soaking", "undone", "paused"];

pub fn settings() -> Settings {
    let resources = json!([{"apiGroup": "networking.k8s.io", "resources": ["networkpolicies"]}]);
    let agent_values =
        json!({"restart": {"enabled": true}, "genericTargets": {"enabled": true, "resources": resources}});
    let mut hub_values = agent_values.clone();
    hub_values["extraArgs"] = json!([
        // Agents then renew after 20 years, which is when the hub's CA ends.
        "--agent-certificate-lifetime=350400h",
        // On a busy machine, an agent that is slow to start must not count as offline.
        "--reconnect-grace=10m",
    ]);
    Settings { hub_values, agent_values, vault_token: "throw-away".to_owned() }
}

/// Edits no spec, as a restored object always has generation 1.
pub async fn populate(fleet: &Fleet, settings: &Settings) -> Result<()> {
    let (management, east, vault) = (fleet.management(), fleet.cluster("east")?, fleet.vault()?);
    let cli = fleet.keyfleet_command();
    rotate_ca(fleet).await?;
    keyfleet(&cli, "cluster add invited --ttl 876000h").await?;

    settings.admit_to(vault).await?;
    for key in ROTATED.into_iter().chain(["plain"]) {
        store_password(fleet, key, "one").await?;
    }
    for cluster in fleet.clusters().chain([management]) {
        cluster.apply(include_str!("workloads.yaml")).await?;
    }
    let resources = include_str!("resources.yaml").replace("VAULT_URL", &vault.url());
    management.apply(&resources.replace("VAULT_TOKEN", &settings.vault_token)).await?;
    keyfleet(&cli, "wait --all --timeout 170s").await?;

    keyfleet(&cli, "rotate -n apps externalsecret/generated --wait").await?;
    keyfleet(&cli, "rollout pause -n apps externalsecret/paused").await?;
    for key in ROTATED {
        store_password(fleet, key, "two").await?;
    }
    keyfleet(&cli, "refresh -n apps externalsecret/soaking externalsecret/undone externalsecret/paused")
        .await?;
    for name in ["soaking", "undone"] {
        becomes(east, name, "two").await?;
    }
    keyfleet(&cli, "rollout undo -n apps externalsecret/undone").await?;
    settles(fleet, "undone", "Undone").await?;
    for cluster in fleet.clusters().chain([management]) {
        eventually_eq("the Deployment is rolled", 2, || async {
            Ok(cluster.get(APPS, "deployment/app").await?["metadata"]["generation"].take())
        })
        .await?;
    }

    kubectl(management, "delete kfes/left -n apps").await?;
    let tombstones = "get configmaps -n keyfleet-system -l keyfleet.io/record=tombstone -o name";
    eventually_eq("its Secrets are released", "", || kubectl(management, tombstones)).await?;
    at_rest(fleet).await
}

/// Leaves a former CA in the hub's keys and in the agents' identities.
async fn rotate_ca(fleet: &Fleet) -> Result<()> {
    keyfleet(&fleet.keyfleet_command(), "ca rotate").await?;
    eventually("every agent has a certificate from the new CA", || async {
        let listing = fleet.keyfleet_json(&["cluster", "list"]).await?;
        for cluster in fleet.clusters() {
            let mut listed = listing["clusters"].as_array().into_iter().flatten();
            let is_current =
                listed.any(|it| it["name"] == cluster.name() && it["certificateIsCurrent"] == true);
            ensure!(is_current, "{listing}");
        }
        Ok(())
    })
    .await
}
