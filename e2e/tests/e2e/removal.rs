//! What removes an object, and all that must not.

use anyhow::{Context, Result};
use keyfleet_e2e::{Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

const TOMBSTONES: &str = "get configmaps -n keyfleet-system -l keyfleet.io/record=tombstone -o name";

async fn tombstones(fleet: &Fleet) -> Result<usize> {
    Ok(kubectl(fleet.management(), TOMBSTONES).await?.lines().count())
}

#[tokio::test]
async fn only_a_proven_absence_deletes_and_only_under_delete() -> Result<()> {
    let fleet = Fleet::builder().vault().cluster("east", &[]).start().await?;
    let (vault, east) = (fleet.vault()?, fleet.cluster("east")?);
    fleet.vault_store("store").await?;
    vault.put("secret", "db", json!({"password": "one"})).await?;
    let deleting = json!({"refreshInterval": "1s", "target": {"deletionPolicy": "Delete"}});
    fleet.deliver("retain", json!({"refreshInterval": "1s"})).await?;
    fleet.deliver("delete", deleting.clone()).await?;
    fleet.deliver("typo", deleting.clone()).await?;
    fleet.cli("wait --all").await?;
    let writes = east.writes("", "secrets", "").await?;

    fleet.deliver("typo", with(deleting, json!({"dataFrom": [{"extract": {"key": "bd"}}]}))).await?;
    fleet.settles("typo", "UnprovenAbsence").await?;
    vault.put("secret", "bd", json!({})).await?;
    let reads = vault.reads("secret/data/bd")?;
    eventually_eq("an empty secret is no proof either", true, || async {
        Ok(vault.reads("secret/data/bd")? > reads + 1)
    })
    .await?;
    vault.read_policy("store", &["secret/data/other"]).await?;
    fleet.settles("delete", "StoreDenied").await?;
    vault.read_policy("store", &["secret/data/*"]).await?;
    fleet.settles("delete", "Synced").await?;
    vault.seal().await?;
    fleet.settles("delete", "StoreUnavailable").await?;
    fleet.hub().restart().await?;
    fleet.target("delete", "east", "HELD").await?;
    vault.unseal().await?;
    fleet.settles("delete", "Synced").await?;
    fleet.settles("typo", "UnprovenAbsence").await?;
    assert_eq!(east.writes("", "secrets", "").await?, writes);

    // The proof that it once resolved outlasts the hub.
    fleet.hub().stop().await?;
    vault.soft_delete("secret", "db").await?;
    fleet.hub().start().await?;
    goes(east, NAMESPACE, "delete").await?;
    assert_eq!(fleet.settles("delete", "SourceAbsent").await?["conditions"][0]["status"], "True");
    assert_eq!(fleet.settles("retain", "SourceAbsent").await?["conditions"][0]["status"], "False");
    for name in ["retain", "typo"] {
        assert_eq!(east.secret_value(NAMESPACE, name, "password").await?, "one");
    }
    vault.put("secret", "db", json!({"password": "two"})).await?;
    becomes(east, NAMESPACE, "delete", "two").await
}

#[tokio::test]
async fn a_tombstone_that_went_behind_a_broken_watch_removes_nothing() -> Result<()> {
    let fleet = Fleet::builder().api_proxy().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let mut delivered = Vec::new();
    for name in ["one", "other"] {
        fleet.deliver(name, json!({})).await?;
        fleet.settles(name, "Synced").await?;
        delivered.push((name, version(east, NAMESPACE, name).await?));
    }
    fleet.agent("east")?.stop().await?;
    kubectl(management, "delete kfes one other -n keyfleet-system").await?;
    for (name, _) in &delivered {
        fleet.target(name, "east", "REMOVING").await?;
    }

    // The hub may still get what this rule names, but can't watch it again.
    let mut role = management.get(NAMESPACE, "clusterrole/keyfleet-hub").await?;
    for rule in role["rules"].as_array_mut().into_iter().flatten() {
        if rule["resources"].as_array().is_some_and(|kinds| kinds.contains(&json!("configmaps"))) {
            rule["verbs"] = json!(["get"]);
        }
    }
    let patch = json!({"rules": role["rules"]});
    kubectl(management, &format!("patch clusterrole/keyfleet-hub --type=merge -p {patch}")).await?;
    let may =
        ["auth", "can-i", "list", "configmaps", "--as=system:serviceaccount:keyfleet-system:keyfleet-hub"];
    eventually_eq("the right is gone", "no\n", || async { Ok(management.try_kubectl(&may).await?.stdout) })
        .await?;
    fleet.api_proxy()?.cut();
    logs(fleet.hub(), "cannot list resource").await?;
    let stored = kubectl(management, TOMBSTONES).await?;
    let (deleted, unlabelled) = stored.split_once('\n').context("there are no tombstones")?;
    kubectl(management, &format!("delete {deleted} -n keyfleet-system")).await?;
    kubectl(management, &format!("label {unlabelled} -n keyfleet-system keyfleet.io/record-")).await?;
    fleet.agent("east")?.start().await?;
    for (name, delivered) in delivered {
        fleet.target(name, "east", "ORPHANED").await?;
        assert_eq!(version(east, NAMESPACE, name).await?, delivered);
    }
    Ok(())
}

#[tokio::test]
async fn a_deleted_resource_is_removed_everywhere_but_never_takes_what_is_not_its_own() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    apply(east, &[secret(NAMESPACE, "taken", json!({"password": "theirs"}))]).await?;
    let theirs = version(east, NAMESPACE, "taken").await?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    for name in ["taken", "db", "again"] {
        fleet.deliver(name, json!({})).await?;
    }
    fleet.deliver("kept", json!({"placement": {"onRemoval": "Keep"}})).await?;
    assert!(message(&fleet.settles("taken", "Conflict").await?).contains("keyfleet did not create it"));
    fleet.settles("db", "Synced").await?;
    fleet.deliver("rival", json!({"target": {"name": "db"}})).await?;
    assert!(
        message(&fleet.settles("rival", "Conflict").await?).contains("ExternalSecret/keyfleet-system/db")
    );
    fleet.deliver("rival", json!({"target": {"name": "first"}})).await?;
    becomes(east, NAMESPACE, "first", "one").await?;
    fleet.deliver("rival", json!({"target": {"name": "second"}})).await?;
    goes(east, NAMESPACE, "first").await?;
    assert_eq!(east.secret_value(NAMESPACE, "second", "password").await?, "one");
    fleet.settles("kept", "Synced").await?;
    let again = version(east, NAMESPACE, "again").await?;

    // The finalizer does not wait for a cluster that is away, and the tombstones outlast the hub.
    fleet.agent("east")?.stop().await?;
    kubectl(management, "delete kfes taken db kept again -n keyfleet-system").await?;
    assert_eq!(tombstones(&fleet).await?, 4);
    fleet.hub().restart().await?;
    fleet.deliver("again", json!({})).await?;
    eventually_eq("a new resource erases the tombstone of its name", 3, || tombstones(&fleet)).await?;
    fleet.agent("east")?.start().await?;
    goes(east, NAMESPACE, "db").await?;
    eventually_eq("spent tombstones are erased", 0, || tombstones(&fleet)).await?;

    assert_eq!(version(east, NAMESPACE, "taken").await?, theirs);
    assert_eq!(version(east, NAMESPACE, "again").await?, again);
    assert_eq!(east.secret_value(NAMESPACE, "kept", "password").await?, "one");
    assert_eq!(east.get(NAMESPACE, "secret/kept").await?["metadata"]["labels"], Value::Null);

    kubectl(management, "delete kfes/again -n keyfleet-system --cascade=orphan --wait=false").await?;
    let labels = || async { Ok(east.get(NAMESPACE, "secret/again").await?["metadata"]["labels"].take()) };
    eventually_eq("an orphaning delete releases", Value::Null, labels).await?;

    // A conflict ends by itself once the other object goes.
    fleet.deliver("taken", json!({})).await?;
    fleet.settles("taken", "Conflict").await?;
    kubectl(east, "delete secret/taken -n keyfleet-system").await?;
    becomes(east, NAMESPACE, "taken", "one").await
}

