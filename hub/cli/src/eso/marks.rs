//! What ESO writes on a Secret to know it again.

use keyfleet_api::value::SecretData;
use serde_json::{Value, json};
use sha3::{Digest, Sha3_224};

const MANAGER: &str = "externalsecrets.external-secrets.io";
const MAX_MANAGER_LENGTH: usize = 63;

fn hash(text: &str) -> String {
    Sha3_224::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The field manager under which ESO writes the target of a resource.
pub fn field_manager(resource: &str) -> String {
    let plain = format!("{MANAGER}/{resource}");
    if plain.len() > MAX_MANAGER_LENGTH { format!("{MANAGER}/sha3/{}", hash(resource)) } else { plain }
}

/// The metadata by which ESO sees that no one has changed a Secret with this data. Without it, ESO reads its
/// sources and runs its generators again, whatever the refresh policy.
pub fn marks_of_synced(data: &SecretData) -> Value {
    // The hash is of the data as Go prints a map of byte slices.
    let entry = |(key, value): (&String, &keyfleet_api::value::SecretValue)| {
        format!("{key}:[{}]", Vec::from_iter(value.expose().iter().map(u8::to_string)).join(" "))
    };
    let printed = format!("map[{}]", Vec::from_iter(data.iter().map(entry)).join(" "));
    json!({
        "labels": {"reconcile.external-secrets.io/managed": "true"},
        "annotations": {"reconcile.external-secrets.io/data-hash": hash(&printed)},
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_of_the_data_as_go_prints_it() {
        let marks = marks_of_synced(&[("a".to_owned(), "hi".into()), ("b".to_owned(), "".into())].into());
        assert_eq!(
            marks["annotations"]["reconcile.external-secrets.io/data-hash"],
            "7ea3465c6776a2d21a7c6afaa765c3abc9e38a7cb9b4d770456f0b89"
        );
    }
}
