//! One object of the output, and the objects that it refers to by name.

use keyfleet_api::{Spec, records::Carried, value::SecretData};
use serde_json::{Value, json};

use super::inventory::{Identity, identity};

#[derive(Clone)]
pub struct Item {
    pub object: Value,
    /// Also if the object names none. Empty for a ClusterSecretStore.
    pub namespace: String,
    /// Of the document that it was made from.
    pub title: String,
    /// The position of its source.
    pub source: usize,
    pub live: LiveValues,
    /// On the hub it may read something else than it did, so it must not overwrite a target that differs.
    pub is_doubtful: bool,
}

/// What a resource's targets hold in the cluster that was read.
#[derive(Clone, Default)]
pub struct LiveValues {
    /// `None` if they could not be read.
    pub carried: Option<Carried>,
    /// Of each target that was read.
    pub data: Vec<SecretData>,
    /// The resources of keyfleet that deliver one of them already, as `Kind/namespace/name`.
    pub owners: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// Of the map that has the `name`.
    pub pointer: String,
    pub kind: String,
    /// `None` in a ClusterSecretStore that takes it from the namespace of each resource that uses the store.
    pub namespace: Option<String>,
    pub name: String,
}

impl Reference {
    pub fn identity(&self) -> Identity {
        identity(&self.kind, self.namespace.as_deref().unwrap_or_default(), &self.name)
    }

    /// Such as `spec.provider.vault.auth.tokenSecretRef`.
    pub fn field(&self) -> String {
        self.pointer.trim_start_matches('/').replace('/', ".")
    }

    /// Whether it names something that `migrate` does not convert, and that must be copied to the hub.
    pub fn is_core(&self) -> bool {
        ["Secret", "ConfigMap", "ServiceAccount"].contains(&self.kind.as_str())
    }
}

impl Item {
    pub fn new(object: Value, namespace: &str, title: String, source: usize) -> Self {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let (_, namespace, _) = identity(object["kind"].as_str().unwrap_or_default(), namespace, "");
        let live = LiveValues { carried: Some(Carried::default()), ..LiveValues::default() };
        Self { object, namespace, title, source, live, is_doubtful: false }
    }

    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn identity(&self) -> Identity {
        identity(self.kind(), &self.namespace, self.name())
    }

    /// As marks and records name a resource.
    pub fn subject(&self) -> String {
        format!("{}/{}/{}", self.kind(), self.namespace, self.name())
    }

    /// `None` for a store or a generator.
    pub fn spec(&self) -> Option<Spec> {
        Spec::parse(self.kind(), &self.object["spec"]).ok()
    }

    pub fn is_store(&self) -> bool {
        self.kind().ends_with("SecretStore")
    }

    pub fn annotate(&mut self, (key, value): (&str, &str)) {
        self.object["metadata"]["annotations"][key] = json!(value);
    }

    /// The target keeps its name.
    pub fn rename(&mut self, name: &str) {
        let has_target_name = self.object["spec"]["target"]["name"].as_str().is_some_and(|it| !it.is_empty());
        if self.kind() == "ExternalSecret" && name != self.name() && !has_target_name {
            self.object["spec"]["target"]["name"] = json!(self.name());
        }
        self.object["metadata"]["name"] = json!(name);
    }

    pub fn references(&self) -> Vec<Reference> {
        let mut found = Vec::new();
        self.collect("/spec".to_owned(), "spec", &self.object["spec"], &mut found);
        found
    }

    pub fn repoint(&mut self, reference: &Reference, name: &str) {
        if let Some(named) = self.object.pointer_mut(&reference.pointer) {
            named["name"] = json!(name);
        }
    }

    /// `field` is the last field of `pointer` that is no index.
    fn collect(&self, pointer: String, field: &str, value: &Value, found: &mut Vec<Reference>) {
        let text = |key: &str| value[key].as_str().filter(|text| !text.is_empty());
        // The keys of these maps are the author's.
        let is_free_text = ["annotations", "fake", "headers", "labelSelector", "labels", "placement", "tags"]
            .contains(&field)
            || pointer.ends_with("/template/data");
        if let (Some(name), Some(kind), false) = (text("name"), self.kind_at(field, value), is_free_text) {
            let namespace = match self.kind() {
                "ClusterSecretStore" => text("namespace"),
                _ => Some(self.namespace.as_str()),
            };
            let (kind, namespace) = (kind.to_owned(), namespace.map(str::to_owned));
            return found.push(Reference { pointer, kind, namespace, name: name.to_owned() });
        }
        match value {
            Value::Object(fields) if !is_free_text => fields
                .iter()
                .for_each(|(key, inner)| self.collect(format!("{pointer}/{key}"), key, inner, found)),
            Value::Array(items) => {
                let items = items.iter().enumerate();
                items.for_each(|(index, inner)| {
                    self.collect(format!("{pointer}/{index}"), field, inner, found)
                })
            }
            _ => {}
        }
    }

    /// The kind that a map with a `name` refers to in this field, if it is a reference.
    fn kind_at<'v>(&self, field: &str, value: &'v Value) -> Option<&'v str> {
        let written = |key: &str| value[key].as_str().filter(|text| !text.is_empty());
        match field {
            "secretStoreRef" | "secretStoreRefs" | "storeRef" if value["labelSelector"].is_null() => {
                written("kind").or(Some("SecretStore"))
            }
            "generatorRef" | "policySourceRef" => written("kind"),
            "caProvider" => written("type"),
            "configMap" | "credConfig" => Some("ConfigMap"),
            "serviceAccount" | "serviceAccountRef" => Some("ServiceAccount"),
            "secret" => Some("Secret"),
            // A webhook's `secrets` have a name of their own, beside the reference.
            _ => (self.is_store() && field != "secrets").then_some("Secret"),
        }
    }
}
