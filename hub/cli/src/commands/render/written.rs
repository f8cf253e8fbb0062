//! The parts of its objects that a resource spells out, which so hold no value from elsewhere.

use keyfleet_api::{Spec, bundle::BundleSpec, external_secret::Target};
use keyfleet_render::Inputs;
use serde_json::{Value, json};

use super::catalog::Catalog;
use crate::input;

/// In the order in which they are rendered.
pub fn objects(inputs: &Inputs, catalog: &Catalog) -> Vec<Value> {
    match &inputs.spec {
        Spec::ExternalSecret(spec) => vec![target(inputs, &spec.target)],
        Spec::Bundle(spec) => manifests(spec, &inputs.namespace, catalog),
        Spec::PushSecret(_) => Vec::new(),
        Spec::TsigKey(spec) => vec![json!({"metadata": spec.secret_template})],
    }
}

fn target(inputs: &Inputs, target: &Target) -> Value {
    let template = target.template.as_ref();
    let metadata = match template {
        Some(template) => json!(template.metadata),
        None => json!({"labels": inputs.labels, "annotations": inputs.annotations}),
    };
    let secret_type = template.map(|template| template.secret_type.as_str()).filter(|name| !name.is_empty());
    json!({"metadata": metadata, "type": secret_type.unwrap_or("Opaque"), "immutable": target.immutable})
}

/// A text that can't be read here only leaves more masked.
fn manifests(spec: &BundleSpec, namespace: &str, catalog: &Catalog) -> Vec<Value> {
    let stored = spec
        .manifests_from
        .iter()
        .filter_map(|entry| catalog.config_map_text(namespace, &entry.config_map).ok()??.remove(&entry.key));
    let inline = spec.manifests.iter().map(|manifest| manifest.expose().to_string().into());
    let documents = inline.chain(stored).flat_map(|text| input::parse("", text.expose()).unwrap_or_default());
    let without_secrets = |mut document: input::Document| {
        if document.kind() == "Secret" {
            document.object["data"] = Value::Null;
        }
        document.object
    };
    documents.map(without_secrets).collect()
}
