use keyfleet_api::{parse_spec, value::SecretData};
use serde_json::json;

use super::*;
use crate::Cluster;

fn data(entries: &[(&str, &str)]) -> SecretData {
    entries.iter().map(|(key, value)| (key.to_string(), value.to_string().into())).collect()
}

fn cluster(variables: &[(&str, &str)]) -> Cluster {
    let variables = variables.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Cluster { name: "eu".into(), variables, ..Cluster::default() }
}

fn runner(cluster: Cluster) -> Runner {
    Runner::new(&[0; 32], jiff::Timestamp::UNIX_EPOCH, cluster)
}

fn widget(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
}

/// Renders with `text` as the key `k` of ConfigMap `m`.
fn run_with(spec: Value, text: &str) -> Result<Vec<Manifest>, String> {
    let objects = [((TemplateKind::ConfigMap, "m".to_owned()), data(&[("k", text)]))].into();
    render(&parse_spec(&spec).unwrap(), Vec::new(), &objects, &mut runner(cluster(&[])))
        .map_err(|error| error.to_string())
}

fn run_text(text: &str) -> Result<Vec<Manifest>, String> {
    run_with(json!({"manifestsFrom": [{"configMap": "m", "key": "k"}]}), text)
}

fn object(manifest: &Manifest) -> Value {
    serde_json::from_slice(&manifest.json).unwrap()
}

#[test]
fn higher_layers_win_and_only_the_rest_is_read_of_the_cluster() {
    let spec: BundleSpec = parse_spec(&json!({
        "manifests": [widget(json!("${A}${B}${C}${D}${E}${F:=6}"))],
        "substitute": {"A": "1"},
        "substituteFrom": [
            {"kind": "Secret", "name": "s"},
            {"kind": "ConfigMap", "name": "gone", "optional": true},
            {"secretStoreRef": {"name": "v"}, "remoteRef": {"key": "all"}},
            {"secretStoreRef": {"name": "v"}, "remoteRef": {"key": "gone"}, "optional": true},
            {"secretStoreRef": {"name": "v"}, "remoteRef": {"key": "b", "decodingStrategy": "Base64"}, "variable": "B"},
        ],
    }))
    .unwrap();
    let own = cluster(&[("A", "x"), ("D", "x"), ("E", "5")]);
    let mut runner = runner(own.clone());
    let lookups: Vec<_> =
        sources(&spec, &mut runner).unwrap().into_iter().map(|source| source.lookup).collect();
    assert!(matches!(lookups[..], [Lookup::Extract(_), Lookup::Extract(_), Lookup::Value(_)]));
    assert_eq!(objects(&spec).len(), 2);

    let absent = Found::Absent("no such key".into());
    let mut replies = vec![
        Found::Map(data(&[("A", "x"), ("B", "x"), ("C", "3")])),
        absent.clone(),
        Found::Value("Mg==".into()),
    ];
    let secret = [((TemplateKind::Secret, "s".to_owned()), data(&[("C", "x"), ("D", "4")]))].into();
    assert_eq!(object(&render(&spec, replies.clone(), &secret, &mut runner).unwrap()[0])["spec"], "123456");
    let reads = &runner.usage().cluster;
    let shares = |variables| reads.fingerprint(&cluster(variables)) == reads.fingerprint(&own);
    assert!(shares(&[("E", "5")]) && !shares(&[("E", "x")]) && !shares(&[("E", "5"), ("F", "x")]));

    let missing = render(&spec, replies.clone(), &TemplateObjects::new(), &mut runner).err().unwrap();
    assert_eq!(missing.to_string(), "spec.substituteFrom[0]: Secret \"s\" does not exist");
    replies[0] = absent;
    assert_eq!(render(&spec, replies, &secret, &mut runner).err().unwrap().field, "spec.substituteFrom[2]");
}

#[test]
fn a_whole_value_takes_the_type_of_its_variable() {
    let spec = json!({
        "manifests": [widget(json!({
            "whole": ["${N}", "${S}", "${U:=${N}}", "${U:=1}", "${I:=80}", "${J}", "${#S}", "${T}"],
            "labels": {"k${N}": "${N}", "json": "${J}"},
        }))],
        "substitute": {"N": 3, "S": "3", "J": "[true]", "T": 1},
        "types": {"I": "integer", "J": "json", "T": "string"},
    });
    let wanted =
        json!({"whole": [3, "3", 3, "1", 80, [true], "1", "1"], "labels": {"k3": "3", "json": "[true]"}});
    assert_eq!(object(&run_with(spec, "").unwrap()[0])["spec"], wanted);
}

