//! Secrets and ConfigMaps, whose rules are known here without asking an API server.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_api::{
    Invalid,
    external_secret::{is_identity_type, is_valid_key},
};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Checks, Object, check_size, drop_empty};
use crate::quoted;

/// The API server's limit on all values together.
const MAX_DATA_BYTES: usize = 1 << 20;

type Values = BTreeMap<String, Vec<u8>>;

impl Checks<'_> {
    pub(super) fn secret(&self, object: &mut Object) -> Result<(), Invalid> {
        check_fields(object, "Secret", &["data", "stringData", "type"])?;
        let secret_type = match object.get("type") {
            None => "",
            Some(Value::String(name)) => name,
            Some(_) => return Err(Invalid::new("type", "must be a string")),
        };
        if is_identity_type(secret_type) {
            return Err(Invalid::new("type", format!("Secrets of type {secret_type} are refused")));
        }
        let mut values = self.binary(object, "data")?;
        values.extend(self.text(object, "stringData")?);
        check_size("data", values.values().map(Vec::len).sum(), MAX_DATA_BYTES)?;
        if !self.is_partial {
            check_keys_of_type(secret_type, &values)?;
        }
        if object.remove("stringData").is_some() {
            let data = values.into_iter().map(|(key, value)| (key, STANDARD.encode(value)));
            object.insert("data".into(), data.collect());
        }
        Ok(())
    }

    pub(super) fn config_map(&self, object: &mut Object) -> Result<(), Invalid> {
        check_fields(object, "ConfigMap", &["data", "binaryData"])?;
        let (text, binary) = (self.text(object, "data")?, self.binary(object, "binaryData")?);
        if let Some(key) = binary.keys().find(|&key| text.contains_key(key)) {
            return Err(self.flaw("binaryData", key, "is also in data"));
        }
        check_size("data", text.values().chain(binary.values()).map(Vec::len).sum(), MAX_DATA_BYTES)
    }

    fn text(&self, object: &Object, field: &str) -> Result<Values, Invalid> {
        let entry = |(key, value): (&str, &str)| {
            if !is_valid_key(key) {
                let cause = "a key must be 1 to 253 ASCII letters, digits, `-`, `.` or `_`, \
                    and neither be `.` nor start with `..`";
                return Err(self.flaw(field, key, cause));
            }
            Ok((key.to_owned(), value.into()))
        };
        self.strings(field, object.get(field))?.into_iter().map(entry).collect()
    }

    fn binary(&self, object: &Object, field: &str) -> Result<Values, Invalid> {
        let entry = |(key, value): (String, Vec<u8>)| match STANDARD.decode(value) {
            Ok(value) => Ok((key, value)),
            Err(_) => Err(self.flaw(field, &key, "must be base64")),
        };
        self.text(object, field)?.into_iter().map(entry).collect()
    }
}

fn check_fields(object: &mut Object, kind: &str, own: &[&str]) -> Result<(), Invalid> {
    let is_known = |field: &str| {
        ["apiVersion", "kind", "metadata", "immutable"].contains(&field) || own.contains(&field)
    };
    if let Some(field) = object.keys().find(|field| !is_known(field)) {
        return Err(Invalid::new(quoted(field), format!("a {kind} has no such field")));
    }
    drop_empty(object);
    match object.get("immutable") {
        None | Some(Value::Bool(_)) => Ok(()),
        Some(_) => Err(Invalid::new("immutable", "must be true or false")),
    }
}

fn check_keys_of_type(secret_type: &str, values: &Values) -> Result<(), Invalid> {
    let has = |key| values.contains_key(key);
    let has_json = |key| {
        let parse = |json| serde_json::from_slice::<Option<BTreeMap<String, IgnoredAny>>>(json);
        values.get(key).is_some_and(|json| parse(json).is_ok())
    };
    let needed = match secret_type {
        "kubernetes.io/basic-auth" if !has("username") && !has("password") => "username or password",
        "kubernetes.io/dockercfg" if !has_json(".dockercfg") => "a JSON object in .dockercfg",
        "kubernetes.io/dockerconfigjson" if !has_json(".dockerconfigjson") => {
            "a JSON object in .dockerconfigjson"
        }
        "kubernetes.io/ssh-auth" if values.get("ssh-privatekey").is_none_or(Vec::is_empty) => {
            "ssh-privatekey"
        }
        "kubernetes.io/tls" if !has("tls.crt") || !has("tls.key") => "tls.crt and tls.key",
        _ => return Ok(()),
    };
    Err(Invalid::new("data", format!("a Secret of type {secret_type} needs {needed}")))
}
