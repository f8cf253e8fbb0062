use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::lookup;

/// What gjson 1.18 for Go gives for each path.
#[derive(Deserialize)]
struct Cases<'a> {
    #[serde(borrow)]
    document: &'a RawValue,
    paths: BTreeMap<String, Option<String>>,
}

fn cases() -> Cases<'static> {
    serde_json::from_str(include_str!("cases.json")).unwrap()
}

#[test]
fn paths_select_what_they_do_in_go() {
    let Cases { document, paths } = cases();
    for (path, expected) in paths {
        let found = lookup(document.get().as_bytes(), &path).unwrap();
        assert_eq!(
            found.as_ref().map(|value| str::from_utf8(value.expose()).unwrap()),
            expected.as_deref(),
            "{path}"
        );
    }
}

#[test]
fn a_path_that_explodes_runs_out_of_budget() {
    let long = format!(r#"{{"{}": 1}}"#, "a".repeat(200_000));
    for (document, path) in [
        ("[1]", ["[@this,@this]"; 35].join(".")),
        ("[1]", ["@tostr"; 70].join(".")),
        (&long, format!("*{}b", "a".repeat(400))),
    ] {
        assert!(lookup(document.as_bytes(), &path).unwrap_err().message.contains("too much work"), "{path}");
    }
}

#[test]
fn a_path_that_we_cannot_follow_is_an_error_and_not_a_missing_property() {
    for path in ["@pretty", "..0", "[a", "#(a", "#(a!b)", &"a".repeat(600)] {
        assert!(lookup(b"[1]", path).is_err(), "{path}");
    }
}

#[test]
fn no_mangled_path_or_document_panics() {
    let Cases { document, paths } = cases();
    let paths: Vec<_> = paths.into_keys().collect();
    let noise: Vec<_> = r#"\"[]{}()#.|@:,*?!=é "#.chars().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut mangle = |text: &str| {
        let mut chars: Vec<_> = text.chars().collect();
        for _ in 0..random.usize(..3) {
            chars.insert(random.usize(..=chars.len()), noise[random.usize(..noise.len())]);
        }
        chars.truncate(random.usize(..=chars.len() * 4));
        String::from_iter(chars)
    };
    let outcomes = paths
        .iter()
        .cycle()
        .take(10_000)
        .map(|path| lookup(mangle(document.get()).as_bytes(), &mangle(path)));
    assert!(outcomes.filter(|outcome| matches!(outcome, Ok(Some(_)))).count() > 500);
}
