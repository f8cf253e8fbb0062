//! Stores that fail, as the hub and its resources see them.

use anyhow::Result;
use keyfleet_e2e::{Answer, Fleet, NAMESPACE, Proxy, StandIn, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

const RESOURCES: usize = 500;

async fn summary(fleet: &Fleet, pointer: &str) -> Result<Value> {
    Ok(fleet.cli_json("status").await?["summary"].pointer(pointer).cloned().unwrap_or_default())
}

#[tokio::test]
async fn a_wrong_credential_backs_off_for_the_whole_store_and_all_recover() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let vault = fleet.vault()?;
    let token = fleet.vault_store("store").await?;
    fleet.create(&[secret(NAMESPACE, "store-token", json!({"token": "wrong"}))]).await?;
    reason(fleet.management(), NAMESPACE, "kfss/store", "StoreDenied").await?;
    let mut resources = Vec::new();
    for number in 0..RESOURCES {
        let key = format!("db-{number}");
        vault.put("secret", &key, json!({"password": key})).await?;
        resources.push(external_secret(
            NAMESPACE,
            &key,
            json!({"dataFrom": [{"extract": {"key": key}}], "placement": null}),
        ));
    }
    fleet.create(&resources).await?;
    eventually_eq("all are held", RESOURCES, || summary(&fleet, "/targets/held")).await?;
    fleet.settles("db-499", "StoreDenied").await?;
    let calls = vault.requests()?.len();
    assert!(calls < RESOURCES / 10, "{calls} calls");

    fleet.create(&[secret(NAMESPACE, "store-token", json!({"token": token}))]).await?;
    eventually_eq("all are ready", RESOURCES, || summary(&fleet, "/readyResources")).await?;
    becomes(fleet.management(), NAMESPACE, "db-499", "db-499").await
}

#[tokio::test]
async fn a_store_that_hangs_or_is_sealed_delays_no_other_and_recovers() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let (vault, management) = (fleet.vault()?, fleet.management());
    let proxy = Proxy::start(vault.address()).await?;
    proxy.freeze();
    fleet.vault_store("store").await?;
    vault.put("secret", "db", json!({"password": "one"})).await?;
    let mut hanging = management.get(NAMESPACE, "kfss/store").await?["spec"].take();
    hanging["provider"]["vault"]["server"] = format!("http://{}", proxy.address()).into();
    fleet.create(&[resource("SecretStore", NAMESPACE, "hanging", hanging)]).await?;
    let stuck = json!({"secretStoreRef": {"name": "hanging"}, "placement": null});
    let stuck: Vec<_> =
        (0..40).map(|number| external_secret(NAMESPACE, &format!("stuck-{number}"), stuck.clone())).collect();
    fleet.create(&stuck).await?;

    fleet.deliver("db", json!({"placement": null, "refreshInterval": "1s"})).await?;
    becomes(management, NAMESPACE, "db", "one").await?;
    fleet.settles("stuck-0", "StoreUnavailable").await?;

    vault.seal().await?;
    assert!(message(&fleet.settles("db", "StoreUnavailable").await?).contains("sealed"));
    vault.unseal().await?;
    vault.put("secret", "db", json!({"password": "two"})).await?;
    becomes(management, NAMESPACE, "db", "two").await?;
    proxy.release();
    becomes(management, NAMESPACE, "stuck-39", "two").await
}

#[tokio::test]
async fn a_stale_read_after_an_undo_changes_no_target_and_no_status() -> Result<()> {
    let fleet = Fleet::builder().vault().cluster("canary", &[]).start().await?;
    let (management, canary, vault) = (fleet.management(), fleet.cluster("canary")?, fleet.vault()?);
    let front = StandIn::before(vault.url(), None).await?;
    let rotate = async |password: &str| vault.put("secret", "db", json!({"password": password})).await;
    canary.create_namespace("apps").await?;
    rotate("one").await?;
    fleet.vault_store("store").await?;
    let moved = json!({"spec": {"provider": {"vault": {"server": front.url()}}}});
    kubectl(management, &format!("patch secretstore/store -n {NAMESPACE} --type=merge -p {moved}")).await?;
    let plain = json!({"placement": {"namespaces": ["apps"]}, "refreshInterval": "1s"});
    let waves = json!({"rollout": {"waves": [{"name": "canary", "clusters": ["canary"], "soak": "1h"}]}});
    fleet.deliver("plain", plain.clone()).await?;
    fleet.deliver("db", with(plain, waves)).await?;
    fleet.settles("db", "Synced").await?;
    for password in ["two", "bad"] {
        rotate(password).await?;
        becomes(canary, "apps", "db", password).await?;
    }
    fleet.cli(&format!("rollout undo -n {NAMESPACE} externalsecret/db")).await?;
    fleet.settles("db", "Undone").await?;
    becomes(canary, "apps", "db", "one").await?;
    becomes(canary, "apps", "plain", "bad").await?;
    fleet.settles("plain", "Synced").await?;
    fleet.round_trip().await?;

    let versions = async || {
        let mut all = Vec::new();
        for name in ["db", "plain"] {
            all.push(version(canary, "apps", name).await?);
            all.push(management.get(NAMESPACE, &format!("kfes/{name}")).await?["status"].to_string());
        }
        anyhow::Ok(all)
    };
    let before = versions().await?;
    let reads = || front.calls().iter().filter(|call| call.path == "/v1/secret/data/db").count();
    front.fail_after(0, Answer::json(200, vault.get("secret/data/db?version=2").await?));
    // More than the hub makes while it waits for a replica to catch up.
    let enough = reads() + 5;
    eventually_eq("the hub has read the older version", true, || async { Ok(reads() >= enough) }).await?;
    front.mend();
    refreshes(&fleet, 3).await?;
    assert_eq!(versions().await?, before);

    vault.purge("secret", "db").await?;
    rotate("anew").await?;
    becomes(canary, "apps", "plain", "anew").await?;
    becomes(canary, "apps", "db", "anew").await
}
