//! Whole manifests, delivered by the hub.

use anyhow::Result;
use keyfleet_e2e::{Fleet, eventually_eq};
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
    goes(east, "apps", "db").await
}
