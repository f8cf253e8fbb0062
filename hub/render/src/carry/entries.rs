//! Goes back from the keys that templates see to what a store or generator gave to an entry.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use keyfleet_api::{
    Spec,
    external_secret::{DataFromEntry, Decoding},
    lookup::Found,
    records::{CarriedReply, Coverage},
    value::{SecretData, SecretValue},
};

use super::runner;
use crate::{Cluster, Inputs, Source, data::prepare_map};

/// How one entry of `dataFrom` names its keys.
pub struct Naming<'a> {
    pub inputs: &'a Inputs,
    pub cluster: &'a Cluster,
    pub entry: &'a DataFromEntry,
}

impl Naming<'_> {
    /// The key that a member becomes. `None` if a rewrite drops it, or needs its value.
    pub fn key(&self, member: &str) -> Option<String> {
        let map = [(member.to_owned(), SecretValue::default())].into();
        prepare_map("", self.entry, map, &mut runner(self.inputs, self.cluster)).ok()?.into_keys().next()
    }

    /// A member that becomes this key. A rewrite can't be run backwards, so likely names are tried.
    pub fn member(&self, key: &str) -> Option<String> {
        let renames = self.entry.rewrite.iter().rev().filter_map(|rewrite| rewrite.regexp.as_ref());
        let renamed = renames.filter(|it| !it.target.is_empty()).fold(key.to_owned(), |name, rename| {
            name.replace(&rename.target, rename.source.trim_matches(['^', '$']))
        });
        let suffixes = key.char_indices().map(|(start, _)| &key[start..]);
        let prefixes = key.rmatch_indices(['-', '_', '.']).map(|(end, _)| &key[..end]);
        let spellings =
            |name: &str| [name.to_owned(), name.to_lowercase(), name.to_lowercase().replace('_', "-")];
        let mut guesses = [renamed.as_str()].into_iter().chain(suffixes).chain(prefixes).flat_map(spellings);
        guesses.find(|member| self.key(member).as_deref() == Some(key))
    }

    pub fn decoding(&self) -> Decoding {
        let of_extract = self.entry.extract.as_ref().map(|extract| extract.decoding_strategy);
        of_extract.or(self.entry.find.as_ref().map(|find| find.decoding_strategy)).unwrap_or_default()
    }
}

/// What gives `value` when it is decoded so.
pub fn encode(decoding: Decoding, value: &[u8]) -> SecretValue {
    match decoding {
        Decoding::None => value.to_vec().into(),
        Decoding::Base64 | Decoding::Auto => STANDARD.encode(value).into(),
        Decoding::Base64Url => URL_SAFE.encode(value).into(),
    }
}

/// The reply to pin for a source: what was carried, and for the rest what the store gives now.
pub fn complete(
    inputs: &Inputs,
    cluster: &Cluster,
    source: &Source,
    carried: &CarriedReply,
    present: Found,
) -> Found {
    let entries = match &inputs.spec {
        Spec::ExternalSecret(spec) => &spec.data_from[..],
        _ => &[],
    };
    let entry =
        entries.iter().enumerate().find(|(index, _)| source.field == format!("spec.dataFrom[{index}]"));
    let (Some((_, entry)), Found::Map(members), Coverage::Part | Coverage::Uncertain) =
        (entry, &carried.found, carried.coverage)
    else {
        return carried.found.clone();
    };
    let mut reply = match present {
        Found::Map(members) => members,
        absent if carried.coverage == Coverage::Uncertain => return absent,
        _ => SecretData::new(),
    };
    // The name of a carried member is a guess, so members are paired by the key that they become.
    let naming = Naming { inputs, cluster, entry };
    let by_key = std::collections::BTreeMap::from_iter(
        reply.keys().filter_map(|member| Some((naming.key(member)?, member.clone()))),
    );
    for (member, value) in members {
        let known = naming.key(member).and_then(|key| by_key.get(&key));
        if let Some(member) = known.or((carried.coverage == Coverage::Part).then_some(member)) {
            reply.insert(member.clone(), value.clone());
        }
    }
    Found::Map(reply)
}
