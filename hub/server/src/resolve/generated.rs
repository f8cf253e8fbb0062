//! Generates values, and stores them before anything is made from them.
//!
//! The record is read each time and written only over the version that was read, so hubs that race agree.

use jiff::Timestamp;
use keyfleet_api::{
    Generation, ROTATE_ANNOTATION, Recipe, Spec,
    generator::{Generator, GeneratorKind},
    records::{Generated, GeneratedValue},
    value::SecretData,
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};

use super::{Sources, pinning};
use crate::{
    fleet::Failure,
    hub::Hub,
    management::{PASSWORDS, SSH_KEYS, UUIDS},
    records::{self, Slot},
};

/// Of past rotations, and of values that no entry uses any more.
const REMEMBERED: usize = 32;
const TRIES: usize = 5;

#[derive(Default)]
pub struct Generations {
    /// As it was last stored. It takes the place of a record that someone deletes.
    known: Option<Generated>,
}

fn failure(why: impl std::fmt::Display) -> Failure {
    Failure::new("PinFailed", format!("its generated values can't be kept in the hub's namespace: {why}"))
}

/// Status keeps it once a value has been generated. A rotation changes it.
pub fn proof(hub: &Hub, key: &ResourceRef, object: &DynamicObject) -> String {
    let rotation = object.annotations().get(ROTATE_ANNOTATION);
    hub.hash_key.hex("generated", key, &[rotation.map_or(&[], String::as_bytes)])
}

fn next_due(spec: &Spec, created: Timestamp, now: Timestamp) -> Option<Timestamp> {
    match spec {
        // Only destinations that come later would get the new value.
        Spec::PushSecret(push) if push.pushes_once() => None,
        _ => pinning::next_due(spec, created, now),
    }
}

impl Generations {
    /// When the timer next replaces a value.
    pub fn next_due(&self, spec: &Spec, now: Timestamp) -> Option<Timestamp> {
        let in_use = self.known.iter().flat_map(|known| &known.values).filter(|value| !value.retired);
        next_due(spec, in_use.map(|value| value.created).min()?, now)
    }

    pub async fn values(
        &mut self,
        sources: &Sources<'_>,
        object: &DynamicObject,
        spec: &Spec,
        is_dry: bool,
    ) -> Result<Vec<SecretData>, Failure> {
        let (Sources { hub, key, .. }, wanted) = (sources, spec.generations());
        if wanted.is_empty() {
            self.known = None;
            return Ok(Vec::new());
        }
        let mut slot = Slot::<Generated>::new(hub, key);
        let name = slot.name().to_owned();
        sources.depend_on(&ResourceRef::new("Secret", &hub.management.namespace, &name));
        for _ in 0..TRIES {
            let stored = slot.load().await.map_err(failure)?;
            let earlier = stored.clone().or_else(|| self.known.clone());
            if earlier.is_none() && hub.fleet().is_proven(key, &proof(hub, key, object)) {
                let cure = "restore it, or make new values with `keyfleet rotate`";
                let message =
                    format!("Secret {name} of the hub's namespace held its generated values: {cure}");
                return Err(Failure::new("GeneratedValuesLost", message));
            }
            let now = Timestamp::now();
            let rotation = object.annotations().get(ROTATE_ANNOTATION);
            let is_due = |created| next_due(spec, created, now) == Some(now);
            let (kept, mut record) = keep(earlier.unwrap_or_default(), &wanted, rotation, is_due);
            let mut values = Vec::new();
            for (kept, Generation { field, generator, usage, recipe }) in kept.into_iter().zip(wanted.clone())
            {
                let (created, data) = match kept {
                    Some(kept) => (kept.created, kept.data),
                    None => (now, generate(sources, &field, recipe).await?),
                };
                values.push(GeneratedValue { generator, usage, created, retired: false, data });
            }
            let data = values.iter().map(|value| value.data.clone()).collect();
            record.values.splice(..0, values);
            if !is_dry && stored.as_ref() != Some(&record) {
                match slot.store(&record).await {
                    Ok(()) => tracing::info!(resource = %key, "generated values stored"),
                    Err(records::Error::Changed(_)) => continue,
                    Err(error) => return Err(failure(error)),
                }
            }
            self.known = Some(record);
            return Ok(data);
        }
        Err(failure("something else keeps writing the record"))
    }
}

