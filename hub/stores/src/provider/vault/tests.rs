//! Replies that come from proxies, broken links and overload.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    AddressPolicy, ErrorKind, Store,
    testing::{Objects, Server, failure, key, open, reply},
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
