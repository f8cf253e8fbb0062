//! What each document of the input becomes.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    Invalid, LOCAL_CLUSTER,
    external_secret::{CreationPolicy, ExternalSecretSpec},
    parse_spec,
};
use serde_json::{Value, json};

use super::{
    cluster_external_secret, cluster_generator,
    inventory::{Identity, Inventory, identity},
    reflector,
};
use crate::{eso, input::Document};

/// Leaves room for a suffix.
const MAX_STEM: usize = 240;

pub struct Conversion<'a> {
    pub inventory: &'a Inventory<'a>,
    /// The clusters of the command line, as a placement.
    clusters: Option<Value>,
    /// The resources that were named here, each with what it stands for.
    named: BTreeMap<Identity, String>,
    /// The ClusterExternalSecrets that became placements.
    placed: BTreeSet<String>,
}

#[derive(Default)]
pub struct Converted {
    pub objects: Vec<Value>,
    /// Copies of the ClusterGenerators that the objects use.
    pub generators: Vec<Value>,
    pub notes: Vec<String>,
}

impl Converted {
    pub fn note(note: impl Into<String>) -> Self {
        Self { notes: vec![note.into()], ..Self::default() }
    }
}

impl<'a> Conversion<'a> {
    pub fn new(inventory: &'a Inventory<'a>, clusters: Option<Value>) -> Self {
        Self { inventory, clusters, named: BTreeMap::new(), placed: BTreeSet::new() }
    }

    pub fn convert(&mut self, document: &Document) -> Result<Converted, Vec<Invalid>> {
        if !eso::owns(document) {
            return reflector::convert(self, document).map_err(|fault| vec![fault]);
        }
        match (document.kind(), cluster_external_secret::maker(document)) {
            ("ClusterGenerator", _) => cluster_generator::convert(document),
            ("ClusterExternalSecret", _) => {
                let converted = cluster_external_secret::convert(self, document)?;
                self.placed.insert(document.name().to_owned());
                Ok(converted)
            }
            (_, Some(maker)) if self.placed.contains(maker) => Ok(Converted::default()),
            (_, Some(maker)) => {
                let mut converted = self.counterpart(document)?;
                converted.notes.push(format!(
                    "converted on its own, as clusterexternalsecret/{maker}, which made it, is not converted"
                ));
                Ok(converted)
            }
            (_, None) => self.counterpart(document),
        }
    }

    /// For a kind that keyfleet has too.
    pub fn counterpart(&mut self, document: &Document) -> Result<Converted, Vec<Invalid>> {
        let mut document = document.clone();
        let namespaced = eso::Kind::named(document.kind()).is_some_and(|kind| kind.namespaced);
        let namespace = document.namespace().or(self.inventory.given_namespace).filter(|_| namespaced);
        let namespace = namespace.map(str::to_owned);
        let mut generators = cluster_generator::localize(self, &mut document)?;
        let (mut object, mut notes) = (eso::convert(&document)?, Vec::new());
        if let Some(namespace) = namespace {
            for object in generators.iter_mut().chain([&mut object]) {
                object["metadata"]["namespace"] = json!(namespace);
            }
        }
        if document.kind() == "ExternalSecret" {
            take_over(&mut object["spec"], self.clusters.as_ref()).map_err(|fault| vec![fault])?;
        }
        if !object["spec"]["selector"]["secret"].is_null() && self.leaves_local() {
            notes.push("its source Secret must now be in the management cluster".to_owned());
        }
        let provider = &object["spec"]["provider"];
        let has_inline_values = !provider["fake"].is_null() || !provider["webhook"]["headers"].is_null();
        if has_inline_values && self.inventory.is_live {
            notes.push("its spec may hold a secret itself; read it before you put it in Git".to_owned());
        }
        Ok(Converted { objects: vec![object], generators, notes })
    }

    /// The clusters of the command line, or else `local`, with these fields about namespaces.
    pub fn placement(&self, mut namespaces: Value) -> Value {
        let local = json!({"clusters": [LOCAL_CLUSTER]});
        for (field, value) in self.clusters.as_ref().unwrap_or(&local).as_object().into_iter().flatten() {
            namespaces[field] = value.clone();
        }
        namespaces
    }

    pub fn leaves_local(&self) -> bool {
        self.placement(json!({})) != json!({"clusters": [LOCAL_CLUSTER]})
    }

    /// A name for a new resource, with a number if another has the wanted one. One `purpose` gets one name.
    pub fn name(&mut self, kind: &str, namespace: &str, wanted: &str, purpose: &str) -> String {
        let stem = String::from_iter(wanted.chars().take(MAX_STEM));
        let stem = stem.trim_end_matches(['-', '.']);
        let (mut name, mut number) = (stem.to_owned(), 1);
        loop {
            // What a ClusterExternalSecret made gives way to it, unless it is another's.
            let rival = self.inventory.get(kind, namespace, &name);
            if rival.is_none_or(|rival| cluster_external_secret::maker(rival) == Some(wanted))
                && self.named.entry(identity(kind, namespace, &name)).or_insert_with(|| purpose.to_owned())
                    == purpose
            {
                return name;
            }
            number += 1;
            name = format!("{stem}-{number}");
        }
    }
}

/// Lets the resource take over the target that ESO made, wherever it is placed.
fn take_over(spec: &mut Value, placement: Option<&Value>) -> Result<(), Invalid> {
    let target = parse_spec::<ExternalSecretSpec>(spec)?.target;
    // serde also reads a list as a struct, which can't be indexed by name.
    if !spec.is_object() || spec["target"].is_array() {
        return Err(Invalid::new(if spec.is_object() { "spec.target" } else { "spec" }, "must be a map"));
    }
    if matches!(target.creation_policy, CreationPolicy::Owner | CreationPolicy::Orphan) {
        spec["target"]["adopt"] = json!(true);
    }
    // ESO never writes such a Secret again, where keyfleet would replace it when its source changes.
    if target.immutable && target.manifest.is_none() {
        spec["refreshPolicy"] = json!("CreatedOnce");
    }
    if let Some(placement) = placement {
        spec["placement"] = placement.clone();
    }
    parse_spec::<ExternalSecretSpec>(spec).map(drop)
}
