//! One object in many namespaces.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually_eq};
use kube::{Api, api::ListParams};
use serde_json::json;

use crate::support::*;

/// The namespaces that have a Secret of this name.
async fn holders(cluster: &Cluster, name: &str) -> Result<Vec<String>> {
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let secrets = Api::<Secret>::all(cluster.client()).list_metadata(&named).await?;
    Ok(secrets.into_iter().filter_map(|secret| secret.metadata.namespace).collect())
}

#[tokio::test]
async fn an_object_follows_namespaces_within_its_grants() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    let held_by = |namespaces: &'static [&str]| {
        eventually_eq("it is in just these", namespaces, || holders(east, "db"))
    };
    management.create_namespace("apps").await?;
    for namespace in ["team-a", "team-b", "other"] {
        east.create_namespace(namespace).await?;
    }
    let grant = |to| {
        resource(
            "PlacementGrant",
            "",
            "apps",
            json!({"from": {"namespaces": ["apps"]}, "to": with(json!({"clusters": ["east"]}), to)}),
        )
    };
    let selector = json!({"matchLabels": {"db": "yes"}});
    let placement = json!({"namespaces": ["team-*"], "namespaceSelector": selector});
    let db = external_secret("apps", "db", json!({"placement": placement}));
    fleet.create(&[grant(json!({"namespaces": ["team-a"]})), fake_store("apps", "one"), db]).await?;
    assert!(message(&reason(management, "apps", "kfes/db", "Forbidden").await?).contains("team-b"));
    held_by(&["team-a"]).await?;

    fleet.create(&[grant(json!({"namespaces": ["team-*"], "namespaceSelector": selector}))]).await?;
    east.create_namespace("team-c").await?;
    kubectl(east, "label namespace/other db=yes").await?;
    held_by(&["other", "team-a", "team-b", "team-c"]).await?;
    kubectl(east, "label namespace/other db-").await?;
    kubectl(east, "delete namespace/team-c --wait=false").await?;
    kubectl(east, "delete secret/db -n team-c").await?;
    fleet.create(&[fake_store("apps", "two")]).await?;
    becomes(east, "team-b", "db", "two").await?;
    held_by(&["team-a", "team-b"]).await?;
    reason(management, "apps", "kfes/db", "Synced").await?;

    // On local, too, a tenant has only its own namespace.
    let elsewhere =
        json!({"placement": {"clusterSelector": null, "clusters": ["local"], "namespaces": ["kube-system"]}});
    fleet.create(&[external_secret("apps", "reach", elsewhere)]).await?;
    assert!(
        message(&reason(management, "apps", "kfes/reach", "Forbidden").await?)
            .contains(r#"namespaces: ["kube-system"]"#)
    );
    assert!(holders(management, "reach").await?.is_empty());

    // A pattern that matches the source itself leaves it out, even with leave to adopt.
    management.create_service_account(NAMESPACE, "reader").await?;
    kubectl(management, "create role reader -n default --verb=get --resource=secrets").await?;
    kubectl(
        management,
        "create rolebinding reader -n default --role=reader --serviceaccount=keyfleet-system:reader",
    )
    .await?;
    let provider = json!({"provider": {"kubernetes": {"auth": {"serviceAccount": {"name": "reader"}}}}});
    fleet
        .create(&[
            secret("default", "db", json!({"password": "source"})),
            resource("SecretStore", NAMESPACE, "store", provider),
        ])
        .await?;
    let source = version(management, "default", "db").await?;
    let placement = json!({"clusterSelector": null, "clusters": ["local"], "namespaces": ["app?", "def*"]});
    fleet.deliver("db", json!({"placement": placement, "target": {"adopt": true}})).await?;
    fleet.settles("db", "Synced").await?;
    assert_eq!(management.secret_value("apps", "db", "password").await?, "source");
    assert_eq!(version(management, "default", "db").await?, source);
    Ok(())
}

#[tokio::test]
async fn a_removal_from_a_hundred_namespaces_goes_on_after_the_agent_is_killed() -> Result<()> {
    let fleet = Fleet::builder().agent_args(&["--concurrency", "1"]).unjoined_cluster("east").start().await?;
    let east = fleet.cluster("east")?;
    let proxy = keyfleet_e2e::Proxy::start(east.address()).await?;
    let token = fleet.add_cluster("east", &[]).await?;
    let agent = fleet.spawn_agent_via("east", east, &proxy, &["--join-token", &token])?;
    for number in 0..100 {
        east.create_namespace(&format!("team-{number}")).await?;
    }
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", json!({"placement": {"namespaces": ["team-*"]}})).await?;
    fleet.settles("db", "Synced").await?;
    let count = || async { Ok(holders(east, "db").await?.len()) };
    assert_eq!(count().await?, 100);
    let writes = east.writes("", "secrets", "").await?;
    agent.restart().await?;
    fleet.cli("wait --all").await?;
    assert_eq!(east.writes("", "secrets", "").await?, writes);

    let midway = async {
        while count().await? == 100 {}
        proxy.freeze();
        anyhow::Ok(())
    };
    tokio::try_join!(midway, kubectl(fleet.management(), "delete kfes/db -n keyfleet-system"))?;
    agent.kill().await?;
    assert!(count().await? > 0, "it was not killed midway");
    proxy.release();
    agent.start().await?;
    eventually_eq("the rest go", 0, count).await
}
