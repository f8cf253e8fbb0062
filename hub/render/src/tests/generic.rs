//! `target.manifest`, and the checks on a finished object.

use super::*;

fn target(kind: &str, template: Value) -> Value {
    let api_version = if kind == "Widget" { "example.com/v1" } else { "v1" };
    json!({"manifest": {"apiVersion": api_version, "kind": kind}, "template": template})
}

fn literals(kind: &str, entries: &[(&str, &str)]) -> Result<Value, String> {
    let entries: Value =
        entries.iter().map(|(to, literal)| json!({"target": to, "literal": literal})).collect();
    rendered(target(kind, json!({"templateFrom": entries})))
}

fn holding(value: &[u8], kind: &str, template: Value) -> Result<Value, String> {
    run(with_target(target(kind, template)), vec![found(&[("a", value)])], &TemplateObjects::new())
}

#[test]
fn fetched_values_arrive_as_each_kind_holds_them() {
    let values = json!({"user": "admin", "pass": PASSWORD});
    for template in [Value::Null, json!({"metadata": {"labels": {"team": "a"}}})] {
        let object = |kind| rendered(target(kind, template.clone())).unwrap();
        assert_eq!(object("ConfigMap")["data"], values);
        assert_eq!(object("Secret"), rendered(json!({})).unwrap());
        let metadata = json!({"name": "db", "labels": {"team": "a"}});
        assert_eq!(
            object("Widget"),
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"data": values}})
        );
    }
}

#[test]
fn every_byte_survives_where_it_can_be_held() {
    let bytes: Vec<u8> = (0..=255).collect();
    let encoded = json!({"a": STANDARD.encode(&bytes)});
    for template in [Value::Null, json!({"data": {"a": "{{ .a | b64enc }}"}})] {
        assert_eq!(holding(&bytes, "Secret", template).unwrap()["data"], encoded);
    }
    for template in [Value::Null, json!({"data": {"a": "{{ .a }}"}})] {
        let config_map = holding(&bytes, "ConfigMap", template.clone()).unwrap();
        assert_eq!((&config_map["binaryData"], config_map.get("data")), (&encoded, None));
        assert_fails(holding(&bytes, "Widget", template), &["not UTF-8"]);
    }
    let replaced =
        holding(&bytes, "ConfigMap", json!({"mergePolicy": "Merge", "data": {"a": "text"}})).unwrap();
    assert_eq!((&replaced["data"], replaced.get("binaryData")), (&json!({"a": "text"}), None));
}

#[test]
fn a_value_is_never_run_as_a_template() {
    let value = "{{ .other }} ${OTHER}";
    let template = json!({"templateFrom": [{"configMap": {"name": "tpl", "items": [{"key": "a"}]}}]});
    let objects = [((TemplateKind::ConfigMap, "tpl".into()), secret_data(&[("a", "{{ .a }}")]))].into();
    for template in [Value::Null, template] {
        let object = run(with_target(target("ConfigMap", template)), vec![found(&[("a", value)])], &objects);
        assert_eq!(object.unwrap()["data"], json!({"a": value}));
    }
}

#[test]
fn a_literal_at_a_path_is_typed_and_whole_numbers_stay_whole() {
    let widget = literals(
        "Widget",
        &[
            ("spec", "ids: [12345678, 9007199254740993, 1e3, 2.0, 1.5]\nid: {{ quote \"004\" }}"),
            ("spec.users[1].name", "{{ .user }}"),
            ("spec.users[1]", "on: yes"),
        ],
    );
    let users = json!([null, {"name": "admin", "on": true}]);
    let ids = json!([12345678, 9007199254740993_u64, 1000, 2, 1.5]);
    assert_eq!(widget.unwrap()["spec"], json!({"ids": ids, "id": "004", "users": users}));
    assert_fails(literals("Widget", &[("spec.id", "18446744073709551617")]), &["would be rounded"]);
}

#[test]
fn template_objects_reach_paths_and_metadata() {
    let item = |to, key, template_as| json!({"target": to, "configMap": {"name": "tpl", "items": [{"key": key, "templateAs": template_as}]}});
    let template = json!({
        "metadata": {"labels": {"who": "{{ .user }}", "id": "lost"}, "finalizers": ["example.com/a"]},
        "templateFrom": [item("spec.db", "pairs", "KeysAndValues"), item("spec.db", "id", "Values"), item("Labels", "id", "Values")],
    });
    let widget = rendered(target("Widget", template)).unwrap();
    assert_eq!(widget["spec"], json!({"db": {"conf": "pairs", "port": 8, "id": "004"}}));
    let labels = json!({"who": "admin", "id": "004"});
    assert_eq!(widget["metadata"], json!({"name": "db", "labels": labels, "finalizers": ["example.com/a"]}));
}

#[test]
fn merged_values_go_beside_the_output_of_templates() {
    let template =
        json!({"mergePolicy": "Merge", "templateFrom": [{"target": "spec", "literal": "data: {user: x}"}]});
    assert_eq!(
        rendered(target("Widget", template)).unwrap()["spec"]["data"],
        json!({"user": "x", "pass": PASSWORD})
    );
    let widget = rendered(target("Widget", json!({"mergePolicy": "Merge", "data": {"user": "x"}}))).unwrap();
    assert_eq!((&widget["data"], widget.get("spec")), (&json!({"user": "x", "pass": PASSWORD}), None));
}

