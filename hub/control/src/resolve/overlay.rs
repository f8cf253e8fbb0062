//! The keys that were carried over as they are, and take the place of the hub's own render of them.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::value::{SecretData, SecretValue};
use serde::{Deserialize, Serialize};

/// The carried keys of a target.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Overlay(pub BTreeMap<String, OverlaidKey>);

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct OverlaidKey {
    pub value: SecretValue,
    /// Keyed hashes of the renders of the key that it stands in for. `None` until the first render.
    pub renders: Option<BTreeSet<String>>,
}

/// A keyed hash of what the hub itself renders for each carried key.
pub type OverlayHashes = BTreeMap<String, String>;

impl Overlay {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn hashes(&self, own: &SecretData, hash: impl Fn(&[&[u8]]) -> String) -> OverlayHashes {
        let of = |key: &String| hash(&Vec::from_iter(own.get(key).map(SecretValue::expose)));
        self.0.keys().map(|key| (key.clone(), of(key))).collect()
    }

    /// The keys whose inputs and templates have not changed since they were carried.
    pub fn values(&self, renders: &OverlayHashes) -> SecretData {
        let holds = |key: &String, output: &OverlaidKey| {
            output.renders.as_ref().is_none_or(|known| renders.get(key).is_some_and(|it| known.contains(it)))
        };
        let holding = self.0.iter().filter(|(key, output)| holds(key, output));
        holding.map(|(key, output)| (key.clone(), output.value.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_carried_key_holds_while_the_hubs_own_render_of_it_is_the_same() {
        let output = |renders| OverlaidKey { value: "carried".into(), renders };
        let mut overlay = Overlay([("auth".to_owned(), output(None))].into());
        let renders = |overlay: &Overlay, own: Option<&str>| {
            let own = own.map(|own| ("auth".to_owned(), own.to_owned().into())).into_iter().collect();
            overlay.hashes(&own, |parts| format!("{parts:?}"))
        };
        let first = renders(&overlay, Some("own"));
        assert_eq!(overlay.values(&first).len(), 1);
        overlay.0.insert("auth".into(), output(Some(first.into_values().collect())));
        for (own, held) in [(Some("own"), 1), (Some("other"), 0), (None, 0), (Some("own"), 1)] {
            assert_eq!(overlay.values(&renders(&overlay, own)).len(), held, "{own:?}");
        }
    }
}
