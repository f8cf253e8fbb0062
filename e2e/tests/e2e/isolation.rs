//! One party's input meets code that all share, and fails alone.

use anyhow::{Result, ensure};
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

/// Past kubectl and our own parser, which both refuse some of what the API server stores.
async fn create_raw(
    cluster: &Cluster,
    collection: &str,
    object: &Value,
    [from, to]: [&str; 2],
) -> Result<()> {
    let request = http::Request::post(collection).header("content-type", "application/json");
    cluster.client().request_text(request.body(object.to_string().replace(from, to).into())?).await?;
    Ok(())
}

fn nested(levels: usize) -> String {
    format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
}

#[tokio::test]
async fn no_object_that_an_api_server_stores_stops_a_watch_or_a_link() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    management.create_namespace("tenant").await?;
    let resources = "/apis/keyfleet.io/v1/namespaces/tenant/externalsecrets";
    for (name, value) in
        [("deep", nested(400)), ("private", r#"{"$serde_json::private::RawValue":"{"}"#.into())]
    {
        let resource = external_secret("tenant", name, json!({"more": "@"}));
        create_raw(management, resources, &resource, [r#""@""#, &value]).await?;
    }
    // Any client may write managedFields, in a kind that the hub or the agent watches.
    let entry = json!({"manager": "late", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:type": {}}, "time": "9999-12-31T23:59:59Z"});
    let metadata = json!({"labels": {"keyfleet.io/managed": "true"}, "managedFields": [entry]});
    for cluster in [management, east] {
        let late = with(secret("default", "late", json!({})), json!({"metadata": metadata}));
        create_raw(cluster, "/api/v1/namespaces/default/secrets", &late, ["@", ""]).await?;
    }
    let source = secret(NAMESPACE, "source", json!({"key": "x".repeat(700_000)}));
    let entries = (0..6).map(|it| json!({"match": {"secretKey": "key", "remoteRef": {"remoteKey": format!("copy-{it}"), "property": "key"}}}));
    let push = json!({"selector": {"secret": {"name": "source"}}, "placement": {"clusters": ["east"]}, "data": Vec::from_iter(entries)});
    fleet
        .create(&[source, resource("PushSecret", NAMESPACE, "large", push), fake_store(NAMESPACE, "one")])
        .await?;
    fleet.deliver("db", json!({})).await?;
    fleet.settles("db", "Synced").await?;
    assert!(message(&reason(management, NAMESPACE, "kfps/large", "RenderFailed").await?).contains("4 MiB"));

    fleet.hub().restart().await?;
    fleet.agent("east")?.restart().await?;
    fleet.round_trip().await?;
    let status = fleet.cli("status -n tenant").await?;
    assert!(status.matches("InvalidSpec").count() >= 2 && status.contains("126 levels"), "{status}");
    fleet.cli("refresh --all").await?;
    fleet.cli("refresh -n tenant externalsecret/deep").await?;
    kubectl(management, "delete kfes --all -n tenant").await.map(drop)
}

#[tokio::test]
async fn a_new_listing_reads_no_store_and_a_stalled_watch_shows_everywhere() -> Result<()> {
    let fleet = Fleet::builder().vault().hub_args(&["--lease-duration=10m"]).start().await?;
    let (management, vault) = (fleet.management(), fleet.vault()?);
    vault.put("secret", "db", json!({"password": "one"})).await?;
    fleet.vault_store("store").await?;
    fleet.deliver("db", json!({"placement": null})).await?;
    fleet.settles("db", "Synced").await?;
    let reads = vault.reads("secret/data/db")?;
    let has_recovered = async || {
        eventually_eq("no watch has stalled", "ready\n", || fleet.hub().get("/readyz")).await?;
        eventually_eq("status is sure", true, || async {
            Ok(fleet.cli("status").await?.starts_with("Everywhere"))
        })
        .await
    };
    management.restart().await?;
    logs(fleet.hub(), "a watch failed").await?;
    has_recovered().await?;
    fleet.create(&[with(fake_store(NAMESPACE, "one"), json!({"metadata": {"name": "later"}}))]).await?;
    fleet.deliver("later", json!({"placement": null, "secretStoreRef": {"name": "later"}})).await?;
    fleet.settles("later", "Synced").await?;
    assert_eq!(vault.reads("secret/data/db")?, reads);

    // The hub loses the right to follow its Bundles, which it notices when it next opens the watch.
    let role = management.get("", "clusterrole/keyfleet-hub").await?;
    let narrowed: Value =
        serde_json::from_str(&role["rules"].to_string().replace(r#""bundles""#, r#""none""#))?;
    let set_rules = async |rules: &Value| {
        management
            .kubectl(&[
                "patch",
                "clusterrole/keyfleet-hub",
                "--type=merge",
                "-p",
                &json!({"rules": rules}).to_string(),
            ])
            .await
    };
    set_rules(&narrowed).await?;
    management.restart().await?;
    eventually("the hub is not ready", || async {
        ensure!(fleet.hub().get("/readyz").await.is_err());
        Ok(())
    })
    .await?;
    measures(fleet.hub(), "keyfleet_hub_stalled_watches", &[], 1.0).await?;
    let status = fleet.cli("status").await?;
    assert!(status.starts_with("Unknown") && status.contains("the watch of Bundle has stalled"), "{status}");
    set_rules(&role["rules"]).await?;
    has_recovered().await
}

#[tokio::test]
async fn no_pattern_reaches_keyfleets_own_namespaces_and_leftovers_are_reported() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    management.create_namespace("tenant").await?;
    let grant = json!({"from": {"namespaces": ["tenant"]}, "to": {"clusters": ["local", "east"], "namespaces": ["*"]}});
    let to = |namespace| json!({"placement": {"clusterSelector": null, "clusters": ["local", "east"], "namespaces": [namespace]}});
    let once = with(to("*"), json!({"refreshPolicy": "CreatedOnce"}));
    let resources =
        [external_secret("tenant", "named", to(NAMESPACE)), external_secret("tenant", "all", once)];
    fleet
        .create(&[
            resource("PlacementGrant", "", "wide", grant),
            fake_store("tenant", "one"),
            fake_store(NAMESPACE, "one"),
        ])
        .await?;
    fleet.create(&resources).await?;
    fleet.deliver("record", json!({"target": {"name": "keyfleet-agent-identity", "adopt": true}})).await?;
    reason(management, "tenant", "kfes/all", "Synced").await?;
    assert!(message(&fleet.settles("record", "Forbidden").await?).contains("own records"));
    for (name, cluster) in [("local", management), ("east", east)] {
        fleet.target("named", name, "FORBIDDEN").await?;
        becomes(cluster, "default", "all", "one").await?;
        assert!(
            cluster.secret(NAMESPACE, "named").await?.is_none()
                && cluster.secret(NAMESPACE, "all").await?.is_none()
        );
    }

    fleet.hub().stop().await?;
    kubectl(management, r#"patch kfes/all -n tenant --type=merge -p {"metadata":{"finalizers":null}}"#)
        .await?;
    kubectl(management, "delete kfes/all -n tenant").await?;
    fleet.agent("east")?.stop().await?;
    fleet.hub().start().await?;
    kubectl(management, "delete kfes/named -n tenant").await?;
    for kind in ["record", "tombstone"] {
        measures(fleet.hub(), "keyfleet_hub_leftovers", &[("kind", kind)], 1.0).await?;
    }
    let status = fleet.cli("status").await?;
    assert!(
        status.contains("Secret keyfleet-pins-") && status.contains("`keyfleet cluster remove east`"),
        "{status}"
    );
    fleet.cli("cluster remove east").await?;
    eventually_eq("the tombstone is erased", "", || {
        kubectl(management, "get configmaps -A -l keyfleet.io/record=tombstone -o name")
    })
    .await
}