/// The value that each entry keeps, if any, and what else remains of the record.
fn keep(
    mut record: Generated,
    wanted: &[Generation],
    rotation: Option<&String>,
    is_due: impl Fn(Timestamp) -> bool,
) -> (Vec<Option<GeneratedValue>>, Generated) {
    // An annotation that is removed, or set back by a restore, asks for nothing.
    if let Some(rotation) = rotation.filter(|rotation| !record.rotations.contains(rotation)) {
        record.values.clear();
        record.rotations.insert(0, rotation.clone());
        record.rotations.truncate(REMEMBERED);
    }
    let mut kept = vec![None; wanted.len()];
    // An entry whose rewrite was edited takes the value that it had under the old one.
    for is_exact in [true, false] {
        for (slot, entry) in kept.iter_mut().zip(wanted).filter(|(slot, _)| slot.is_none()) {
            let fits = |value: &GeneratedValue| {
                value.generator == entry.generator
                    && if is_exact { value.usage == entry.usage } else { !value.retired }
            };
            *slot = record.values.iter().position(fits).map(|index| record.values.remove(index));
        }
    }
    record.values.truncate(REMEMBERED);
    record.values.iter_mut().for_each(|value| value.retired = true);
    (kept.into_iter().map(|slot| slot.filter(|value| !is_due(value.created))).collect(), record)
}

async fn generate(sources: &Sources<'_>, field: &str, recipe: Recipe) -> Result<SecretData, Failure> {
    let Sources { hub, key, .. } = sources;
    let failure = |reason, why: &dyn std::fmt::Display| Failure::new(reason, format!("{field}: {why}"));
    let generator = match recipe {
        Recipe::Inline(generator) => generator,
        Recipe::Referenced(reference) => {
            let kind = match reference.kind {
                GeneratorKind::Password => &PASSWORDS,
                GeneratorKind::UUID => &UUIDS,
                GeneratorKind::SSHKey => &SSH_KEYS,
            };
            sources.depend_on(&ResourceRef::new(&kind.kind, &key.namespace, &reference.name));
            let object = hub.management.get_living(kind, &key.namespace, &reference.name).await;
            let object = object
                .map_err(|refusal| failure("Unavailable", &format_args!("reading {reference}: {refusal}")))?
                .ok_or_else(|| failure("GeneratorNotFound", &format_args!("{reference} does not exist")))?;
            Generator::parse(&kind.kind, &object.data["spec"])
                .map_err(|invalid| failure("InvalidGenerator", &format_args!("{reference}: {invalid}")))?
        }
    };
    let made =
        hub.compute(&key.namespace, move || keyfleet_render::generate(&generator, &mut rand::rng())).await;
    made.ok_or_else(|| failure("RenderFailed", &"the generator failed"))?
        .map_err(|error| failure("RenderFailed", &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs an edit. Each value is the usage that it was first made for, with `*` if that is now.
    fn edit(record: &mut Generated, usages: &[&str], rotation: Option<&str>) -> String {
        let entry = |usage: &&str| Generation {
            field: String::new(),
            generator: "UUID/id".into(),
            usage: (*usage).into(),
            recipe: Recipe::Inline(Generator::Uuid),
        };
        let wanted = Vec::from_iter(usages.iter().map(entry));
        let (kept, rest) = keep(record.clone(), &wanted, rotation.map(str::to_owned).as_ref(), |_| false);
        let (mut values, mut shown) = (Vec::new(), String::new());
        for (kept, Generation { generator, usage, .. }) in kept.into_iter().zip(wanted) {
            shown += if kept.is_none() { "*" } else { "" };
            let data = kept.map_or([(usage.clone(), "".into())].into(), |kept| kept.data);
            shown.extend(data.keys().cloned());
            values.push(GeneratedValue {
                generator,
                usage,
                created: Timestamp::UNIX_EPOCH,
                retired: false,
                data,
            });
        }
        *record = Generated { values: [values, rest.values].concat(), ..rest };
        shown
    }

    #[test]
    fn a_value_follows_its_entry_through_edits_and_never_passes_to_another() {
        let record = &mut Generated::default();
        assert_eq!(edit(record, &["a", "b"], None), "*a*b");
        assert_eq!(edit(record, &["c", "b", "a"], None), "*cba");
        assert_eq!(edit(record, &["b", "x", "a"], None), "bca", "c is renamed");
        assert_eq!(edit(record, &["a"], None), "a");
        assert_eq!(edit(record, &["a", "d"], None), "a*d");
        assert_eq!(edit(record, &["a", "b", "d"], None), "abd", "b is back");
    }

    #[test]
    fn no_timer_replaces_a_value_that_is_pushed_once() {
        let now = Timestamp::now();
        for (policy, due) in [("Replace", Some(now)), ("IfNotExists", None)] {
            let spec = serde_json::json!({
                "selector": {"generatorRef": {"kind": "UUID", "name": "id"}}, "updatePolicy": policy,
                "data": [{"match": {"remoteRef": {"remoteKey": "id"}}}], "placement": {"clusterSelector": {}},
            });
            assert_eq!(next_due(&Spec::parse("PushSecret", &spec).unwrap(), Timestamp::UNIX_EPOCH, now), due);
        }
    }

    #[test]
    fn only_a_new_annotation_rotates() {
        let record = &mut Generated::default();
        for (rotation, shown) in
            [(None, "*a"), (Some("1"), "*a"), (Some("2"), "*a"), (None, "a"), (Some("1"), "a")]
        {
            assert_eq!(edit(record, &["a"], rotation), shown, "{rotation:?}");
        }
    }
}
