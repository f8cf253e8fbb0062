//! Replies that come from proxies, broken links and overload.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::future::join_all;
use keyfleet_api::lookup::Lookup;
use serde_json::{Value, json};
use tokio::time::{self, Instant};

use crate::{
    AddressPolicy, ErrorKind, Store,
    testing::{Objects, Server, failure, key, mutual_tls, open, reply},
};

const DATA: &str = r#"{"data": {"data": {"a": "b"}, "metadata": {"deletion_time": "", "destroyed": false}}}"#;

async fn store_with(policy: AddressPolicy, url: &str, auth: Value) -> Store {
    open(policy, json!({"vault": {"server": url, "path": "kv", "auth": auth}}), &Objects::with_token()).await
}

async fn store(policy: AddressPolicy, url: &str) -> Store {
    store_with(policy, url, json!({"tokenSecretRef": {"name": "token", "key": "k"}})).await
}

#[tokio::test]
async fn no_doubtful_reply_is_absent_and_none_is_quoted() {
    let not_deleted = json!({"data": {"data": null, "metadata": {"deletion_time": "", "destroyed": false}}});
    let cut_off = reply("200 OK", DATA).replace("false}}}", "");
    for (answer, kind, is_whole_store) in [
        (reply("404 Not Found", "<h1>hunter2</h1>"), ErrorKind::Unavailable, false),
        (reply("404 Not Found", "{}"), ErrorKind::Unavailable, false),
        (reply("404 Not Found", r#"{"errors": []}"#), ErrorKind::Unavailable, false),
        (reply("404 Not Found", r#"{"errors": ["hunter2"]}"#), ErrorKind::Unavailable, false),
        (reply("404 Not Found", not_deleted), ErrorKind::Invalid, false),
        (reply("200 OK", r#"{"data": null, "warnings": []}"#), ErrorKind::Unavailable, false),
        (reply("200 OK", r#"{"data": {"data": "hunter2"}}"#), ErrorKind::Invalid, false),
        (reply("200 OK", " ".repeat(5 << 20)), ErrorKind::Invalid, false),
        (reply("204 No Content", ""), ErrorKind::Unavailable, false),
        (reply("403 Forbidden", r#"{"errors": ["hunter2"]}"#), ErrorKind::Denied, false),
        (reply("500 Oops", r#"{"errors": ["hunter2"]}"#), ErrorKind::Unavailable, false),
        (reply("429 Too Many", r#"{"errors": []}"#), ErrorKind::Throttled, true),
        (reply("503 Unavailable", "hunter2"), ErrorKind::Unavailable, true),
        (cut_off, ErrorKind::Unavailable, true),
    ] {
        let head = answer.chars().take(120).collect::<String>();
        let server = Server::start(move |path| match path {
            "/v1/auth/token/lookup-self" => reply("200 OK", r#"{"data": {}}"#),
            _ => answer.clone(),
        })
        .await;
        let error = failure(&store(AddressPolicy::Unrestricted, &server.url()).await, "db").await;
        assert_eq!((error.kind, error.retry_at.is_some()), (kind, is_whole_store), "{head}: {error}");
        assert!(!error.message.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_server_that_is_not_vault_fails_as_a_whole() {
    let server = Server::start(|_| reply("404 Not Found", "default backend")).await;
    let error = failure(&store(AddressPolicy::Unrestricted, &server.url()).await, "db").await;
    assert_eq!((error.kind, error.retry_at.is_some()), (ErrorKind::Unavailable, true));
}

#[tokio::test]
async fn retry_after_reaches_the_backoff() {
    let server = Server::start(|_| reply("429 Too Many\r\nretry-after: 300", "")).await;
    let before = Instant::now();
    let error = failure(&store(AddressPolicy::Unrestricted, &server.url()).await, "db").await;
    assert!(error.retry_at.unwrap() >= before + Duration::from_secs(300));
}

#[tokio::test]
async fn a_key_is_only_ever_a_path() {
    let server = Server::start(|_| reply("200 OK", DATA)).await;
    let store = store(AddressPolicy::Unrestricted, &format!("{}/vault/", server.url())).await;
    assert!(store.value(&key(r"a b/%2e%2e/..\c?version=1#é"), Instant::now()).await.outcome.is_ok());
    assert_eq!(server.requests(), ["/vault/v1/kv/data/a%20b/%252e%252e/..%5Cc%3Fversion=1%23%C3%A9"]);
}

#[tokio::test]
async fn the_token_follows_only_a_standbys_redirect_that_the_guard_admits() {
    let leader = Server::start(|_| reply("200 OK", DATA)).await;
    for (status, is_listed, follows) in [(307, false, false), (302, true, false), (307, true, true)] {
        let moved = format!("{status} Moved\r\nlocation: {}/v1/kv/data/db", leader.url());
        let standby = Server::start(move |_| reply(&moved, "")).await;
        let listed = [Some(standby.url()), is_listed.then(|| leader.url())];
        let policy = AddressPolicy::Listed(listed.iter().flatten().map(|url| url.parse().unwrap()).collect());
        let read = store(policy, &standby.url()).await.value(&key("db"), Instant::now()).await;
        assert_eq!((read.outcome.is_ok(), leader.requests().len()), (follows, usize::from(follows)));
    }
}

#[tokio::test]
async fn a_name_that_resolves_to_loopback_is_not_called() {
    let server = Server::start(|_| reply("200 OK", DATA)).await;
    let error =
        failure(&store(AddressPolicy::Public, &format!("http://localhost:{}", server.port)).await, "db")
            .await;
    assert_eq!(error.kind, ErrorKind::Invalid);
    assert!(error.message.starts_with("localhost is a loopback"), "{error}");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_failed_login_is_tried_once_for_all_who_wait() {
    let server = Server::start(|_| reply("400 Bad", r#"{"errors": ["invalid role or secret ID"]}"#)).await;
    let auth = json!({"appRole": {"roleId": "r", "secretRef": {"name": "token", "key": "k"}}});
    let store = &store_with(AddressPolicy::Unrestricted, &server.url(), auth).await;
    let errors = join_all((0..50).map(|n| async move { failure(store, &n.to_string()).await })).await;
    assert!(
        errors.iter().all(|error| error.kind == ErrorKind::Denied && error.message.ends_with("ID is wrong"))
    );
    assert_eq!(server.requests(), ["/v1/auth/approle/login"]);
}

#[tokio::test]
async fn a_missing_service_account_is_not_an_absent_secret() {
    let server = Server::start(|_| reply("200 OK", DATA)).await;
    let auth = json!({"kubernetes": {"role": "r", "serviceAccountRef": {"name": "reader"}}});
    let error = failure(&store_with(AddressPolicy::Unrestricted, &server.url(), auth).await, "db").await;
    assert_eq!(error.kind, ErrorKind::Invalid, "{error}");
}

fn app_role() -> Value {
    json!({"appRole": {"roleId": "r", "secretRef": {"name": "token", "key": "k"}}})
}

const GRANT: &str = r#"{"auth": {"client_token": "t", "lease_duration": 3600, "renewable": true}}"#;

#[tokio::test]
async fn a_hundred_refreshes_that_outlast_the_lease_cost_one_login() {
    let server =
        Server::start(|path| reply("200 OK", if path.starts_with("/v1/auth/") { GRANT } else { DATA })).await;
    let store = store_with(AddressPolicy::Unrestricted, &server.url(), app_role()).await;
    for _ in 0..100 {
        assert!(store.value(&key("db"), Instant::now()).await.outcome.is_ok());
        // Left paused, the clock would jump to the deadline while a reply is on its way.
        time::pause();
        time::advance(Duration::from_secs(60)).await;
        time::resume();
    }
    let count = |path: &str| server.requests().iter().filter(|request| request.ends_with(path)).count();
    assert_eq!((count("login"), count("kv/data/db")), (1, 100));
    assert!(count("renew-self") >= 2);
}

#[tokio::test]
async fn a_read_names_the_state_after_the_login_and_waits_for_a_node_that_is_behind() {
    for (field, names_state, forwards) in [
        (None, false, false),
        (Some("readYourWrites"), true, false),
        (Some("forwardInconsistent"), true, true),
    ] {
        let is_behind = AtomicBool::new(true);
        let server = Server::start(move |path| match path {
            "/v1/auth/approle/login" => reply("200 OK\r\nx-vault-index: state", GRANT),
            _ if is_behind.swap(false, Ordering::Relaxed) => reply("412 Behind", r#"{"errors": []}"#),
            _ => reply("200 OK", DATA),
        })
        .await;
        let mut vault = json!({"server": server.url(), "path": "kv", "auth": app_role()});
        if let Some(field) = field {
            vault[field] = json!(true);
        }
        let store = open(AddressPolicy::Unrestricted, json!({"vault": vault}), &Objects::with_token()).await;
        assert!(store.value(&key("db"), Instant::now()).await.outcome.is_ok());
        let read = &server.heads()[2];
        assert_eq!(read.contains("x-vault-index: state"), names_state, "{read}");
        assert_eq!(read.contains("x-vault-inconsistent: forward-active-node"), forwards, "{read}");
    }
}

#[tokio::test]
async fn a_server_that_asks_for_a_client_certificate_gets_the_one_in_tls() {
    let (tls, serving, client) = mutual_tls();
    let server = Server::start_with(Some(tls), |_| reply("200 OK", DATA)).await;
    let mut objects = Objects::with_token();
    objects.0.extend([("apps/cert", client.cert.pem()), ("apps/key", client.signing_key.serialize_pem())]);
    let both =
        json!({"certSecretRef": {"name": "cert", "key": "k"}, "keySecretRef": {"name": "key", "key": "k"}});
    for (tls, is_answered) in [(both, true), (json!({}), false)] {
        let provider = json!({"vault": {
            "server": format!("https://127.0.0.1:{}", server.port),
            "path": "kv",
            "caBundle": serving.cert.pem(),
            "tls": tls,
            "auth": {"tokenSecretRef": {"name": "token", "key": "k"}},
        }});
        let store = open(AddressPolicy::Unrestricted, provider, &objects).await;
        assert_eq!(store.value(&key("db"), Instant::now()).await.outcome.is_ok(), is_answered);
    }
}

#[tokio::test]
async fn a_mount_is_identified_once_and_again_by_whatever_finds_nothing() {
    let deleted = json!({"data": {"data": null, "metadata": {"deletion_time": "now", "destroyed": false}}});
    let uuid = Arc::new(parking_lot::Mutex::new("first"));
    let served = Arc::clone(&uuid);
    let server = Server::start(move |path| match path {
        "/v1/kv/data/missing" => reply("404 Not Found", r#"{"errors": []}"#),
        "/v1/kv/data/deleted" => reply("404 Not Found", &deleted),
        _ => {
            let options = json!({"version": "2"});
            let mount = json!({"type": "kv", "path": "kv/", "uuid": *served.lock(), "options": options});
            reply("200 OK", json!({"data": mount}))
        }
    })
    .await;
    let store = &store(AddressPolicy::Unrestricted, &server.url()).await;
    let id = async |name: String| store.instance(&Lookup::Value(key(&name))).await.unwrap().unwrap().id;
    let asked = || server.requests().iter().filter(|path| path.contains("ui/mounts")).count();

    assert_eq!(join_all((0..20).map(|n| id(n.to_string()))).await, ["first"; 20]);
    assert_eq!(asked(), 1);
    for (name, requests) in [("missing", 2), ("deleted", 3)] {
        *uuid.lock() = name;
        assert!(store.read(&Lookup::Value(key(name)), Instant::now()).await.outcome.unwrap().is_nothing());
        assert_eq!((id("db".to_owned()).await.as_str(), asked()), (name, requests));
    }
}
