//! A Secret of the management cluster, pushed to a placement.

use anyhow::Result;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

pub fn metadata(spec: Value) -> Value {
    json!({"apiVersion": "kubernetes.external-secrets.io/v1alpha1", "kind": "PushSecretMetadata", "spec": spec})
}

fn policies(from: &str, to: &str) -> Value {
    let given = json!({"given": "1", "both": "given"});
    json!({"labels": given, "annotations": given, "sourceMergePolicy": from, "targetMergePolicy": to})
}

/// A name, the metadata, and what it makes of a destination that has the mark `theirs`.
pub fn policy_pairs() -> [(String, Value, Value); 6] {
    [
        ("Merge", "Merge", json!({"source": "1", "given": "1", "both": "given", "theirs": "1"})),
        ("Merge", "Replace", json!({"source": "1", "given": "1", "both": "given"})),
        ("Merge", "Ignore", json!({"theirs": "1"})),
        ("Replace", "Merge", json!({"given": "1", "both": "given", "theirs": "1"})),
        ("Replace", "Replace", json!({"given": "1", "both": "given"})),
        ("Replace", "Ignore", json!({"theirs": "1"})),
    ]
    .map(|(from, to, expected)| (format!("{from}-{to}").to_lowercase(), policies(from, to), expected))
}

fn push_secret(name: &str, options: Value, changes: Value) -> Value {
    let spec = json!({
        "selector": {"secret": {"name": "source"}},
        "data": [{"match": {"remoteRef": {"remoteKey": name}}, "metadata": metadata(options)}],
        "placement": {"clusterSelector": {}},
    });
    resource("PushSecret", NAMESPACE, name, with(spec, changes))
}

pub fn source(password: &str) -> Value {
    let marks = json!({"source": "1", "both": "source"});
    let changes = json!({"metadata": {"labels": marks, "annotations": marks}, "type": "example/login"});
    with(secret(NAMESPACE, "source", json!({"password": password})), changes)
}

/// Its labels and annotations, without keyfleet's marks, which must be there.
async fn marks(cluster: &Cluster, name: &str) -> Result<Value> {
    let secret = cluster.get(NAMESPACE, &format!("secret/{name}")).await?;
    let others = |map: &str| {
        let all = secret["metadata"][map].as_object().cloned().unwrap_or_default();
        assert!(all.keys().any(|key| key.starts_with("keyfleet.io/")));
        all.into_iter().filter(|(key, _)| !key.starts_with("keyfleet.io/")).collect::<Value>()
    };
    Ok(json!([others("labels"), others("annotations")]))
}

#[tokio::test]
async fn all_six_pairs_of_policies_hold_and_an_unchanged_source_writes_nothing() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    let pairs = policy_pairs();
    fleet.create(&[source("one")]).await?;
    fleet.create(&pairs.clone().map(|(name, policies, _)| push_secret(&name, policies, json!({})))).await?;
    fleet.cli("wait --all").await?;
    for verb in ["label", "annotate"] {
        kubectl(east, &format!("{verb} secrets -n {NAMESPACE} -l keyfleet.io/managed theirs=1")).await?;
    }
    fleet.create(&[source("two")]).await?;
    let source_version = version(management, NAMESPACE, "source").await?;
    for (name, _, expected) in &pairs {
        becomes(east, NAMESPACE, name, "two").await?;
        eventually_eq(name, json!([expected, expected]), || marks(east, name)).await?;
    }
    assert_eq!(east.get(NAMESPACE, "secret/merge-merge").await?["type"], "example/login");

    // Ignore leaves even what an earlier policy set.
    fleet.create(&[push_secret("merge-merge", policies("Merge", "Ignore"), json!({}))]).await?;
    fleet.cli("wait --all").await?;
    assert_eq!(marks(east, "merge-merge").await?[0], pairs[0].2);

    let writes = east.writes("", "secrets", "").await?;
    fleet.cli("refresh --all --wait").await?;
    fleet.hub().restart().await?;
    fleet.agent("east")?.restart().await?;
    fleet.cli("wait --all").await?;
    assert_eq!(east.writes("", "secrets", "").await?, writes);
    assert_eq!(version(management, NAMESPACE, "source").await?, source_version);

    fleet.create(&[push_secret("merge-merge", policies("Overlay", "Merge"), json!({}))]).await?;
    let status = reason(management, NAMESPACE, "kfps/merge-merge", "InvalidSpec").await?;
    assert!(message(&status).contains("sourceMergePolicy: unknown variant `Overlay`"), "{status}");

    // A tenant needs a grant, and one that allows adopting if it adopts.
    for cluster in [management, east] {
        cluster.create_namespace("apps").await?;
    }
    apply(east, &[secret("apps", "copy", json!({"password": "theirs"}))]).await?;
    let grant = |adopt| {
        let spec = json!({"from": {"namespaces": ["apps"]}, "to": {"clusters": ["east"]}, "adopt": adopt});
        resource("PlacementGrant", "", "apps", spec)
    };
    let of_tenant = |object| with(object, json!({"metadata": {"namespace": "apps"}}));
    let copy = push_secret("copy", json!({}), json!({"adopt": true}));
    fleet.create(&[grant(false), of_tenant(source("three")), of_tenant(copy)]).await?;
    assert!(message(&reason(management, "apps", "kfps/copy", "Forbidden").await?).contains("adopt: true"));
    fleet.round_trip().await?;
    assert_eq!(east.secret_value("apps", "copy", "password").await?, "theirs");
    fleet.create(&[grant(true)]).await?;
    becomes(east, "apps", "copy", "three").await
}

