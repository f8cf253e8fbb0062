//! Changes that others make to a delivered object.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually, eventually_eq};
use kube::Api;
use serde_json::{Value, json};

use crate::support::*;

async fn tamper(cluster: &Cluster, name: &str, patch: Value) -> Result<()> {
    let line = format!("patch secret/{name} -n {NAMESPACE} --type=merge --field-manager=vandal -p {patch}");
    kubectl(cluster, &line).await.map(drop)
}

/// The drift of a resource, oldest repair first, once there are this many entries.
async fn drift(fleet: &Fleet, name: &str, count: usize) -> Result<Vec<Value>> {
    eventually("the hub has heard of the drift", || async {
        let listed = fleet.cli_json(&format!("drift -n {NAMESPACE} kfes/{name}")).await?;
        let entries = listed["drift"].as_array().filter(|entries| entries.len() == count);
        let mut entries: Vec<_> =
            entries.with_context(|| listed.to_string())?.iter().map(|entry| entry["drift"].clone()).collect();
        entries.sort_by_key(|entry| entry["repairTime"].as_str()?.parse::<jiff::Timestamp>().ok());
        Ok(entries)
    })
    .await
}

#[tokio::test]
async fn drift_is_repaired_with_the_hub_away_and_reported_when_it_returns() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let east = fleet.cluster("east")?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", json!({})).await?;
    fleet.settles("db", "Synced").await?;
    fleet.hub().kill().await?;

    tamper(east, "db", json!({"stringData": {"password": "hunter2"}})).await?;
    becomes(east, NAMESPACE, "db", "one").await?;
    tamper(
        east,
        "db",
        json!({"stringData": {"extra": "hunter2"}, "metadata": {"labels": {"theirs": "stays"}}}),
    )
    .await?;
    eventually_eq("the added key goes", 1, || async { Ok(east.secret_data(NAMESPACE, "db").await?.len()) })
        .await?;
    tamper(east, "db", json!({"metadata": {"labels": {"keyfleet.io/managed": null}, "annotations": null}}))
        .await?;
    let labels = || async { Ok(east.get(NAMESPACE, "secret/db").await?["metadata"]["labels"].clone()) };
    eventually_eq("the label is back", json!({"keyfleet.io/managed": "true", "theirs": "stays"}), labels)
        .await?;
    kubectl(east, "delete secret/db -n keyfleet-system --wait=false").await?;
    becomes(east, NAMESPACE, "db", "one").await?;
    tamper(east, "db", json!({"stringData": {"password": "hunter2"}, "immutable": true})).await?;
    becomes(east, NAMESPACE, "db", "one").await?;

    fleet.hub().start().await?;
    let repairs = drift(&fleet, "db", 5).await?;
    let told =
        |index: usize| json!([repairs[index]["change"], repairs[index]["manager"], repairs[index]["fields"]]);
    assert_eq!(told(0), json!(["CHANGE_EDITED", "vandal", ["data.password"]]));
    assert_eq!(told(1), json!(["CHANGE_EDITED", "vandal", ["data.extra"]]));
    assert_eq!(repairs[2]["change"], "CHANGE_UNLABELLED");
    assert_eq!(told(3), json!(["CHANGE_DELETED", "", []]));
    assert!(repairs.iter().all(|repair| repair["time"].is_string() && repair["repairTime"].is_string()));
    let table = fleet.cli("drift").await?;
    assert!(
        table.contains("vandal") && table.contains("data.password") && !table.contains("hunter2"),
        "{table}"
    );

    // After its own restart the agent has no values, so the repair waits for the hub.
    fleet.agent("east")?.stop().await?;
    tamper(east, "db", json!({"stringData": {"password": "hunter2"}})).await?;
    fleet.agent("east")?.start().await?;
    becomes(east, NAMESPACE, "db", "one").await?;
    assert_eq!(drift(&fleet, "db", 6).await?[5]["manager"], "vandal");

    fleet.deliver("watched", json!({"target": {"driftPolicy": "Report"}})).await?;
    fleet.settles("watched", "Synced").await?;
    tamper(east, "watched", json!({"stringData": {"password": "hunter2"}})).await?;
    assert!(message(&fleet.settles("watched", "Drifted").await?).contains("vandal changed data.password"));
    assert_eq!(drift(&fleet, "watched", 1).await?[0]["repairTime"], Value::Null);
    assert_eq!(east.secret_value(NAMESPACE, "watched", "password").await?, "hunter2");
    tamper(east, "watched", json!({"stringData": {"password": "one"}})).await?;
    fleet.settles("watched", "Synced").await?;
    kubectl(east, "delete secret/watched -n keyfleet-system").await?;
    assert!(message(&fleet.settles("watched", "Drifted").await?).contains("deleted"));
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, NAMESPACE, "watched", "two").await
}

#[tokio::test]
async fn foreign_secrets_cost_the_agent_no_memory() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (east, agent) = (fleet.cluster("east")?, fleet.agent("east")?);
    fleet.round_trip().await?;
    let before = agent.rss_bytes()?;

    let secrets = Api::<Secret>::namespaced(east.client(), "default");
    let mut foreign: Secret =
        serde_json::from_value(secret("default", "", json!({"blob": "x".repeat(150_000)})))?;
    for number in 0..1000 {
        foreign.metadata.name = Some(format!("foreign-{number}"));
        secrets.create(&Default::default(), &foreign).await?;
    }
    fleet.round_trip().await?;
    let watching = agent.rss_bytes()?;
    agent.restart().await?;
    fleet.round_trip().await?;
    // They are 150 MB, and this is a fiftieth of that.
    for after in [watching, agent.rss_bytes()?] {
        assert!(after < before + 3_000_000, "from {before} to {after} bytes");
    }
    Ok(())
}
