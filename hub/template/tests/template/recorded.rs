//! `data/recorded.jsonl` holds inputs of our own, some written out and some drawn at random, with what Go
//! gave for them. Templates ran in Go 1.26's `text/template` with the functions of ESO 2.9
//! (`runtime/template/v2`), on the data below, with `missingkey=error` unless they are `lenient`. YAML went
//! through `Unmarshal` of `k8s.io/apimachinery/pkg/util/yaml` 0.36, into `any` and into `map[string]string`;
//! a result that is absent was an error.

use keyfleet_template::{Template, yaml};
use serde_json::{Value, json};

use crate::Setup;

const DATA: [(&str, &[u8]); 9] = [
    ("user", b"admin"),
    ("password", b"p@ss w<o>rd&\"'"),
    ("empty", b""),
    ("number", b"42"),
    ("binary", b"\xff\x00a\xc3"),
    ("unicode", "héllo wörld ǆ ß 世界".as_bytes()),
    ("lines", b"one\ntwo\n"),
    ("dashed-key", b"dash"),
    ("json", br#"{"a":{"b":[1,2.5,"x",null,true]},"n":null,"s":"text","i":7,"e":{},"l":[]}"#),
];

/// The cases that have this kind of input.
pub(crate) fn cases(kind: &str) -> Vec<(String, Value)> {
    let all =
        include_str!("data/recorded.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> = all.filter_map(|case| Some((case[kind].as_str()?.to_owned(), case))).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn templates_give_what_go_gives() {
    for (source, case) in cases("template") {
        let mut setup = Setup { is_lenient: case["lenient"] == true, ..Setup::with(DATA) };
        let (field, outcome) = match setup.render(&source).map(String::from_utf8) {
            Ok(Ok(text)) => ("text", text),
            Ok(Err(binary)) => ("hex", hex::encode(binary.as_bytes())),
            Err(_) if Template::parse(source.as_bytes()).is_err() => ("fails", "parse".into()),
            Err(_) => ("fails", "render".into()),
        };
        assert_eq!(case[field], outcome, "{case}");
    }
}

#[test]
fn yaml_is_typed_as_kubernetes_types_it() {
    for (text, case) in cases("yaml") {
        assert_eq!(yaml::to_json(text.as_bytes()).ok().as_ref(), case.get("json"), "{case}");
        let strings = yaml::to_string_map(text.as_bytes()).ok().map(|map| {
            map.into_iter()
                .map(|(key, value)| (key, json!(String::from_utf8(value).unwrap())))
                .collect::<Value>()
        });
        assert_eq!(strings.as_ref(), case.get("strings"), "{case}");
    }
}
