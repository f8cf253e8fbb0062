//! The data of one KV secret, and its properties.

use keyfleet_api::value::{SecretData, SecretValue};

use crate::{
    Error, ErrorKind,
    json::{self, Style},
    provider::{Secret, no_such_property},
};

const AS_STORED: Style = Style { escape_html: true, shorten_numbers: false };
const EXTRACTED: Style = Style { escape_html: true, shorten_numbers: true };

pub(super) struct KvSecret {
    document: SecretValue,
    fields: SecretData,
}

impl KvSecret {
    pub fn new(data: &str) -> Result<Self, Error> {
        let document = AS_STORED.compact(data)?;
        Ok(Self { fields: json::members(document.as_bytes(), json::as_written)?, document: document.into() })
    }
}

impl Secret for KvSecret {
    fn value(&self, property: &str) -> Result<SecretValue, Error> {
        if property.is_empty() {
            return Ok(self.document.clone());
        }
        if let Some(field) = self.fields.get(property) {
            return Ok(field.clone());
        }
        json::lookup(self.document.expose(), property)?
            .ok_or_else(|| no_such_property(ErrorKind::Invalid, property))
    }

    fn extract(&self, property: &str) -> Result<SecretData, Error> {
        json::members(self.value(property)?.expose(), |member| EXTRACTED.text(member))
    }
}

/// A version that is deleted or destroyed. It still has a number, which tells whether the reply was stale.
pub(super) struct Deleted;

impl Secret for Deleted {
    fn value(&self, _: &str) -> Result<SecretValue, Error> {
        Err(Error::new(ErrorKind::Absent, "the version is deleted"))
    }

    fn extract(&self, property: &str) -> Result<SecretData, Error> {
        self.value(property).map(|_| SecretData::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: &str = r#"{"big": 18446744073709551617, "huge": 1e+21, "ratio": 1.50, "none": null, "html": "<a&b>",
        "a.b": "dotted", "a": {"z": "<", "b": 2.50}, "text": "{\"k\":\"v\"}"}"#;

    #[test]
    fn a_field_wins_over_a_path_and_whole_numbers_stay_whole() {
        let secret = KvSecret::new(DATA).unwrap();
        let extracted = secret.extract("").unwrap();
        for (property, value, member) in [
            ("big", "18446744073709551617", "18446744073709551617"),
            ("huge", "1000000000000000000000", "1000000000000000000000"),
            ("ratio", "1.50", "1.5"),
            ("none", "", ""),
            ("html", "<a&b>", "<a&b>"),
            ("a.b", "dotted", "dotted"),
            ("a", r#"{"b":2.50,"z":"\u003c"}"#, r#"{"b":2.5,"z":"\u003c"}"#),
        ] {
            assert_eq!(secret.value(property).unwrap().expose(), value.as_bytes(), "{property}");
            assert_eq!(extracted[property].expose(), member.as_bytes(), "{property}");
        }
        assert_eq!(secret.value("a.z").unwrap().expose(), b"<");
        assert_eq!(secret.extract("text").unwrap()["k"].expose(), b"v");
    }

    #[test]
    fn a_missing_property_is_not_an_absent_secret() {
        assert_eq!(KvSecret::new(DATA).unwrap().value("nope").unwrap_err().kind, ErrorKind::Invalid);
    }
}
