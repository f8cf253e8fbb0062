//! Functions on lists. A `must` form is the same as the plain one: in Go both stop the template.

use std::collections::HashSet;

use bytes::Bytes;

use super::Table;
use super::numbers::Integer;
use crate::Budget;
use crate::buffer::Buffer;
use crate::env::Env;
use crate::error::Result;
use crate::function::{Argument, FromArgument, IntoValue, Rest};
use crate::go::format::to_text;
use crate::value::{List, ListType, Value};

pub(super) fn register(table: &mut Table) {
    table.pure("list tuple", |Rest(items): Rest<Value>| items);
    table.pure("append push mustAppend mustPush", |Items(list), item: Value| [&list[..], &[item]].concat());
    table.pure("prepend mustPrepend", |Items(list), item: Value| [&[item], &list[..]].concat());
    table.pure("first mustFirst", |Items(list)| list.first().cloned().unwrap_or(Value::Nil));
    table.pure("last mustLast", |Items(list)| list.last().cloned().unwrap_or(Value::Nil));
    table.with_env("rest mustRest", |env: &mut Env, Items(list)| remainder(list.split_first(), env));
    table.with_env("initial mustInitial", |env: &mut Env, Items(list)| remainder(list.split_last(), env));
    table.pure("reverse mustReverse", |Items(list)| list.iter().rev().cloned().collect::<Vec<_>>());
    table.with_env("compact mustCompact", |env: &mut Env, Items(list)| {
        keep(&list, env, |item, _| Ok(item.is_true()))
    });
    table.with_env("uniq mustUniq", |env: &mut Env, Items(list)| {
        let mut seen = ValueSet::default();
        keep(&list, env, |item, budget| seen.insert(item, budget))
    });
    table.with_env("without mustWithout", without);
    table.with_env("has mustHas", |env: &mut Env, needle: Value, haystack: Value| match haystack {
        Value::Nil => Ok(false),
        Value::List(list) => contains(&list, &needle, env.budget),
        other => Err(Argument::Typed(other).mismatch("a list")),
    });
    table.with_env("slice mustSlice", slice);
    table.with_env("concat", concat);
    table.with_env("chunk mustChunk", chunk);

    table.with_env("toStrings", |env: &mut Env, value: Value| texts(&value, env.budget));
    table.with_env("join", |env: &mut Env, separator: Bytes, value: Value| {
        joined(&texts(&value, env.budget)?, &separator, env.budget).map(Value::String)
    });
    table.with_env("sortAlpha", sort);
}

/// A list of any type.
struct Items(List);

impl FromArgument for Items {
    fn from_argument(argument: Argument, _: &mut Budget) -> Result<Self> {
        match argument {
            Argument::Typed(Value::List(list)) => Ok(Self(list)),
            other => Err(other.mismatch("a list")),
        }
    }
}

fn remainder(split: Option<(&Value, &[Value])>, env: &mut Env) -> Result<Value> {
    match split {
        Some((_, rest)) => rest.to_vec().into_value(env.budget),
        None => Ok(Value::List(List::nil(ListType::Any))),
    }
}

fn keep(
    list: &[Value],
    env: &mut Env,
    mut test: impl FnMut(&Value, &mut Budget) -> Result<bool>,
) -> Result<Vec<Value>> {
    env.budget.step(list.len() / 2)?;
    let mut kept = Vec::new();
    for item in list {
        if test(item, env.budget)? {
            kept.push(item.clone());
        }
    }
    Ok(kept)
}

fn without(env: &mut Env, Items(list): Items, Rest(unwanted): Rest<Value>) -> Result<Vec<Value>> {
    keep(&list, env, |item, budget| contains(&unwanted, item, budget).map(|found| !found))
}

fn contains(list: &[Value], needle: &Value, budget: &mut Budget) -> Result<bool> {
    for item in list {
        if item.deep_equals(needle, 0, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Finds strings and numbers by hash, and other values by comparing with each.
#[derive(Default)]
struct ValueSet {
    scalars: HashSet<(&'static str, Bytes)>,
    others: Vec<Value>,
}

impl ValueSet {
    /// Whether the value was new.
    fn insert(&mut self, value: &Value, budget: &mut Budget) -> Result<bool> {
        let is_hashed = match value {
            // Equal zeros may print differently, and NaN differs from itself.
            Value::Float(number) => number.abs() > 0.0,
            _ => matches!(value, Value::String(_) | Value::Int(_) | Value::Int64(_) | Value::Whole(_)),
        };
        if is_hashed {
            let text = to_text(value, budget)?;
            budget.step(3)?;
            budget.scan(text.len())?;
            return Ok(self.scalars.insert((value.type_name(), text)));
        }
        let is_new = !contains(&self.others, value, budget)?;
        self.others.extend(is_new.then(|| value.clone()));
        Ok(is_new)
    }
}

fn slice(env: &mut Env, Items(list): Items, Rest(bounds): Rest<Integer>) -> Result<Value> {
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bound =
        |index: usize, default| bounds.get(index).map_or(Some(default), |bound| bound.0.try_into().ok());
    let items = bound(0, 0).zip(bound(1, list.len())).and_then(|(start, end)| list.get(start..end));
    let items = items.ok_or("the bounds are out of range")?;
    env.budget.items(items.len())?;
    Ok(Value::List(List::new(list.list_type(), items.to_vec())))
}

fn concat(env: &mut Env, Rest(lists): Rest<Items>) -> Result<Value> {
    env.budget.items(lists.iter().map(|Items(list)| list.len()).sum())?;
    let items: Vec<_> = lists.iter().flat_map(|Items(list)| list.iter().cloned()).collect();
    Ok(Value::List(if items.is_empty() { List::nil(ListType::Any) } else { List::new(ListType::Any, items) }))
}

fn chunk(env: &mut Env, size: i64, Items(list): Items) -> Result<Value> {
    let size = usize::try_from(size).ok().filter(|size| *size > 0).ok_or("the size must be at least 1")?;
    env.budget.step(list.len() / size)?;
    let chunks = list.chunks(size).map(|items| items.to_vec().into_value(env.budget));
    Ok(Value::List(List::new(ListType::Lists, chunks.collect::<Result<_>>()?)))
}

/// The items of a list, or a lone value, as text. Nil is left out.
fn texts(value: &Value, budget: &mut Budget) -> Result<Vec<Bytes>> {
    let items = if let Value::List(list) = value { list } else { std::slice::from_ref(value) };
    budget.step(items.len() / 2)?;
    items.iter().filter(|item| !matches!(item, Value::Nil)).map(|item| to_text(item, budget)).collect()
}

pub(super) fn joined(texts: &[Bytes], separator: &[u8], budget: &mut Budget) -> Result<Bytes> {
    let mut out = Buffer::new(budget);
    for (index, text) in texts.iter().enumerate() {
        if index > 0 {
            out.push(separator)?;
        }
        out.push(text)?;
    }
    Ok(out.finish())
}

fn sort(env: &mut Env, value: Value) -> Result<Value> {
    let Value::List(list) = &value else { return Ok(Value::strings([to_text(&value, env.budget)?])) };
    let mut texts = texts(&value, env.budget)?;
    env.budget.sort(texts.iter().map(Bytes::len))?;
    texts.sort_unstable();
    let sorted = texts.into_value(env.budget)?;
    // Go sorts a `[]string` in place, for all who hold it.
    if let (ListType::String, Value::List(sorted)) = (list.list_type(), &sorted) {
        list.sort_as(sorted);
    }
    Ok(sorted)
}
