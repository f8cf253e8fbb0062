//! Takes over the values that `keyfleet migrate --carry-values` has stored for a resource.
//!
//! Carried inputs become ordinary generated values and pins, and then leave the record, so that they never come
//! back. A key that can't be made from them stays there, and is laid over what the hub renders.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    ROTATE_ANNOTATION,
    records::{Carried, CarriedGeneration, CarriedReply, Overlaid},
    value::{SecretData, SecretValue},
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde::{Deserialize, Serialize};

use super::variant::Resolved;
use crate::{fleet::Failure, hub::Hub, records::Slot};

pub struct Carrying<'a> {
    slot: Slot<'a, Carried>,
    record: Box<Carried>,
}

/// The carried keys of a target.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Overlay(BTreeMap<String, Output>);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Output {
    value: SecretValue,
    /// Keyed hashes of the renders of the key that it stands in for. `None` until the first render.
    renders: Option<BTreeSet<String>>,
}

/// A keyed hash of what the hub itself renders for each carried key.
pub type Renders = BTreeMap<String, String>;

fn failure(why: impl std::fmt::Display) -> Failure {
    Failure::new("PinFailed", format!("its carried values can't be kept in the hub's namespace: {why}"))
}

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn renders(&self, own: &SecretData, hash: impl Fn(&[&[u8]]) -> String) -> Renders {
        let of = |key: &String| hash(&Vec::from_iter(own.get(key).map(SecretValue::expose)));
        self.0.keys().map(|key| (key.clone(), of(key))).collect()
    }

    /// The keys whose inputs and templates have not changed since they were carried.
    pub fn values(&self, renders: &Renders) -> SecretData {
        let holds = |key: &String, output: &Output| {
            output.renders.as_ref().is_none_or(|known| renders.get(key).is_some_and(|it| known.contains(it)))
        };
        let holding = self.0.iter().filter(|(key, output)| holds(key, output));
        holding.map(|(key, output)| (key.clone(), output.value.clone())).collect()
    }
}

impl<'a> Carrying<'a> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self { slot: Slot::new(hub, key), record: Box::default() }
    }

    pub async fn load(&mut self) -> Result<(), Failure> {
        if self.slot.exists() && !self.slot.is_loaded() {
            *self.record = self.slot.load().await.map_err(failure)?.unwrap_or_default();
        }
        Ok(())
    }

    /// When the values were carried. They take the place of what the hub had made until then.
    pub fn version(&self) -> i64 {
        self.slot.version().unwrap_or_default()
    }

    pub fn generated(&self) -> &[CarriedGeneration] {
        &self.record.generated
    }

    pub fn replies(&self) -> &BTreeMap<String, CarriedReply> {
        &self.record.replies
    }

    /// `is_refreshed` if the pinned values are being read again.
    pub fn overlay(&self, object: &DynamicObject, is_refreshed: bool) -> Overlay {
        let overlaid = self.record.overlaid.as_ref();
        let rotation = object.annotations().get(ROTATE_ANNOTATION);
        let has_ended = |is_random: bool| {
            overlaid.is_some_and(|overlaid| {
                (is_refreshed && !is_random)
                    || rotation.is_some_and(|new| overlaid.rotation.as_ref() != Some(new))
            })
        };
        let outputs = self.record.outputs.iter().filter(|(_, output)| !has_ended(output.is_random));
        let outputs = outputs.map(|(key, output)| {
            let renders = overlaid.and_then(|overlaid| overlaid.renders.get(key).cloned());
            (key.clone(), Output { value: output.value.clone(), renders })
        });
        Overlay(outputs.collect())
    }

    /// Once the generated values are stored.
    pub async fn drop_generated(&mut self) -> Result<(), Failure> {
        self.store(Carried { generated: Vec::new(), ..Carried::clone(&self.record) }).await
    }

    /// Once the pins are stored. The variants must not be delivered unless this succeeds.
    pub async fn keep<'r>(
        &mut self,
        object: &DynamicObject,
        overlay: &Overlay,
        variants: impl Iterator<Item = &'r Resolved>,
    ) -> Result<(), Failure> {
        let rendered = Vec::from_iter(variants.filter(|resolved| resolved.variant.outcome.is_ok()));
        if rendered.is_empty() {
            return Ok(());
        }
        let mut record = Carried { replies: BTreeMap::new(), ..Carried::clone(&self.record) };
        record.outputs.retain(|key, _| overlay.0.contains_key(key));
        if record.overlaid.is_none() && !record.outputs.is_empty() {
            let rotation = object.annotations().get(ROTATE_ANNOTATION).cloned();
            let renders = |key| rendered.iter().filter_map(|it| it.carried.get(key).cloned()).collect();
            let renders = record.outputs.keys().map(|key| (key.clone(), renders(key))).collect();
            record.overlaid = Some(Overlaid { rotation, renders });
        }
        self.store(record).await
    }

    /// An empty record stays, so that one which a restore brings back is seen to be older.
    async fn store(&mut self, record: Carried) -> Result<(), Failure> {
        if record != *self.record {
            self.slot.store(&record).await.map_err(failure)?;
            *self.record = record;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_carried_key_holds_while_the_hubs_own_render_of_it_is_the_same() {
        let output = |renders| Output { value: "carried".into(), renders };
        let mut overlay = Overlay([("auth".to_owned(), output(None))].into());
        let renders = |overlay: &Overlay, own: Option<&str>| {
            let own = own.map(|own| ("auth".to_owned(), own.to_owned().into())).into_iter().collect();
            overlay.renders(&own, |parts| format!("{parts:?}"))
        };
        let first = renders(&overlay, Some("own"));
        assert_eq!(overlay.values(&first).len(), 1);
        overlay.0.insert("auth".into(), output(Some(first.into_values().collect())));
        for (own, held) in [(Some("own"), 1), (Some("other"), 0), (None, 0), (Some("own"), 1)] {
            assert_eq!(overlay.values(&renders(&overlay, own)).len(), held, "{own:?}");
        }
    }
}
