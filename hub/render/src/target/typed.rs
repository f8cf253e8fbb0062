//! The typed output of a template that is aimed at a path.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::runner::ITEM_BYTES;

/// Roughly the memory that `value` takes. Through YAML aliases it can be far more than its text.
pub(crate) fn size(value: &Value) -> usize {
    ITEM_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(members) => members.iter().map(|(key, member)| key.len() + size(member)).sum(),
            _ => 0,
        }
}

/// Makes `1e3` and `2.0` integers, as Go prints them, and refuses an integer of `yaml` that lost digits.
pub(super) fn keep_numbers_whole(value: &mut Value, yaml: &[u8]) -> Result<(), &'static str> {
    let long_runs = yaml.split(|byte| !byte.is_ascii_digit()).filter(|digits| digits.len() >= 19);
    let rounded = long_runs.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok()).map(f64::to_bits);
    visit(value, &rounded.collect())
}

fn visit(value: &mut Value, rounded: &BTreeSet<u64>) -> Result<(), &'static str> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(|item| visit(item, rounded)),
        Value::Object(members) => members.values_mut().try_for_each(|member| visit(member, rounded)),
        Value::Number(number) if number.is_f64() => {
            let float = number.as_f64().unwrap_or_default();
            if rounded.contains(&float.abs().to_bits()) {
                return Err(
                    "the output has a whole number beyond 64 bits, which would be rounded: use `quote`",
                );
            }
            if float.fract() == 0.0 && float.abs() < i64::MAX as f64 {
                *number = (float as i64).into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
