//! The `merge` rewrite, which joins values that are JSON objects.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    Invalid,
    external_secret::{ConflictPolicy, MergeRewrite, MergeStrategy, PriorityPolicy},
};

use super::json::{self, Members};
use crate::{
    quoted,
    runner::{Data, ITEM_BYTES, Runner},
};

pub(super) fn merge(
    field: &str,
    rewrite: &MergeRewrite,
    mut data: Data,
    runner: &mut Runner,
) -> Result<Data, Invalid> {
    if rewrite.strategy == MergeStrategy::Json && rewrite.into.is_empty() {
        return Err(Invalid::new(format!("{field}.into"), "is needed with strategy JSON"));
    }
    let members = members(field, rewrite, &data, runner)?;
    let mut output = |text: Result<String, &str>| {
        let text = text.map_err(|flaw| Invalid::new(field, format!("a value {flaw}")))?;
        runner.charge(field, text.len()).map(|()| text.into())
    };
    match rewrite.strategy {
        MergeStrategy::Extract => {
            members.into_iter().map(|(name, member)| Ok((name, output(json::text(member))?))).collect()
        }
        MergeStrategy::Json => {
            let merged = output(json::object(&members))?;
            data.insert(rewrite.into.clone(), merged);
            Ok(data)
        }
    }
}

/// Lays the objects over each other: by key, and then in the order of `priority`.
fn members<'a>(
    field: &str,
    rewrite: &MergeRewrite,
    data: &'a Data,
    runner: &mut Runner,
) -> Result<Members<'a>, Invalid> {
    let prioritised: BTreeSet<_> = rewrite.priority.iter().collect();
    let mut merged = BTreeMap::new();
    for key in data.keys().filter(|key| !prioritised.contains(key)).chain(&rewrite.priority) {
        let value = match (data.get(key), rewrite.priority_policy) {
            (Some(value), _) => value,
            (None, PriorityPolicy::IgnoreNotFound) => continue,
            (None, PriorityPolicy::Strict) => {
                return Err(Invalid::new(format!("{field}.priority"), format!("no key {}", quoted(key))));
            }
        };
        runner.charge(field, value.len())?;
        let members = json::members(value).ok_or_else(|| {
            Invalid::new(field, format!("the value of key {} is not a JSON object", quoted(key)))
        })?;
        runner.charge(field, members.len() * ITEM_BYTES)?;
        for (name, member) in members {
            if let Some(&(other, _)) = merged.get(&name)
                && rewrite.conflict_policy == ConflictPolicy::Error
            {
                let [one, other, name] = [other, key, &name].map(|name: &String| quoted(name));
                return Err(Invalid::new(
                    field,
                    format!("keys {one} and {other} both have the member {name}"),
                ));
            }
            merged.insert(name, (key, member));
        }
    }
    Ok(merged.into_iter().map(|(name, (_, member))| (name, member)).collect())
}
