//! Watches against an API server that plays a script.

use std::{collections::VecDeque, convert::Infallible, sync::Arc};

use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, PartialObjectMeta},
    client::Body,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::*;
use crate::decoding::{UNREADABLE, decode};

/// The second and the query of each request.
type Log = Arc<Mutex<Vec<(u64, String)>>>;

/// A reply with status 429 has `Retry-After` in place of its body. After the last reply, the server hangs.
fn scripted<T: DeserializeOwned + Send + 'static>(replies: Vec<(u16, String)>) -> (Watch<T>, Log) {
    let (log, start, mut replies) = (Log::default(), Instant::now(), VecDeque::from(replies));
    let requests = log.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        requests.lock().push((start.elapsed().as_secs(), request.uri().query().unwrap().to_owned()));
        let reply = replies.pop_front();
        async move {
            let Some((status, body)) = reply else { return std::future::pending().await };
            let head = http::Response::builder().status(status);
            let head = if status == 429 { head.header("retry-after", &body) } else { head };
            Ok::<_, Infallible>(head.body(Body::from(body.into_bytes())).unwrap())
        }
    });
    (watch(&Api::<Secret>::all(Client::new(service, "default")), ListParams::default()), log)
}

/// `metadata` and `members` each end with a comma, unless they are empty.
fn object(name: &str, metadata: &str, members: &str) -> String {
    format!(r#"{{{members}"metadata":{{{metadata}"name":"{name}","resourceVersion":"{name}"}}}}"#)
}

fn page(items: &[String], next: &str) -> (u16, String) {
    (
        200,
        format!(
            r#"{{"metadata":{{"resourceVersion":"0","continue":"{next}"}},"items":[{}]}}"#,
            items.join(",")
        ),
    )
}

fn change(kind: &str, object: &str) -> String {
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

/// All that the watch says up to its failure.
async fn heard<T>(watch: Watch<T>, name: fn(&T) -> String) -> String {
    let words = watch.map(|event| match event {
        Ok(Event::ListStarted) => "start".to_owned(),
        Ok(Event::Seen(item)) => name(&item),
        Ok(Event::Left(item)) => format!("-{}", name(&item)),
        Ok(Event::ListEnded | Event::Withheld(..)) => "end".to_owned(),
        Err(refusal) => format!("{:?}", refusal.cause),
    });
    words.collect::<Vec<_>>().await.join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_after_a_cut_and_when_the_server_says_so() {
    let plain = |name| object(name, "", "");
    let cut = change("ADDED", &plain("3")) + &change("ADDED", &plain("4"))[..30];
    let filling = change("ERROR", r#"{"code":429,"details":{"retryAfterSeconds":2}}"#);
    let (watch, log) = scripted::<DynamicObject>(vec![
        page(&[plain("1")], "more"),
        (429, "3".into()),
        page(&[plain("2")], ""),
        (200, cut),
        (429, "7".into()),
        (200, change("DELETED", &plain("4")) + &change("BOOKMARK", &plain("5")) + &filling),
        (200, change("ERROR", r#"{"code":410}"#)),
    ]);
    assert_eq!(heard(watch, ResourceExt::name_any).await, "start 1 2 end 3 -4 Unavailable");
    let (seconds, queries): (Vec<_>, Vec<_>) = log.lock().iter().cloned().unzip();
    assert_eq!(seconds, [0, 0, 3, 3, 4, 11, 13]);
    let positions =
        ["limit=100", "continue=more", "continue=more", "Version=0", "Version=3", "Version=3", "Version=5"];
    assert!(queries.iter().zip(positions).all(|(query, position)| query.ends_with(position)), "{queries:?}");
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_put_off_for_too_long_or_refused_fails() {
    let patience = stream::PATIENCE.as_secs();
    for (reply, expected) in [
        ((429, patience.to_string()), "start end 1 Unavailable"),
        ((429, (patience + 1).to_string()), "start end Unavailable"),
        ((403, "no".into()), "start end Forbidden"),
    ] {
        let (watch, _) = scripted::<DynamicObject>(vec![
            page(&[], ""),
            reply,
            (200, change("ADDED", &object("1", "", ""))),
        ]);
        assert_eq!(heard(watch, ResourceExt::name_any).await, expected);
    }
}

fn nested(depth: usize, [open, close]: [&str; 2]) -> String {
    format!("{}1{}", open.repeat(depth), close.repeat(depth))
}

/// What an API server stores in a field without a schema.
fn anything(random: &mut fastrand::Rng) -> String {
    let depth = random.choice([1, 125, 126, 127, 128, 9990]).unwrap();
    let private = |inner: String| format!(r#"{{"$serde_json::private::RawValue":{}}}"#, Value::from(inner));
    match random.u8(..7) {
        0 => nested(depth, ["[", "]"]),
        1 => nested(depth, [r#"{"a":"#, "}"]),
        2 => private("{".into()),
        3 => (0..5).fold("1".into(), |inner, _| private(nested(100, ["[", "]"]).replace('1', &inner))),
        4 => "[-9223372036854775808,9223372036854775807,1.7976931348623157e+308,5e-324,-0,null]".into(),
        5 => r#"{"":"\u0000\ufffd\u2028\n","type":"ERROR","metadata":7}"#.into(),
        _ => format!(r#""{}""#, "é".repeat(random.usize(..20_000))),
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_an_api_server_can_store_every_object_arrives() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let objects = Vec::from_iter((1..=6).map(|number| {
            let time = random
                .choice(["2026-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "0000-01-01T00:00:00Z"])
                .unwrap();
            let metadata =
                format!(r#""managedFields":[{{"time":"{time}","fieldsV1":{}}}],"#, anything(&mut random));
            let member = random.choice(["spec", "status", "$serde_json::private::RawValue"]).unwrap();
            let members = format!(r#""{member}":{},"#, anything(&mut random));
            object(&number.to_string(), if random.bool() { &metadata } else { "" }, &members)
        }));
        let script = vec![
            page(&objects[..3], ""),
            (200, objects[3..].iter().map(|it| change("MODIFIED", it)).collect()),
        ];
        // As the hub reads resources, references and records, and as the agent reads targets.
        let all = [
            heard(scripted::<DynamicObject>(script.clone()).0, ResourceExt::name_any).await,
            heard(scripted::<PartialObjectMeta<Secret>>(script.clone()).0, ResourceExt::name_any).await,
            heard(scripted::<Secret>(script.clone()).0, ResourceExt::name_any).await,
            heard(scripted::<Value>(script).0, |it| it["metadata"]["name"].as_str().unwrap().into()).await,
        ];
        assert_eq!(all, ["start 1 2 3 end 4 5 6 Unavailable"; 4], "seed {seed}");
    }
}

#[test]
fn an_object_of_127_levels_is_read_whole_and_a_deeper_one_loses_only_the_deep_member() {
    for (levels, is_whole) in [(127, true), (128, false)] {
        let members = format!(r#""spec":{},"status":{{"a":1}},"#, nested(levels - 1, ["[", "]"]));
        let DynamicObject { data, .. } = decode(&object("deep", "", &members)).unwrap();
        assert_eq!((data["spec"] != UNREADABLE, &data["status"]["a"]), (is_whole, &Value::from(1)));
    }
}
