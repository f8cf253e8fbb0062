//! The object while templates write to it, and where each kind keeps its values.

use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_api::external_secret::Decoding;
use serde_json::{Map, Value};

use crate::{
    decoding::decode,
    manifest::Kind,
    path::{Path, Step},
    quoted,
    runner::Data,
};

/// Where a template's output goes.
pub(crate) enum Place {
    Data,
    Labels,
    Annotations,
    Path(Path),
}

/// Errors name no key that a template made, as it may come from a secret.
pub(crate) struct Draft {
    pub kind: Kind,
    pub object: Value,
    /// With `manifest`, templates write a Secret's `data` as its API has it, as in ESO.
    data_is_base64: bool,
}

impl Draft {
    pub fn new(kind: Kind, is_generic: bool) -> Self {
        Self { kind, object: Map::new().into(), data_is_base64: is_generic && kind == Kind::Secret }
    }

    /// Stores bytes under `key`, in the form that the kind needs there.
    pub fn put(&mut self, place: &Place, key: &str, value: &[u8]) -> Result<(), String> {
        match place {
            Place::Data => self.put_written("data", key, value),
            Place::Labels => self.put_text(&Path::of_keys(&["metadata", "labels"]), key, value),
            Place::Annotations => self.put_text(&Path::of_keys(&["metadata", "annotations"]), key, value),
            Place::Path(path) if path.steps().len() == 1 && self.is_secret_data(path) => self.put_written(
                if *path == Path::of_keys(&["data"]) { "data" } else { "stringData" },
                key,
                value,
            ),
            Place::Path(path) if self.kind == Kind::ConfigMap && *path == Path::of_keys(&["binaryData"]) => {
                self.put_text(path, key, STANDARD.encode(value).as_bytes())
            }
            Place::Path(path) => self.put_text(path, key, value),
        }
    }

    /// Stores a typed value.
    pub fn set(&mut self, path: &Path, value: Value) -> Result<(), String> {
        if !self.is_secret_data(path) {
            return path.set(&mut self.object, value);
        }
        // `data` and `stringData` add to the one map.
        let mut written = Value::Null;
        path.set(&mut written, value)?;
        for (field, entries) in written.as_object().into_iter().flatten().filter(|(_, map)| !map.is_null()) {
            let not_text = || format!("{field} must be a map of strings: use `quote`");
            for (key, value) in entries.as_object().ok_or_else(not_text)? {
                self.put_written(field, key, value.as_str().ok_or_else(not_text)?.as_bytes())?;
            }
        }
        Ok(())
    }

    /// Adds the fetched values, except where a template has set the key. Kinds other than Secret and
    /// ConfigMap take them in `spec.data`, unless the templates write to a top-level `data`.
    pub fn add_fetched(&mut self, data: &Data, templates_write_data: bool) -> Result<(), String> {
        let path = match self.kind {
            Kind::Other if !templates_write_data => Path::of_keys(&["spec", "data"]),
            _ => Path::of_keys(&["data"]),
        };
        for (key, value) in data {
            let is_binary_data = self.kind == Kind::ConfigMap && self.object["binaryData"].get(key).is_some();
            if is_binary_data || path.map(&mut self.object)?.contains_key(key) {
                continue;
            }
            match self.kind {
                Kind::Other => self.put_text(&path, key, value),
                Kind::Secret | Kind::ConfigMap => self.put_data(key, value),
            }
            .map_err(|cause| format!("key {}: {cause}", quoted(key)))?;
        }
        Ok(())
    }

    fn is_secret_data(&self, path: &Path) -> bool {
        let is_data = matches!(path.steps(), [Step::Key(key), ..] if key == "data" || key == "stringData");
        self.kind == Kind::Secret && is_data
    }

    fn put_written(&mut self, field: &str, key: &str, value: &[u8]) -> Result<(), String> {
        if !self.data_is_base64 || field != "data" {
            return self.put_data(key, value);
        }
        let decoded = decode(Decoding::Base64, value.to_vec().into());
        let advice = "with manifest, a Secret's data must be base64: use b64enc, write to stringData, or drop manifest";
        self.put_data(key, &decoded.map_err(|_| advice)?)
    }

    fn put_data(&mut self, key: &str, value: &[u8]) -> Result<(), String> {
        let data = Path::of_keys(&["data"]);
        match self.kind {
            Kind::Secret => self.put_text(&data, key, STANDARD.encode(value).as_bytes()),
            Kind::ConfigMap if str::from_utf8(value).is_err() => {
                self.remove("data", key);
                self.put_text(&Path::of_keys(&["binaryData"]), key, STANDARD.encode(value).as_bytes())
            }
            Kind::ConfigMap => {
                self.remove("binaryData", key);
                self.put_text(&data, key, value)
            }
            Kind::Other => self.put_text(&data, key, value),
        }
    }

    fn put_text(&mut self, path: &Path, key: &str, value: &[u8]) -> Result<(), String> {
        let text = str::from_utf8(value)
            .map_err(|_| "the value is not UTF-8, which only the data of a Secret or ConfigMap can hold")?;
        path.map(&mut self.object)?.insert(key.to_owned(), text.into());
        Ok(())
    }

    fn remove(&mut self, field: &str, key: &str) {
        if let Some(Value::Object(map)) = self.object.get_mut(field) {
            map.remove(key);
        }
    }
}