/// What a backup tool restores: no UID, version or status.
async fn backup(fleet: &Fleet, what: &str) -> Result<Vec<Value>> {
    let list: Value =
        serde_json::from_str(&kubectl(fleet.management(), &format!("get {what} -o json")).await?)?;
    let fresh = json!({"metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null}, "status": null});
    Ok(list["items"].as_array().into_iter().flatten().map(|item| with(item.clone(), fresh.clone())).collect())
}

#[tokio::test]
async fn a_hub_that_is_restored_piece_by_piece_writes_nothing() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", json!({"target": {"deletionPolicy": "Delete"}})).await?;
    fleet.settles("db", "Synced").await?;
    let writes = east.writes("", "secrets", "").await?;

    let [own, clusters, resources, stores] = ["secrets,configmaps", "kfcluster", "kfes", "kfss"];
    let mut saved = Vec::new();
    fleet.hub().kill().await?;
    for kinds in [own, clusters, resources, stores] {
        saved.push(backup(&fleet, &format!("{kinds} -n keyfleet-system")).await?);
    }
    for object in ["kfes/db", "kfcluster/east"] {
        kubectl(
            management,
            &format!(
                r#"patch {object} -n keyfleet-system --type=merge -p {{"metadata":{{"finalizers":null}}}}"#
            ),
        )
        .await?;
    }
    kubectl(management, "delete secrets,configmaps,kfcluster,kfes,kfss --all -n keyfleet-system").await?;

    fleet.create(&saved[0]).await?;
    fleet.hub().start().await?;
    let refused = || async { Ok(fleet.agent("east")?.log()?.contains("refused this agent's certificate")) };
    eventually_eq("the agent meets a hub that does not know its cluster", true, refused).await?;
    fleet.create(&saved[1]).await?;
    fleet.target("db", "east", "ORPHANED").await?;
    fleet.agent("east")?.restart().await?;
    assert_eq!(fleet.target("db", "east", "ORPHANED").await?["objects"][0]["name"], "db");
    fleet.create(&saved[2]).await?;
    fleet.settles("db", "StoreNotFound").await?;
    fleet.create(&saved[3]).await?;
    fleet.settles("db", "Synced").await?;
    assert_eq!(east.writes("", "secrets", "").await?, writes, "neither a target nor the agent's identity");

    let delivered = version(east, NAMESPACE, "db").await?;
    kubectl(management, "delete crd/externalsecrets.keyfleet.io").await?;
    fleet.target("db", "east", "ORPHANED").await?;
    assert_eq!((tombstones(&fleet).await?, version(east, NAMESPACE, "db").await?), (0, delivered));
    Ok(())
}

#[tokio::test]
async fn a_hub_whose_caches_are_behind_or_empty_removes_nothing() -> Result<()> {
    let fleet = Fleet::builder().api_proxy().cluster("east", &["env=prod"]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let placed = |env| json!({"placement": {"clusterSelector": {"matchLabels": {"env": env}}}});
    fleet.deliver("db", placed("prod")).await?;
    fleet.settles("db", "Synced").await?;
    let delivered = version(east, NAMESPACE, "db").await?;

    // Either edit without the other would take the resource off the cluster.
    fleet.api_proxy()?.freeze();
    kubectl(management, "label kfcluster/east env=live --overwrite").await?;
    fleet.deliver("db", placed("live")).await?;
    fleet.api_proxy()?.release();
    fleet.settles("db", "Synced").await?;

    fleet.hub().kill().await?;
    fleet.api_proxy()?.freeze();
    fleet.hub().process().start()?;
    fleet.agent("east")?.stop().await?;
    fleet.agent("east")?.process().start()?;
    eventually_eq("both run", "ok\nok\n", || async {
        Ok(fleet.hub().get("/healthz").await? + &fleet.agent("east")?.get("/healthz").await?)
    })
    .await?;
    assert!(fleet.hub().get("/readyz").await.is_err() && fleet.agent("east")?.get("/readyz").await.is_err());
    fleet.api_proxy()?.release();
    fleet.round_trip().await?;
    assert_eq!(version(east, NAMESPACE, "db").await?, delivered);
    Ok(())
}

#[tokio::test]
async fn what_another_resource_read_earlier_neither_deletes_nor_rolls_back() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let (vault, cluster) = (fleet.vault()?, fleet.management());
    fleet.vault_store("store").await?;
    let other_token = fleet.vault_store("other").await?;
    vault.put("secret", "db", json!({"password": "old"})).await?;
    let local = json!({"placement": null, "target": {"deletionPolicy": "Delete"}});
    fleet.deliver("db", local.clone()).await?;
    fleet.deliver("peer", with(local.clone(), json!({"secretStoreRef": {"name": "other"}}))).await?;
    fleet.cli("wait --all").await?;

    // The other credential's cache gets a later value than this one, but not the latest.
    fleet.cli("refresh -n keyfleet-system kfes/peer --wait").await?;
    vault.put("secret", "db", json!({"password": "new"})).await?;
    fleet.deliver("third", local.clone()).await?;
    fleet.settles("third", "Synced").await?;
    kubectl(cluster, "label kfes/db -n keyfleet-system step=1").await?;
    becomes(cluster, NAMESPACE, "db", "new").await?;
    vault.put("secret", "db", json!({"password": "newest"})).await?;
    fleet.create(&[secret(NAMESPACE, "store-token", json!({"token": other_token}))]).await?;
    becomes(cluster, NAMESPACE, "db", "newest").await?;

    let uid = cluster.get(NAMESPACE, "secret/db").await?["metadata"]["uid"].take();
    vault.soft_delete("secret", "db").await?;
    fleet.cli("refresh -n keyfleet-system kfes/third --wait").await?;
    vault.put("secret", "db", json!({"password": "back"})).await?;
    vault.put("secret", "clock", json!({"a": "b"})).await?;
    fleet
        .deliver(
            "clock",
            with(local, json!({"refreshInterval": "1s", "dataFrom": [{"extract": {"key": "clock"}}]})),
        )
        .await?;
    eventually_eq("the absence has aged", true, || async { Ok(vault.reads("secret/data/clock")? > 2) })
        .await?;
    kubectl(cluster, "label kfes/db -n keyfleet-system step=2 --overwrite").await?;
    becomes(cluster, NAMESPACE, "db", "back").await?;
    assert_eq!(cluster.get(NAMESPACE, "secret/db").await?["metadata"]["uid"], uid);

    // Without its namespace the hub can store no tombstone, and must not hold up the deletion.
    kubectl(cluster, "delete namespace keyfleet-system --wait=false").await?;
    kubectl(cluster, "delete kfes --all -n keyfleet-system").await.map(drop)
}
