//! From replies to keys and values.

use super::*;

fn entry<V: AsRef<[u8]>>(entry: Value, reply: &[(&str, V)]) -> Result<Value, String> {
    run(inputs(json!({"dataFrom": [entry]})), vec![found(reply)], &TemplateObjects::new()).map(plain)
}

fn rewritten(rewrite: Value, reply: &[(&str, &str)]) -> Result<Value, String> {
    entry(json!({"find": {"path": "p"}, "rewrite": rewrite}), reply)
}

fn regexp(source: &str, target: &str) -> Value {
    json!({"regexp": {"source": source, "target": target}})
}

fn three_sources(policy: &str, replies: [Found; 3]) -> Result<Value, String> {
    let spec = json!({
        "target": {"deletionPolicy": policy},
        "data": [{"secretKey": "a", "remoteRef": {"key": "k", "decodingStrategy": "Base64"}}],
        "dataFrom": [{"extract": {"key": "m"}}, {"extract": {"key": "n"}}],
    });
    run(inputs(spec), replies.into(), &TemplateObjects::new())
}

fn absent() -> Found {
    Found::Absent("no such secret".into())
}

#[test]
fn later_entries_win_and_data_comes_last() {
    let replies = [
        found(&[("a", "1"), ("b", "1"), ("c", "")]),
        found(&[("a", "2"), ("b", "2")]),
        Found::Value("Mw==".into()),
    ];
    assert_eq!(three_sources("Retain", replies).map(plain), Ok(json!({"a": "3", "b": "2", "c": ""})));
}

#[test]
fn an_absent_source_fails_under_retain_and_is_skipped_otherwise() {
    let replies = || [found(&[("b", "1")]), found(&[("c", "2")]), absent()];
    assert_eq!(three_sources("Retain", replies()), Err("spec.data[0]: no such secret".into()));
    for policy in ["Delete", "Merge"] {
        assert_eq!(three_sources(policy, replies()).map(plain), Ok(json!({"b": "1", "c": "2"})));
    }
}

#[test]
fn the_deletion_policy_decides_what_no_keys_mean() {
    assert_eq!(three_sources("Delete", [absent(), absent(), absent()]), Ok(Value::Null));
    let empty =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "labels": {"team": "a"}}});
    assert_eq!(three_sources("Merge", [absent(), absent(), absent()]), Ok(empty));
    assert_eq!(rewritten(json!([]), &[]), Err("spec: the sources hold no keys".into()));
}

#[test]
fn replies_that_do_not_match_the_sources_remove_nothing() {
    let target = with_target(json!({"deletionPolicy": "Delete"}));
    for replies in [vec![], vec![Found::Value("a".into())]] {
        assert_fails(run(target.clone(), replies, &TemplateObjects::new()), &["not match"]);
    }
}

