//! The `fake` provider: values written in the store itself, for trials and tests.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretText;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FakeProvider {
    pub data: Vec<FakeEntry>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FakeEntry {
    pub key: String,
    pub value: SecretText,
    /// A reference must name the same version, or none if this is unset.
    #[serde(default)]
    pub version: String,
}
