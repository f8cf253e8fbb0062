//! One slip removes nothing until someone approves it, and undoing it ends its hold.

use anyhow::Result;
use keyfleet_e2e::{Cluster, Fleet, Kv, NAMESPACE, eventually_eq};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const HOLD: &str = "configmap/keyfleet-removal-hold";

async fn hold_id(fleet: &Fleet) -> Result<String> {
    let record = fleet.management().get(NAMESPACE, HOLD).await?;
    let hold: Value = serde_json::from_str(record["data"]["record.json"].as_str().unwrap_or_default())?;
    Ok(hold["holds"][0]["id"].as_str().unwrap_or_default().to_owned())
}

/// Waits until `keyfleet approve` would list so many targets and PushSecrets, and gives the listing.
async fn held(fleet: &Fleet, targets: usize, pushes: usize) -> Result<Value> {
    let counts = || async {
        let held = fleet.cli_json("approve --dry-run").await?;
        let count = |list: &str| held[list].as_array().map_or(0, Vec::len);
        Ok((held["hold"]["id"] == hold_id(fleet).await?, count("targets"), count("resources")))
    };
    eventually_eq("the hold is stored and listed", (true, targets, pushes), counts).await?;
    fleet.cli_json("approve --dry-run").await
}

async fn gauge(fleet: &Fleet) -> Result<f64> {
    fleet.leader().await?.metrics().await?.sum("keyfleet_hub_removals_held", &[])
}

async fn is_released(fleet: &Fleet) -> Result<()> {
    eventually_eq("no hold is left", "No removal is held.\n", || fleet.cli("approve --dry-run")).await
}

async fn has_event(fleet: &Fleet, kind: &str, name: &str, reason: &str) -> Result<()> {
    let line = format!(
        "get events -A -o name --field-selector involvedObject.kind={kind},involvedObject.name={name},reason={reason}"
    );
    eventually_eq(&format!("{name} has the Event {reason}"), false, || async {
        Ok(kubectl(fleet.management(), &line).await?.is_empty())
    })
    .await
}

/// What `keyfleet plan` prints for someone who may apply the object.
async fn plan(fleet: &Fleet, object: &Value) -> Result<String> {
    let file = fleet.dir().path().join("planned.json");
    std::fs::write(&file, object.to_string())?;
    fleet.cli(&format!("plan --service-account default/editor -f {}", file.display())).await
}

async fn delivered(cluster: &Cluster) -> Result<String> {
    let each = "jsonpath={.items[*].metadata.resourceVersion}";
    kubectl(cluster, &format!("get secrets -A -l keyfleet.io/managed=true -o {each}")).await
}

