//! Finds the parts of an object that are not the manifest's, and may be what makes the API server refuse it.
//!
//! Server-side apply keeps them: a port that someone renumbered, or the default of a strategy that the manifest no
//! longer has.

use std::cmp::Reverse;

use serde_json::{Map, Value};

use crate::fields;

/// Each costs a dry run.
pub const MAX_SUSPECTS: usize = 16;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Member(String),
    Item(usize),
}

pub type Part = Vec<Step>;

/// What an apply would make of an object, apart from its metadata and status.
pub struct Merged {
    object: Value,
    /// The outermost parts that the manifest does not have.
    foreign: Vec<Part>,
}

impl Merged {
    pub fn new(live: &Value, manifest: &Value) -> Self {
        let mut manifest = manifest.clone();
        manifest.as_object_mut().into_iter().for_each(|members| members.retain(|name, _| is_content(name)));
        let sets = Vec::from_iter(fields::managers(live).map(|entry| &entry["fieldsV1"]));
        let (mut object, mut foreign) = (live.clone(), Vec::new());
        merge(&mut object, manifest, &sets, &mut Vec::new(), &mut foreign);
        foreign.retain(|part| matches!(part.first(), Some(Step::Member(name)) if is_content(name)));
        Self { object, foreign }
    }

    /// The foreign parts that share all but the last `distance` steps with the path of a fault, the nearest first.
    pub fn near(&self, faults: &[String], distance: usize) -> Vec<Part> {
        let faults = Vec::from_iter(faults.iter().map(|fault| {
            Vec::from_iter(fault.split('.').map(|step| step.split('[').next().unwrap_or(step)))
        }));
        let nearness = |part: &Part| {
            let names =
                part.iter().filter_map(|step| if let Step::Member(name) = step { Some(name) } else { None });
            let shared = |fault: &Vec<&str>| {
                let shared = names.clone().zip(fault).take_while(|(name, other)| name == *other).count();
                (shared > 0 && shared + distance >= fault.len()).then_some(shared)
            };
            faults.iter().filter_map(shared).max()
        };
        let mut near = Vec::from_iter(
            self.foreign.iter().filter_map(|part| Some((Reverse(nearness(part)?), part.clone()))),
        );
        near.sort();
        near.into_iter().take(MAX_SUSPECTS).map(|(_, part)| part).collect()
    }

    /// The members of a part that is a small map. An item of a list goes whole or not at all.
    pub fn members(&self, part: &Part) -> Vec<Part> {
        let value = part.iter().try_fold(&self.object, |value, step| match step {
            Step::Member(name) => value.get(name),
            Step::Item(index) => value.get(index),
        });
        let members = value.and_then(Value::as_object);
        let members =
            members.filter(|it| it.len() <= MAX_SUSPECTS && matches!(part.last(), Some(Step::Member(_))));
        members
            .into_iter()
            .flat_map(Map::keys)
            .map(|name| [&part[..], &[Step::Member(name.clone())]].concat())
            .collect()
    }

    pub fn without(&self, parts: &[Part]) -> Value {
        let (mut object, mut parts) = (self.object.clone(), parts.to_vec());
        // From the back, so that no index moves before it is used.
        parts.sort();
        for (last, steps) in parts.iter().rev().filter_map(|part| part.split_last()) {
            let parent = steps.iter().try_fold(&mut object, |value, step| match step {
                Step::Member(name) => value.get_mut(name),
                Step::Item(index) => value.get_mut(index),
            });
            match (parent, last) {
                (Some(Value::Object(members)), Step::Member(name)) => drop(members.remove(name)),
                (Some(Value::Array(items)), Step::Item(index)) if *index < items.len() => {
                    drop(items.remove(*index))
                }
                _ => {}
            }
        }
        object
    }
}

fn is_content(name: &str) -> bool {
    !matches!(name, "apiVersion" | "kind" | "metadata" | "status")
}

/// `sets` has what each field manager holds below `live`. Its items tell which lists have keys, and which keys.
fn merge(live: &mut Value, wanted: Value, sets: &[&Value], path: &mut Part, foreign: &mut Vec<Part>) {
    let entries = || sets.iter().filter_map(|set| set.as_object()).flatten();
    let selector = |step: &str| serde_json::from_str::<Map<_, _>>(step.strip_prefix("k:")?).ok();
    match (live, wanted) {
        (Value::Object(members), Value::Object(wanted)) => {
            let others = members.keys().filter(|name| !wanted.contains_key(*name));
            foreign.extend(others.map(|name| [&path[..], &[Step::Member(name.clone())]].concat()));
            for (name, wanted) in wanted {
                let sets = Vec::from_iter(sets.iter().filter_map(|set| set.get(format!("f:{name}"))));
                path.push(Step::Member(name.clone()));
                merge(members.entry(name).or_insert(Value::Null), wanted, &sets, path, foreign);
                path.pop();
            }
        }
        (Value::Array(items), Value::Array(wanted))
            if let Some(keys) = entries().find_map(|(step, _)| selector(step)) =>
        {
            let sets = Vec::from_iter(entries().map(|(_, set)| set));
            let mut others = Vec::from_iter(0..items.len());
            for wanted in wanted {
                // A key that the manifest leaves out is defaulted.
                let is_same = |index: &usize| {
                    keys.keys().all(|key| wanted.get(key).is_none_or(|it| *it == items[*index][key]))
                };
                let index = others.iter().position(is_same).map_or(items.len(), |found| others.remove(found));
                items.resize(items.len().max(index + 1), Value::Null);
                path.push(Step::Item(index));
                merge(&mut items[index], wanted, &sets, path, foreign);
                path.pop();
            }
            foreign.extend(others.into_iter().map(|index| [&path[..], &[Step::Item(index)]].concat()));
        }
        (live, wanted) => *live = wanted,
    }
}

/// The merge patch that makes `to` of `from`.
pub fn difference(from: &Value, to: &Value) -> Value {
    let (Value::Object(from), Value::Object(to)) = (from, to) else { return to.clone() };
    let removed = from.keys().filter(|name| !to.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = to.iter().filter(|(name, value)| from.get(*name) != Some(value));
    removed
        .chain(
            changed.map(|(name, value)| {
                (name.clone(), difference(from.get(name).unwrap_or(&Value::Null), value))
            }),
        )
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_foreign_parts_near_the_fault_are_suspects() {
        let set = json!({"f:spec": {"f:ports": {r#"k:{"port":81,"protocol":"TCP"}"#: {}}}});
        let port = |number, name| json!({"port": number, "name": name, "protocol": "TCP"});
        let spec = json!({"ports": [port(81, "http"), port(443, "tls")], "clusterIP": "None"});
        let live = json!({"metadata": {"managedFields": [{"fieldsV1": set}]}, "spec": spec});
        let merged =
            Merged::new(&live, &json!({"spec": {"ports": [{"port": 80, "name": "http"}, {"port": 443}]}}));
        let fault = ["spec.ports[2].name".to_owned()];
        assert_eq!([1, 2].map(|distance| merged.near(&fault, distance).len()), [3, 4]);
        let ports = json!([port(443, "tls"), {"port": 80, "name": "http"}]);
        assert_eq!(
            difference(&live, &merged.without(&merged.near(&fault, 1)[1..2])),
            json!({"spec": {"ports": ports}})
        );
    }
}
