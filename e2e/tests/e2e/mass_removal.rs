//! A burst of deletions, of lost clusters or of CRDs removes nothing until someone approves it.

use anyhow::Result;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

const HOLD: &str = "configmap/keyfleet-removal-hold";

async fn hold_id(fleet: &Fleet) -> Result<String> {
    let record = fleet.management().get(NAMESPACE, HOLD).await?;
    let hold: Value = serde_json::from_str(record["data"]["record.json"].as_str().unwrap_or_default())?;
    Ok(hold["id"].as_str().unwrap_or_default().to_owned())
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
    let push = json!({
        "selector": {"secret": {"name": "source"}},
        "secretStoreRefs": [{"name": "vault"}],
        "data": [{"match": {"secretKey": "password", "remoteRef": {"remoteKey": "pushed", "property": "password"}}}],
        "deletionPolicy": "Delete",
    });
    fleet
        .create(&[
            fake_store(NAMESPACE, "one"),
            secret(NAMESPACE, "source", json!({"password": "one"})),
            resource("Password", NAMESPACE, "password", json!({})),
            resource("PushSecret", NAMESPACE, "push", push),
        ])
        .await?;
    fleet.create(&resources).await?;
    fleet.cli("wait --all").await?;
    assert_eq!(fleet.cli("approve").await?, "No removal is held.\n");
    let before = delivered(east).await?;

    kubectl(management, "delete kfps,kfes --all -n keyfleet-system --wait=false").await?;
    held(&fleet, 23, 1).await?;
    let status = fleet.cli("status").await?;
    assert!(status.contains("RemovalHeld") && status.contains("24 of 24 resources"), "{status}");
    assert!(status.contains("keyfleet approve"), "{status}");
    let refusal = fleet.keyfleet(&["approve"]).await?.failure()?;
    assert!(refusal.contains("Secret keyfleet-system/r7") && refusal.contains("--yes"), "{refusal}");

    // Neither the loss of its record nor a crash ends the hold.
    let id = hold_id(&fleet).await?;
    kubectl(management, &format!("delete {HOLD} -n keyfleet-system --wait=false")).await?;
    eventually_eq("the hold is stored again", id.clone(), || hold_id(&fleet)).await?;
    fleet.hub().kill().await?;
    fleet.hub().start().await?;
    assert_eq!(held(&fleet, 23, 1).await?["hold"]["id"], id);

    // Nor does the loss of both at once, as the new hub judges the burst from what the agent has.
    fleet.hub().kill().await?;
    kubectl(management, &format!("delete {HOLD} -n keyfleet-system")).await?;
    fleet.hub().start().await?;
    held(&fleet, 23, 1).await?;

    // What is put back has its old object and its old generated value.
    fleet.create(&resources[2..]).await?;
    held(&fleet, 2, 1).await?;
    fleet.settles("generated", "Synced").await?;
    assert_eq!(delivered(east).await?, before);
    vault.get("secret/data/pushed").await?;

    let password = east.secret_value(NAMESPACE, "generated", "password").await?;
    assert_eq!(fleet.cli_json("approve --yes").await?["approved"], true);
    for name in ["r0", "r1"] {
        goes(east, NAMESPACE, name).await?;
    }
    let left = || kubectl(management, "get kfps,configmaps -n keyfleet-system -o name -l keyfleet.io/record");
    eventually_eq("the hold and the tombstones are erased", "", left).await?;
    kubectl(management, "wait kfps/push -n keyfleet-system --for=delete").await?;
    assert!(vault.get("secret/data/pushed").await.is_err());
    assert_eq!(delivered(east).await?.split(' ').count(), 21);
    assert_eq!(east.secret_value(NAMESPACE, "generated", "password").await?, password);
    Ok(())
}

#[tokio::test]
async fn a_lost_label_or_a_deleted_crd_holds_every_removal_but_no_delivery() -> Result<()> {
    let builder = Fleet::builder().hub_args(&["--removal-quiet=1s", "--mass-removal-count=2"]);
    let fleet = builder.replicas(2).cluster("east", &["env=prod"]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let prod = json!({"placement": {"clusterSelector": {"matchLabels": {"env": "prod"}}}});
    for name in ["a", "b", "c"] {
        fleet.deliver(name, prod.clone()).await?;
    }
    fleet.deliver("anywhere", json!({})).await?;
    fleet.cli("wait --all").await?;

    kubectl(management, "label kfcluster/east env=prd --overwrite").await?;
    assert!(message(&fleet.settles("a", "RemovalHeld").await?).contains("keyfleet approve"));
    fleet.target("a", "east", "REMOVAL_HELD").await?;
    assert_eq!(gauge(&fleet).await?, 1.0);

    // The next leader takes up the same hold.
    let id = held(&fleet, 3, 0).await?["hold"]["id"].clone();
    fleet.leader().await?.stop().await?;
    assert_eq!(held(&fleet, 3, 0).await?["hold"]["id"], id);
    assert_eq!(gauge(&fleet).await?, 1.0);
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, NAMESPACE, "anywhere", "two").await?;
    kubectl(management, "label kfcluster/east env=prod --overwrite").await?;
    becomes(east, NAMESPACE, "a", "two").await?;
    fleet.cli("wait --all").await?;
    let restored = version(east, NAMESPACE, "a").await?;
    held(&fleet, 0, 0).await?;
    assert!(fleet.cli("approve --yes").await?.contains("Nothing is waiting to be removed"));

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
