//! Hides all of an object that could hold a value, and keeps its structure.

use std::{collections::BTreeSet, mem};

use serde_json::Value;

/// Not base64, so that a masked Secret can't be applied by mistake.
const MASK: &str = "<masked>";

/// Masks every scalar, but for those that `known` has in the same place, and the keys that a template computed.
pub fn mask(value: &mut Value, known: &Value, computed_keys: &BTreeSet<&String>) {
    match value {
        Value::Object(fields) => {
            for (index, (key, mut field)) in mem::take(fields).into_iter().enumerate() {
                mask(&mut field, &known[&key], computed_keys);
                fields.insert(
                    if computed_keys.contains(&key) { format!("{MASK}-{index}") } else { key },
                    field,
                );
            }
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| mask(item, &known[index], computed_keys))
        }
        _ if !known.is_null() && value == known => {}
        _ => *value = MASK.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_of_every_type_are_masked_unless_known() {
        let mut object =
            json!({"kind": "A", "labels": {"a": "1", "b": "2"}, "spec": [{"n": 1}, true, null, {}]});
        mask(&mut object, &json!({"kind": "A", "labels": {"a": "1", "b": "{{ .b }}"}}), &BTreeSet::new());
        let spec = json!([{"n": MASK}, MASK, MASK, {}]);
        assert_eq!(object, json!({"kind": "A", "labels": {"a": "1", "b": MASK}, "spec": spec}));
    }

    #[test]
    fn a_key_that_was_made_from_a_value_is_masked() {
        let mut object = json!({"data": {"hunter2": "x", "user": "y"}});
        mask(&mut object, &Value::Null, &[&"hunter2".to_owned()].into());
        assert_eq!(object, json!({"data": {"<masked>-0": MASK, "user": MASK}}));
    }
}
