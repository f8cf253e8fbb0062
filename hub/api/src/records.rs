//! The Secrets and ConfigMaps in the hub's namespace that the hub and the CLI keep.
//!
//! Each holds one JSON document with a format version, and names no UID, so that it survives a restore.

mod enrolment;
mod generated;
mod hold;
mod pins;
mod pushed;
pub mod revisions;
mod tombstone;

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use enrolment::{Enrolment, Invitation, JoinRefusal, Membership};
pub use generated::{Generated, GeneratedValue};
pub use hold::Hold;
pub use pins::Pins;
pub use pushed::{Claims, Pushed, PushedSecret};
pub use tombstone::Tombstone;

/// The label that says which kind of record an object is.
pub const RECORD_LABEL: &str = "keyfleet.io/record";
const DOCUMENT_KEY: &str = "record.json";
const FORMAT_VERSION: u32 = 1;

/// The ConfigMap in which the hub publishes how to reach it.
pub mod hub_info {
    pub const NAME: &str = "keyfleet-hub";
    /// Where agents connect.
    pub const URL: &str = "url";
    /// Where the Fleet API is served.
    pub const FLEET_URL: &str = "fleet-url";
    /// The CA, in PEM, that signed the hub's certificate.
    pub const CA: &str = "ca.crt";
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnreadableRecord {
    #[error("key {DOCUMENT_KEY} is missing or damaged")]
    Damaged,
    #[error("it has format version {0}, and this program reads version {FORMAT_VERSION}")]
    Newer(u32),
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

fn encode(content: &impl Serialize) -> String {
    // Records hold only strings, lists and times, which always serialise.
    serde_json::to_string(&Versioned { version: FORMAT_VERSION, content }).unwrap_or_default()
}

fn decode<T: DeserializeOwned>(document: Option<&[u8]>) -> Result<T, UnreadableRecord> {
    let Versioned::<serde_json::Value> { version, content } =
        serde_json::from_slice(document.unwrap_or_default()).map_err(|_| UnreadableRecord::Damaged)?;
    if version != FORMAT_VERSION {
        return Err(UnreadableRecord::Newer(version));
    }
    serde_json::from_value(content).map_err(|_| UnreadableRecord::Damaged)
}

fn to_secret(record: &str, subject: &str, content: &impl Serialize) -> Secret {
    Secret {
        metadata: metadata(record, subject),
        data: Some([(DOCUMENT_KEY.to_owned(), ByteString(encode(content).into_bytes()))].into()),
        ..Default::default()
    }
}

fn from_secret<T: DeserializeOwned>(secret: &Secret) -> Result<T, UnreadableRecord> {
    let document = secret.data.as_ref().and_then(|data| data.get(DOCUMENT_KEY));
    decode(document.map(|document| document.0.as_slice()))
}

/// The subject is hashed, since its own name may already be as long as a name can be.
fn object_name(record: &str, subject: &str) -> String {
    format!("keyfleet-{record}-{:.32}", sha256_hex(subject.as_bytes()))
}

fn metadata(record: &str, subject: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(object_name(record, subject)),
        labels: Some(BTreeMap::from([(RECORD_LABEL.to_owned(), record.to_owned())])),
        annotations: Some(BTreeMap::from([("keyfleet.io/subject".to_owned(), subject.to_owned())])),
        ..Default::default()
    }
}

fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// The Secret in the hub's namespace that holds its CA and hash key.
pub mod hub_keys {
    pub const NAME: &str = "keyfleet-hub-keys";
    /// An annotation, one of the three words below. The hub removes it once it has answered.
    pub const REQUEST: &str = "keyfleet.io/ca-request";
    pub const ROTATE: &str = "rotate";
    /// Is refused while an agent may rely on a former CA.
    pub const RETIRE: &str = "retire";
    pub const FORCE_RETIRE: &str = "force-retire";
    /// An annotation that says why the last request was refused.
    pub const REFUSAL: &str = "keyfleet.io/ca-refusal";
}
