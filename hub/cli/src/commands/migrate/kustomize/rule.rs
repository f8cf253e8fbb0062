//! The places where a kustomization selects resources by their type.

use std::{collections::BTreeSet, path::PathBuf};

use keyfleet_api::{GROUP, store::pattern::Pattern};
use serde_json::{Value, json};

use crate::{
    commands::migrate::reflector,
    eso,
    input::{
        Document,
        kustomization::{self, Kustomization},
    },
};

/// The fields whose items are selectors or patches, or name a file of those.
const LISTS: [&str; 7] = [
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "replacements",
    "vars",
    "transformers",
    "configurations",
];
/// The keys under which a selector, or a list of them, stands at any depth.
const SELECTORS: [&str; 6] = ["target", "select", "reject", "source", "objref", "fieldSpecs"];
/// Transformers can name folders of transformers.
const MAX_DEPTH: usize = 8;

pub struct Rule {
    /// The file and field, such as `prod/kustomization.yaml: patches[0]`.
    pub place: String,
    /// Has some of `group`, `version`, `kind` and `name`, each a regular expression.
    selector: Value,
    edits_reflection: bool,
}

#[derive(Default)]
pub struct Rules {
    pub rules: Vec<Rule>,
    pub patch_files: BTreeSet<PathBuf>,
}

pub fn is_converted(document: &Document) -> bool {
    eso::owns(document) || reflector::is_annotated(document)
}

impl Rules {
    /// With those of its components.
    pub fn of(kustomization: &Kustomization) -> Self {
        let mut rules = Self::default();
        rules.add_all(kustomization, &mut BTreeSet::new());
        rules
    }

    fn add_all(&mut self, from: &Kustomization, seen: &mut BTreeSet<PathBuf>) {
        for field in LISTS {
            for (index, item) in from.list(field).iter().enumerate() {
                let place = format!("{}: {field}[{index}]", from.title);
                self.add(from, &place, item, field.starts_with("patches"), 0);
            }
        }
        for folder in from.list("components").iter().filter_map(|path| from.resolve(path)) {
            if let Some(component) = Kustomization::in_folder(&folder).filter(|_| seen.insert(folder.clone()))
            {
                self.add_all(&component, seen);
            }
        }
    }

    /// A string is a path or inline YAML, and an object may hold either.
    fn add(&mut self, from: &Kustomization, place: &str, item: &Value, is_patch: bool, depth: usize) {
        if depth > MAX_DEPTH {
            return;
        }
        let is_patch = is_patch || item["kind"].as_str().is_some_and(|kind| kind.starts_with("Patch"));
        let mut parts = vec![&item["path"], &item["patch"], &item["patches"]];
        parts.extend(item["paths"].as_array().into_iter().flatten().chain(item.is_string().then_some(item)));
        parts.extend(item["replacements"].as_array().into_iter().flatten().map(|it| &it["path"]));
        let mut contents = Vec::new();
        for part in parts {
            let path = from.resolve(part);
            if let Some(inner) = path.as_deref().and_then(Kustomization::in_folder) {
                inner.resources().for_each(|resource| self.add(&inner, place, resource, is_patch, depth + 1));
            }
            let text = path.as_deref().map_or_else(|| part.as_str().map(str::to_owned), kustomization::text);
            contents.extend(kustomization::values(&text.unwrap_or_default()));
            self.patch_files.extend(path.filter(|_| is_patch));
        }
        contents.retain(|content| !content.is_string());

        let mut selectors = Vec::new();
        gather_selectors(item, &mut selectors);
        if !is_patch {
            contents.iter().for_each(|content| self.add(from, place, content, false, depth + 1));
        } else if selectors.is_empty() {
            selectors.extend(contents.iter().cloned());
        }
        // A JSON pointer writes the prefix's slash in another way.
        let edits_reflection = json!(contents).to_string().contains(reflector::PREFIX.trim_end_matches('/'));
        let rule =
            |selector| Rule { place: place.to_owned(), selector: normalized(&selector), edits_reflection };
        self.rules.extend(selectors.into_iter().map(rule));
    }
}

fn gather_selectors(value: &Value, selectors: &mut Vec<Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather_selectors(item, selectors)),
        Value::Object(members) => {
            // A transformer's configuration lists fields, each with the type that has it.
            if members.contains_key("path") && members.contains_key("group") {
                selectors.push(value.clone());
            }
            for (key, member) in members {
                match member {
                    Value::Object(_) if SELECTORS.contains(&key.as_str()) => selectors.push(member.clone()),
                    Value::Array(items) if SELECTORS.contains(&key.as_str()) => {
                        selectors.extend(items.clone())
                    }
                    _ => gather_selectors(member, selectors),
                }
            }
        }
        _ => {}
    }
}

/// A patch without a target selects by its own `apiVersion`, `kind` and name.
fn normalized(selector: &Value) -> Value {
    let name = selector.get("name").unwrap_or(&selector["metadata"]["name"]);
    let (group, version) =
        match selector["apiVersion"].as_str().map(|it| it.split_once('/').unwrap_or(("", it))) {
            Some((group, version)) => (json!(group), json!(version)),
            None => (selector["group"].clone(), selector["version"].clone()),
        };
    json!({"group": group, "version": version, "kind": selector["kind"], "name": name})
}

impl Rule {
    /// Why the conversion of this resource would break the rule, if it would.
    pub fn loses(&self, document: &Document) -> Option<String> {
        let version = document.api_version().rsplit('/').next().unwrap_or_default();
        // A layer in between may have put a prefix or suffix on the name. Namespaces and labels change more freely.
        let has_name = self.accepts("name", document.name())
            || self.selector["name"].as_str().is_some_and(|name| name.contains(document.name()));
        if !has_name || !self.accepts_type(document.group(), version, document.kind()) {
            return None;
        }
        let advice = "or convert the output of `kustomize build` for each overlay";
        if !eso::owns(document) {
            return self.edits_reflection.then(|| {
                format!("changes reflector's annotations, which the PushSecret would not follow; remove it, {advice}")
            });
        }
        let kind = match document.kind() {
            "ClusterExternalSecret" | "ClusterGenerator" => {
                let cause =
                    format!("applies to it, but not to the other kind that it becomes; remove it, {advice}");
                return self.names_a_type().then_some(cause);
            }
            kind => kind,
        };
        (!self.accepts_type(GROUP, "v1", kind)).then(|| {
            format!(
                "applies to it, and would not once it is converted; make it select {GROUP}/v1 first, {advice}"
            )
        })
    }

    fn names_a_type(&self) -> bool {
        ["group", "version", "kind"].iter().any(|field| !self.accepts(field, ""))
    }

    fn accepts_type(&self, group: &str, version: &str, kind: &str) -> bool {
        self.accepts("group", group) && self.accepts("version", version) && self.accepts("kind", kind)
    }

    fn accepts(&self, field: &str, text: &str) -> bool {
        let pattern = self.selector[field].as_str().filter(|pattern| !pattern.is_empty());
        pattern.is_none_or(|pattern| Pattern::new(&format!("^(?:{pattern})$")).matches(text))
    }
}
