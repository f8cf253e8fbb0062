//! Secret bytes, in a type that can't be printed.

use std::{collections::BTreeMap, fmt};

use bytes::Bytes;

/// The keys and values of one secret.
pub type SecretData = BTreeMap<String, SecretValue>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct SecretValue(Bytes);

impl SecretValue {
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl<T: Into<Bytes>> From<T> for SecretValue {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Debug for SecretValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}
