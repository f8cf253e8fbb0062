//! What else must be done before migrated resources deliver.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    LOCAL_CLUSTER,
    external_secret::{CreationPolicy, ExternalSecretSpec, MergePolicy, RefreshPolicy, StoreKind},
    placement::Placement,
};
use serde_json::{Value, json};

use crate::{input::Document, session::Options};

pub struct Advice {
    hub_namespace: String,
    default_namespace: Option<String>,
    grants: BTreeMap<String, Grant>,
    generic_kinds: BTreeSet<String>,
    /// The titles of the resources that read each store.
    readers: BTreeMap<Identity, BTreeSet<String>>,
    left_out: BTreeSet<Identity>,
    changes: Vec<String>,
}

/// Kind, namespace and name.
type Identity = (String, String, String);

#[derive(Default)]
struct Grant {
    /// As JSON.
    destinations: BTreeSet<String>,
    kinds: BTreeSet<String>,
}

impl Advice {
    pub fn new(options: &Options) -> Self {
        Self {
            hub_namespace: options.hub_namespace.clone(),
            default_namespace: options.namespace.clone(),
            grants: BTreeMap::new(),
            generic_kinds: BTreeSet::new(),
            readers: BTreeMap::new(),
            left_out: BTreeSet::new(),
            changes: Vec::new(),
        }
    }

    pub fn left_out(&mut self, document: &Document) {
        self.left_out.insert(self.identity(document.kind(), document, document.name()));
    }

    pub fn external_secret(&mut self, document: &Document, spec: &ExternalSecretSpec) {
        for (kind, name) in stores(spec) {
            let store = self.identity(&format!("{kind:?}"), document, name);
            self.readers.entry(store).or_default().insert(document.title());
        }
        if spec.target.creation_policy == CreationPolicy::None {
            return;
        }
        let (namespace, kind) = (self.namespace(document).to_owned(), spec.target.qualified_kind());
        if namespace != self.hub_namespace
            && let Some(destination) = spec.placement.as_ref().and_then(beyond_local)
        {
            let grant = self.grants.entry(namespace).or_default();
            grant.destinations.insert(destination.to_string());
            grant.kinds.insert(kind.clone());
        }
        if kind != "Secret" {
            self.generic_kinds.insert(kind);
        }
        let interval = spec.refresh_interval.map(|interval| interval.0);
        let is_frozen =
            spec.refresh_policy != RefreshPolicy::Periodic || interval.is_some_and(|length| length.is_zero());
        if is_frozen || spec.target.immutable || spec.sync_windows.is_some() {
            let change = "ESO may have left an older value in the target, and keyfleet starts from what the store \
                          has now; compare them with `keyfleet render --show-secrets`";
            self.changes.push(format!("{}: {change}", document.title()));
        }
        let fields = ignored_by_eso(spec).join(", ");
        if !fields.is_empty() {
            let change = format!("beside spec.target.manifest, keyfleet acts on what ESO ignores: {fields}");
            self.changes.push(format!("{}: {change}", document.title()));
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.changes.clone();
        for store @ (kind, _, name) in &self.left_out {
            for reader in self.readers.get(store).into_iter().flatten() {
                notes.push(format!("{reader} reads {}/{name}, which is left out", kind.to_lowercase()));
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

    fn namespace<'a>(&'a self, document: &'a Document) -> &'a str {
        document.namespace().or(self.default_namespace.as_deref()).unwrap_or("default")
    }

    fn identity(&self, kind: &str, beside: &Document, name: &str) -> Identity {
        let namespace = if kind == "ClusterSecretStore" { "" } else { self.namespace(beside) };
        (kind.to_owned(), namespace.to_owned(), name.to_owned())
    }
}

fn stores(spec: &ExternalSecretSpec) -> impl Iterator<Item = (StoreKind, &str)> {
    let single = spec.data.iter().map(|entry| &entry.source_ref);
    let sources = single.chain(spec.data_from.iter().map(|entry| &entry.source_ref));
    sources.filter_map(|source| spec.store_of(source.as_ref())).map(|store| (store.kind, store.name.as_str()))
}

/// The part of a placement that needs a grant, as the grant's `to`.
fn beyond_local(placement: &Placement) -> Option<Value> {
    let mut to = json!({});
    let clusters: Vec<_> = placement.clusters.iter().filter(|name| *name != LOCAL_CLUSTER).collect();
    if !clusters.is_empty() {
        to["clusters"] = json!(clusters);
    }
    if let Some(selector) = &placement.cluster_selector {
        to["clusterSelector"] = json!({"matchLabels": selector.match_labels});
        if !selector.match_expressions.is_empty() {
            to["clusterSelector"]["matchExpressions"] = json!(selector.match_expressions);
        }
    }
    (to != json!({})).then_some(to)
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