#[test]
fn a_secret_manifest_takes_base64_in_data_and_text_in_string_data() {
    let entries = [
        ("Data", "a: aGk=\nb: lost"),
        ("stringData", "b: two"),
        ("data.c", "dGhyZWU="),
        ("stringData.d", "'4'"),
    ];
    let secret = literals("Secret", &entries).unwrap();
    assert_eq!(secret.get("stringData"), None);
    assert_eq!(plain(secret), json!({"a": "hi", "b": "two", "c": "three", "d": "4"}));
    assert_fails(literals("Secret", &[("data.c", "three")]), &["must be base64"]);
}

#[test]
fn only_secrets_and_config_maps_get_the_immutable_field() {
    for (kind, expected) in [("Secret", json!(true)), ("ConfigMap", json!(true)), ("Widget", Value::Null)] {
        let mut target = target(kind, Value::Null);
        target["immutable"] = true.into();
        assert_eq!(rendered(target).unwrap()["immutable"], expected);
    }
}

#[test]
fn what_a_kind_cannot_hold_is_an_error() {
    for (kind, path, literal, expected) in [
        ("ConfigMap", "stringData", "a: b", r#""stringData": a ConfigMap has no such field"#),
        ("ConfigMap", "data.port", "80", r#"data["port"]: must be a string"#),
        ("ConfigMap", "data[0]", "a", "data: must be a map of strings"),
        ("ConfigMap", "binaryData.a", "{{ .pass }}", r#"binaryData["a"]: must be base64"#),
        ("ConfigMap", "immutable", "{{ .pass }}", "immutable: must be true or false"),
        ("Secret", "spec.a", "b", r#""spec": a Secret has no such field"#),
        ("Secret", "stringData", "{{ .pass }}: 1", "stringData must be a map of strings"),
        ("Secret", "type", "[a]", "type: must be a string"),
        ("Widget", "metadata.labels", "port: 80", r#"metadata.labels["port"]: must be a string"#),
        ("Widget", "metadata.finalizers", "a", "must be a list of strings"),
    ] {
        assert_fails(literals(kind, &[(path, literal)]), &[expected]);
    }
    assert_fails(literals("ConfigMap", &[("Data", "a: b"), ("binaryData.a", "aGk=")]), &["is also in data"]);
    assert_fails(rendered(target("ConfigMap", json!({"type": "Opaque"}))), &["type: is only for Secrets"]);
}

#[test]
fn a_template_cannot_change_identity_ownership_or_status() {
    for (path, literal, expected) in [
        ("apiVersion", "v1", "apiVersion: can't be changed"),
        ("kind", "Secret", "kind: can't be changed"),
        ("kind.a", "b", "kind: can't be changed"),
        ("metadata.name", "{{ .pass }}", "metadata.name: can't be changed"),
        ("metadata", "name: other", "metadata.name: can't be changed"),
        ("metadata", "text", r#""metadata" is already set"#),
        ("metadata.namespace", "other", r#"metadata["namespace"]: can't be set"#),
        ("metadata", "namespace: other", r#"metadata["namespace"]: can't be set"#),
        ("metadata.ownerReferences[0].uid", "a", r#"metadata["ownerReferences"]: can't be set"#),
        ("metadata", "annotations: {KeyFleet.io/owner: a}", "reserved"),
        ("metadata.labels", "agent.keyfleet.io/a: b", "reserved"),
        ("status.ready", "true", "status: can't be set"),
    ] {
        assert_fails(literals("Widget", &[(path, literal)]), &[expected]);
    }
    let widget = literals("Widget", &[("metadata", "labels: {a: b}"), ("kind", "Widget")]).unwrap();
    assert_eq!(widget["metadata"], json!({"name": "db", "labels": {"a": "b"}}));
}

#[test]
fn token_secrets_are_refused_however_they_are_made() {
    for name in ["kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"] {
        assert_fails(rendered(json!({"template": {"type": name}})), &[name, "refused"]);
        assert_fails(rendered(target("Secret", json!({"type": name}))), &[name, "refused"]);
        assert_fails(literals("Secret", &[("type", name)]), &[name, "refused"]);
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "type": name});
        assert_eq!(Manifest::from_object(secret).err().unwrap().field, "type");
    }
}

#[test]
fn a_finished_secret_has_string_data_folded_in() {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
    secret["data"] = json!({"a": "MQ==", "b": "MQ=="});
    secret["stringData"] = json!({"b": "2"});
    let secret: Value = serde_json::from_slice(&Manifest::from_object(secret).unwrap().json).unwrap();
    assert_eq!(secret.get("stringData"), None);
    assert_eq!(plain(secret), json!({"a": "1", "b": "2"}));
    assert_eq!(Manifest::from_object(json!([1])).err().unwrap().field, "apiVersion");
}

#[test]
fn paths_and_objects_are_bounded() {
    let paths: Vec<_> = (0..100).map(|n| format!("spec.k{n}{}", "[10000]".repeat(30))).collect();
    let entries: Vec<_> = paths.iter().map(|path| (path.as_str(), "1")).collect();
    assert_fails(literals("Widget", &entries), &["templateFrom[3]", "32 MiB"]);
    assert_fails(holding(&vec![b'x'; 2 << 20], "Widget", Value::Null), &["the object: is over the limit"]);
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": deep});
    assert_eq!(Manifest::from_object(widget).err().unwrap().cause, "is nested more than 100 deep");
}