#[tokio::test]
async fn only_delete_removes_what_was_pushed_and_nothing_touches_the_source_or_what_is_not_ours() -> Result<()>
{
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    let push = async |name: &str, changes: Value, as_reason: &str| {
        fleet.create(&[push_secret(name, json!({}), changes)]).await?;
        reason(management, NAMESPACE, &format!("kfps/{name}"), as_reason).await
    };
    push("kept", json!({}), "SourceAbsent").await?;
    fleet.create(&[source("one")]).await?;
    let source_version = version(management, NAMESPACE, "source").await?;

    // Field case 14.
    management.create_namespace("key-other").await?;
    push(
        "source",
        json!({"placement": {"clusters": ["local"], "namespaces": ["key*"]}, "adopt": true}),
        "Synced",
    )
    .await?;
    becomes(management, "key-other", "source", "one").await?;
    push("source", json!({"placement": {"clusters": ["local"]}, "adopt": true}), "Synced").await?;
    goes(management, "key-other", "source").await?;
    assert_eq!(version(management, NAMESPACE, "source").await?, source_version);

    apply(east, &[secret(NAMESPACE, "taken", json!({"password": "theirs"}))]).await?;
    push("taken", json!({}), "Conflict").await?;
    push("taken", json!({"updatePolicy": "IfNotExists", "deletionPolicy": "Delete"}), "Synced").await?;
    let property = json!([{"match": {"secretKey": "password", "remoteRef": {"remoteKey": "shared", "property": "ours"}}}]);
    apply(east, &[secret(NAMESPACE, "shared", json!({"password": "theirs"}))]).await?;
    let shared =
        json!({"data": property, "template": {"type": "Opaque"}, "adopt": true, "deletionPolicy": "Delete"});
    push("shared", shared, "Synced").await?;
    assert_eq!(Vec::from_iter(east.secret_data(NAMESPACE, "shared").await?.keys()), ["ours", "password"]);

    push("once", json!({"updatePolicy": "IfNotExists"}), "Synced").await?;
    let selector = json!({"secret": {"name": null, "selector": {"matchLabels": {"source": "1"}}}});
    push("deleted", json!({"deletionPolicy": "Delete", "selector": selector}), "Synced").await?;
    fleet.create(&[source("two")]).await?;
    becomes(east, NAMESPACE, "deleted", "two").await?;
    push("kept", json!({"data": [{"match": {"remoteRef": {"remoteKey": "renamed"}}}]}), "Synced").await?;
    push("typo", json!({"deletionPolicy": "Delete"}), "Synced").await?;
    push(
        "typo",
        json!({"deletionPolicy": "Delete", "selector": {"secret": {"name": "suorce"}}}),
        "SourceAbsent",
    )
    .await?;

    kubectl(management, "delete secret/source -n keyfleet-system").await?;
    goes(east, NAMESPACE, "deleted").await?;
    fleet.round_trip().await?;
    becomes(east, NAMESPACE, "typo", "two").await?;
    kubectl(management, "delete kfps --all -n keyfleet-system").await?;
    goes(east, NAMESPACE, "typo").await?;
    fleet.round_trip().await?;
    for (name, password) in [("taken", "theirs"), ("shared", "theirs"), ("once", "one"), ("renamed", "two")] {
        assert_eq!(east.secret_value(NAMESPACE, name, "password").await?, password);
    }
    assert!(east.secret(NAMESPACE, "kept").await?.is_some());
    Ok(())
}
