//! What else must be done before migrated resources deliver.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    Recipe, Spec,
    external_secret::{CreationPolicy, ExternalSecretSpec, MergePolicy, StoreKind},
};

use super::{
    conversion::Converted,
    inventory::{Identity, Inventory, identity},
};
use crate::input::Document;

pub struct Advice<'a> {
    inventory: &'a Inventory<'a>,
    generic_kinds: BTreeSet<String>,
    /// The titles of the resources that use each store and generator.
    users: BTreeMap<Identity, BTreeSet<String>>,
    left_out: BTreeSet<Identity>,
    changes: Vec<String>,
}

impl<'a> Advice<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        Self {
            inventory,
            generic_kinds: BTreeSet::new(),
            users: BTreeMap::new(),
            left_out: BTreeSet::new(),
            changes: Vec::new(),
        }
    }

    pub fn left_out(&mut self, document: &Document) {
        self.left_out.insert(self.inventory.identity(document));
    }

    pub fn converted(&mut self, origin: &Document, converted: &Converted) {
        let (title, mut changes) = (origin.title(), converted.notes.clone());
        for object in &converted.objects {
            let kind = object["kind"].as_str().unwrap_or_default();
            // Stores and generators deliver nothing.
            let Ok(spec) = Spec::parse(kind, &object["spec"]) else { continue };
            let namespace =
                object["metadata"]["namespace"].as_str().unwrap_or(self.inventory.namespace(origin));
            for (kind, name) in references(&spec) {
                self.users.entry(identity(&kind, namespace, &name)).or_default().insert(title.clone());
            }
            if spec.target().creation_policy != CreationPolicy::None {
                self.generic_kinds.extend(spec.target_kind().filter(|kind| kind != "Secret"));
                changes.extend(change_at_takeover(&spec));
            }
        }
        let mut seen = BTreeSet::new();
        self.changes.extend(changes.iter().filter(|it| seen.insert(*it)).map(|it| format!("{title}: {it}")));
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.changes.clone();
        for missing @ (kind, _, name) in &self.left_out {
            for user in self.users.get(missing).into_iter().flatten() {
                notes.push(format!("{user} uses {}/{name}, which is left out", kind.to_lowercase()));
            }
        }
        if !self.generic_kinds.is_empty() {
            let kinds = Vec::from_iter(self.generic_kinds.iter().cloned()).join(", ");
            notes.push(format!("the hub needs --allow-generic-targets to deliver {kinds}"));
        }
        notes
    }
}

/// The kinds and names of the stores and generators that it names.
fn references(spec: &Spec) -> Vec<(String, String)> {
    let stores: Vec<(StoreKind, &String)> = match spec {
        Spec::ExternalSecret(spec) => {
            let fetching = spec.data_from.iter().filter(|entry| entry.generator().is_none());
            let sources = spec.data.iter().map(|it| &it.source_ref).chain(fetching.map(|it| &it.source_ref));
            sources
                .filter_map(|source| spec.store_of(source.as_ref()))
                .map(|it| (it.kind, &it.name))
                .collect()
        }
        Spec::PushSecret(spec) => {
            let named = spec.secret_store_refs.iter().filter(|store| store.label_selector.is_none());
            named.map(|store| (store.kind, &store.name)).collect()
        }
        _ => Vec::new(),
    };
    let generators = spec.generations().into_iter().filter_map(|generation| match generation.recipe {
        Recipe::Referenced(generator) => Some((format!("{:?}", generator.kind), generator.name)),
        Recipe::Inline(_) => None,
    });
    stores.into_iter().map(|(kind, name)| (format!("{kind:?}"), name.clone())).chain(generators).collect()
}

fn change_at_takeover(spec: &Spec) -> Option<String> {
    let Spec::ExternalSecret(spec) = spec else { return None };
    let fields = ignored_by_eso(spec).join(", ");
    (!fields.is_empty())
        .then(|| format!("beside spec.target.manifest, keyfleet acts on what ESO ignores: {fields}"))
}

fn ignored_by_eso(spec: &ExternalSecretSpec) -> Vec<&'static str> {
    let template = spec.target.template.clone().unwrap_or_default();
    let mut marks = template.metadata.labels.values().chain(template.metadata.annotations.values());
    let is_bare =
        spec.target.template.is_some() && template.data.is_empty() && template.template_from.is_empty();
    let fields = [
        ("the fetched values under a template without data", is_bare),
        ("immutable", spec.target.immutable),
        ("template.mergePolicy", template.merge_policy == MergePolicy::Merge),
        ("template.type", !template.secret_type.is_empty()),
        ("template.metadata.finalizers", !template.metadata.finalizers.is_empty()),
        ("templates in template.metadata", marks.any(|value| value.contains("{{"))),
    ];
    let generic = spec.target.manifest.is_some();
    fields.into_iter().filter(|(_, set)| generic && *set).map(|(field, _)| field).collect()
}
