use keyfleet_api::external_secret::{
    RemoteRef,
    StoreKind::{ClusterSecretStore, SecretStore},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::{
    ErrorKind,
    testing::{Objects, Server, failure, key, open, reply, spec, stores},
};

/// Never called.
fn vault(auth: Value) -> StoreSpec {
    spec(json!({"vault": {"server": "http://vault.invalid", "path": "kv", "auth": auth}}))
}

fn token(namespace: Option<&str>) -> StoreSpec {
    vault(json!({"tokenSecretRef": {"name": "token", "key": "k", "namespace": namespace}}))
}

fn is_shared(one: &Store, other: &Store) -> bool {
    Arc::ptr_eq(&one.0, &other.0)
}

#[tokio::test]
async fn stores_are_shared_only_with_equal_credentials() {
    let pool = stores(AddressPolicy::Unrestricted);
    let objects = Objects(
        [("a/token", "one"), ("b/token", "one"), ("c/token", "two")].map(|(k, v)| (k, v.into())).into(),
    );
    let account = vault(json!({"kubernetes": {"role": "r", "serviceAccountRef": {"name": "reader"}}}));
    let open = async |namespace, spec| {
        pool.open(ClusterSecretStore, "s", Some(namespace), spec, &objects).await.unwrap()
    };
    let token = token(None);

    let first = open("a", &token).await;
    assert!(is_shared(&first, &open("b", &token).await));
    let other = open("c", &token).await;
    assert!(!is_shared(&first, &other));
    assert_eq!(first.address(), r#"vault http://vault.invalid namespace="" mount="kv" kv=v2"#);
    assert_eq!(first.address(), other.address());
    assert!(is_shared(&open("a", &account).await, &open("a", &account).await));
    assert!(!is_shared(&open("a", &account).await, &open("b", &account).await));
}

#[tokio::test]
async fn a_guarded_store_never_gets_an_unguarded_client() {
    let (pool, spec, objects) = (stores(AddressPolicy::Public), token(None), Objects::with_token());
    let open = async |kind| pool.open(kind, "s", Some("apps"), &spec, &objects).await.unwrap();
    assert!(!is_shared(&open(ClusterSecretStore).await, &open(SecretStore).await));
}

#[tokio::test]
async fn unused_stores_leave_the_pool() {
    let pool = stores(AddressPolicy::Public);
    for n in 0..1000 {
        let spec = spec(json!({"fake": {"data": [{"key": "k", "value": n.to_string()}]}}));
        let store = pool.open(SecretStore, "s", Some("apps"), &spec, &Objects::default()).await.unwrap();
        assert_eq!(store.value(&key("k"), Instant::now()).await.outcome, Ok(n.to_string().into()));
    }
    assert!(pool.open.lock().len() < 10);
}

#[tokio::test]
async fn a_bad_reference_is_invalid_and_names_its_field() {
    let pool = stores(AddressPolicy::Public);
    let with = |field: &str, value: Value| {
        let mut provider = serde_json::to_value(token(Some("apps")).provider).unwrap();
        provider["vault"][field] = value;
        spec(provider)
    };
    let account = json!({"name": "reader", "namespace": "other"});
    let ca = json!({"type": "ConfigMap", "name": "ca", "key": "k"});
    let own_cluster = spec(json!({"kubernetes": {"auth": {"serviceAccount": {"name": "reader"}}}}));
    for (kind, spec, expected) in [
        (SecretStore, token(Some("other")), "auth.tokenSecretRef: a SecretStore may refer only to its own"),
        (ClusterSecretStore, token(Some("other")), "auth.tokenSecretRef: Secret other/token does not exist"),
        (SecretStore, vault(json!({"tokenSecretRef": {"name": "token", "key": "x"}})), "has no key \"x\""),
        (SecretStore, vault(json!({"tokenSecretRef": {"name": "../other/token"}})), "is not a valid name"),
        (
            SecretStore,
            vault(json!({"kubernetes": {"role": "r"}})),
            "auth.kubernetes: needs serviceAccountRef",
        ),
        (
            SecretStore,
            vault(json!({"kubernetes": {"role": "r", "serviceAccountRef": account}})),
            "serviceAccountRef: a SecretStore may refer only",
        ),
        (ClusterSecretStore, with("caProvider", ca.clone()), "caProvider: needs a namespace"),
        (SecretStore, with("caProvider", ca), "caProvider: there are no ConfigMaps"),
        (SecretStore, with("caBundle", json!("hunter2")), "caBundle: holds no certificates"),
        (
            SecretStore,
            with("server", json!("https://u:hunter2@vault.invalid")),
            "server: the URL must have no user",
        ),
        (
            SecretStore,
            with("server", json!("http://127.0.0.1:1")),
            "server: http://127.0.0.1:1 is a loopback",
        ),
        (SecretStore, with("path", json!("kv/../sys")), "vault.path: a path must not"),
        (
            SecretStore,
            with("headers", json!({"X-A": "hunter2\r\nX-B: 1"})),
            "headers[\"x-a\"]: holds a character",
        ),
        (
            SecretStore,
            with("headers", json!({"Content-Length": "0"})),
            "is not a header that a store can set",
        ),
        (
            SecretStore,
            with("tls", json!({"certSecretRef": {"name": "token"}, "keySecretRef": {"name": "token"}})),
            "tls.certSecretRef: Secret apps/token has no key \"tls.crt\"",
        ),
        (SecretStore, own_cluster, "server.url: is needed outside a cluster"),
    ] {
        let error = pool.open(kind, "s", Some("apps"), &spec, &Objects::with_token()).await.err().unwrap();
        assert_eq!(error.kind, ErrorKind::Invalid, "{error}");
        assert!(error.message.starts_with("spec.provider.") && error.message.contains(expected), "{error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_reference_without_a_namespace_needs_a_consumer() {
    let app_role = |role_id: Value| {
        let secret = json!({"name": "s", "namespace": "a"});
        vault(json!({"appRole": {"roleId": role_id, "roleRef": {"name": "r"}, "secretRef": secret}}))
    };
    assert!(StoreSpec::needs_consumer(&token(None)) && !StoreSpec::needs_consumer(&token(Some("a"))));
    assert!(
        StoreSpec::needs_consumer(&app_role(Value::Null))
            && !StoreSpec::needs_consumer(&app_role(json!("id")))
    );
    let mut provider = serde_json::to_value(token(Some("a")).provider).unwrap();
    provider["vault"]["tls"] = json!({"certSecretRef": {"name": "c"}, "keySecretRef": {"name": "c"}});
    assert!(StoreSpec::needs_consumer(&spec(provider)));
    assert!(!StoreSpec::needs_consumer(&vault(json!({"kubernetes": {"role": "r"}}))));
    assert!(StoreSpec::needs_consumer(&spec(json!({"kubernetes": {"authRef": {"name": "config"}}}))));
}

#[tokio::test]
async fn each_consumer_reads_with_the_credential_of_its_own_namespace() {
    let server = Server::start(|_| reply("200 OK", json!({"kind": "Secret"}))).await;
    let auth = json!({"token": {"bearerToken": {"name": "token", "key": "k"}}});
    let spec = spec(json!({"kubernetes": {"server": {"url": server.url()}, "auth": auth}}));
    let objects = Objects([("a/token", "one".to_owned()), ("b/token", "two".to_owned())].into());
    let (pool, start) = (stores(AddressPolicy::Public), Instant::now());
    let open = async |namespace| pool.open(ClusterSecretStore, "s", Some(namespace), &spec, &objects).await;

    for store in [open("a").await.unwrap(), open("b").await.unwrap()].iter() {
        assert!(store.value(&key("db"), start).await.outcome.is_ok());
    }
    let heads = server.heads();
    assert!(heads[0].contains("Bearer one") && heads[1].contains("Bearer two"), "{heads:?}");
    assert!(open("c").await.err().unwrap().message.ends_with("Secret c/token does not exist"));
}

#[tokio::test]
async fn a_namespaced_store_with_conditions_is_not_opened() {
    let spec = StoreSpec { conditions: vec![Default::default()], ..token(None) };
    let pool = stores(AddressPolicy::Public);
    let error = pool.open(SecretStore, "s", Some("apps"), &spec, &Objects::with_token()).await.err().unwrap();
    assert!(error.message.starts_with("spec.conditions: "), "{error}");
}

#[tokio::test]
async fn a_fake_key_and_its_version_must_both_match() {
    let data = json!([{"key": "a1", "value": "plain"}, {"key": "a", "version": "1", "value": "versioned"}]);
    let store = open(AddressPolicy::Public, json!({"fake": {"data": data}}), &Objects::default()).await;
    let versioned = RemoteRef { version: "1".to_owned(), ..key("a") };
    assert_eq!(store.value(&key("a1"), Instant::now()).await.outcome, Ok("plain".into()));
    assert_eq!(store.value(&versioned, Instant::now()).await.outcome, Ok("versioned".into()));
    assert_eq!(failure(&store, "a").await.kind, ErrorKind::Absent);
}
