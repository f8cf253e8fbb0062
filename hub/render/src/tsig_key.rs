//! The Secret of a `TSIGKey`.

use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_api::{
    GROUP, Invalid,
    placement::Labels,
    tsig_key::{TsigKeySpec, is_key_name},
    value::SecretData,
};
use serde_json::{Value, json};

use crate::{Inputs, Manifest, SourceSecret, metadata::is_under};

pub(crate) const SECRET: &str = "secret";
const ALGORITHM: &str = "algorithm";

pub(crate) fn render(inputs: &Inputs, spec: &TsigKeySpec) -> Result<Manifest, Invalid> {
    let (secret_name, key_name) = (spec.secret_name(&inputs.name), spec.key_name(&inputs.name));
    let algorithm = spec.algorithm.name();
    if !is_key_name(key_name) {
        return Err(Invalid::new("spec.keyName", "must be set, as the resource's name is no DNS name"));
    }
    if secret_name.len() > 253 {
        return Err(Invalid::new(
            "spec.secretName",
            "must be set, as the resource's name is too long for -tsig",
        ));
    }
    let source = inputs.given.secrets.first().map(|secret| &secret.data).or(inputs.given.generated.first());
    let key = key(source, algorithm)
        .map_err(|flaw| Invalid::new("spec.importExisting", format!("Secret {secret_name} {flaw}")))?;
    let others = |marks: &Labels| {
        marks
            .iter()
            .filter(|(name, _)| !is_under(GROUP, name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect::<Value>()
    };
    let template = &spec.secret_template;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": secret_name, "labels": others(&template.labels), "annotations": others(&template.annotations)},
        "stringData": {
            SECRET: key,
            "keyName": key_name,
            ALGORITHM: algorithm,
            "named.conf": format!("key \"{key_name}\" {{\n\talgorithm {algorithm};\n\tsecret \"{key}\";\n}};\n"),
        },
    });
    Manifest::from_object(secret).map_err(|Invalid { field, cause }| {
        Invalid::new(format!("spec.secretTemplate.{}", field.trim_start_matches("metadata.")), cause)
    })
}

impl SourceSecret {
    /// The key that it gives a `TSIGKey`, in the form of a generated one. `None` unless it is valid.
    pub fn tsig_key(&self, spec: &TsigKeySpec) -> Option<SecretData> {
        Some([(SECRET.to_owned(), key(Some(&self.data), spec.algorithm.name()).ok()?.into())].into())
    }
}

/// Only base64 passes, so an imported Secret can't add statements to `named.conf`.
fn key(source: Option<&SecretData>, algorithm: &str) -> Result<String, String> {
    let source = source.ok_or("does not exist")?;
    let text = |name| source.get(name).map(|value| String::from_utf8_lossy(value.expose()));
    if text(ALGORITHM).is_some_and(|its| !its.trim().trim_end_matches('.').eq_ignore_ascii_case(algorithm)) {
        return Err(format!("has an `{ALGORITHM}` other than spec.algorithm, which is {algorithm}"));
    }
    let key: String =
        text(SECRET).ok_or(format!("has no key `{SECRET}`"))?.split_ascii_whitespace().collect();
    match STANDARD.decode(&key) {
        Ok(bytes) if !bytes.is_empty() => Ok(key),
        _ => Err(format!("must have the key in base64 under `{SECRET}`")),
    }
}
