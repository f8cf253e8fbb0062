//! The hub's records of a resource: none that is lost, restored or not its own changes a value.

use anyhow::Result;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

fn generator() -> Value {
    json!({"generatorRef": {"kind": "Password", "name": "new"}})
}

fn generated() -> Value {
    json!({"dataFrom": [{"sourceRef": generator()}], "refreshInterval": "0"})
}

async fn password(cluster: &Cluster, name: &str) -> Result<String> {
    cluster.secret_value(NAMESPACE, name, "password").await
}

/// The Secret that holds one record of an `ExternalSecret`, ready to be applied. Null if there is none.
async fn record(fleet: &Fleet, label: &str, name: &str) -> Result<Value> {
    let list = format!("get secrets -n {NAMESPACE} -l keyfleet.io/record={label} -o json");
    let list: Value = serde_json::from_str(&kubectl(fleet.management(), &list).await?)?;
    let subject = format!("ExternalSecret/{NAMESPACE}/{name}");
    let mut secrets = list["items"].as_array().into_iter().flatten();
    let found = secrets.find(|secret| secret["metadata"]["annotations"]["keyfleet.io/subject"] == *subject);
    let transient = json!({"metadata": {"resourceVersion": null, "uid": null, "creationTimestamp": null}});
    Ok(found.map(|secret| with(secret.clone(), transient)).unwrap_or_default())
}

async fn delete(fleet: &Fleet, record: &Value) -> Result<()> {
    let name = record["metadata"]["name"].as_str().unwrap_or_default();
    kubectl(fleet.management(), &format!("delete secret/{name} -n {NAMESPACE} --wait=false")).await.map(drop)
}

#[tokio::test]
async fn a_restore_of_etcd_invents_no_value_and_takes_no_cluster_back() -> Result<()> {
    let fleet = Fleet::builder().vault().own_etcd().cluster("east", &[]).start().await?;
    let (management, east, vault) = (fleet.management(), fleet.cluster("east")?, fleet.vault()?);
    fleet.vault_store("store").await?;
    vault.put("secret", "db", json!({"password": "one"})).await?;
    fleet.create(&[resource("Password", NAMESPACE, "new", json!({}))]).await?;
    fleet.deliver("generated", generated()).await?;
    fleet.deliver("pinned", json!({"refreshPolicy": "OnChange"})).await?;
    let waves = json!([{"name": "first", "clusters": ["local"], "soak": "1h"}, {"name": "rest", "clusters": ["east"]}]);
    let placement = json!({"clusters": ["local", "east"], "clusterSelector": null});
    fleet.deliver("staged", json!({"placement": placement, "rollout": {"waves": waves}})).await?;
    fleet.cli("wait --all").await?;
    let snapshot = management.snapshot().await?;

    vault.put("secret", "db", json!({"password": "two"})).await?;
    fleet.cli("rotate -n keyfleet-system kfes/generated --wait").await?;
    fleet.cli("refresh -n keyfleet-system kfes/pinned kfes/staged").await?;
    becomes(management, NAMESPACE, "staged", "two").await?;
    fleet.cli("rollout promote -n keyfleet-system kfes/staged").await?;
    fleet.cli("wait --all").await?;
    let rotation = management.get(NAMESPACE, "kfes/generated").await?["metadata"]["annotations"].take();
    let rotate_again = format!(
        "annotate kfes/generated -n {NAMESPACE} keyfleet.io/rotate={}",
        rotation["keyfleet.io/rotate"].as_str().unwrap_or_default()
    );
    let names = ["generated", "pinned", "staged"];
    let versions = async || futures::future::try_join_all(names.map(|it| version(east, NAMESPACE, it))).await;
    let (rotated, before) = (password(east, "generated").await?, versions().await?);
    let newest = record(&fleet, "generated", "generated").await?;

    // A hub that ran all the while stores its records again, and Git putting the annotation back rotates nothing.
    management.restore(&snapshot).await?;
    let stored = || async { Ok(record(&fleet, "generated", "generated").await?["data"].take()) };
    eventually_eq("the record is stored again", newest["data"].clone(), stored).await?;
    kubectl(management, &rotate_again).await?;
    fleet.round_trip().await?;
    fleet.cli("wait --all").await?;
    assert_eq!(versions().await?, before);

    // A hub that starts afterwards knows only the old records. The agent knows better.
    fleet.hub().kill().await?;
    management.restore(&snapshot).await?;
    fleet.hub().start().await?;
    for name in names {
        assert_eq!(fleet.target(name, "east", "CONFLICT").await?["reason"], "ValuesNewer", "{name}");
    }
    let old = record(&fleet, "generated", "generated").await?;
    kubectl(management, &rotate_again).await?;
    let has_changed = || async { Ok(record(&fleet, "generated", "generated").await? != old) };
    eventually_eq("the hub has acted on the annotation", true, has_changed).await?;
    fleet.round_trip().await?;
    assert_eq!(versions().await?, before);

    fleet.cli("rollout promote -n keyfleet-system kfes/staged").await?;
    fleet.cli("refresh -n keyfleet-system kfes/pinned").await?;
    fleet.cli("rotate -n keyfleet-system kfes/generated").await?;
    fleet.cli("wait --all").await?;
    assert_ne!(password(east, "generated").await?, rotated);
    assert_eq!(versions().await?[1..], before[1..]);
    Ok(())
}