#[tokio::test]
async fn a_burst_of_deletions_is_held_across_a_crash_and_can_be_undone_or_approved() -> Result<()> {
    let builder = Fleet::builder().vault().hub_args(&["--removal-quiet=5s"]);
    let fleet = builder.cluster("east", &[]).start().await?;
    let (management, east, vault) = (fleet.management(), fleet.cluster("east")?, fleet.vault()?);
    fleet.vault_store("vault").await?;
    let rights = r#"path "secret/*" { capabilities = ["create", "read", "update", "delete"] }"#;
    vault.policy("vault", rights).await?;
    let generator = json!({"apiVersion": "keyfleet.io/v1", "kind": "Password", "name": "password"});
    let generated = json!({"secretStoreRef": null, "dataFrom": [{"sourceRef": {"generatorRef": generator}}]});
    let mut resources: Vec<_> =
        (0..22).map(|n| external_secret(NAMESPACE, &format!("r{n}"), json!({}))).collect();
    resources.push(external_secret(NAMESPACE, "generated", generated));
    resources.push(external_secret(
        NAMESPACE,
        "once",
        json!({"refreshPolicy": "CreatedOnce", "secretStoreRef": {"name": "once"}}),
    ));
    let once = |password| with(fake_store(NAMESPACE, password), json!({"metadata": {"name": "once"}}));
    let push = json!({
        "selector": {"secret": {"name": "source"}},
        "secretStoreRefs": [{"name": "vault"}],
        "data": [{"match": {"secretKey": "password", "remoteRef": {"remoteKey": "pushed", "property": "password"}}}],
        "deletionPolicy": "Delete",
    });
    fleet
        .create(&[
            fake_store(NAMESPACE, "one"),
            once("first"),
            secret(NAMESPACE, "source", json!({"password": "one"})),
            resource("Password", NAMESPACE, "password", json!({})),
            resource("PushSecret", NAMESPACE, "push", push),
        ])
        .await?;
    fleet.create(&resources).await?;
    fleet.cli("wait --all").await?;
    assert_eq!(fleet.cli("approve").await?, "No removal is held.\n");
    let tenant = external_secret("default", "own", json!({"placement": null}));
    fleet.create(&[once("second"), fake_store("default", "one"), tenant]).await?;
    becomes(management, "default", "own", "one").await?;
    let before = delivered(east).await?;

    kubectl(management, "delete kfps,kfes --all -n keyfleet-system --wait=false").await?;
    held(&fleet, 24, 1).await?;
    has_event(&fleet, "Namespace", NAMESPACE, "RemovalHeld").await?;
    // Another tenant's revocation does not wait for it.
    kubectl(management, "delete kfes/own -n default").await?;
    goes(management, "default", "own").await?;
    has_event(&fleet, "ExternalSecret", "own", "Removed").await?;
    let status = fleet.cli("status").await?;
    assert!(status.contains("RemovalHeld") && status.contains("25 of 25 resources"), "{status}");
    assert!(status.contains("keyfleet approve namespace/keyfleet-system"), "{status}");
    let refusal = fleet.keyfleet(&["approve"]).await?.failure()?;
    assert!(refusal.contains("Secret keyfleet-system/r7") && refusal.contains("--yes"), "{refusal}");

    // Neither the loss of its record nor a crash ends the hold.
    let id = hold_id(&fleet).await?;
    kubectl(management, &format!("delete {HOLD} -n keyfleet-system --wait=false")).await?;
    eventually_eq("the hold is stored again", id.clone(), || hold_id(&fleet)).await?;
    fleet.hub().kill().await?;
    fleet.hub().start().await?;
    assert_eq!(held(&fleet, 24, 1).await?["hold"]["id"], id);

    // Nor does the loss of both at once, as the new hub judges the burst from what the agent has.
    fleet.hub().kill().await?;
    kubectl(management, &format!("delete {HOLD} -n keyfleet-system")).await?;
    fleet.hub().start().await?;
    held(&fleet, 24, 1).await?;

    // What is put back has its old object, and its old generated and pinned values.
    fleet.create(&resources[2..]).await?;
    held(&fleet, 2, 1).await?;
    fleet.settles("generated", "Synced").await?;
    fleet.settles("once", "Synced").await?;
    assert_eq!(delivered(east).await?, before);
    vault.get("secret/data/pushed").await?;

    let password = east.secret_value(NAMESPACE, "generated", "password").await?;
    assert_eq!(fleet.cli_json("approve namespace/keyfleet-system --yes").await?["approved"], true);
    for name in ["r0", "r1"] {
        goes(east, NAMESPACE, name).await?;
    }
    let left = || kubectl(management, "get kfps,configmaps -n keyfleet-system -o name -l keyfleet.io/record");
    eventually_eq("the hold and the tombstones are erased", "", left).await?;
    kubectl(management, "wait kfps/push -n keyfleet-system --for=delete").await?;
    assert!(vault.get("secret/data/pushed").await.is_err());
    assert_eq!(delivered(east).await?.split(' ').count(), 22);
    assert_eq!(east.secret_value(NAMESPACE, "generated", "password").await?, password);
    Ok(())
}

