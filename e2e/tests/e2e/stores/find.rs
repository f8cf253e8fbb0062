//! `find` and `metadataPolicy`, on the servers that the other store tests have started.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::*;

pub fn lookup(find: Value) -> Result<Lookup> {
    Ok(Lookup::Find(serde_json::from_value(find)?))
}

pub async fn names(store: &Store, find: Value, not_before: Instant) -> Result<Vec<String>> {
    Ok(map(store, lookup(find)?, not_before).await?.into_keys().collect())
}

pub async fn assert_fails(store: &Store, find: Value, kind: ErrorKind, cause: &str) -> Result<()> {
    let outcome = store.read(&lookup(find)?, Instant::now()).await.outcome;
    ensure!(
        matches!(&outcome, Err(error) if error.kind == kind && error.message.contains(cause)),
        "{outcome:?}"
    );
    Ok(())
}

/// Needs the mounts `secret` and `old`, and the policy `wide`, and `reader`, which may not list.
pub async fn in_vault(vault: &Vault) -> Result<()> {
    for (key, env) in
        [("team/one", "prod"), ("team/two", "dev"), ("team/deep/one", "prod"), ("team/gone", "prod")]
    {
        vault.put("secret", key, json!({"at": key})).await?;
        vault.post(&format!("secret/metadata/{key}"), json!({"custom_metadata": {"env": env}})).await?;
    }
    vault.soft_delete("secret", "team/gone").await?;
    vault.put_v1("old", "team/one", json!({"k": "v"})).await?;
    vault.policy("barred", r#"path "secret/data/team/two" { capabilities = ["deny"] }"#).await?;

    let stores = pool(AddressPolicy::Unrestricted, None);
    let token = vault.create_token(&["wide"]).await?;
    let at = async |mount, version| open(&stores, with_token(&vault.url(), mount, version), &token).await;
    let (v1, v2, now) = (at(Some("old"), "v1").await?, at(Some("secret"), "v2").await?, Instant::now());

    assert_eq!(text(&v2, "team/one#at").await?, "team/one");
    let team = map(&v2, lookup(json!({"path": "team"}))?, now).await?;
    assert_eq!(team.keys().collect::<Vec<_>>(), ["team/deep/one", "team/one", "team/two"]);
    assert_eq!(team["team/two"].expose(), br#"{"at":"team/two"}"#);
    for (find, expected) in [
        (json!({"name": {"regexp": "t.o$"}}), &["team/two"][..]),
        (json!({"tags": {"env": "prod"}}), &["team/deep/one", "team/one"]),
        (json!({"tags": {"env": "prod"}, "name": {"regexp": "^team/[^/]+$"}}), &["team/one"]),
        (json!({"tags": {"env": "prod", "tier": "1"}}), &[]),
        (json!({"path": "team/deep/"}), &["team/deep//one"]),
    ] {
        assert_eq!(names(&v2, find, now).await?, expected);
    }
    assert_eq!(vault.reads("secret/data/team/one")?, 1);
    assert_eq!(names(&v1, json!({}), now).await?, ["db", "team/one"]);
    let anywhere = at(None, "v2").await?;
    assert_eq!(
        names(&anywhere, json!({"path": "secret/data/team/deep"}), now).await?,
        ["secret/data/team/deep/one"]
    );

    for store in [&v1, &v2] {
        assert!(matches!(
            store.read(&lookup(json!({"path": "nope"}))?, now).await.outcome?,
            Found::Absent(_)
        ));
    }
    for (mount, version, cause) in
        [("missing", "v2", "nothing is mounted"), ("old", "v2", "is KV v1"), ("secret", "v1", "is KV v2")]
    {
        assert_fails(&at(Some(mount), version).await?, json!({}), ErrorKind::Invalid, cause).await?;
    }
    assert_fails(&v1, json!({"tags": {"env": "prod"}}), ErrorKind::Invalid, "no metadata").await?;
    for (policies, cause) in
        [(&["reader"][..], "listing \"team/\""), (&["wide", "barred"], "key \"team/two\"")]
    {
        let token = vault.create_token(policies).await?;
        let store = open(&stores, with_token(&vault.url(), Some("secret"), "v2"), &token).await?;
        assert_fails(&store, json!({"path": "team"}), ErrorKind::Denied, cause).await?;
    }

    let metadata = extract(&v2, "^team/two").await?;
    assert_eq!(
        metadata.keys().collect::<Vec<_>>(),
        ["created_time", "current_version", "delete_version_after", "env"]
    );
    assert_eq!(metadata["current_version"].expose(), b"1");
    assert_eq!(text(&anywhere, "^secret/team/two#env").await?, "dev");
    assert_key_fails(&v2, "^nope", ErrorKind::Invalid, "no such secret").await?;
    assert_key_fails(&v1, "^db", ErrorKind::Invalid, "no metadata").await
}

pub async fn in_cluster(cluster: &Cluster) -> Result<()> {
    const LABEL: &str = "app.kubernetes.io/part-of";
    let secrets = &Api::<Secret>::namespaced(cluster.client(), "default");
    let create = |n: usize| async move {
        let labels = json!({LABEL: if n.is_multiple_of(250) { "shop" } else { "other" }});
        let metadata = json!({"name": format!("s-{n:03}"), "labels": labels});
        let secret =
            serde_json::from_value(json!({"metadata": metadata, "stringData": {"n": n.to_string()}}))?;
        anyhow::Ok(secrets.create(&Default::default(), &secret).await.map(drop)?)
    };
    stream::iter([0, 1, 2, 250, 500]).map(create).buffer_unordered(16).try_collect::<()>().await?;

    let (stores, kubeconfig) =
        (pool(AddressPolicy::Unrestricted, None), std::fs::read_to_string(cluster.kubeconfig())?);
    let store = open(&stores, json!({"kubernetes": {"authRef": credential()}}), &kubeconfig).await?;
    let now = Instant::now();
    let ends = map(&store, lookup(json!({"name": {"regexp": "[05]00"}}))?, now).await?;
    assert_eq!(
        ends,
        [("s-000".into(), r#"{"n":"0"}"#.into()), ("s-500".into(), r#"{"n":"500"}"#.into())].into()
    );
    for (find, expected) in [
        (json!({"tags": {LABEL: "shop"}}), &["s-000", "s-250", "s-500"][..]),
        (json!({"tags": {LABEL: "shop"}, "name": {"regexp": "^s-2"}}), &["s-250"]),
        (json!({"tags": {LABEL: "shop", "tier": ""}}), &[]),
    ] {
        assert_eq!(names(&store, find, now).await?, expected);
    }

    assert_eq!(text(&store, &format!("^s-250#labels.{LABEL}")).await?, "shop");
    assert_eq!(
        text(&store, "^s-001").await?,
        json!({"annotations": null, "labels": {LABEL: "other"}}).to_string()
    );
    assert_eq!(extract(&store, "^s-002#labels").await?[LABEL].expose(), b"other");
    assert_absent(&store, "^nope", "no such secret").await
}
