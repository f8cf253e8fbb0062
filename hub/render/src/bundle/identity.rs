//! What a manifest may be called, and where it may go.

use keyfleet_api::{Invalid, external_secret::is_valid_name};
use serde_json::Value;

use crate::{Manifest, manifest::Kind};

fn group(manifest: &Manifest) -> &str {
    manifest.api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Equal for manifests of one object, in whichever version they are written.
pub(super) fn of(manifest: &Manifest) -> [String; 4] {
    [group(manifest), &manifest.kind, manifest.namespace.as_deref().unwrap_or_default(), &manifest.name]
        .map(str::to_owned)
}

/// A namespace that comes out empty is refused, or the object would go wherever the placement says.
pub(super) fn take_namespace(object: &mut Value) -> Result<Option<String>, Invalid> {
    match object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .and_then(|metadata| metadata.remove("namespace"))
    {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(name)) if is_label(&name) => Ok(Some(name)),
        Some(_) => {
            Err(Invalid::new("metadata.namespace", "must be 1 to 63 lower-case letters, digits or `-`"))
        }
    }
}

fn is_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_valid_name(text)
}

pub(super) fn check(manifest: &Manifest) -> Result<(), Invalid> {
    let Manifest { api_version, kind, name, .. } = manifest;
    let has_group = |(group, version)| is_valid_name(group) && is_label(version);
    if !api_version.split_once('/').map_or(api_version == "v1", has_group) {
        return Err(Invalid::new("apiVersion", "must be v1 or GROUP/VERSION"));
    }
    if !is_label(&kind.to_ascii_lowercase()) {
        return Err(Invalid::new("kind", "must be the name of a kind"));
    }
    // Other kinds have rules of their own: a Role's name may hold `:`.
    let is_valid = match Kind::of(api_version, kind) {
        Kind::Other => {
            let is_allowed = |c: char| c.is_ascii_graphic() && !"/%?#".contains(c);
            name.len() <= 253 && name != "." && name != ".." && name.chars().all(is_allowed)
        }
        _ => is_valid_name(name),
    };
    if !is_valid {
        return Err(Invalid::new("metadata.name", "is not a valid name for this kind"));
    }
    Ok(())
}