#[tokio::test]
async fn a_mistyped_selector_label_or_namespace_and_a_deleted_crd_hold_removals_but_no_delivery() -> Result<()>
{
    let builder = Fleet::builder().hub_args(&["--removal-quiet=1s"]);
    let fleet = builder.replicas(2).cluster("east", &["env=prod"]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    management.create_service_account("default", "editor").await?;
    kubectl(management, "create clusterrole editor --verb=create,patch,list --resource=kfes,kfcluster")
        .await?;
    kubectl(
        management,
        "create clusterrolebinding editor --clusterrole=editor --serviceaccount=default:editor",
    )
    .await?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let placed = |env| json!({"placement": {"clusterSelector": {"matchLabels": {"env": env}}}});
    for name in ["a", "b", "c"] {
        fleet.deliver(name, placed("prod")).await?;
    }
    fleet.deliver("anywhere", json!({})).await?;
    fleet.cli("wait --all").await?;
    let before = delivered(east).await?;

    let elsewhere = with(placed("prod"), json!({"placement": {"namespaces": ["aps"]}}));
    for (typo, cause) in [(placed("prd"), "in no cluster"), (elsewhere, "in no namespace")] {
        assert!(plan(&fleet, &external_secret(NAMESPACE, "a", typo.clone())).await?.contains(cause));
        fleet.deliver("a", typo).await?;
        let status = fleet.settles("a", "RemovalHeld").await?;
        assert!(message(&status).contains(cause), "{status}");
        assert!(
            message(&status).contains("keyfleet approve -n keyfleet-system externalsecret/a"),
            "{status}"
        );
        assert_eq!(held(&fleet, 1, 0).await?["hold"]["scope"], "HOLD_SCOPE_RESOURCE");
        fleet.deliver("a", placed("prod")).await?;
        is_released(&fleet).await?;
    }
    has_event(&fleet, "ExternalSecret", "a", "RemovalUndone").await?;

    let relabelled = with(
        resource("WorkloadCluster", "", "east", json!({})),
        json!({"metadata": {"labels": {"env": "prd"}}}),
    );
    let planned = plan(&fleet, &relabelled).await?;
    assert!(
        planned.contains("Loses 3 resources") && planned.contains("takes 3 of its 4 targets"),
        "{planned}"
    );
    kubectl(management, "label kfcluster/east env=prd --overwrite").await?;
    assert!(message(&fleet.settles("a", "RemovalHeld").await?).contains("keyfleet approve cluster/east"));
    assert!(fleet.cli("status --cluster east").await?.starts_with("Not everywhere"));
    has_event(&fleet, "WorkloadCluster", "east", "RemovalHeld").await?;
    measures(fleet.leader().await?, "keyfleet_hub_holds", &[("scope", "cluster")], 1.0).await?;

    // The next leader takes up the same hold.
    let id = held(&fleet, 3, 0).await?["hold"]["id"].clone();
    fleet.leader().await?.stop().await?;
    assert_eq!(held(&fleet, 3, 0).await?["hold"]["id"], id);
    assert_eq!((gauge(&fleet).await?, delivered(east).await?), (1.0, before));
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, NAMESPACE, "anywhere", "two").await?;
    kubectl(management, "label kfcluster/east env=prod --overwrite").await?;
    becomes(east, NAMESPACE, "a", "two").await?;
    is_released(&fleet).await?;
    let restored = version(east, NAMESPACE, "a").await?;

    // From Git, an annotation approves the edit that it comes with, and no later one.
    let approved = |env| {
        let annotated = json!({"metadata": {"annotations": {"keyfleet.io/approve": "retire"}}});
        [with(external_secret(NAMESPACE, "b", placed(env)), annotated)]
    };
    fleet.create(&approved("none")).await?;
    goes(east, NAMESPACE, "b").await?;
    fleet.create(&approved("prod")).await?;
    fleet.settles("b", "Synced").await?;
    assert_eq!(
        east.get(NAMESPACE, "secret/b").await?["metadata"]["annotations"]["keyfleet.io/approve"],
        Value::Null
    );
    fleet.create(&approved("prd")).await?;
    // Whoever may patch the resource may approve its hold.
    let id = held(&fleet, 1, 0).await?["hold"]["id"].as_str().unwrap_or_default().to_owned();
    kubectl(management, &format!("annotate kfes/b -n keyfleet-system keyfleet.io/approved-hold={id}"))
        .await?;
    goes(east, NAMESPACE, "b").await?;
    is_released(&fleet).await?;

    // The agent prunes nothing on its own either.
    kubectl(management, "delete crd/sshkeys.keyfleet.io").await?;
    let cause = held(&fleet, 0, 0).await?["hold"]["message"].to_string();
    assert!(cause.contains("sshkeys.keyfleet.io"), "{cause}");
    fleet.deliver("anywhere", json!({"target": {"name": "renamed"}})).await?;
    becomes(east, NAMESPACE, "renamed", "two").await?;
    fleet.settles("anywhere", "RemovalHeld").await?;
    assert_eq!(held(&fleet, 1, 0).await?["targets"][0]["heldObjects"][0]["name"], "anywhere");
    assert_eq!(east.secret_value(NAMESPACE, "anywhere", "password").await?, "two");
    fleet.cli("approve --yes").await?;
    goes(east, NAMESPACE, "anywhere").await?;
    fleet.settles("anywhere", "Synced").await?;
    assert_eq!(version(east, NAMESPACE, "a").await?, restored);
    assert_eq!(gauge(&fleet).await?, 0.0);

    // What goes with the hub's own namespace leaves no tombstone. No controller empties it here.
    kubectl(management, "delete namespace/keyfleet-system --wait=false").await?;
    kubectl(management, "delete kfes/a -n keyfleet-system").await?;
    measures(fleet.leader().await?, "keyfleet_hub_targets", &[("state", "orphaned")], 1.0).await?;
    assert_eq!(version(east, NAMESPACE, "a").await?, restored);
    Ok(())
}

