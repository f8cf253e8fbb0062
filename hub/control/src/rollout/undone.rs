//! Remembers the values that an undo took back, so that they are known again whichever lookup brings them.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{lookup::Found, value::SecretData};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Both keep the record small. A sample of a revision's values is enough to know it again.
const MAX_REVISIONS: usize = 16;
const MAX_VALUES: usize = 64;

/// The single values of a revision: a keyed hash of each, by a keyed hash of where it came from.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Values(BTreeMap<String, String>);

/// For each revision that was undone, oldest first, the values that it had changed.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Undone(Vec<Values>);

struct Collector<H> {
    hash: H,
    values: Values,
}

impl<H: Fn(&[u8]) -> String> Collector<H> {
    fn add(&mut self, place: &str, value: &[u8]) {
        self.values.0.insert((self.hash)(place.as_bytes()), (self.hash)(value));
    }

    /// Which keys there are counts as a value too, since an undo can take back the loss of one.
    fn add_keys<'a>(&mut self, place: &str, keys: impl Iterator<Item = &'a String>) {
        self.add(place, format!("{place} has {:?}", BTreeSet::from_iter(keys)).as_bytes());
    }

    fn add_data(&mut self, place: &str, data: &SecretData) {
        self.add_keys(place, data.keys());
        data.iter().for_each(|(key, value)| self.add_bytes(&format!("{place}/{key}"), value.expose()));
    }

    /// One lookup gives a secret whole, as JSON, and another gives one of its properties.
    fn add_bytes(&mut self, place: &str, bytes: &[u8]) {
        match serde_json::from_slice(bytes) {
            Ok(object) => self.add_object(place, &object),
            Err(_) => self.add(place, bytes),
        }
    }

    fn add_object(&mut self, place: &str, object: &Map<String, Value>) {
        self.add_keys(place, object.keys());
        for (key, value) in object {
            let place = format!("{place}/{key}");
            match value {
                Value::Object(object) => self.add_object(&place, object),
                Value::String(text) => self.add_bytes(&place, text.as_bytes()),
                other => self.add(&place, other.to_string().as_bytes()),
            }
        }
    }
}

impl Values {
    /// `inputs` are by where they came from.
    pub fn of(inputs: BTreeMap<String, Found>, hash: impl Fn(&[u8]) -> String) -> Self {
        let mut collector = Collector { hash, values: Self::default() };
        for (place, found) in &inputs {
            match found {
                Found::Value(value) => collector.add_bytes(place, value.expose()),
                Found::Map(data) => collector.add_data(place, data),
                Found::Absent(_) => collector.add_keys(place, std::iter::empty()),
            }
        }
        collector.values
    }

    /// Whether `new` has one of these that `present` lacks. If the source has replaced any of them since, it was
    /// corrected, and the others may come with it.
    fn return_in(&self, new: &Self, present: &Self) -> bool {
        let [in_new, in_present] = [new, present].map(|it| BTreeSet::from_iter(it.0.values()));
        let gone = || self.0.iter().filter(|(place, value)| present.0.get(*place) != Some(value));
        let returns = |(place, value): (&String, &String)| {
            new.0.get(place) == Some(value) || (in_new.contains(value) && !in_present.contains(value))
        };
        gone().any(returns) && !gone().any(|(place, value)| new.0.get(place).is_some_and(|new| new != value))
    }
}

impl Undone {
    /// `restored` is the revision that clusters have returned to.
    pub fn remember(&mut self, undone: Values, restored: &Values) {
        let changed = undone.0.into_iter().filter(|(place, value)| restored.0.get(place) != Some(value));
        let changed = Values(changed.take(MAX_VALUES).collect());
        if !changed.0.is_empty() && !self.0.contains(&changed) {
            self.0.push(changed);
            self.0.drain(..self.0.len().saturating_sub(MAX_REVISIONS));
        }
    }

    /// Whether going from `present` to `new` would bring back a value that was undone.
    pub fn return_in(&self, new: &Values, present: &Values) -> bool {
        self.0.iter().any(|undone| undone.return_in(new, present))
    }

    /// For a step from `present` to `new` that a command has asked for.
    pub fn forget(&mut self, new: &Values, present: &Values) {
        self.0.retain(|undone| !undone.return_in(new, present));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// By lookup: an object is what `extract` gives, a string a single value, and null an absence.
    fn values(lookups: Value) -> Values {
        let text = |value: &Value| value.as_str().unwrap().to_owned().into();
        let found = |reply: &Value| match reply {
            Value::Object(data) => Found::Map(data.iter().map(|(key, it)| (key.clone(), text(it))).collect()),
            Value::Null => Found::Absent("no such secret".into()),
            value => Found::Value(text(value)),
        };
        let inputs = lookups.as_object().unwrap().iter().map(|(place, reply)| (place.clone(), found(reply)));
        Values::of(inputs.collect(), |bytes| hex::encode(bytes))
    }

    fn db(user: &str, password: &str) -> Values {
        values(json!({"db": {"user": user, "password": password}}))
    }

    fn after_undo(undone: Values) -> Undone {
        let mut memory = Undone::default();
        memory.remember(undone, &db("app", "good"));
        memory
    }

    #[test]
    fn an_undone_value_is_known_by_any_lookup_and_after_any_other_value() {
        let mut undone = after_undo(db("app", "bad"));
        for present in [db("app", "good"), db("app", "newer")] {
            for new in [
                db("app", "bad"),
                db("other", "bad"),
                values(json!({"property": "bad", "added": "x"})),
                values(json!({"whole": r#"{"nested": {"password": "bad"}}"#})),
            ] {
                assert!(undone.return_in(&new, &present));
            }
            for new in [db("app", "mended"), values(json!({"property": "good"}))] {
                assert!(!undone.return_in(&new, &present));
            }
        }
        undone.forget(&db("app", "bad"), &db("app", "good"));
        assert!(!undone.return_in(&db("app", "bad"), &db("app", "newer")));
    }

    #[test]
    fn a_correction_of_one_value_lets_the_others_of_that_revision_through() {
        let undone = after_undo(db("new", "bad"));
        assert!(!undone.return_in(&db("new", "mended"), &db("app", "good")));
        assert!(undone.return_in(&db("new", "bad"), &db("new", "mended")));
    }

    #[test]
    fn the_loss_of_a_key_or_a_secret_and_a_value_that_another_key_has_can_be_undone() {
        for lookups in [
            json!({"db": {"user": "app"}}),
            json!({"db": null}),
            json!({"db": {"user": "app", "password": "app"}}),
        ] {
            let undone = after_undo(values(lookups.clone()));
            assert!(undone.return_in(&values(lookups), &db("app", "newer")));
            assert!(!undone.return_in(&db("app", "newest"), &db("app", "newer")));
        }
    }

    #[test]
    fn the_memory_is_bounded() {
        let mut undone = Undone::default();
        let many =
            |round| values(Value::from_iter((0..100).map(|key| (key.to_string(), format!("{round}-{key}")))));
        (0..20).for_each(|round| undone.remember(many(round), &Values::default()));
        assert_eq!(Vec::from_iter(undone.0.iter().map(|it| it.0.len())), [MAX_VALUES; MAX_REVISIONS]);
        assert!(undone.return_in(&many(19), &many(20)));
    }
}
