//! Whole manifests, delivered by the hub.

use anyhow::Result;
use keyfleet_e2e::{Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_bundle_is_typed_pruned_held_and_granted_as_a_whole() -> Result<()> {
    let fleet = Fleet::builder().generic_targets(&[WIDGETS]).cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    east.apply_crds(WIDGET_CRD).await?;
    management.create_namespace("apps").await?;
    for namespace in ["apps", "tools"] {
        east.create_namespace(namespace).await?;
    }
    kubectl(management, r#"patch kfcluster/east --type=merge -p {"spec":{"variables":{"COLOUR":"red"}}}"#)
        .await?;
    let secret_manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "${PIN}"}});
    let widget = json!({
        "apiVersion": "test.example/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "tools"},
        "spec": {"size": "${SIZE}", "colour": "${COLOUR}"},
    });
    let bundle = |manifests: &[&Value]| {
        let from = json!([{"kind": "Secret", "name": "variables"}]);
        let spec = json!({"manifests": manifests, "substitute": {"SIZE": 7}, "substituteFrom": from, "placement": {"clusters": ["east"]}});
        resource("Bundle", "apps", "all", spec)
    };
    let settles = |as_reason| reason(management, "apps", "bundle/all", as_reason);
    let grant = json!({"from": {"namespaces": ["apps"]}, "to": {"clusters": ["east"]}});
    let variables = |pin| secret("apps", "variables", json!({"PIN": pin}));
    fleet
        .create(&[
            resource("PlacementGrant", "", "a", grant),
            variables("1234"),
            bundle(&[&secret_manifest, &widget]),
        ])
        .await?;
    let status = settles("Forbidden").await?;
    assert!(east.secret("apps", "db").await?.is_none());
    let (_, suggested) = message(&status).split_once("would: ").unwrap();
    management
        .apply(&format!(
            "{{apiVersion: keyfleet.io/v1, kind: PlacementGrant, metadata: {{name: a}}, spec: {suggested}}}"
        ))
        .await?;
    fleet.cli("wait -n apps bundle/all").await?;
    assert_eq!(east.secret_value("apps", "db", "password").await?, "1234");
    assert_eq!(east.get("tools", "widget/w").await?["spec"], json!({"size": 7, "colour": "red"}));

    fleet.create(&[variables("two\nlines\n")]).await?;
    becomes(east, "apps", "db", "two\nlines\n").await?;
    let broken = with(secret_manifest.clone(), json!({"stringData": {"password": "${UNSET}"}}));
    fleet.create(&[bundle(&[&broken])]).await?;
    assert!(message(&settles("RenderFailed").await?).contains("UNSET"));
    let token = with(secret_manifest.clone(), json!({"type": "kubernetes.io/service-account-token"}));
    fleet.create(&[bundle(&[&token])]).await?;
    assert!(message(&settles("RenderFailed").await?).contains("service-account-token"));
    east.get("tools", "widget/w").await?;

    fleet.create(&[bundle(&[&secret_manifest])]).await?;
    eventually_eq("what left the Bundle is pruned", "", || kubectl(east, "get widgets -A -o name")).await?;
    kubectl(management, "delete bundle/all -n apps").await?;
    goes(east, "apps", "db").await?;

    // A source that the placement matches is left alone, whether it is another's or the Bundle's own.
    fleet.create(&[secret(NAMESPACE, "theirs", json!({"password": "theirs"}))]).await?;
    let reading = async |sources: &[&str]| {
        let named = |name| with(secret_manifest.clone(), json!({"metadata": {"name": name}}));
        let spec = json!({
            "manifests": [named("theirs"), named("own")], "substitute": {"PIN": "1"}, "adopt": true,
            "substituteFrom": Value::from_iter(sources.iter().map(|name| json!({"kind": "Secret", "name": name}))),
            "placement": {"clusters": ["local"], "namespaces": ["key*"]},
        });
        fleet.create(&[resource("Bundle", NAMESPACE, "circle", spec)]).await?;
        reason(management, NAMESPACE, "bundle/circle", "Synced").await?;
        fleet.round_trip().await?;
        anyhow::Ok([
            version(management, NAMESPACE, "theirs").await?,
            version(management, NAMESPACE, "own").await?,
        ])
    };
    assert_eq!(reading(&["theirs"]).await?, reading(&["theirs", "own"]).await?);
    becomes(management, NAMESPACE, "theirs", "theirs").await
}

#[tokio::test]
async fn a_bundle_follows_its_config_map_and_a_missing_optional_source_holds_nothing_back() -> Result<()> {
    let fleet = Fleet::builder().start().await?;
    let management = fleet.management();
    let manifest = |metadata: &str, password: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {metadata}\nstringData:\n  password: {password}\n")
    };
    let (db, extra) = (manifest("{name: db}", "${password}"), manifest("{name: extra}", "${OTHER:=default}"));
    let exception = manifest("{name: db, namespace: team-b}", "its-own");
    let config_map = |documents: &[&str]| {
        let data = json!({"all": documents.join("---\n")});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "all", "namespace": NAMESPACE}, "data": data})
    };
    let from = |key, optional| json!({"secretStoreRef": {"name": "store"}, "remoteRef": {"key": key}, "optional": optional});
    let bundle = |key, optional| {
        let spec = json!({
            "manifestsFrom": [{"configMap": "all", "key": "all"}],
            "substituteFrom": [from("db", false), from(key, optional)],
            "placement": {"clusters": ["local"], "namespaces": ["team-*"]},
        });
        resource("Bundle", NAMESPACE, "all", spec)
    };
    let settles = |as_reason| reason(management, NAMESPACE, "bundle/all", as_reason);
    for namespace in ["team-a", "team-b"] {
        management.create_namespace(namespace).await?;
    }
    fleet
        .create(&[
            fake_store(NAMESPACE, "one"),
            config_map(&[&exception, &db, &extra]),
            bundle("overrides", true),
        ])
        .await?;
    settles("Synced").await?;
    let delivered = [("team-a", "db", "one"), ("team-b", "extra", "default"), ("team-b", "db", "its-own")];
    for (namespace, name, password) in delivered {
        assert_eq!(management.secret_value(namespace, name, "password").await?, password);
    }

    // The removal reaches the cluster together with an absence that it has not seen before.
    fleet.create(&[bundle("other", false)]).await?;
    settles("SourceAbsent").await?;
    fleet.create(&[config_map(&[&db])]).await?;
    fleet.round_trip().await?;
    fleet.create(&[bundle("other", true)]).await?;
    goes(management, "team-a", "extra").await?;
    becomes(management, "team-b", "db", "one").await?;
    settles("Synced").await?;
    fleet.create(&[config_map(&[&manifest("{name: db}", "${UNSET}")])]).await?;
    settles("RenderFailed").await.map(drop)
}