#[test]
fn keys_are_converted_unless_there_is_a_rewrite() {
    let reply = [("a/b", "1"), ("", "dropped"), ("😀", "2")];
    assert_eq!(rewritten(json!([]), &reply), Ok(json!({"a_b": "1", "_": "2"})));
    let unicode = json!({"extract": {"key": "k", "conversionStrategy": "Unicode"}});
    assert_eq!(entry(unicode, &reply), Ok(json!({"a_U002f_b": "1", "_U1f600_": "2"})));
    assert_fails(rewritten(json!([regexp("x", "y")]), &reply), &[r#"key "a/b" holds '/'"#]);
    assert_fails(rewritten(json!([]), &[(&"a".repeat(254), "1")]), &["253 bytes"]);
}

#[test]
fn a_key_that_a_secret_cannot_hold_still_reaches_templates() {
    let render = |target| run(with_target(target), vec![found(&[("clé", "1")])], &TemplateObjects::new());
    assert_fails(render(json!({})), &[r#"data["clé"]: a key must be"#]);
    assert_eq!(render(json!({"template": {"data": {"a": "{{ .clé }}"}}})).map(plain), Ok(json!({"a": "1"})));
}

#[test]
fn colliding_keys_are_both_named() {
    let error = rewritten(json!([]), &[("b/c", "1"), ("b_c", "2")]);
    assert_eq!(error, Err(r#"spec.dataFrom[0]: keys "b/c" and "b_c" both become "b_c""#.into()));
    let error = rewritten(json!([regexp(".*/", ""), regexp("db", "x")]), &[("one/db", "1"), ("two/db", "2")]);
    assert_eq!(error, Err(r#"spec.dataFrom[0]: keys "one/db" and "two/db" both become "x""#.into()));
}

#[test]
fn any_number_of_keys_can_be_rewritten_away() {
    let reply = [("tmp1", "1"), ("tmp2", "2"), ("kept", "3")];
    assert_eq!(rewritten(json!([regexp("^tmp.*", "")]), &reply), Ok(json!({"kept": "3"})));
}

#[test]
fn regexps_follow_go() {
    for (source, target, expected) in [
        ("(.*)", "db_$1", "db_user"),
        ("^(?P<first>.)", "${first}-", "u-ser"),
        ("(s)", "$1x", "uer"),
        ("(s)", "${1}x", "usxer"),
        ("[ue]", "_", "_s_r"),
        (r"\Qs\E", "", "uer"),
        ("none", "x", "user"),
    ] {
        assert_eq!(rewritten(json!([regexp(source, target)]), &[("user", "1")]), Ok(json!({expected: "1"})));
    }
    assert_fails(rewritten(json!([regexp("(", "")]), &[("a", "1")]), &["rewrite[0].regexp.source: "]);
}

#[test]
fn a_transform_sees_the_key_and_forgives_a_missing_field() {
    let transform = json!([{"transform": {"template": "{{ .value | upper }}{{ if .other }}x{{ end }}"}}]);
    assert_eq!(rewritten(transform, &[("a", "1"), ("b", "2")]), Ok(json!({"A": "1", "B": "2"})));
}

#[test]
fn merge_lays_objects_over_each_other() {
    let merged = |merge| {
        let reply =
            [("a", r#"{"x": "<a>", "n": 18446744073709551617}"#), ("b", r#"{"x": "b"}"#), ("c", "null")];
        rewritten(json!([{"merge": merge}]), &reply)
    };
    let number = "18446744073709551617";
    assert_fails(merged(json!({"priority": ["a"]})), &[r#"keys "b" and "a" both have the member "x""#]);
    assert_eq!(merged(json!({"conflictPolicy": "Ignore"})), Ok(json!({"x": "b", "n": number})));

    let mut merge = json!({"conflictPolicy": "Ignore", "priority": ["b", "a", "z"]});
    assert_fails(merged(merge.clone()), &[r#"merge.priority: no key "z""#]);
    merge["priorityPolicy"] = "IgnoreNotFound".into();
    assert_eq!(merged(merge.clone()), Ok(json!({"x": "<a>", "n": number})));
    merge["strategy"] = "JSON".into();
    assert_fails(merged(merge.clone()), &["merge.into: "]);
    merge["into"] = "all".into();
    let data = merged(merge).unwrap();
    assert_eq!(data["all"], format!(r#"{{"n":{number},"x":"<a>"}}"#));
    assert_eq!(data["b"], r#"{"x": "b"}"#);

    assert_fails(rewritten(json!([{"merge": {}}]), &[("a", PASSWORD)]), &[r#"key "a" is not a JSON object"#]);
}

#[test]
fn values_are_decoded_after_rewrites_and_then_checked_for_null_bytes() {
    let strict = json!({
        "extract": {"key": "k", "decodingStrategy": "Base64", "nullBytePolicy": "Fail"},
        "rewrite": [{"merge": {}}],
    });
    let member = |value| entry(strict.clone(), &[("all", json!({"a": value}).to_string())]);
    assert_eq!(member("aGk="), Ok(json!({"a": "hi"})));
    assert_fails(member("YQBi"), &[r#"key "a" holds a null byte"#]);
    assert_fails(member(PASSWORD), &[r#"key "a" is not padded base64"#]);
}

#[test]
fn rewrites_are_bounded() {
    let doubling = Value::from(vec![regexp(".", "$0$0"); 64]);
    assert_fails(rewritten(doubling, &[("a", "1")]), &["rewrite[12]", "4096 bytes"]);
    assert_fails(rewritten(json!([regexp("", &"x".repeat(1025))]), &[("a", "1")]), &["1024 bytes"]);
    let slow = json!([regexp("(?:a?){1000}b|a", "a")]);
    assert_fails(rewritten(slow, &[(&"a".repeat(4000), "1")]), &["32 MiB"]);
    let value = json!({"x": "x".repeat(1 << 20)}).to_string();
    let merge = json!({"merge": {"conflictPolicy": "Ignore", "priority": vec!["a"; 1000]}});
    assert_fails(rewritten(json!([merge]), &[("a", &value)]), &["32 MiB"]);
}

#[test]
fn thousands_of_keys_are_within_the_limits() {
    let names: Vec<_> = (0..3000).map(|n| format!("teams/payments/production/key-{n}")).collect();
    let reply: Vec<_> = names.iter().map(|name| (name.as_str(), "1")).collect();
    let transform = json!({"transform": {"template": "{{ .value | upper }}"}});
    let data =
        rewritten(json!([regexp("^teams/([^/]+)/(.*)$", "$1-$2"), regexp("[/-]", "_"), transform]), &reply);
    let data = data.unwrap();
    assert_eq!((data.as_object().unwrap().len(), &data["PAYMENTS_PRODUCTION_KEY_7"]), (3000, &json!("1")));
}