#[tokio::test]
async fn an_emptied_or_replaced_store_and_an_unwatched_deletion_are_held() -> Result<()> {
    let fleet =
        Fleet::builder().vault().hub_args(&["--removal-quiet=1s"]).cluster("east", &[]).start().await?;
    let (management, east, vault) = (fleet.management(), fleet.cluster("east")?, fleet.vault()?);
    fleet.vault_store("store").await?;
    let names = ["a", "b", "c", "d"];
    let put = async |name| vault.put("secret", name, json!({"password": "one"})).await;
    for name in names {
        put(name).await?;
        fleet
            .deliver(
                name,
                json!({"dataFrom": [{"extract": {"key": name}}], "target": {"deletionPolicy": "Delete"}}),
            )
            .await?;
    }
    fleet.cli("wait --all").await?;
    let before = delivered(east).await?;

    // Only one resource is due to refresh, and must not be taken for a lone deletion.
    for name in names {
        vault.soft_delete("secret", name).await?;
    }
    fleet.cli("refresh -n keyfleet-system kfes/a").await?;
    assert_eq!(held(&fleet, 4, 0).await?["hold"]["subject"]["name"], "store");
    assert_eq!(delivered(east).await?, before);
    for name in &names[1..] {
        put(name).await?;
    }
    fleet.cli("refresh --all").await?;
    held(&fleet, 1, 0).await?;
    fleet.cli("approve -n keyfleet-system secretstore/store --yes").await?;
    goes(east, NAMESPACE, "a").await?;
    vault.soft_delete("secret", "b").await?;
    fleet.cli("refresh -n keyfleet-system kfes/b").await?;
    goes(east, NAMESPACE, "b").await?;

    // While no hub runs, the mount is made anew, and the garbage collector acts on an orphaning delete.
    let before = delivered(east).await?;
    fleet.hub().stop().await?;
    vault.request(Method::DELETE, "sys/mounts/secret", None).await?;
    vault.mount_kv("secret", Kv::V2).await?;
    kubectl(management, "delete kfes/d -n keyfleet-system --cascade=orphan --wait=false").await?;
    let collected = json!({"metadata": {"finalizers": ["keyfleet.io/cleanup"]}});
    kubectl(management, &format!("patch kfes/d -n keyfleet-system --type=merge -p {collected}")).await?;
    fleet.hub().start().await?;
    assert!(message(&fleet.settles("c", "RemovalHeld").await?).contains("no longer the same store"));
    assert!(
        fleet.target("d", "east", "REMOVAL_HELD").await?["message"].to_string().contains("--cascade=orphan")
    );
    fleet.hub().restart().await?;
    fleet.round_trip().await?;
    assert_eq!(delivered(east).await?, before);
    fleet.cli("approve -n keyfleet-system kfes/d --yes").await?;
    goes(east, NAMESPACE, "d").await?;
    assert_eq!(east.secret_value(NAMESPACE, "c", "password").await?, "one");

    // A cluster that is retired takes its objects along only when asked, and then waits for no hold.
    assert!(
        fleet.keyfleet(&["cluster", "remove", "east", "--with-objects"]).await?.failure()?.contains("--yes")
    );
    fleet.cli("cluster remove east --with-objects --yes").await?;
    assert_eq!(delivered(east).await?, "");
    is_released(&fleet).await
}
