//! The `fake` provider: values written in the store's own spec.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use keyfleet_api::{
    external_secret::RemoteRef,
    store::fake::FakeProvider,
    value::{SecretData, SecretValue},
};

use super::{Key, Provider, Secret, Settings, no_such_property, no_such_secret};
use crate::{Error, ErrorKind, Tokens, error::Failure, json};

/// Each entry's key, version and value.
#[derive(Hash)]
pub(crate) struct FakeSettings<'a>(Vec<[&'a str; 3]>);

impl<'a> FakeSettings<'a> {
    pub fn new(spec: &'a FakeProvider) -> Self {
        Self(spec.data.iter().map(|entry| [&entry.key, &entry.version, entry.value.expose()]).collect())
    }
}

impl Settings for FakeSettings<'_> {
    fn address(&self) -> String {
        "fake".to_owned()
    }

    fn provider(self, _: &Arc<dyn Tokens>) -> Result<Box<dyn Provider>, Error> {
        let entries = self.0.into_iter().map(|[name, version, value]| {
            (Key { name: name.to_owned(), version: version.to_owned() }, Arc::new(Text(value.to_owned())))
        });
        Ok(Box::new(Fake(entries.collect())))
    }
}

struct Fake(HashMap<Key, Arc<Text>>);

#[async_trait]
impl Provider for Fake {
    fn locate(&self, reference: &RemoteRef) -> Result<Key, Error> {
        Ok(Key { name: reference.key.clone(), version: reference.version.clone() })
    }

    async fn fetch(&self, key: &Key) -> Result<Arc<dyn Secret>, Failure> {
        Ok(self.0.get(key).ok_or_else(no_such_secret)?.clone())
    }

    async fn check(&self) -> Result<(), Failure> {
        Ok(())
    }
}

struct Text(String);

impl Secret for Text {
    fn value(&self, property: &str) -> Result<SecretValue, Error> {
        if property.is_empty() {
            return Ok(self.0.clone().into());
        }
        json::lookup(self.0.as_bytes(), property)?
            .ok_or_else(|| no_such_property(ErrorKind::Absent, property))
    }

    fn extract(&self, property: &str) -> Result<SecretData, Error> {
        json::members(self.value(property)?.expose(), json::as_written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOCUMENT: &str = r#"{"id": 12345678, "big": 18446744073709551617, "ratio": 1.50, "none": null, "db": {"b": "<", "a": [1, 2]}}"#;

    #[test]
    fn a_property_gives_the_shortest_number_and_extract_the_written_one() {
        let secret = Text(DOCUMENT.to_owned());
        let extracted = secret.extract("").unwrap();
        for (property, value, member) in [
            ("id", "12345678", "12345678"),
            ("big", "18446744073709551617", "18446744073709551617"),
            ("ratio", "1.5", "1.50"),
            ("none", "", ""),
            ("db", r#"{"b": "<", "a": [1, 2]}"#, r#"{"b": "<", "a": [1, 2]}"#),
        ] {
            assert_eq!(secret.value(property).unwrap().expose(), value.as_bytes(), "{property}");
            assert_eq!(extracted[property].expose(), member.as_bytes(), "{property}");
        }
        assert_eq!(secret.extract("db").unwrap()["a"].expose(), b"[1, 2]");
    }

    #[test]
    fn a_missing_property_is_absent_and_a_scalar_cannot_be_extracted() {
        assert_eq!(Text(DOCUMENT.to_owned()).value("nope").unwrap_err().kind, ErrorKind::Absent);
        let error = Text("\"hunter2\"".to_owned()).extract("").unwrap_err();
        assert_eq!(error, Error::invalid("the value is not a JSON object"));
    }
}
