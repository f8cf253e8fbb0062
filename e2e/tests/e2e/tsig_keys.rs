//! TSIG keys, tried on BIND.

use anyhow::Result;
use keyfleet_e2e::{Bind, Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn named_in_one_cluster_accepts_an_update_signed_in_another() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).cluster("west", &[]).start().await?;
    let (management, east, west) = (fleet.management(), fleet.cluster("east")?, fleet.cluster("west")?);
    for (cluster, namespace) in [(east, "dns-server"), (west, "dns-client"), (management, "dns-other")] {
        cluster.create_namespace(namespace).await?;
    }
    let key = |name: &str, algorithm: &str| {
        let placement = json!({"clusterSelector": {}, "namespaces": ["dns-*"]});
        resource(
            "TSIGKey",
            NAMESPACE,
            name,
            json!({"algorithm": algorithm, "keyName": "update.zone.test.", "placement": placement}),
        )
    };
    let algorithms = ["sha256", "sha512", "sha384", "sha224", "sha1", "md5"];
    fleet.create(&algorithms.map(|name| key(name, &format!("hmac-{name}")))).await?;
    fleet.cli("wait --all").await?;
    assert!(management.secret("dns-other", "md5-tsig").await?.is_none(), "local is not placed");
    for algorithm in algorithms {
        let name = format!("{algorithm}-tsig");
        assert!(
            management.secret_data(NAMESPACE, &name).await? == east.secret_data("dns-server", &name).await?
        );
        let served = east.secret_value("dns-server", &name, "named.conf").await?;
        let bind = Bind::start(&keyfleet_e2e::WorkDir::new()?, "update.zone.test.", &served).await?;
        let copy = || west.secret_value("dns-client", &name, "named.conf");
        bind.update(&copy().await?, "a", "signed").await?.success()?;
        assert_eq!(bind.text("a").await?, "signed");
        fleet.cli(&format!("rotate -n {NAMESPACE} tsigkey/{algorithm} --wait")).await?;
        assert!(bind.update(&copy().await?, "b", "signed").await?.failure()?.contains("tsig"));
    }
    Ok(())
}

#[tokio::test]
async fn a_tenant_has_its_key_at_home_and_an_imported_one_is_never_written() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    for cluster in [management, east] {
        cluster.create_namespace("dns").await?;
    }
    let apply = async |name: &str, spec: Value, as_reason: &str| {
        fleet.create(&[resource("TSIGKey", "dns", name, spec)]).await?;
        reason(management, "dns", &format!("tsigkey/{name}"), as_reason).await
    };
    let reflect = "reflector.v1.k8s.emberstack.com/reflection-allowed";
    let template =
        json!({"labels": {"a": "1", "keyfleet.io/managed": "false"}, "annotations": {reflect: "true"}});
    let status = apply("zone", json!({"secretTemplate": template}), "Synced").await?;
    let fields = ["ready", "keyName", "secretName", "observedGeneration"].map(|field| &status[field]);
    assert_eq!(json!(fields), json!([true, "zone", "zone-tsig", 1]));
    let table = kubectl(management, "get tsigkeys -n dns").await?;
    let words = Vec::from_iter(table.split_whitespace()).join(" ");
    assert!(
        words.starts_with("NAME ALGORITHM SECRET READY") && words.contains("zone hmac-sha256 zone-tsig True")
    );
    let made = management.get("dns", "secret/zone-tsig").await?;
    assert_eq!(made["metadata"]["labels"], json!({"a": "1", "keyfleet.io/managed": "true"}));
    assert_eq!(made["metadata"]["annotations"][reflect], "true");
    let key = management.secret_value("dns", "zone-tsig", "secret").await?;
    assert_eq!(key.len(), 44);
    assert!(!management.get("dns", "tsigkey/zone").await?.to_string().contains(&key));

    let placement = json!({"clusters": ["east"]});
    let status =
        apply("zone", json!({"secretTemplate": {"labels": {"b": "2"}}, "placement": placement}), "Forbidden")
            .await?;
    assert_eq!(status["ready"], false);
    let labels =
        || async { Ok(management.get("dns", "secret/zone-tsig").await?["metadata"]["labels"].clone()) };
    eventually_eq("the template is reconciled", json!({"b": "2", "keyfleet.io/managed": "true"}), labels)
        .await?;
    let edited = management.get("dns", "secret/zone-tsig").await?;
    assert_eq!((&edited["data"], &edited["metadata"]["annotations"][reflect]), (&made["data"], &Value::Null));
    assert!(east.secret("dns", "zone-tsig").await?.is_none());
    let grant = json!({"from": {"namespaces": ["dns"]}, "to": placement});
    fleet.create(&[resource("PlacementGrant", "", "dns", grant)]).await?;

    // Importing what keyfleet made hands it over.
    apply("zone", json!({"importExisting": true, "placement": placement}), "Synced").await?;
    eventually_eq("it is let go", json!({"b": "2"}), labels).await?;
    assert_eq!(east.secret_value("dns", "zone-tsig", "secret").await?, key);

    let imported = json!({"importExisting": true, "secretName": "mine", "secretTemplate": template, "placement": {"clusters": ["east", "local"]}});
    apply("old", imported, "SourceAbsent").await?;
    fleet.create(&[secret("dns", "mine", json!({"secret": "\"; }; include \"/etc/passwd"}))]).await?;
    let status = reason(management, "dns", "tsigkey/old", "RenderFailed").await?;
    assert!(message(&status).contains("base64") && !message(&status).contains("passwd"));
    fleet.create(&[secret("dns", "mine", json!({"secret": "a2V5\n"}))]).await?;
    let before = version(management, "dns", "mine").await?;
    reason(management, "dns", "tsigkey/old", "Synced").await?;
    assert_eq!(east.secret_value("dns", "mine", "secret").await?, "a2V5");

    let barred = json!({"clusters": ["local"], "namespaces": ["kube-system"]});
    apply("barred", json!({"placement": barred}), "Forbidden").await?;
    eventually("it is at home all the same", || management.secret_data("dns", "barred-tsig")).await?;

    // An import that fails has handed nothing over, and still must not cost the Secret.
    apply("stuck", json!({}), "Synced").await?;
    apply("stuck", json!({"importExisting": true, "algorithm": "hmac-md5"}), "RenderFailed").await?;
    kubectl(management, "delete tsigkeys --all -n dns").await?;
    goes(east, "dns", "mine").await?;
    goes(east, "dns", "zone-tsig").await?;
    let labels =
        || async { Ok(management.get("dns", "secret/stuck-tsig").await?["metadata"]["labels"].clone()) };
    eventually_eq("it is let go", Value::Null, labels).await?;
    fleet.round_trip().await?;
    assert_eq!(version(management, "dns", "mine").await?, before);
    assert_eq!(management.secret_value("dns", "zone-tsig", "secret").await?, key);
    Ok(())
}
