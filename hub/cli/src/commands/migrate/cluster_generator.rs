//! A `ClusterGenerator` becomes a generator in each namespace that uses it.

use keyfleet_api::Invalid;
use serde_json::{Map, Value, json};

use super::conversion::{Conversion, Converted};
use crate::{eso, input::Document};

const KIND: &str = "ClusterGenerator";
const SPEC_FIELDS: [(&str, &str); 3] =
    [("Password", "passwordSpec"), ("UUID", "uuidSpec"), ("SSHKey", "sshKeySpec")];

/// Yields nothing by itself.
pub fn convert(document: &Document) -> Result<Converted, Vec<Invalid>> {
    let (kind, _) = wrapped(document)?;
    Ok(Converted::note(format!("becomes a {kind} beside each converted resource that uses it, and no other")))
}

/// Points a resource at copies of the ClusterGenerators that it names, and gives those, with no namespace.
pub fn localize(conversion: &mut Conversion, document: &mut Document) -> Result<Vec<Value>, Vec<Invalid>> {
    let inventory = conversion.inventory;
    let namespace = inventory.namespace(document).to_owned();
    let (mut copies, mut faults) = (Vec::new(), Vec::new());
    for path in ["spec.dataFrom.*.sourceRef.generatorRef", "spec.selector.generatorRef"] {
        let mut repoint = |fields: &mut Map<String, Value>, key: &str| {
            let Some(reference) = fields.get_mut(key).filter(|it| it["kind"] == KIND) else { return };
            let name = reference["name"].as_str().unwrap_or_default().to_owned();
            let title = format!("clustergenerator/{name}");
            match inventory.get(KIND, "", &name).map(wrapped) {
                Some(Ok((kind, mut copy))) => {
                    let name = json!(conversion.name(kind, &namespace, &name, &title));
                    (reference["kind"], reference["name"]) = (json!(kind), name.clone());
                    copy["metadata"]["name"] = name;
                    copies.push(copy);
                }
                other => {
                    let why = if other.is_some() { "is left out" } else { "is not in the input" };
                    faults.push(Invalid::new(path.replace(".*", "[]"), format!("{title} {why}")));
                }
            }
        };
        eso::visit(&mut document.object, path, &mut repoint);
    }
    if faults.is_empty() { Ok(copies) } else { Err(faults) }
}

/// The kind that it wraps, and that generator as keyfleet's.
fn wrapped(document: &Document) -> Result<(&'static str, Value), Vec<Invalid>> {
    let spec = document.spec();
    let Some((kind, field)) = SPEC_FIELDS.into_iter().find(|(kind, _)| spec["kind"] == *kind) else {
        let cause =
            spec["kind"].as_str().map_or("must be set".to_owned(), |kind| format!("keyfleet has no {kind}"));
        return Err(vec![Invalid::new("spec.kind", cause)]);
    };
    let path = format!("spec.generator.{field}");
    if spec["generator"][field].is_null() {
        return Err(vec![Invalid::new(path, "must be set")]);
    }
    let metadata = &document.object["metadata"];
    let object = json!({
        "apiVersion": document.api_version(), "kind": kind, "spec": spec["generator"][field],
        "metadata": {"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]},
    });
    let converted =
        eso::convert(&Document { place: None, object }).map_err(|faults| within(&path, faults))?;
    Ok((kind, converted))
}

/// Renames the faults of a spec that stands at `path` in another.
pub fn within(path: &str, faults: Vec<Invalid>) -> Vec<Invalid> {
    let rename = |fault: Invalid| match fault.field.strip_prefix("spec") {
        Some(rest) => Invalid::new(format!("{path}{rest}"), fault.cause),
        None => fault,
    };
    faults.into_iter().map(rename).collect()
}