#[tokio::test]
async fn pinned_and_generated_values_outlast_slips_and_the_loss_of_their_records() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &["env=prod"]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    fleet.create(&[fake_store(NAMESPACE, "one"), resource("Password", NAMESPACE, "new", json!({}))]).await?;
    let kept = |policy: Value| {
        let placement = json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "onRemoval": "Keep"});
        with(json!({"placement": placement, "target": {"deletionPolicy": "Delete"}}), policy)
    };
    let resources = [
        ("once", kept(json!({"refreshPolicy": "CreatedOnce"}))),
        ("on-change", kept(json!({"refreshPolicy": "OnChange"}))),
        ("zero", kept(json!({"refreshInterval": "0"}))),
        ("generated", kept(generated())),
    ];
    let apply_all = async |metadata: Value, changes: Value| {
        let objects = resources.iter().map(|(name, spec)| {
            let object = external_secret(NAMESPACE, name, with(spec.clone(), changes.clone()));
            with(object, json!({"metadata": metadata}))
        });
        fleet.create(&Vec::from_iter(objects)).await?;
        let seen =
            |object: &Value| object["status"]["observedGeneration"] == object["metadata"]["generation"];
        for (name, _) in &resources {
            let is_seen = || async { Ok(seen(&management.get(NAMESPACE, &format!("kfes/{name}")).await?)) };
            eventually_eq("the hub has seen the edit", true, is_seen).await?;
        }
        anyhow::Ok(())
    };
    let passwords = async || {
        fleet.cli("wait --all").await?;
        futures::future::try_join_all(resources.iter().map(|(name, _)| password(east, name))).await
    };
    apply_all(json!({"annotations": {"tool": "first"}}), json!({})).await?;
    let first = record(&fleet, "generated", "generated").await?;
    fleet.cli("rotate -n keyfleet-system kfes/generated --wait").await?;
    fleet.cli("refresh --all --wait").await?;
    let before = passwords().await?;
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;

    // Mistyped, and mended.
    let selector = json!({"placement": {"clusterSelector": {"matchLabels": {"env": "prd"}}}});
    for typo in [selector, json!({"dataFrom": [{"extract": {"key": "bd"}}]})] {
        apply_all(json!({"annotations": {"tool": "first"}}), typo).await?;
        apply_all(json!({"annotations": {"tool": "first"}}), json!({})).await?;
        assert_eq!(passwords().await?, before);
    }

    // A record goes back in time, or is deleted, while the resource keeps its annotation.
    let newest = record(&fleet, "generated", "generated").await?;
    let pins = record(&fleet, "pins", "once").await?;
    fleet.create(&[first]).await?;
    delete(&fleet, &pins).await?;
    for (label, name, expected) in [("generated", "generated", &newest), ("pins", "once", &pins)] {
        let stored = || async { Ok(record(&fleet, label, name).await?["data"].take()) };
        eventually_eq("the record is stored again", expected["data"].clone(), stored).await?;
    }

    // Deleted, and applied again by another tool.
    kubectl(management, "delete kfes --all -n keyfleet-system").await?;
    fleet.hub().restart().await?;
    apply_all(json!({"annotations": {"tool": "second"}, "labels": {"by": "second"}}), json!({})).await?;
    assert_eq!(passwords().await?, before);

    // Lost while no hub runs, or replaced by something that an agent delivered.
    fleet.hub().stop().await?;
    let (once, zero) = (record(&fleet, "pins", "once").await?, record(&fleet, "pins", "zero").await?);
    let marks = json!({"metadata": {"annotations": {"keyfleet.io/owner": "Bundle/tenant/forgery"}}});
    fleet.create(&[with(record(&fleet, "pins", "on-change").await?, marks)]).await?;
    delete(&fleet, &once).await?;
    delete(&fleet, &zero).await?;
    let forgery = record(&fleet, "pins", "on-change").await?;
    fleet.hub().start().await?;
    assert!(message(&fleet.settles("on-change", "PinFailed").await?).contains("it is not that record"));
    for name in ["once", "zero"] {
        fleet.settles(name, "PinnedValuesLost").await?;
        assert_eq!(password(east, name).await?, "one");
    }
    fleet.create(&[zero]).await?;
    fleet.settles("zero", "Synced").await?;
    fleet.cli("rotate -n keyfleet-system kfes/once").await?;
    becomes(east, NAMESPACE, "once", "two").await?;
    assert_eq!(password(east, "zero").await?, "one");
    assert_eq!(record(&fleet, "pins", "on-change").await?, forgery);
    Ok(())
}

