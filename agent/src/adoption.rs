//! What External Secrets Operator leaves on an object, which its new owner must take off.

use serde_json::Value;

use crate::fields::{self, Path};

const API_GROUP: &str = "external-secrets.io/";
const MARK_PREFIX: &str = "reconcile.external-secrets.io/";
const MANAGER_PREFIX: &str = "externalsecrets.external-secrets.io";

fn starts_with(text: &Value, prefix: &str) -> bool {
    text.as_str().is_some_and(|text| text.starts_with(prefix))
}

/// The garbage collector would delete such an object along with ESO's resource.
pub fn is_owned_by_eso(object: &Value) -> bool {
    let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.any(|owner| starts_with(&owner["apiVersion"], API_GROUP))
}

/// Adds to a merge patch the removal of those of `candidates` that only ESO still holds.
pub fn remove_abandoned(patch: &mut Value, object: &Value, candidates: Vec<Path>) {
    let is_eso = |entry: &Value| starts_with(&entry["manager"], MANAGER_PREFIX);
    for path in candidates {
        let mut holders = fields::holders(object, &path).peekable();
        if holders.peek().is_some() && holders.all(is_eso) {
            path.set_null(patch);
        }
    }
}

/// Adds to a merge patch the removal of ESO's owner reference, its marks, and its hold on fields, which
/// would keep a label after it has left the template.
pub fn remove_eso(patch: &mut Value, object: &Value) {
    let metadata = &object["metadata"];
    for map in ["labels", "annotations"] {
        let names = metadata[map].as_object().into_iter().flat_map(|members| members.keys());
        let (own, others): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with(MARK_PREFIX));
        own.into_iter().for_each(|name| patch["metadata"][map][name] = Value::Null);
        // Among them are the marks by which Argo CD would prune the object, once it has no owner.
        remove_abandoned(
            patch,
            object,
            others.into_iter().map(|name| Path::of(&["metadata", map, name])).collect(),
        );
    }
    for (list, field, prefix) in
        [("ownerReferences", "apiVersion", API_GROUP), ("managedFields", "manager", MANAGER_PREFIX)]
    {
        let Some(items) = metadata[list].as_array() else { continue };
        if items.iter().any(|item| starts_with(&item[field], prefix)) {
            patch["metadata"][list] =
                items.iter().filter(|item| !starts_with(&item[field], prefix)).cloned().collect();
        }
    }
}
