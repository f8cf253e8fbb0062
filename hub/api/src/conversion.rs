//! Turns the names that stores use into keys.

use std::collections::BTreeMap;

use crate::{external_secret::Conversion, names::is_key_character, value::SecretData};

impl Conversion {
    /// Fails, naming both, if two keys become one.
    pub fn convert_keys(self, map: SecretData) -> Result<SecretData, String> {
        let mut converted = BTreeMap::new();
        for (key, value) in map {
            let new_key = self.convert(&key);
            if let Some((other, _)) = converted.insert(new_key.clone(), (key.clone(), value)) {
                return Err(format!("keys {other:?} and {key:?} both become {new_key:?}"));
            }
        }
        Ok(converted.into_iter().map(|(key, (_, value))| (key, value)).collect())
    }

    /// Replaces each character but letters and digits of any script, `-`, `.` and `_`.
    pub fn convert(self, key: &str) -> String {
        let mut converted = String::with_capacity(key.len());
        for c in key.chars() {
            match self {
                _ if is_key_character(c) || c.is_alphanumeric() => converted.push(c),
                Self::Default => converted.push('_'),
                Self::Unicode => converted.push_str(&format!("_U{:04x}_", u32::from(c))),
            }
        }
        converted
    }
}
