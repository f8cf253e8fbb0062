//! The manifests of a Bundle as they are written, one object each.

use keyfleet_api::{
    Invalid,
    bundle::{BundleSpec, ManifestsFrom},
};
use keyfleet_template::yaml::{self, YamlError};
use serde_json::Value;

use crate::{
    TemplateKind, TemplateObjects, quoted,
    runner::{ITEM_BYTES, Runner},
    target::size,
};

const MAX_OBJECTS: usize = 1000;

pub(super) struct Document {
    /// Such as `spec.manifests[0]`.
    pub field: String,
    pub object: Value,
}

impl Document {
    /// Names the manifest as it is written, since a filled-in name may hold a value.
    pub fn error(&self, cause: impl ToString) -> Invalid {
        let field = match (self.object["kind"].as_str(), self.object["metadata"]["name"].as_str()) {
            (Some(kind), Some(name)) => format!("{} ({})", self.field, quoted(&format!("{kind}/{name}"))),
            _ => self.field.clone(),
        };
        Invalid::new(field, cause.to_string())
    }
}

pub(super) fn gather(
    spec: &BundleSpec,
    objects: &TemplateObjects,
    runner: &mut Runner,
) -> Result<Vec<Document>, Invalid> {
    let mut documents = Vec::new();
    let mut add = |field: String, object: Value, runner: &mut Runner| {
        runner.charge(&field, size(&object))?;
        flatten(field, object, &mut documents)
    };
    for (index, manifest) in spec.manifests.iter().enumerate() {
        add(format!("spec.manifests[{index}]"), manifest.expose().clone(), runner)?;
    }
    for (index, ManifestsFrom { config_map, key }) in spec.manifests_from.iter().enumerate() {
        let field = format!("spec.manifestsFrom[{index}]");
        let missing = |what: &str| Invalid::new(&field, format!("ConfigMap {} {what}", quoted(config_map)));
        let data = objects
            .get(&(TemplateKind::ConfigMap, config_map.clone()))
            .ok_or_else(|| missing("does not exist"))?;
        let text = data.get(key).ok_or_else(|| missing(&format!("has no key {}", quoted(key))))?;
        for (lines_before, text) in split(text.expose()) {
            runner.charge(&field, text.len() + 8 * ITEM_BYTES)?;
            let parsed = parse(text).map_err(|error| {
                Invalid::new(&field, YamlError { line: lines_before + error.line, ..error }.to_string())
            })?;
            for object in parsed.into_iter().filter(|object| !object.is_null()) {
                add(format!("{field}, line {}", lines_before + 1), object, runner)?;
            }
        }
    }
    if documents.is_empty() {
        return Err(Invalid::new(
            "spec",
            "has no manifests; to remove all of its objects, delete the Bundle",
        ));
    }
    Ok(documents)
}

/// Each YAML document, with the number of lines before it. No value can hold a marker at the start of a line.
fn split(text: &[u8]) -> Vec<(usize, &[u8])> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let (mut documents, mut first_line, mut start, mut end) = (Vec::new(), 0, 0, 0);
    for (number, line) in text.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let is = |marker: &[u8]| line.starts_with(marker) && line.get(3).is_none_or(u8::is_ascii_whitespace);
        if is(b"---") || is(b"...") {
            documents.push((first_line, &text[start..end]));
            (first_line, start) = if is(b"---") { (number, end) } else { (number + 1, end + line.len()) };
        }
        end += line.len();
    }
    documents.push((first_line, &text[start..]));
    documents
}

/// JSON objects may follow each other with no marker between them.
fn parse(text: &[u8]) -> Result<Vec<Value>, YamlError> {
    let json: Result<_, _> = serde_json::Deserializer::from_slice(text).into_iter().collect();
    json.or_else(|_| yaml::to_json(text).map(|object| vec![object]))
}

fn flatten(field: String, mut object: Value, documents: &mut Vec<Document>) -> Result<(), Invalid> {
    if !object.is_object() {
        return Err(Invalid::new(field, "must be an object"));
    }
    let item_kind = object["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    if let Some(item_kind) = item_kind
        && let Some(Value::Array(items)) = object.get_mut("items")
    {
        for (index, mut item) in std::mem::take(items).into_iter().enumerate() {
            // The API server leaves these out of the items of a list such as `SecretList`.
            if let Some(members) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                members.entry("apiVersion").or_insert_with(|| object["apiVersion"].clone());
                members.entry("kind").or_insert_with(|| item_kind.clone().into());
            }
            flatten(format!("{field}.items[{index}]"), item, documents)?;
        }
    } else if documents.len() == MAX_OBJECTS {
        return Err(Invalid::new("spec", format!("has more than {MAX_OBJECTS} manifests")));
    } else {
        documents.push(Document { field, object });
    }
    Ok(())
}
