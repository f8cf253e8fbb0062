//! From the entries of an `ExternalSecret` to one map of keys and values.

use std::collections::BTreeMap;

use keyfleet_api::{
    Invalid,
    external_secret::{
        DeletionPolicy, ExternalSecretSpec, RemoteRef, StoreRef, is_key_character, is_valid_key,
    },
    value::{SecretData, SecretValue},
};

/// One read that a resource needs.
pub struct Source<'a> {
    /// Such as `spec.data[0]`.
    pub field: String,
    pub store: &'a StoreRef,
    pub lookup: Lookup<'a>,
}

pub enum Lookup<'a> {
    Value { secret_key: &'a str, reference: &'a RemoteRef },
    Extract(&'a RemoteRef),
}

impl Lookup<'_> {
    pub fn reference(&self) -> &RemoteRef {
        match self {
            Self::Value { reference, .. } | Self::Extract(reference) => reference,
        }
    }
}

/// What a store said of a source.
pub enum Found {
    Value(SecretValue),
    Map(SecretData),
    /// Surely not there, for this reason.
    Absent(String),
}

/// In the order in which they are laid over each other.
pub fn sources(spec: &ExternalSecretSpec) -> Vec<Source<'_>> {
    let Some(store) = &spec.secret_store_ref else { return Vec::new() };
    let maps = spec.data_from.iter().enumerate().map(|(index, entry)| Source {
        field: format!("spec.dataFrom[{index}]"),
        store,
        lookup: Lookup::Extract(&entry.extract),
    });
    let values = spec.data.iter().enumerate().map(|(index, entry)| Source {
        field: format!("spec.data[{index}]"),
        store,
        lookup: Lookup::Value { secret_key: &entry.secret_key, reference: &entry.remote_ref },
    });
    maps.chain(values).collect()
}

pub fn assemble<'a>(
    spec: &ExternalSecretSpec,
    replies: impl IntoIterator<Item = (&'a Source<'a>, Found)>,
) -> Result<SecretData, Invalid> {
    let mut data = SecretData::new();
    for (source, found) in replies {
        match (found, &source.lookup) {
            (Found::Absent(why), _) if spec.target.deletion_policy == DeletionPolicy::Retain => {
                return Err(Invalid::new(&source.field, why));
            }
            (Found::Value(value), Lookup::Value { secret_key, .. }) => {
                data.insert((*secret_key).to_owned(), value);
            }
            (Found::Map(map), _) => {
                data.extend(convert_keys(map).map_err(|why| Invalid::new(&source.field, why))?)
            }
            _ => {}
        }
    }
    Ok(data)
}

fn convert_keys(map: SecretData) -> Result<SecretData, String> {
    let mut converted = BTreeMap::new();
    for (key, value) in map.into_iter().filter(|(key, _)| !key.is_empty()) {
        let new_key: String = key.chars().map(|c| if is_key_character(c) { c } else { '_' }).collect();
        if !is_valid_key(&new_key) {
            return Err(format!(
                "{new_key:.60} can't be a key: it is over 253 bytes, is `.` or starts with `..`"
            ));
        }
        if let Some((other, _)) = converted.insert(new_key.clone(), (key.clone(), value)) {
            return Err(format!("keys {other:?} and {key:?} both become {new_key:?}"));
        }
    }
    Ok(converted.into_iter().map(|(key, (_, value))| (key, value)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assembled(policy: &str, replies: [Found; 2]) -> Result<Vec<(String, Vec<u8>)>, String> {
        let spec = keyfleet_api::parse_spec(&json!({
            "secretStoreRef": {"name": "s"},
            "target": {"deletionPolicy": policy},
            "data": [{"secretKey": "a", "remoteRef": {"key": "k"}}],
            "dataFrom": [{"extract": {"key": "m"}}],
        }))
        .unwrap();
        let data = assemble(&spec, sources(&spec).iter().zip(replies)).map_err(|error| error.to_string())?;
        Ok(data.into_iter().map(|(key, value)| (key, value.expose().to_vec())).collect())
    }

    fn map(keys: &[&str]) -> Found {
        Found::Map(keys.iter().map(|key| ((*key).to_owned(), "map".into())).collect())
    }

    #[test]
    fn data_replaces_data_from_and_keys_are_converted() {
        let data = assembled("Retain", [map(&["a", "b/c", ""]), Found::Value("one".into())]);
        assert_eq!(data, Ok(vec![("a".into(), b"one".into()), ("b_c".into(), b"map".into())]));
    }

    #[test]
    fn colliding_keys_are_both_named() {
        let error = assembled("Retain", [map(&["b/c", "b_c"]), Found::Value("one".into())]);
        assert_eq!(error, Err(r#"spec.dataFrom[0]: keys "b/c" and "b_c" both become "b_c""#.into()));
    }

    #[test]
    fn an_absent_source_fails_under_retain_and_is_skipped_under_delete() {
        let replies = || [map(&["b"]), Found::Absent("no such secret".into())];
        assert_eq!(assembled("Retain", replies()), Err("spec.data[0]: no such secret".into()));
        assert_eq!(assembled("Delete", replies()), Ok(vec![("b".into(), b"map".into())]));
    }
}
