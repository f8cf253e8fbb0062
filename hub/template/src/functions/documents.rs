//! Functions that read and write JSON and YAML.

use bytes::Bytes;

use super::Table;
use crate::env::Env;
use crate::error::Result;
use crate::go::json::{self, Style};
use crate::value::{Map, MapType, Value};
use crate::yaml;

pub(super) fn register(table: &mut Table) {
    table.with_env("mustFromJson", |env: &mut Env, text: Bytes| json::read(&text, env.budget));
    table.with_env("fromJson", |env: &mut Env, text: Bytes| {
        or_else(json::read(&text, env.budget), Value::Nil)
    });
    for (names, style, is_strict) in [
        ("toJson", Style::Compact, false),
        ("mustToJson", Style::Compact, true),
        ("toPrettyJson", Style::Indented, false),
        ("mustToPrettyJson", Style::Indented, true),
        ("toRawJson mustToRawJson", Style::Raw, true),
    ] {
        table.with_env(names, move |env: &mut Env, value: Value| {
            let text = json::write(&value, style, env.budget).map(Value::String);
            if is_strict { text } else { or_else(text, Value::string("")) }
        });
    }
    table.with_env("toYaml", |env: &mut Env, value: Value| {
        or_else(yaml::write(&value, env.budget).map(Value::String), Value::string(""))
    });
    table.with_env("fromYaml", from_yaml);
}

/// Hides an error, unless it is that a limit was reached.
fn or_else(result: Result<Value>, fallback: Value) -> Result<Value> {
    result.or_else(|fault| if fault.is_limit() { Err(fault) } else { Ok(fallback) })
}

fn from_yaml(env: &mut Env, text: Bytes) -> Result<Value> {
    yaml::to_template_map(&text, env.budget).or_else(|error| {
        env.budget.check()?;
        let message = Value::string(format!("error converting YAML to JSON: {error}"));
        Ok(Value::Map(Map::new(MapType::Any, [("Error".into(), message)])))
    })
}
