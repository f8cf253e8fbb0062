//! The path setter of `templateFrom[].target`. Each line is `PATH`, or `PATH=JSON`, written to one object.

#![no_main]

// Included by path, because depending on its crate would build the Kubernetes types too.
#[allow(dead_code)]
#[path = "../../../render/src"]
mod render {
    pub mod path;
}

use libfuzzer_sys::fuzz_target;
use render::path::{Path, Step};
use serde_json::{Value, json};

/// Stands in for the renderer's limit on what all paths together may create.
const MAX_REACH: usize = 30_000;

fuzz_target!(|text: &str| {
    let mut object = json!({});
    let mut reach = 0;
    for line in text.lines().take(16) {
        let (path, value) = line.split_once('=').unwrap_or((line, "1"));
        let Ok(path) = Path::parse(path) else { continue };
        assert!(matches!(path.steps(), [Step::Key(_), ..]));
        reach += path.reach();
        if reach > MAX_REACH {
            return;
        }
        let value: Value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
        let before = object.clone();
        if path.set(&mut object, value.clone()).is_err() {
            assert_eq!(object, before);
            continue;
        }
        let mut expected = value;
        if let (Some(Value::Object(old)), Value::Object(new), [_, _, ..]) =
            (get(&before, &path), &mut expected, path.steps())
        {
            for (key, member) in old {
                new.entry(key).or_insert_with(|| member.clone());
            }
        }
        assert_eq!(get(&object, &path), Some(&expected));
        assert_rest_is_kept(&before, &object, path.steps());
    }
});

fn child<'a>(node: &'a Value, step: &Step) -> Option<&'a Value> {
    match step {
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.get(index),
    }
}

fn get<'a>(object: &'a Value, path: &Path) -> Option<&'a Value> {
    path.steps().iter().try_fold(object, child)
}

fn assert_rest_is_kept(before: &Value, after: &Value, steps: &[Step]) {
    let [step, rest @ ..] = steps else { return };
    let keys = before.as_object().into_iter().flatten().map(|(key, _)| Step::Key(key.clone()));
    let indices = (0..before.as_array().map_or(0, Vec::len)).map(Step::Index);
    for other in keys.chain(indices).filter(|other| other != step) {
        assert_eq!(child(before, &other), child(after, &other));
    }
    if let (Some(before), Some(after)) = (child(before, step), child(after, step)) {
        assert_rest_is_kept(before, after, rest);
    }
}
