//! Generated values: one for the whole fleet, and replaced only on purpose.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

const RECORDS: &str = "secrets -n keyfleet-system -l keyfleet.io/record=generated";

fn generated(kind: &str) -> Value {
    json!({"sourceRef": {"generatorRef": {"kind": kind, "name": "new"}}})
}

async fn changes_from(cluster: &Cluster, name: &str, old: &str) -> Result<String> {
    eventually("the password is replaced", || async {
        let password = cluster.secret_value(NAMESPACE, name, "password").await?;
        ensure!(password != old, "it is the same");
        Ok(password)
    })
    .await
}

#[tokio::test]
async fn a_password_outlasts_everything_but_its_interval_and_rotate() -> Result<()> {
    let fleet = Fleet::builder().vault().cluster("east", &[]).unjoined_cluster("west").start().await?;
    let (management, east, west) = (fleet.management(), fleet.cluster("east")?, fleet.cluster("west")?);
    fleet.vault_store("store").await?;
    fleet.vault()?.put("secret", "db", json!({"user": "one"})).await?;
    let entries = json!([generated("Password"), {"extract": {"key": "db"}}]);
    fleet.deliver("db", json!({"dataFrom": entries})).await?;
    assert!(message(&fleet.settles("db", "GeneratorNotFound").await?).contains("Password/new"));
    fleet.create(&[resource("Password", NAMESPACE, "new", json!({"length": 32}))]).await?;
    fleet.settles("db", "Synced").await?;
    let password = east.secret_value(NAMESPACE, "db", "password").await?;
    assert_eq!(password.len(), 32);

    // Field cases 22 and 24.
    fleet.hub().restart().await?;
    kubectl(management, "annotate kfes/db -n keyfleet-system note=edited").await?;
    fleet.create(&[resource("Password", NAMESPACE, "new", json!({"length": 12}))]).await?;
    let template = json!({"mergePolicy": "Merge", "data": {"login": "{{ .user }}"}});
    fleet
        .deliver("db", json!({"dataFrom": [entries[1], entries[0]], "target": {"template": template}}))
        .await?;
    fleet.cli("wait --all").await?;
    fleet.vault()?.put("secret", "db", json!({"user": "two"})).await?;
    fleet.cli("refresh -n keyfleet-system kfes/db --wait").await?;
    assert_eq!(east.secret_value(NAMESPACE, "db", "login").await?, "two");
    assert_eq!(east.secret_value(NAMESPACE, "db", "password").await?, password);
    let _agent =
        fleet.spawn_agent("west", west, &["--join-token", &fleet.add_cluster("west", &[]).await?])?;
    kubectl(east, "delete secret/db -n keyfleet-system").await?;
    for cluster in [east, west] {
        becomes(cluster, NAMESPACE, "db", &password).await?;
    }

    // A running hub puts a deleted record back. One that never saw it makes nothing up.
    kubectl(management, &format!("delete {RECORDS} --wait=false")).await?;
    let count =
        || async { Ok(kubectl(management, &format!("get {RECORDS} -o name")).await?.lines().count()) };
    eventually_eq("the record is back", 1, count).await?;
    fleet.settles("db", "Synced").await?;
    fleet.hub().stop().await?;
    kubectl(management, &format!("delete {RECORDS}")).await?;
    fleet.hub().start().await?;
    fleet.settles("db", "GeneratedValuesLost").await?;
    assert_eq!(east.secret_value(NAMESPACE, "db", "password").await?, password);

    fleet.cli("rotate -n keyfleet-system kfes/db --wait").await?;
    let rotated = east.secret_value(NAMESPACE, "db", "password").await?;
    assert_eq!((rotated.len(), &rotated), (12, &west.secret_value(NAMESPACE, "db", "password").await?));
    fleet.cli("rotate -n keyfleet-system kfes/db --wait").await?;
    let again = east.secret_value(NAMESPACE, "db", "password").await?;
    assert_ne!(again, rotated);
    fleet.deliver("db", json!({"dataFrom": entries, "refreshInterval": "1s"})).await?;
    changes_from(east, "db", &changes_from(east, "db", &again).await?).await?;
    kubectl(management, "delete kfes/db -n keyfleet-system").await?;
    eventually_eq("the values go with the resource", 0, count).await?;

    // Field case 23.
    let once = json!({"dataFrom": [entries[0]], "refreshPolicy": "CreatedOnce", "target": {"creationPolicy": "Orphan"}});
    fleet.deliver("once", once.clone()).await?;
    fleet.settles("once", "Synced").await?;
    let password = east.secret_value(NAMESPACE, "once", "password").await?;
    kubectl(management, "delete kfes/once -n keyfleet-system").await?;
    fleet.hub().restart().await?;
    fleet.deliver("once", once).await?;
    fleet.settles("once", "Synced").await?;
    assert_eq!(east.secret_value(NAMESPACE, "once", "password").await?, password);

    fleet.deliver("plain", json!({})).await?;
    let refusal = fleet.keyfleet(&["rotate", "-n", NAMESPACE, "kfes/plain"]).await?.failure()?;
    assert!(refusal.contains("has no generated value"), "{refusal}");

    let push = json!({
        "selector": entries[0]["sourceRef"], "updatePolicy": "IfNotExists",
        "data": [{"match": {"remoteRef": {"remoteKey": "first"}}}], "placement": {"clusterSelector": {}},
    });
    fleet.create(&[resource("PushSecret", NAMESPACE, "first", push)]).await?;
    let refusal = fleet.keyfleet(&["rotate", "-n", NAMESPACE, "kfps/first"]).await?.failure()?;
    assert!(refusal.contains("IfNotExists"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn two_hubs_that_race_deliver_one_value() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).unjoined_cluster("west").start().await?;
    let (east, west) = (fleet.cluster("east")?, fleet.cluster("west")?);
    let rival = fleet.spawn_hub("rival", &[])?;
    rival.wait_ready().await?;
    let token = fleet.add_cluster("west", &[]).await?;
    let agent = fleet.spawn_agent("west", west, &["--join-token", &token, "--hub-url", &rival.url()])?;
    agent.wait_ready().await?;

    let mut objects = vec![
        resource("UUID", NAMESPACE, "new", json!({})),
        resource("SSHKey", NAMESPACE, "new", json!({"keyType": "ed25519", "comment": "deploy"})),
    ];
    let names = Vec::from_iter((0..10).map(|number| format!("id-{number}")));
    let entries = json!({"secretStoreRef": null, "dataFrom": [generated("UUID"), generated("SSHKey")]});
    objects.extend(names.iter().map(|name| external_secret(NAMESPACE, name, entries.clone())));
    fleet.create(&objects).await?;
    let mut uuids = BTreeSet::new();
    for name in &names {
        let (one, other) = (
            eventually("east has it", || east.secret_data(NAMESPACE, name)).await?,
            eventually("west has it", || west.secret_data(NAMESPACE, name)).await?,
        );
        assert!(one == other, "{name} differs");
        uuids.insert(one["uuid"].clone());
    }
    assert_eq!(uuids.len(), names.len());
    for agent in [fleet.agent("east")?, &agent] {
        assert!(!agent.log()?.contains(r#""updated""#), "an agent saw a value that did not last");
    }
    Ok(())
}
