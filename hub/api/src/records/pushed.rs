//! What a `PushSecret` wrote to stores, and so may delete. It holds no values.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::{UnreadableRecord, from_secret, object_name, to_secret};
use crate::external_secret::StoreRef;

/// By property, where an empty one is the whole secret. One with a keyed hash counts as written only while the
/// store holds the value with that hash.
pub type Claims = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Pushed {
    /// By the store's address, and then by the secret's place there.
    pub addresses: BTreeMap<String, BTreeMap<String, PushedSecret>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PushedSecret {
    /// Through which it was written.
    pub store: StoreRef,
    pub claims: Claims,
}

impl Pushed {
    /// The value of [`RECORD_LABEL`](super::RECORD_LABEL).
    pub const RECORD: &str = "pushed";

    /// `resource` is written `Kind/namespace/name`.
    pub fn secret_name(resource: &str) -> String {
        object_name(Self::RECORD, resource)
    }

    pub fn to_secret(&self, resource: &str) -> Secret {
        to_secret(Self::RECORD, resource, self)
    }

    pub fn from_secret(secret: &Secret) -> Result<Self, UnreadableRecord> {
        from_secret(secret)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let document = br#"{"version":1,"addresses":{"kubernetes local":{"apps/db":{"store":{"name":"own","kind":"SecretStore"},"claims":{"":null,"user":"aa"}}}}}"#;
        let mut stored = Pushed::default().to_secret("PushSecret/apps/db");
        stored.data = Some([("record.json".to_owned(), ByteString(document.to_vec()))].into());
        let pushed = Pushed::from_secret(&stored).unwrap();
        assert_eq!(pushed.addresses["kubernetes local"]["apps/db"].claims["user"].as_deref(), Some("aa"));
        assert_eq!(pushed.to_secret("PushSecret/apps/db"), stored);
    }
}
