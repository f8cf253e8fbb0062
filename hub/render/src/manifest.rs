//! The last checks on an object, however it was made.

mod builtin;
mod marks;

use bytes::Bytes;
use keyfleet_api::{Invalid, push_secret::TargetMergePolicy};
use serde_json::{Map, Value};

use crate::quoted;

/// etcd's limit on one object.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// Below the depth at which JSON readers give up.
const MAX_DEPTH: usize = 100;

/// An object with sorted keys, and without a namespace or keyfleet's marks. Holds secret values, and so
/// has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct Manifest {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Where it must go, whatever the placement says.
    pub namespace: Option<String>,
    pub json: Bytes,
    /// Keys that a template may have made from a value, and that no message may show.
    pub computed_keys: Vec<String>,
    /// It sets its own keys on the object, whatever the creation policy.
    pub merges: bool,
    /// What becomes of the labels and annotations that the object has.
    pub metadata_policy: TargetMergePolicy,
}

impl Manifest {
    /// Checks the shape and size of a finished object, and that it may be delivered at all. A Secret's
    /// `stringData` is folded into `data`. An error names a field of the object, keys included, and no value.
    pub fn from_object(object: Value) -> Result<Self, Invalid> {
        Checks { may_name: &|_| true, is_partial: false }.finish(object)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Secret,
    ConfigMap,
    Other,
}

impl Kind {
    pub fn of(api_version: &str, kind: &str) -> Self {
        match (api_version, kind) {
            ("v1", "Secret") => Self::Secret,
            ("v1", "ConfigMap") => Self::ConfigMap,
            _ => Self::Other,
        }
    }
}

type Object = Map<String, Value>;

pub(crate) struct Checks<'a> {
    /// Whether an error may show this key.
    pub may_name: &'a dyn Fn(&str) -> bool,
    /// The object is merged into another, which may have the keys that it lacks.
    pub is_partial: bool,
}

impl Checks<'_> {
    pub fn finish(&self, mut value: Value) -> Result<Manifest, Invalid> {
        let required = |field: &str, text: &Value| match text.as_str() {
            None | Some("") => Err(Invalid::new(field, "must be set")),
            Some(text) => Ok(text.to_owned()),
        };
        let api_version = required("apiVersion", &value["apiVersion"])?;
        let kind = required("kind", &value["kind"])?;
        let name = required("metadata.name", &value["metadata"]["name"])?;
        if is_deeper_than(MAX_DEPTH, &value) {
            return Err(Invalid::new("the object", format!("is nested more than {MAX_DEPTH} deep")));
        }
        if let Some(object) = value.as_object_mut() {
            if object.contains_key("status") {
                return Err(Invalid::new("status", "can't be set"));
            }
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                self.metadata(metadata)?;
            }
            match Kind::of(&api_version, &kind) {
                Kind::Secret => self.secret(object)?,
                Kind::ConfigMap => self.config_map(object)?,
                Kind::Other => {}
            }
        }
        value.sort_all_objects();
        let json = value.to_string();
        check_size("the object", json.len(), MAX_OBJECT_BYTES)?;
        Ok(Manifest {
            api_version,
            kind,
            name,
            namespace: None,
            json: json.into(),
            computed_keys: Vec::new(),
            merges: false,
            metadata_policy: TargetMergePolicy::Merge,
        })
    }

    /// An error about `key` in the map at `field`.
    fn flaw(&self, field: &str, key: &str, cause: &str) -> Invalid {
        let key = if (self.may_name)(key) { quoted(key) } else { "a key that a template computed".into() };
        Invalid::new(format!("{field}[{key}]"), cause)
    }

    /// The entries of a map of strings, which may be missing.
    fn strings<'v>(&self, field: &str, map: Option<&'v Value>) -> Result<Vec<(&'v str, &'v str)>, Invalid> {
        let entry = |(key, value): (&'v String, &'v Value)| match value {
            Value::String(text) => Ok((key.as_str(), text.as_str())),
            _ => Err(self.flaw(field, key, "must be a string: put it in quotes")),
        };
        match map {
            None | Some(Value::Null) => Ok(Vec::new()),
            Some(Value::Object(map)) => map.iter().map(entry).collect(),
            Some(_) => Err(Invalid::new(field, "must be a map of strings")),
        }
    }
}

/// The API server drops these, so they would never be seen to arrive.
fn drop_empty(object: &mut Object) {
    object.retain(|_, value| match value {
        Value::Null => false,
        Value::Object(members) => !members.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    });
}

fn is_deeper_than(depth: usize, value: &Value) -> bool {
    let too_deep = |child| depth == 0 || is_deeper_than(depth - 1, child);
    match value {
        Value::Array(items) => items.iter().any(too_deep),
        Value::Object(members) => members.values().any(too_deep),
        _ => false,
    }
}

fn check_size(field: &str, size: usize, limit: usize) -> Result<(), Invalid> {
    if size > limit {
        return Err(Invalid::new(field, format!("is over the limit of {limit} bytes")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_may_have_1_mib_of_values_1_5_mib_of_json_and_100_levels() {
        let object = |kind: &str, field: &str, content: Value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, field: content});
        let frame = object("Widget", "spec", json!("")).to_string().len();
        for excess in [0, 1] {
            let values = json!({"key": "x".repeat((1 << 20) + excess)});
            for object in [
                object("Secret", "stringData", values.clone()),
                object("ConfigMap", "data", values),
                object("Widget", "spec", json!("x".repeat((3 << 19) - frame + excess))),
                object("Widget", "spec", (1..100 + excess).fold(json!(1), |inner, _| json!([inner]))),
            ] {
                assert_eq!(Manifest::from_object(object).is_ok(), excess == 0);
            }
        }
    }
}
