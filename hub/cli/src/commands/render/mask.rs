//! Hides all of an object that could hold a value, and keeps its keys and structure.

use serde_json::Value;

/// Not base64, so that a masked Secret can't be applied by mistake.
const MASK: &str = "<masked>";

/// Masks every scalar, but for those that `known` has in the same place.
pub fn mask(value: &mut Value, known: &Value) {
    match value {
        Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| mask(field, &known[key])),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| mask(item, &known[index]))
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
        mask(&mut object, &json!({"kind": "A", "labels": {"a": "1", "b": "{{ .b }}"}}));
        let spec = json!([{"n": MASK}, MASK, MASK, {}]);
        assert_eq!(object, json!({"kind": "A", "labels": {"a": "1", "b": MASK}, "spec": spec}));
    }
}
