//! What else must be done before migrated resources deliver.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    LOCAL_CLUSTER, Recipe, Spec,
    external_secret::{CreationPolicy, ExternalSecretSpec, MergePolicy, RefreshPolicy, StoreKind},
    placement::Placement,
};
use serde_json::{Value, json};

use super::{
    conversion::Converted,
    inventory::{Identity, Inventory, identity},
};
use crate::input::Document;

pub struct Advice<'a> {
    inventory: &'a Inventory<'a>,
    grants: BTreeMap<String, Grant>,
    generic_kinds: BTreeSet<String>,
    /// The titles of the resources that use each store and generator.
    users: BTreeMap<Identity, BTreeSet<String>>,
    left_out: BTreeSet<Identity>,
    changes: Vec<String>,
}

#[derive(Default)]
struct Grant {
    /// As JSON.
    destinations: BTreeSet<String>,
    kinds: BTreeSet<String>,
}

impl<'a> Advice<'a> {
    pub fn new(inventory: &'a Inventory<'a>) -> Self {
        Self {
            inventory,
            grants: BTreeMap::new(),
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
                self.permissions(namespace, &spec, &object["spec"]["placement"]);
                changes.extend(changes_at_takeover(&spec));
            }
        }
        let mut seen = BTreeSet::new();
        self.changes.extend(changes.iter().filter(|it| seen.insert(*it)).map(|it| format!("{title}: {it}")));
    }

    fn permissions(&mut self, namespace: &str, spec: &Spec, written_placement: &Value) {
        let kind = spec.target().qualified_kind();
        if namespace != self.inventory.hub_namespace
            && let Some(destination) = spec.placement().and_then(|it| beyond_home(it, written_placement))
        {
            let grant = self.grants.entry(namespace.to_owned()).or_default();
            grant.destinations.insert(destination.to_string());
            grant.kinds.insert(kind.clone());
        }
        if kind != "Secret" {
            self.generic_kinds.insert(kind);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.changes.clone();
        for missing @ (kind, _, name) in &self.left_out {
            for user in self.users.get(missing).into_iter().flatten() {
                notes.push(format!("{user} uses {}/{name}, which is left out", kind.to_lowercase()));
            }
        }
        for (namespace, Grant { destinations, kinds }) in &self.grants {
            for to in destinations {
                let (from, kinds) = (json!({"namespaces": [namespace]}), json!(kinds));
                notes.push(format!(
                    "namespace {namespace} needs a PlacementGrant with this spec: \
                     {{from: {from}, to: {to}, kinds: {kinds}, adopt: true}}"
                ));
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

/// The part of a placement that needs a grant, as the grant's `to`.
fn beyond_home(placement: &Placement, written: &Value) -> Option<Value> {
    let mut to = written.as_object()?.clone();
    to.remove("onRemoval");
    if placement.namespaces.is_empty() && placement.namespace_selector.is_none() {
        let others: Vec<_> = placement.clusters.iter().filter(|name| *name != LOCAL_CLUSTER).collect();
        to.remove("clusters");
        to.extend((!others.is_empty()).then(|| ("clusters".to_owned(), json!(others))));
    }
    (!to.is_empty()).then(|| to.into())
}

fn changes_at_takeover(spec: &Spec) -> Vec<String> {
    let replaces = !matches!(spec, Spec::PushSecret(push) if push.pushes_once());
    let generated = spec.generations().into_iter().filter(|_| replaces).map(|generation| {
        format!(
            "keyfleet generates a new value from {}, which replaces ESO's; whatever relies on the old \
             one will fail",
            generation.generator
        )
    });
    let mut changes = Vec::from_iter(generated);
    let reads_store = |spec: &ExternalSecretSpec| {
        !spec.data.is_empty() || spec.data_from.iter().any(|entry| entry.generator().is_none())
    };
    let Spec::ExternalSecret(spec) = spec else { return changes };
    let interval = spec.refresh_interval.map(|interval| interval.0);
    let is_frozen =
        spec.refresh_policy != RefreshPolicy::Periodic || interval.is_some_and(|length| length.is_zero());
    if reads_store(spec) && (is_frozen || spec.target.immutable || spec.sync_windows.is_some()) {
        let change = "ESO may have left an older value in the target, and keyfleet starts from what the store \
                      has now; compare them with `keyfleet render --show-secrets`";
        changes.push(change.to_owned());
    }
    let fields = ignored_by_eso(spec).join(", ");
    if !fields.is_empty() {
        changes.push(format!("beside spec.target.manifest, keyfleet acts on what ESO ignores: {fields}"));
    }
    changes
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