#[test]
fn documents_and_lists_are_flattened_and_cleaned() {
    let text = "# a\n---\napiVersion: v1\nkind: ServiceList\nitems:\n- metadata: {name: a, namespace: apps, \
                creationTimestamp: null}\n  status: {loadBalancer: {}}\n...\n\
                {apiVersion: v1, kind: Service, metadata: {name: a}}\n---\n";
    let manifests = run_text(text).unwrap();
    assert_eq!(Vec::from_iter(manifests.iter().map(|one| one.namespace.as_deref())), [Some("apps"), None]);
    assert_eq!(
        object(&manifests[0]),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}})
    );
    assert!(run_text("---\n---\na: b: c").err().unwrap().starts_with("spec.manifestsFrom[0]: line 3"));
    assert!(run_text("# nothing\n").err().unwrap().contains("has no manifests"));
    assert!(
        run_text(&widget(json!(1)).to_string().repeat(2)).err().unwrap().contains("is the same object as")
    );
}

#[test]
fn an_error_names_the_manifest_the_field_and_the_variable_but_no_value() {
    for (key, value, wanted) in [
        ("spec", json!({"a": ["${U}"]}), "spec.a[0]: variable U is not set"),
        ("spec", json!("${A}"), "spec: variable A is not a 64-bit integer"),
        ("spec", json!({"${A}": 1, "${A:=}": 2}), "two keys come out the same"),
        ("metadata", json!({"name": "w", "namespace": "${A}"}), "metadata.namespace: must be"),
        ("metadata", json!({"name": "w", "labels": {"${A}": "x"}}), "metadata.labels["),
        ("metadata", json!({"name": "${A}"}), "metadata.name: is not"),
        ("apiVersion", json!("${A^}"), "apiVersion: must be"),
        ("status", json!({"ready": true}), "status: can't be set"),
    ] {
        let mut manifest = widget(json!({}));
        manifest[key] = value;
        let spec =
            json!({"manifests": [manifest], "substitute": {"A": "hunter2 !"}, "types": {"A": "integer"}});
        let message = run_with(spec, "").err().unwrap();
        assert!(message.starts_with("spec.manifests[0] (\"Widget/") && message.contains(wanted), "{message}");
        assert!(!message.contains("unter2"), "{message}");
    }
}

#[test]
fn count_and_size_are_bounded() {
    let run = |count: usize, bytes: usize| {
        let named = |index| json!({"apiVersion": "a/v1", "kind": "A", "metadata": {"name": format!("w{index}")}, "a": "${A}"});
        let manifests = Vec::from_iter((0..count).map(named));
        run_with(json!({"manifests": manifests, "substitute": {"A": "x".repeat(bytes)}}), "")
    };
    assert_eq!(run(1000, 3000).unwrap().len(), 1000);
    assert!(run(1001, 1).err().unwrap().contains("more than 1000"));
    assert!(run(3, 1 << 20).err().unwrap().contains("limit of 3 MiB"));
}

#[test]
fn keys_made_of_variables_are_kept_out_of_reports() {
    let manifest = widget(json!({"plain": 1, "${A}": 2, "list": [{"of": "${B}"}]}));
    let spec = json!({"manifests": [manifest], "substitute": {"A": "hunter2", "B": {"hunter3": 3}}});
    assert_eq!(run_with(spec, "").unwrap()[0].computed_keys, ["hunter2", "hunter3"]);
}

#[test]
fn flux_rules_apply_only_on_request_and_lose_no_part_of_a_value() {
    let values =
        json!({"CUT": "a #b", "TAG": "!a", "LINES": "a\nb\n", "BROKEN": "a: b", "PIN": "0042", "T": "1"});
    let fields = json!({
        "quoted": "${N:=\"4\"}", "number": "${R:=2}", "declared": "${T}",
        "cut": "${CUT}", "tag": "${TAG}", "lines": "${LINES}", "broken": "${BROKEN}",
    });
    let mut manifest = widget(fields);
    manifest["metadata"]["labels"] = json!({"pin": "${PIN}"});
    let mut spec = json!({"manifests": [manifest], "substitute": values, "types": {"T": "string"}});
    let mut wanted = json!({
        "quoted": "\"4\"", "number": "2", "declared": "1",
        "cut": "a #b", "tag": "!a", "lines": "a\nb\n", "broken": "a: b",
    });
    assert_eq!(object(&run_with(spec.clone(), "").unwrap()[0])["spec"], wanted);

    (spec["substitution"], wanted["quoted"], wanted["number"]) = (json!("Flux"), json!("4"), json!(2));
    let filled = object(&run_with(spec, "").unwrap()[0]);
    assert_eq!((&filled["spec"], &filled["metadata"]["labels"]["pin"]), (&wanted, &json!("0042")));
}
