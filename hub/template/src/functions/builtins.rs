//! The functions of Go's `text/template` itself, but for `and` and `or`, and our own `cluster`.

use std::cmp::Ordering;

use bytes::Bytes;

use super::Table;
use crate::env::Env;
use crate::error::{Fault, Result};
use crate::function::Rest;
use crate::go::format::{concatenate, to_text};
use crate::go::printf::printf;
use crate::go::quote::{UPPER_HEX, push_escape};
use crate::go::unicode::{is_printable, runes};
use crate::value::{MapType, Value};

pub(super) fn register(table: &mut Table) {
    table.with_env("cluster", |env: &mut Env| env.cluster());
    table.pure("not", |value: Value| !value.is_true());
    table.with_env("eq", equals_any);
    table.with_env("ne", |env: &mut Env, a: Value, b: Value| a.equals(&b, env.budget).map(|equal| !equal));
    ordering(table, "lt", |order| order == Some(Ordering::Less));
    ordering(table, "le", |order| order.is_some_and(Ordering::is_le));
    // Go defines these two as negations, which shows with NaN.
    ordering(table, "gt", |order| order.is_none_or(Ordering::is_gt));
    ordering(table, "ge", |order| order != Some(Ordering::Less));
    table.pure("len", length);
    table.with_env("index", index);
    table.pure("call", |_: Value, _: Rest<Value>| Err::<Value, _>("no value is a function".into()));
    table.with_env("print", |env: &mut Env, Rest(values): Rest<Value>| {
        concatenate(&values, env.budget).map(Value::String)
    });
    table.with_env("println", |env: &mut Env, Rest(values): Rest<Value>| {
        let texts = values.iter().map(|value| to_text(value, env.budget)).collect::<Result<Vec<_>>>()?;
        super::lists::joined(&texts, b" ", env.budget).map(|line| [&line[..], b"\n"].concat())
    });
    table.with_env("printf", |env: &mut Env, format: Bytes, Rest(values): Rest<Value>| {
        printf(&format, &values, env.budget).map(Value::String)
    });
    escaper(table, "html", escape_html);
    escaper(table, "js", escape_js);
    escaper(table, "urlquery", escape_query);
}

fn equals_any(env: &mut Env, value: Value, first: Value, Rest(more): Rest<Value>) -> Result<bool> {
    for candidate in std::iter::once(first).chain(more) {
        if value.equals(&candidate, env.budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn ordering(table: &mut Table, name: &'static str, holds: fn(Option<Ordering>) -> bool) {
    table.with_env(name, move |env: &mut Env, a: Value, b: Value| a.order(&b, env.budget).map(holds));
}

fn length(value: Value) -> Result<i64> {
    Ok(match value {
        Value::String(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        other => return Err(Fault::described(format!("a {} has no length", other.type_name()))),
    } as i64)
}

fn index(env: &mut Env, mut value: Value, Rest(keys): Rest<Value>) -> Result<Value> {
    if matches!(value, Value::Nil) {
        return Err("can't index nil".into());
    }
    for key in keys {
        let position = key.integer().map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        let found = match (&value, &key, position) {
            (Value::Map(map), Value::String(key), _) => {
                env.budget.read(key.len())?;
                let zero = if map.map_type() == MapType::String { Value::string("") } else { Value::Nil };
                map.get(key).or(Some(zero))
            }
            (Value::List(list), _, Some(position)) => list.get(position).cloned(),
            (Value::String(text), _, Some(position)) => text.get(position).copied().map(Value::Uint8),
            _ => {
                let (value, key) = (value.type_name(), key.type_name());
                return Err(Fault::described(format!("can't index a {value} with a {key}")));
            }
        };
        value = found.ok_or("the index is out of range")?;
    }
    Ok(value)
}

/// `escape` appends one character, given with its bytes.
fn escaper(table: &mut Table, name: &'static str, escape: fn(char, &[u8], &mut Vec<u8>)) {
    table.with_env(name, move |env: &mut Env, Rest(mut values): Rest<Value>| -> Result<Vec<u8>> {
        for value in values.iter_mut().filter(|value| matches!(value, Value::Nil)) {
            *value = Value::string("<no value>");
        }
        let text = concatenate(&values, env.budget)?;
        env.budget.scan(text.len())?;
        let mut out = Vec::with_capacity(text.len());
        runes(&text).for_each(|(c, bytes)| escape(c, bytes, &mut out));
        Ok(out)
    });
}

fn escape_html(c: char, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(match c {
        '\0' => "\u{fffd}".as_bytes(),
        '"' => b"&#34;",
        '\'' => b"&#39;",
        '&' => b"&amp;",
        '<' => b"&lt;",
        '>' => b"&gt;",
        _ => bytes,
    });
}

fn escape_js(c: char, bytes: &[u8], out: &mut Vec<u8>) {
    match c {
        '\\' | '\'' | '"' => out.extend_from_slice(&[b'\\', c as u8]),
        ..' ' | '<' | '>' | '&' | '=' => push_escape(out, "\\u", c.into(), 4, UPPER_HEX),
        _ if c.is_ascii() || is_printable(c) => out.extend_from_slice(bytes),
        _ => push_escape(out, "\\u", c.into(), (u32::from(c).ilog2() / 4 + 1).max(4), UPPER_HEX),
    }
}

fn escape_query(c: char, bytes: &[u8], out: &mut Vec<u8>) {
    match c {
        ' ' => out.push(b'+'),
        'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' | '.' | '~' => out.push(c as u8),
        _ => bytes.iter().for_each(|byte| push_escape(out, "%", (*byte).into(), 2, UPPER_HEX)),
    }
}
