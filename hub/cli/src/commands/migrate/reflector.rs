//! What emberstack's reflector copies becomes a `PushSecret` beside the source. No value is looked at.

mod annotations;

use keyfleet_api::{
    GROUP, Invalid, external_secret::is_identity_type, parse_spec, push_secret::PushSecretSpec,
};
use serde_json::{Value, json};

pub use self::annotations::PREFIX;
use self::annotations::{Annotations, REFLECTS};
use super::{
    conversion::{Conversion, Converted},
    namespaces::Namespaces,
};
use crate::input::Document;

pub fn may_copy(document: &Document) -> bool {
    document.api_version() == "v1" && ["Secret", "ConfigMap"].contains(&document.kind())
}

pub fn is_annotated(document: &Document) -> bool {
    let annotations = document.object["metadata"]["annotations"].as_object();
    may_copy(document) && annotations.is_some_and(|all| all.keys().any(|key| key.starts_with(PREFIX)))
}

pub fn convert(conversion: &mut Conversion, document: &Document) -> Result<Converted, Invalid> {
    let annotations = Annotations::of(document)?;
    match (document.kind(), annotations.reflects()) {
        ("Secret", Some(source)) => mirror(conversion, document, source),
        ("Secret", None) => source(conversion, document, &annotations),
        (_, Some(_)) => Ok(Converted::default()),
        (_, None) => Ok(Converted::note("reflector's ConfigMaps are not converted; a Bundle can deliver it")),
    }
}

fn source(
    conversion: &mut Conversion,
    source: &Document,
    annotations: &Annotations,
) -> Result<Converted, Invalid> {
    let (inventory, namespaces) = (conversion.inventory, annotations.automatic()?);
    if namespaces.is_empty() {
        let note =
            "reflector makes no copies of it by itself; only mirrors that are in the input are converted";
        return Ok(Converted::note(note));
    }
    let home = inventory.namespace(source);
    let mut converted = Converted::default();
    for other in inventory.namesakes(source) {
        let is_mirror = Annotations::of(other).is_ok_and(|it| it.reflects() == Some((home, source.name())));
        if !is_mirror && namespaces.includes(inventory.namespace(other)) != Some(false) {
            converted
                .notes
                .push(format!("like reflector, it passes over {}, which is no mirror of it", other.title()));
        }
    }
    for (index, part) in namespaces.parts().map_err(Annotations::fault)?.into_iter().enumerate() {
        let name = conversion.name("PushSecret", home, source.name(), &format!("{}/{index}", source.name()));
        let mut object = push_secret(conversion, source, &name, source.name(), part)?;
        object["spec"]["adoptAnnotated"] = json!({REFLECTS: format!("{home}/{}", source.name())});
        // Reflector deletes the copies that it made when their source goes.
        object["spec"]["deletionPolicy"] = json!("Delete");
        converted.objects.push(object);
    }
    converted.notes.extend(moved_source(conversion, source));
    Ok(converted)
}

fn mirror(
    conversion: &mut Conversion,
    mirror: &Document,
    (home, name): (&str, &str),
) -> Result<Converted, Invalid> {
    let inventory = conversion.inventory;
    let stale = |why| Ok(Converted::note(format!("not converted, as its source {home}/{name} {why}")));
    let Some(source) = inventory.get("Secret", home, name) else { return stale("is not in the input") };
    let of_source = |fault: Invalid| Invalid::new(source.title(), fault.to_string());
    let rules = Annotations::of(source).map_err(of_source)?;
    if rules.reflects().is_some() {
        return stale("is a mirror too");
    }
    // Reflector takes such a mirror for one of its own, so the source's placement speaks for it.
    if rules.is_automatic() && mirror.name() == name {
        return Ok(Converted::default());
    }
    let namespace = inventory.namespace(mirror);
    let here = Namespaces::new(vec![namespace.to_owned()], []);
    let allowed = rules.allowed().map_err(of_source)?.intersection(&here).and_then(|it| it.parts());
    let Some(mut part) = allowed.map_err(Annotations::fault)?.pop() else {
        return stale("does not allow it");
    };
    if Annotations::of(mirror)?.is_made_by_reflector() {
        return stale("no longer has reflector make copies");
    }
    // Reflector never deletes a mirror that someone else made.
    part["onRemoval"] = json!("Keep");
    let wanted = format!("{name}-to-{namespace}");
    let own = conversion.name("PushSecret", home, &wanted, &format!("to {namespace}/{}", mirror.name()));
    let mut object = push_secret(conversion, source, &own, mirror.name(), part)?;
    object["spec"]["adoptAnnotated"] = json!({REFLECTS: mirror.object["metadata"]["annotations"][REFLECTS]});
    let notes = Vec::from_iter(moved_source(conversion, source));
    Ok(Converted { objects: vec![object], notes, ..Converted::default() })
}

fn moved_source(conversion: &Conversion, source: &Document) -> Option<String> {
    let (_, namespace, name) = conversion.inventory.identity(source);
    conversion
        .leaves_local()
        .then(|| format!("Secret {namespace}/{name} must now be in the management cluster"))
}

fn push_secret(
    conversion: &Conversion,
    source: &Document,
    name: &str,
    copy: &str,
    namespaces: Value,
) -> Result<Value, Invalid> {
    if let Some(refused) = source.object["type"].as_str().filter(|name| is_identity_type(name)) {
        return Err(Invalid::new("type", format!("keyfleet delivers no Secrets of type {refused}")));
    }
    // Reflector copies no labels or annotations, and its own would make each copy a source.
    let options = json!({
        "apiVersion": format!("{GROUP}/v1"), "kind": "PushSecretMetadata",
        "spec": {"sourceMergePolicy": "Replace"},
    });
    let spec = json!({
        "selector": {"secret": {"name": source.name()}},
        "data": [{"match": {"remoteRef": {"remoteKey": copy}}, "metadata": options}],
        "placement": conversion.placement(namespaces),
        "adopt": true,
    });
    parse_spec::<PushSecretSpec>(&spec)
        .map_err(|fault| Annotations::fault(format!("as a PushSecret, {fault}")))?;
    let mut metadata = json!({"name": name});
    if let Some(namespace) = source.namespace().or(conversion.inventory.given_namespace) {
        metadata["namespace"] = json!(namespace);
    }
    Ok(json!({"apiVersion": format!("{GROUP}/v1"), "kind": "PushSecret", "metadata": metadata, "spec": spec}))
}
