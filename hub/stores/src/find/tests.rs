//! Finds in a fake store, and against stand-ins that fail partway or never end.

use std::time::Duration;

use keyfleet_api::lookup::{Found, Lookup};
use serde_json::{Value, json};

use super::*;
use crate::{
    AddressPolicy, Store,
    testing::{Objects, Server, key, open, reply},
};

const VAULT_SECRET: &str = r#"{"data": {"data": {}, "metadata": {"deletion_time": "", "destroyed": false}}}"#;

fn lookup(find: Value) -> Lookup {
    Lookup::Find(serde_json::from_value(find).unwrap())
}

/// `NAME=VALUE` for each, with spaces between.
async fn found(store: &Store, find: Value) -> Result<String, Error> {
    let Found::Map(map) = store.read(&lookup(find), Instant::now()).await.outcome? else {
        return Ok("absent".to_owned());
    };
    let pairs = map.iter().map(|(name, value)| format!("{name}={}", str::from_utf8(value.expose()).unwrap()));
    Ok(pairs.collect::<Vec<_>>().join(" "))
}

fn named(regexp: &str) -> Value {
    json!({"name": {"regexp": regexp}})
}

async fn fake(data: Value) -> Store {
    open(AddressPolicy::Public, json!({"fake": {"data": data}}), &Objects::default()).await
}

async fn vault(server: &Server) -> Store {
    let auth = json!({"tokenSecretRef": {"name": "token", "key": "k"}});
    let provider = json!({"vault": {"server": server.url(), "path": "kv", "auth": auth}});
    open(AddressPolicy::Unrestricted, provider, &Objects::with_token()).await
}

async fn kubernetes(server: &Server) -> Store {
    let auth = json!({"token": {"bearerToken": {"name": "token", "key": "k"}}});
    let provider = json!({"kubernetes": {"server": {"url": server.url()}, "auth": auth}});
    open(AddressPolicy::Unrestricted, provider, &Objects::with_token()).await
}

fn ok(body: impl ToString) -> String {
    reply("200 OK", body)
}

fn folder(names: Value) -> String {
    ok(json!({"data": {"keys": names}}))
}

/// Holds `a`, `sub/b` and `sub/c`, each tagged `env: prod`.
fn vault_reply(target: &str) -> String {
    match target {
        "/v1/kv/metadata?list=true" => folder(json!(["a", "sub/"])),
        "/v1/kv/metadata/sub?list=true" => folder(json!(["b", "c"])),
        _ if target.starts_with("/v1/kv/data/") => ok(VAULT_SECRET),
        _ if target.starts_with("/v1/kv/metadata/") => ok(
            json!({"data": {"created_time": "t", "current_version": 1, "custom_metadata": {"env": "prod"}}}),
        ),
        _ => ok(json!({"data": {"type": "kv", "options": {"version": "2"}}})),
    }
}

fn table(name: &str, next: &str) -> String {
    ok(json!({"kind": "Table", "metadata": {"continue": next}, "rows": [{"cells": [name]}]}))
}

/// Holds `a` and `b`, a page each.
fn kubernetes_reply(target: &str) -> String {
    match target {
        "/api/v1/namespaces/default" => ok(json!({"status": {"phase": "Active"}})),
        _ if target.ends_with("continue=more") => table("b", ""),
        _ if target.contains("/secrets?") => table("a", "more"),
        _ => ok(json!({"kind": "Secret"})),
    }
}

/// Answers as `normal` does, but with `odd` where the target ends in `suffix`.
async fn stand_in(normal: fn(&str) -> String, suffix: &'static str, odd: String) -> Server {
    Server::start(move |target| if target.ends_with(suffix) { odd.clone() } else { normal(target) }).await
}

