//! Durations as Go, and so Kubernetes, writes them: `1h30m`, `1.5s`, `0`.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A negative duration reads as zero, which is what it means wherever a resource takes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a duration such as 90s or 1h30m (units: h, m, s, ms, us, ns)")]
pub struct NotADuration;

impl FromStr for GoDuration {
    type Err = NotADuration;

    fn from_str(text: &str) -> Result<Self, NotADuration> {
        let parsed: kube::core::Duration = text.parse().map_err(|_| NotADuration)?;
        let length = Duration::from(parsed);
        // kube's parser takes a last number without a unit if it is 0, and Go's only a lone one.
        let has_unit = text.ends_with(['h', 'm', 's']) || text.trim_start_matches(['+', '-']) == "0";
        if !has_unit || length.as_nanos() > i64::MAX as u128 {
            return Err(NotADuration);
        }
        Ok(Self(if parsed.is_negative() { Duration::ZERO } else { length }))
    }
}

impl TryFrom<String> for GoDuration {
    type Error = NotADuration;

    fn try_from(text: String) -> Result<Self, NotADuration> {
        text.parse()
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}s", self.0.as_secs_f64())
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for GoDuration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in
            [("1h30m", 5_400_000), ("1.5s", 1500), ("0", 0), ("-5m", 0), ("1h0m0s", 3_600_000)]
        {
            assert_eq!(text.parse(), Ok(GoDuration(Duration::from_millis(millis))), "{text}");
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        let huge = format!("{}h", "9".repeat(400));
        for text in ["", "1d", "10", "h", "1 h", "3000000h", "99999999999999999999999h", "é", &huge] {
            assert_eq!(text.parse::<GoDuration>(), Err(NotADuration), "{text}");
        }
    }
}
