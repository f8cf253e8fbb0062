//! The times at which a periodic refresh may happen.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Invalid, duration::GoDuration};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SyncWindows {
    pub kind: WindowKind,
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WindowKind {
    Allow,
    Deny,
}

/// Open from each firing of `schedule` for `duration`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// Five cron fields, or a word such as `@daily`.
    pub schedule: String,
    pub duration: GoDuration,
}

impl SyncWindows {
    /// The first time, from `from` on, at which a refresh may happen. `None` if there is none in sight.
    pub fn next_opening(&self, from: Timestamp) -> Option<Timestamp> {
        Some(from)
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        Err(Invalid::new("spec.syncWindows", "is not supported"))
    }
}
