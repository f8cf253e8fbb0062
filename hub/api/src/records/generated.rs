//! The values that were generated for a resource. They exist nowhere else, but in its targets.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::{UnreadableRecord, from_secret, object_name, to_secret};
use crate::value::SecretData;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Generated {
    pub values: Vec<GeneratedValue>,
    /// The latest values of the rotate annotation that were acted on.
    pub rotations: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct GeneratedValue {
    /// Such as `Password/db`.
    pub generator: String,
    /// Tells apart the entries that use one generator.
    pub usage: String,
    pub created: Timestamp,
    /// No entry uses it. It is kept in case the entry comes back.
    pub retired: bool,
    pub data: SecretData,
}

impl Generated {
    /// The value of [`RECORD_LABEL`](super::RECORD_LABEL).
    pub const RECORD: &str = "generated";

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
        let document = br#"{"version":1,"values":[{"generator":"Password/db","usage":"","created":"2027-01-01T00:00:00Z","retired":false,"data":{"password":"/w=="}}],"rotations":["r1"]}"#;
        let mut stored = Generated::default().to_secret("ExternalSecret/apps/db");
        stored.data = Some([("record.json".to_owned(), ByteString(document.to_vec()))].into());
        let generated = Generated::from_secret(&stored).unwrap();
        assert_eq!(generated.values[0].data["password"], vec![255].into());
        assert_eq!(generated.to_secret("ExternalSecret/apps/db"), stored);
    }
}
