//! The content of an object as one map of keys and values.

use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_api::{Invalid, value::SecretData};
use serde_json::Value;

use crate::{
    Manifest,
    draft::{Draft, Place},
    manifest::Kind,
};

const NOT_CONTENT: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// The keys of a Secret or ConfigMap. Of other kinds, each field under its JSON pointer, such as `/spec/token`.
pub fn values(object: &Value) -> SecretData {
    let entries = |field: &str| {
        let members = object[field].as_object().into_iter().flatten();
        members.filter_map(|(key, text)| Some((key.clone(), text.as_str()?)))
    };
    let decoded =
        |field| entries(field).filter_map(|(key, text)| Some((key, STANDARD.decode(text).ok()?.into())));
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    match Kind::of(text("apiVersion"), text("kind")) {
        Kind::Secret => decoded("data").collect(),
        Kind::ConfigMap => entries("data")
            .map(|(key, text)| (key, text.to_owned().into()))
            .chain(decoded("binaryData"))
            .collect(),
        Kind::Other => fields(object),
    }
}

fn fields(object: &Value) -> SecretData {
    let child = |parent: &str, name: &str| format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1"));
    let content =
        object.as_object().into_iter().flatten().filter(|(name, _)| !NOT_CONTENT.contains(&&***name));
    let mut pending = Vec::from_iter(content.map(|(name, value)| (child("", name), value)));
    let mut found = SecretData::new();
    while let Some((pointer, value)) = pending.pop() {
        match value {
            Value::Object(members) => {
                pending.extend(members.iter().map(|(name, member)| (child(&pointer, name), member)))
            }
            Value::Array(items) => pending
                .extend(items.iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item))),
            Value::String(text) => found.extend([(pointer, text.clone().into())]),
            scalar => found.extend([(pointer, scalar.to_string().into())]),
        }
    }
    found
}

/// The manifest with these [`values`] in place of its own. A Secret or ConfigMap gains those that it lacks.
pub fn with_values(manifest: Manifest, values: &SecretData) -> Result<Manifest, Invalid> {
    if values.is_empty() {
        return Ok(manifest);
    }
    let mut draft = Draft::new(Kind::of(&manifest.api_version, &manifest.kind), false);
    draft.object = serde_json::from_slice(&manifest.json).unwrap_or_default();
    for (key, value) in values {
        if draft.kind != Kind::Other {
            draft
                .put(&Place::Data, key, value.expose())
                .map_err(|cause| Invalid::new("spec.target", cause))?;
        } else if let Some(field) = draft.object.pointer_mut(key) {
            let typed = serde_json::from_slice(value.expose()).ok().filter(|_| !field.is_string());
            *field = typed.unwrap_or_else(|| String::from_utf8_lossy(value.expose()).into());
        }
    }
    draft.object.sort_all_objects();
    Ok(Manifest { json: draft.object.to_string().into(), ..manifest })
}