#[tokio::test(start_paused = true)]
async fn fake_finds_the_greatest_version_and_converts_names() {
    let store = fake(json!([
        {"key": "team/db", "version": "9", "value": "nine"},
        {"key": "team/db", "version": "10", "value": "ten"},
        {"key": "team/db", "value": "plain"},
        {"key": "team db", "value": "spaced"},
    ]))
    .await;
    assert_eq!(found(&store, named("m/d")).await.unwrap(), "team_db=nine");
    assert_eq!(found(&store, named(r"^\Qteam \E")).await.unwrap(), "team_db=spaced");
    assert_eq!(found(&store, named("^db")).await.unwrap(), "");
    let unicode = json!({"name": {}, "conversionStrategy": "Unicode"});
    assert_eq!(found(&store, unicode).await.unwrap(), "team_U0020_db=spaced team_U002f_db=nine");
    let collision = found(&store, named("db")).await.unwrap_err();
    assert_eq!(collision.message, r#"keys "team db" and "team/db" both become "team_db""#);
}

#[tokio::test]
async fn a_selector_that_cannot_be_honoured_is_refused_without_a_call() {
    let server = Server::start(kubernetes_reply).await;
    let (fake, cluster, vault) = (fake(json!([])).await, kubernetes(&server).await, vault(&server).await);
    for (store, find, cause) in [
        (&fake, json!({}), "needs name"),
        (&fake, json!({"name": {}, "tags": {"a": "b"}}), "has no tags"),
        (&fake, json!({"name": {}, "path": "a"}), "find.path: "),
        (&cluster, json!({}), "needs name or tags"),
        (&cluster, json!({"name": {}, "path": "a"}), "find.path: "),
        (&cluster, json!({"tags": {"a!": "b"}}), "is not a label"),
        (&cluster, json!({"tags": {"a": "b,c"}}), "is not a label"),
        (&vault, json!({"path": "../sys"}), "find.path: "),
        (&vault, named("("), "find.name.regexp: "),
        (&vault, named(r"((\pL{500}){500}){500}"), "find.name.regexp: "),
        (&vault, named(&"a".repeat(5000)), "over 4096 bytes"),
    ] {
        let error = found(store, find).await.unwrap_err();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(cause), "{error}");
    }
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn a_failure_at_any_step_fails_the_whole_find() {
    let tagged = json!({"tags": {"env": "prod"}});
    let vault_steps = ["metadata?list=true", "sub?list=true", "metadata/sub/b", "data/sub/c"];
    let kubernetes_steps = ["prod", "continue=more", "secrets/b"];
    for (is_vault, steps, whole) in
        [(true, &vault_steps[..], "a={} sub/b={} sub/c={}"), (false, &kubernetes_steps[..], "a={} b={}")]
    {
        let normal = if is_vault { vault_reply } else { kubernetes_reply };
        let find_with = async |step, odd| {
            let server = stand_in(normal, step, odd).await;
            let store = if is_vault { vault(&server).await } else { kubernetes(&server).await };
            found(&store, tagged.clone()).await
        };
        assert_eq!(find_with("no step", String::new()).await.unwrap(), whole);

        let refusal = json!({"kind": "Status", "errors": ["hunter2"]});
        let complete = if is_vault { folder(json!(["b", "c"])) } else { table("b", "") };
        for step in steps {
            for (odd, kind) in [
                (reply("403 Forbidden", &refusal), ErrorKind::Denied),
                (reply("404 Not Found", "no route"), ErrorKind::Unavailable),
                (reply("410 Gone", &refusal), ErrorKind::Unavailable),
                (reply("429 Too Many", &refusal), ErrorKind::Throttled),
                (reply("503 Unavailable", &refusal), ErrorKind::Unavailable),
                (ok("{}"), ErrorKind::Unavailable),
                (complete[..complete.len() - 6].to_owned(), ErrorKind::Unavailable),
                (String::new(), ErrorKind::Unavailable),
            ] {
                let error = find_with(step, odd.clone()).await.expect_err(step);
                assert!(error.kind == kind && !error.message.contains("hunter2"), "{step}, {odd}: {error:?}");
            }
        }
    }
}

#[tokio::test]
async fn what_vanishes_after_it_was_listed_is_left_out() {
    for (step, rest) in [
        ("metadata?list=true", "absent"),
        ("sub?list=true", "a={}"),
        ("/v1/kv/metadata/sub/b", "a={} sub/c={}"),
        ("/v1/kv/data/sub/c", "a={} sub/b={}"),
    ] {
        let server = stand_in(vault_reply, step, reply("404 Not Found", r#"{"errors": []}"#)).await;
        assert_eq!(found(&vault(&server).await, json!({"tags": {"env": "prod"}})).await.unwrap(), rest);
    }
    let gone = json!({"kind": "Status", "reason": "NotFound", "details": {"kind": "secrets", "name": "a"}});
    let server = stand_in(kubernetes_reply, "secrets/a", reply("404 Not Found", gone)).await;
    assert_eq!(found(&kubernetes(&server).await, named("")).await.unwrap(), "b={}");
}

#[tokio::test]
async fn finds_and_plain_reads_share_calls_and_the_oldest_dates_the_result() {
    let server = Server::start(vault_reply).await;
    let (store, start) = (vault(&server).await, Instant::now());
    let plain = store.read(&Lookup::Value(key("sub/b")), start).await;
    let (all, some) = (lookup(json!({})), lookup(json!({"path": "sub", "name": {"regexp": "c"}})));
    let (all, some) = tokio::join!(store.read(&all, start), store.read(&some, start));
    assert!(all.outcome.is_ok() && all.started == plain.started && some.started > plain.started);
    assert_eq!(server.requests().len(), 5, "{:?}", server.requests());
}

#[tokio::test]
async fn a_store_without_end_is_refused() {
    let names = |count: usize, end: &str| folder((0..count).map(|n| format!("{n}{end}")).collect());
    for (listing, regexp, cause) in [
        (names(1, "/"), "", "more than 32 levels"),
        (names(100, "/"), "", "more than 2000 folders"),
        (names(MAX_LISTED + 1, ""), "none", "more than 50000 secrets to list"),
        (names(MAX_READ + 1, ""), "", "more than 5000 secrets to read"),
        (folder(json!(["../"])), "", "can't be part of a path"),
    ] {
        let server = Server::start(move |_| listing.clone()).await;
        let error = found(&vault(&server).await, named(regexp)).await.unwrap_err();
        assert!(error.kind == ErrorKind::Invalid && error.message.contains(cause), "{error}");
        assert!(server.requests().len() < 100);
    }
    let server = Server::start(|_| table("a", "more")).await;
    assert!(found(&kubernetes(&server).await, named("")).await.unwrap_err().message.contains("1000 pages"));

    let large =
        fake((0..9).map(|n| json!({"key": n.to_string(), "value": "x".repeat(1 << 20)})).collect()).await;
    assert!(found(&large, named("")).await.unwrap_err().message.contains("more than 8 MiB"));
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_backs_off_from_listings_too() {
    let provider = json!({"fake": {"data": [], "validationResult": 2}});
    let store = open(AddressPolicy::Public, provider, &Objects::default()).await;
    let error = found(&store, named("")).await.unwrap_err();
    assert!(error.retry_at.is_some_and(|at| at <= Instant::now() + Duration::from_secs(1)), "{error:?}");
    assert_eq!(found(&store, named("")).await, Err(error));
}
