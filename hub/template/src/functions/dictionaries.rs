//! Functions on maps. `set`, `unset` and the merges change their first argument in place.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Table;
use crate::Budget;
use crate::env::Env;
use crate::error::Result;
use crate::function::{Argument, FromArgument, Rest};
use crate::go::format::to_text;
use crate::value::{List, Map, MapType, Value};

pub(super) fn register(table: &mut Table) {
    table.with_env("dict", dict);
    table.pure("get", |map: Map, key: Bytes| map.get(&key).unwrap_or(Value::string("")));
    table.pure("hasKey", |map: Map, key: Bytes| map.get(&key).is_some());
    table.with_env("set", |env: &mut Env, map: Map, key: Bytes, value: Value| {
        env.set(&map, key, value).map(|()| Value::Map(map))
    });
    table.pure("unset", |map: Map, key: Bytes| {
        map.remove(&key);
        Value::Map(map)
    });
    table.with_env("pluck", |env: &mut Env, key: Bytes, Rest(maps): Rest<Map>| -> Result<Vec<Value>> {
        env.budget.read(key.len().saturating_mul(maps.len()))?;
        Ok(maps.iter().filter_map(|map| map.get(&key)).collect())
    });
    table.with_env("dig", dig);
    table.with_env("keys", keys);
    table.with_env("values", |env: &mut Env, map: Map| -> Result<Vec<Value>> {
        Ok(map.entries(env.budget)?.into_iter().map(|(_, value)| value).collect())
    });
    table.pure("pick", |map: Map, Rest(keys): Rest<Bytes>| {
        Map::new(MapType::Any, keys.into_iter().filter_map(|key| map.get(&key).map(|value| (key, value))))
    });
    table.with_env("omit", |env: &mut Env, map: Map, Rest(keys): Rest<Bytes>| -> Result<Map> {
        let keys = BTreeSet::from_iter(keys);
        let kept = map.entries(env.budget)?.into_iter().filter(|(key, _)| !keys.contains(key));
        Ok(Map::new(MapType::Any, kept))
    });
    for (names, overwrites) in [("merge mustMerge", false), ("mergeOverwrite mustMergeOverwrite", true)] {
        table.with_env(
            names,
            move |env: &mut Env, mut into: Map, Rest(sources): Rest<Map>| -> Result<Value> {
                for source in sources.iter().filter(|source| !source.is_nil()) {
                    if into.is_nil() {
                        into = Map::new(MapType::Any, []);
                    }
                    merge(env, &into, source, overwrites, 0)?;
                }
                Ok(Value::Map(into))
            },
        );
    }
    table.with_env("deepCopy mustDeepCopy", |env: &mut Env, value: Value| match value {
        Value::Nil => Err("can't copy nil".into()),
        value => deep_copy(&value, 0, env.budget),
    });
}

fn dict(env: &mut Env, Rest(values): Rest<Value>) -> Result<Map> {
    let entries = values.chunks(2).map(|pair| {
        let key = to_text(&pair[0], env.budget)?;
        env.budget.read(key.len())?;
        Ok((key, pair.get(1).cloned().unwrap_or(Value::string(""))))
    });
    Ok(Map::new(MapType::Any, entries.collect::<Result<Vec<_>>>()?))
}

fn keys(env: &mut Env, Rest(maps): Rest<Map>) -> Result<Vec<Bytes>> {
    let mut keys = Vec::new();
    for map in &maps {
        keys.extend(map.entries(env.budget)?.into_iter().map(|(key, _)| key));
    }
    if maps.len() > 1 {
        env.budget.sort(keys.iter().map(Bytes::len))?;
        keys.sort();
    }
    Ok(keys)
}

fn dig(env: &mut Env, Rest(arguments): Rest<Value>) -> Result<Value> {
    let [path @ .., fallback, map] = &arguments[..] else { return Err(DIG_USAGE.into()) };
    let key = |key: &Value| Bytes::from_argument(Argument::Typed(key.clone()), env.budget);
    let path = path.iter().map(key).collect::<Result<Vec<_>>>()?;
    if path.is_empty() {
        return Err(DIG_USAGE.into());
    }
    let mut value = map.clone();
    for key in path {
        match Map::from_argument(Argument::Typed(value), env.budget)?.get(&key) {
            Some(inner) => value = inner,
            None => return Ok(fallback.clone()),
        }
    }
    Ok(value)
}

const DIG_USAGE: &str = "expected keys, a default and a map";

/// Without `overwrites`, a source fills only the keys that are missing or empty.
fn merge(env: &mut Env, into: &Map, source: &Map, overwrites: bool, depth: usize) -> Result<()> {
    for (key, new) in source.entries(env.budget)? {
        env.budget.visit(depth)?;
        let old = into.get(&key);
        let is_replaced = match (&old, &new) {
            (_, Value::Nil) => overwrites,
            (Some(Value::Map(old)), Value::Map(new)) if !old.is_nil() => {
                merge(env, old, new, overwrites, depth + 1)?;
                old.is_empty()
            }
            _ => overwrites || !old.is_some_and(|old| old.is_true()),
        };
        if is_replaced && into.map_type() == MapType::String && source.map_type() != MapType::String {
            return Err("can't merge other values into a map of strings".into());
        }
        if is_replaced {
            env.set(into, key, new)?;
        }
    }
    Ok(())
}

fn deep_copy(value: &Value, depth: usize, budget: &mut Budget) -> Result<Value> {
    budget.visit(depth)?;
    Ok(match value {
        Value::List(list) if !list.is_nil() => {
            budget.items(list.len() + 1)?;
            let items = list.iter().map(|item| deep_copy(item, depth + 1, budget));
            Value::List(List::new(list.list_type(), items.collect::<Result<_>>()?))
        }
        Value::Map(map) if !map.is_nil() => {
            let mut entries = map.entries(budget)?;
            budget.map(entries.len())?;
            for (_, value) in &mut entries {
                *value = deep_copy(value, depth + 1, budget)?;
            }
            Value::Map(Map::new(map.map_type(), entries))
        }
        other => other.clone(),
    })
}