#[tokio::test]
async fn a_generated_value_replaces_none_that_keyfleet_did_not_write() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let (management, vault) = (fleet.management(), fleet.vault()?);
    crate::push_stores::vault_stores(&fleet).await?;
    let live = secret(NAMESPACE, "db", json!({"password": "live"}));
    fleet.create(&[live, resource("Password", NAMESPACE, "new", json!({}))]).await?;
    fleet.deliver("db", with(json!({"placement": null, "target": {"adopt": true}}), generated())).await?;
    assert!(message(&fleet.settles("db", "ValuesDiffer").await?).contains("data.password"));
    assert_eq!(password(management, "db").await?, "live");
    fleet.cli("rotate -n keyfleet-system kfes/db").await?;
    fleet.settles("db", "Synced").await?;
    assert_ne!(password(management, "db").await?, "live");

    // The value in the store was pushed by a resource that is then renamed.
    let entry = json!({"match": {"secretKey": "password", "remoteRef": {"remoteKey": "app", "property": "password"}}});
    let spec = json!({
        "selector": generator(), "secretStoreRefs": [{"name": "store"}], "data": [entry], "deletionPolicy": "Delete",
    });
    let pushed = async || anyhow::Ok(vault.get("secret/data/app").await?["data"]["data"]["password"].take());
    fleet.create(&[resource("PushSecret", NAMESPACE, "old", spec.clone())]).await?;
    reason(management, NAMESPACE, "kfps/old", "Synced").await?;
    let first = pushed().await?;
    fleet.create(&[resource("PushSecret", NAMESPACE, "new", spec)]).await?;
    assert!(message(&reason(management, NAMESPACE, "kfps/new", "Conflict").await?).contains("did not write"));
    kubectl(management, "delete kfps/old -n keyfleet-system").await?;
    assert_eq!(pushed().await?, first);
    fleet.cli("rotate -n keyfleet-system kfps/new").await?;
    reason(management, NAMESPACE, "kfps/new", "Synced").await?;
    assert_ne!(pushed().await?, first);

    // This is what a hub finds whose records were restored to before the last rotation.
    vault.put("secret", "app", json!({"password": "later"})).await?;
    fleet.cli("refresh -n keyfleet-system kfps/new").await?;
    reason(management, NAMESPACE, "kfps/new", "Conflict").await?;
    assert_eq!(pushed().await?, "later");
    fleet.cli("rotate -n keyfleet-system kfps/new").await?;
    reason(management, NAMESPACE, "kfps/new", "Synced").await?;
    assert_ne!(pushed().await?, "later");

    // A TSIG key is handed to its user, changed, and taken back.
    let import = async |is_on: bool| {
        fleet.create(&[resource("TSIGKey", NAMESPACE, "zone", json!({"importExisting": is_on}))]).await?;
        reason(management, NAMESPACE, "tsigkey/zone", "Synced").await
    };
    import(false).await?;
    import(true).await?;
    let labels =
        || async { Ok(management.get(NAMESPACE, "secret/zone-tsig").await?["metadata"]["labels"].take()) };
    eventually_eq("it is let go", Value::Null, labels).await?;
    management
        .kubectl(&[
            "patch",
            "secret/zone-tsig",
            "-n",
            NAMESPACE,
            "-p",
            r#"{"stringData": {"secret": "bWluZQ=="}}"#,
        ])
        .await?;
    import(false).await?;
    assert_eq!(management.secret_value(NAMESPACE, "zone-tsig", "secret").await?, "bWluZQ==");
    assert!(management.secret_value(NAMESPACE, "zone-tsig", "named.conf").await?.contains("bWluZQ=="));
    Ok(())
}
