//! Opens what a release stored with the programs of this checkout.
//!
//! `keyfleet-release record` made the data, from the resources in `src/bin/keyfleet-release`.

use std::path::Path;

use anyhow::{Result, ensure};
use keyfleet_e2e::upgrade::{Recording, Snapshot, at_rest};
use keyfleet_e2e::{Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::json;

use crate::support::*;

const APPS: &str = "apps";

/// The hold and the resource that waits for it are not at rest: a newer hub may describe them in its own way.
const OF_THE_HOLD: [&str; 5] = [
    "ConfigMap keyfleet-system/keyfleet-removal-hold",
    "of ConfigMap keyfleet-removal-hold",
    "ExternalSecret apps/web",
    "of ExternalSecret web",
    "requests for externalsecrets/status",
];

#[tokio::test]
async fn what_9526c2d_stored_opens_without_a_write_and_carries_on() -> Result<()> {
    opens("9526c2d").await
}

async fn opens(release: &str) -> Result<()> {
    let recording =
        Recording::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/releases").join(release))?;
    let fleet = recording.restore().await?;
    let before = Snapshot::take(&fleet).await?;

    let hub = fleet.redeploy_hub("current").await?;
    hub.wait_ready().await?;
    let agent = fleet.deploy_agent("east", fleet.cluster("east")?, NAMESPACE).await?;
    agent.wait_ready().await?;
    recording.overview.is_shown_by(&fleet.keyfleet_command()).await?;
    at_rest(&fleet).await?;

    // A second join would show as a write to the enrolment and to the agent's identity.
    let mut writes = Snapshot::take(&fleet).await?.writes_since(&before);
    writes.retain(|write| !OF_THE_HOLD.iter().any(|name| write.ends_with(name)));
    assert_eq!(writes, [""; 0]);
    assert_eq!(fleet.vault()?.get("secret/metadata/pushed").await?["data"]["current_version"], 1);

    the_hold_lasts_until_it_is_approved(&fleet).await?;
    the_rollouts_carry_on(&fleet).await?;
    the_ledgers_still_count(&fleet).await?;
    // Vault has had another value for these since before the recording.
    for name in ["created-once", "on-change", "interval-zero"] {
        assert_eq!(fleet.cluster("east")?.secret_value(APPS, name, "password").await?, "one", "{name}");
    }
    Ok(())
}

async fn the_hold_lasts_until_it_is_approved(fleet: &Fleet) -> Result<()> {
    let east = fleet.cluster("east")?;
    let held = || async {
        let listing = fleet.cli_json("approve --dry-run").await?;
        let targets = listing["targets"].as_array().into_iter().flatten();
        let mut names = Vec::from_iter(targets.filter_map(|target| target["resource"]["name"].as_str()));
        names.sort();
        Ok(names.join(" "))
    };
    eventually_eq("the hold lists what it holds", "deleted put-back web", held).await?;

    // One was deleted under the hold, and the other earlier with `onRemoval: Keep`.
    for name in ["put-back", "left"] {
        let password = east.secret_value(APPS, name, "password").await?;
        let spec = json!({
            "refreshInterval": "0",
            "dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "password"}}}],
            "placement": {"clusters": ["east"]},
        });
        fleet.create(&[resource("ExternalSecret", APPS, name, spec)]).await?;
        reason(fleet.management(), APPS, &format!("kfes/{name}"), "Synced").await?;
        assert_eq!(east.secret_value(APPS, name, "password").await?, password, "{name}");
    }

    eventually_eq("the hold still has the others", "deleted web", held).await?;
    assert_eq!(fleet.cli_json("approve --yes").await?["approved"], true);
    for name in ["deleted", "web"] {
        goes(east, APPS, name).await?;
    }
    assert!(east.secret(APPS, "put-back").await?.is_some());
    assert!(fleet.cli_json("approve --dry-run").await?["hold"].is_null());
    Ok(())
}

async fn the_rollouts_carry_on(fleet: &Fleet) -> Result<()> {
    let (local, east) = (fleet.management(), fleet.cluster("east")?);
    let passwords = async |name| {
        anyhow::Ok([
            east.secret_value(APPS, name, "password").await?,
            local.secret_value(APPS, name, "password").await?,
        ])
    };
    let reaches = async |name: &str, phase: &str| {
        eventually(&format!("revision 2 of {name} is {phase}"), || async {
            let status = fleet.cli_json(&format!("rollout status -n apps externalsecret/{name}")).await?;
            let rollout = &status["rollouts"][0];
            ensure!(
                rollout["phase"] == format!("ROLLOUT_PHASE_{phase}") && rollout["revision"] == 2,
                "{rollout}"
            );
            Ok(())
        })
        .await
    };

    // Only the record still has the value of the second wave.
    kubectl(local, "delete secret/soaking -n apps").await?;
    becomes(local, APPS, "soaking", "one").await?;
    assert_eq!(passwords("soaking").await?, ["two", "one"]);
    let shorter = r#"[{"op":"replace","path":"/spec/rollout/waves/0/soak","value":"1s"}]"#;
    kubectl(local, &format!("patch kfes/soaking -n apps --type=json -p {shorter}")).await?;
    reaches("soaking", "COMPLETE").await?;
    assert_eq!(passwords("soaking").await?, ["two", "two"]);

    fleet.cli("rollout resume -n apps externalsecret/paused").await?;
    eventually_eq("the first wave starts", ["two", "one"], || passwords("paused")).await?;

    fleet.cli("refresh -n apps externalsecret/undone --wait").await?;
    reaches("undone", "UNDONE").await?;
    assert_eq!(passwords("undone").await?, ["one", "one"]);
    Ok(())
}

async fn the_ledgers_still_count(fleet: &Fleet) -> Result<()> {
    let (management, vault) = (fleet.management(), fleet.vault()?);
    kubectl(management, "delete kfps/push -n apps --timeout=80s").await?;
    let keys = vault.get("secret/metadata?list=true").await?["data"]["keys"].take();
    assert_eq!(
        keys,
        json!(["db", "paused", "pinned", "plain", "soaking", "undone"]),
        "`pushed` is taken back"
    );

    // A restored Deployment has generation 1. This change is the first that rolls it.
    vault.put("secret", "db", json!({"password": "three"})).await?;
    let clusters = [management, fleet.cluster("east")?];
    for cluster in clusters {
        becomes(cluster, APPS, "db", "three").await?;
    }
    fleet.cli("wait -n apps externalsecret/db").await?;
    for cluster in clusters {
        let deployment = cluster.get(APPS, "deployment/app").await?;
        assert_eq!(deployment["metadata"]["generation"], 2, "in {}", cluster.name());
        let annotations = &deployment["spec"]["template"]["metadata"]["annotations"];
        assert_eq!(annotations.as_object().map(|all| all.len()), Some(1), "the recorded one is replaced");
    }
    Ok(())
}
