//! How two lists of objects differ, in names only.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_proto::v1::{Disposal, Effect, LabelRequirement, Object, ObjectPlan};
use prost::Message;
use serde_json::{Map, Value};

const MASKED: &str = "<a name that a template computed>";
const KEY_FIELDS: [&str; 2] = ["data", "binaryData"];

/// The position of the object that goes to each place, by kind and name.
type Places<'a> = BTreeMap<(String, &'a str), BTreeMap<String, usize>>;

pub fn compare(old: &[Object], new: &[Object], disposal: Disposal) -> Vec<ObjectPlan> {
    let (before, after, nowhere) = (places(old), places(new), BTreeMap::new());
    let mut plans = BTreeMap::new();
    for identity @ (kind, name) in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let [had, has] = [&before, &after].map(|places| places.get(identity).unwrap_or(&nowhere));
        let mut pairs = BTreeMap::<_, Vec<_>>::new();
        for place in BTreeSet::from_iter(had.keys().chain(has.keys())) {
            pairs.entry((had.get(place), has.get(place))).or_default().push(place.clone());
        }
        for ((was, is), namespaces) in pairs {
            let (was, is) = (was.and_then(|at| old.get(*at)), is.and_then(|at| new.get(*at)));
            let mut plan = ObjectPlan { kind: kind.clone(), name: (*name).to_owned(), ..difference(was, is) };
            let stays =
                disposal == Disposal::Release || (disposal == Disposal::DeleteMisplaced && has.is_empty());
            match plan.effect() {
                Effect::Unchanged => continue,
                Effect::Removed if stays => {
                    (plan.effect, plan.removed_keys) = (Effect::Released.into(), Vec::new())
                }
                _ => {}
            }
            plans.entry((identity, plan.encode_to_vec())).or_insert(plan).namespaces.extend(namespaces);
        }
    }
    plans.into_values().collect()
}

fn places(objects: &[Object]) -> Places<'_> {
    let mut places = Places::new();
    for (position, object) in objects.iter().enumerate() {
        let patterns = object.fan_out.iter().flat_map(|set| &set.patterns);
        let selector = object.fan_out.iter().flat_map(|set| &set.selector).map(|selector| {
            format!("{{{}}}", Vec::from_iter(selector.requirements.iter().map(requirement)).join(","))
        });
        let all = object.namespaces.iter().chain(patterns).cloned().chain(selector);
        places
            .entry((object.qualified_kind(), &object.name))
            .or_default()
            .extend(all.map(|it| (it, position)));
    }
    places
}

fn requirement(LabelRequirement { key, values, negated }: &LabelRequirement) -> String {
    match (values.is_empty(), negated) {
        (true, false) => key.clone(),
        (true, true) => format!("!{key}"),
        (false, false) => format!("{key} in ({})", values.join(",")),
        (false, true) => format!("{key} notin ({})", values.join(",")),
    }
}

/// The keys of a Secret or ConfigMap, and the other fields.
fn parts(object: Option<&Object>) -> [Map<String, Value>; 2] {
    let Some(object) = object else { return Default::default() };
    let mut fields: Map<_, _> = serde_json::from_slice(&object.manifest).unwrap_or_default();
    let holds_keys = object.api_version == "v1" && matches!(object.kind.as_str(), "Secret" | "ConfigMap");
    let maps = KEY_FIELDS.iter().filter(|_| holds_keys).filter_map(|field| fields.remove(*field));
    let keys = maps
        .filter_map(|map| if let Value::Object(map) = map { Some(map) } else { None })
        .flatten()
        .collect();
    [keys, fields]
}

fn difference(old: Option<&Object>, new: Option<&Object>) -> ObjectPlan {
    let ([old_keys, old_fields], [new_keys, new_fields]) = (parts(old), parts(new));
    let computed: BTreeSet<_> = old.iter().chain(&new).flat_map(|object| &object.computed_keys).collect();
    let shown = |name: &String| if computed.contains(name) { MASKED.to_owned() } else { name.clone() };
    let mut plan = ObjectPlan::default();
    for key in BTreeSet::from_iter(old_keys.keys().chain(new_keys.keys())) {
        match (old_keys.get(key), new_keys.get(key)) {
            (None, _) => plan.added_keys.push(shown(key)),
            (_, None) => plan.removed_keys.push(shown(key)),
            (old, new) if old != new => plan.changed_keys.push(shown(key)),
            _ => {}
        }
    }
    // Or a masked name's place would tell between which others it sorts.
    [&mut plan.added_keys, &mut plan.removed_keys, &mut plan.changed_keys]
        .into_iter()
        .for_each(|keys| keys.sort());
    let (Some(old), Some(new)) = (old, new) else {
        plan.set_effect(if old.is_none() { Effect::Added } else { Effect::Removed });
        return plan;
    };
    let fields = BTreeSet::from_iter(old_fields.keys().chain(new_fields.keys()));
    plan.changed_fields
        .extend(fields.into_iter().filter(|it| old_fields.get(*it) != new_fields.get(*it)).map(shown));
    plan.changed_fields.extend((policies(old) != policies(new)).then(|| "policies".to_owned()));
    plan.set_effect(if plan == ObjectPlan::default() { Effect::Unchanged } else { Effect::Changed });
    plan
}

fn policies(object: &Object) -> impl PartialEq {
    let restart = object.restart.as_ref().map(|restart| (restart.referencing, &restart.workloads));
    (object.report_only, object.ownership, object.immutable, object.metadata_policy, restart)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(namespaces: &[&str], manifest: Value) -> Object {
        Object {
            api_version: "v1".into(),
            kind: "Secret".into(),
            name: "db".into(),
            manifest: manifest.to_string().into(),
            namespaces: namespaces.iter().map(|name| (*name).to_owned()).collect(),
            computed_keys: vec!["hunter2".into()],
            ..Object::default()
        }
    }

    #[test]
    fn namespaces_that_fare_alike_are_listed_together_and_no_value_shows() {
        let old = secret(&["a", "b", "c"], json!({"data": {"same": "1", "other": "old", "gone": "1"}}));
        let new = json!({"data": {"same": "1", "other": "new", "hunter2": "1"}, "type": "Opaque"});
        let plans = compare(&[old], &[secret(&["b", "c", "d"], new)], Disposal::Delete);
        let gists = Vec::from_iter(plans.iter().map(|plan| (plan.effect(), plan.namespaces.join(""))));
        assert_eq!(
            gists,
            [(Effect::Added, "d".into()), (Effect::Changed, "bc".into()), (Effect::Removed, "a".into())]
        );
        let ObjectPlan { added_keys, changed_keys, removed_keys, changed_fields, .. } = &plans[1];
        assert_eq!(
            [added_keys, changed_keys, removed_keys, changed_fields].map(|it| it.join(" ")),
            [MASKED, "other", "gone", "type"]
        );
    }

    #[test]
    fn an_object_that_stays_behind_loses_no_key() {
        let old = [secret(&["a"], json!({"data": {"key": "1"}}))];
        assert_eq!(compare(&old, &old, Disposal::Delete), []);
        for disposal in [Disposal::Release, Disposal::DeleteMisplaced] {
            let plans = compare(&old, &[], disposal);
            assert_eq!((plans[0].effect(), plans[0].removed_keys.len()), (Effect::Released, 0));
        }
    }
}
