//! That a resource has taken over the records of another, as after a rename.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Record, ResourceRecord};

/// Resources are written `Kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Succession {
    /// The resource that it took over from last.
    pub predecessor: String,
    /// The first resource of the line. Keyed hashes and the seed of templates go on including that name, so that
    /// pins still match and random functions give the same bytes.
    pub identity: String,
    pub time: Timestamp,
}

impl Record for Succession {
    const LABEL: &str = "succession";
    const VERSION: u32 = 1;
}

impl ResourceRecord for Succession {}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let document = br#"{"version":1,"predecessor":"Bundle/apps/b","identity":"Bundle/apps/a","time":"2027-01-01T00:00:00Z"}"#;
        let blank = Succession { predecessor: String::new(), identity: String::new(), time: Timestamp::MIN };
        let mut stored = blank.to_secret("Bundle/apps/c");
        stored.data = Some([("record.json".to_owned(), ByteString(document.to_vec()))].into());
        let succession = Succession::from_secret(&stored, "Bundle/apps/c").unwrap();
        assert_eq!(succession.identity, "Bundle/apps/a");
        assert_eq!(succession.to_secret("Bundle/apps/c"), stored);
    }
}
