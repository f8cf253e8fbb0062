//! The data that the workloads of each object are known to have, kept in a ConfigMap of the agent.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::Wish;
use crate::cluster::{Refusal, in_time};

const KEY: &str = "restarts";
/// Of a keyed hash, and enough to tell two of them apart.
const REVISION_CHARS: usize = 16;

pub struct Ledger {
    config_maps: Api<ConfigMap>,
    name: String,
    /// `None` until it has been read.
    entries: Option<Entries>,
    is_dirty: bool,
}

#[derive(Debug, Default, PartialEq)]
struct Entries(BTreeMap<ResourceRef, BTreeMap<ObjectRef, Entry>>);

#[derive(Debug, PartialEq)]
struct Entry {
    data_revision: String,
    /// Or else it is the data of the first delivery.
    is_rolled: bool,
}

fn data_revision(wish: &Wish) -> String {
    wish.restart.data_revision.chars().take(REVISION_CHARS).collect()
}

impl Entries {
    /// A line names a resource, and each that follows it one of its objects. Others are skipped.
    fn parse(text: &str) -> Self {
        let (mut entries, mut owner) = (Self::default(), None);
        for line in text.lines() {
            match *Vec::from_iter(line.split(' ')) {
                [resource] => owner = ResourceRef::parse(resource),
                [kind, namespace, name, data_revision, how] if let Some(owner) = &owner => {
                    let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
                    let [group, kind, namespace, name, data_revision] =
                        [group, kind, namespace, name, data_revision].map(str::to_owned);
                    let entry = Entry { data_revision, is_rolled: how == "rolled" };
                    entries
                        .0
                        .entry(owner.clone())
                        .or_default()
                        .insert(ObjectRef { group, kind, namespace, name }, entry);
                }
                _ => {}
            }
        }
        entries
    }

    fn to_text(&self) -> String {
        let mut text = String::new();
        for (owner, objects) in &self.0 {
            text += &format!("{owner}\n");
            for (ObjectRef { group, kind, namespace, name }, Entry { data_revision, is_rolled }) in objects {
                let (dot, how) =
                    (if group.is_empty() { "" } else { "." }, if *is_rolled { "rolled" } else { "first" });
                text += &format!("{kind}{dot}{group} {namespace} {name} {data_revision} {how}\n");
            }
        }
        text
    }
}

impl Ledger {
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        Self {
            config_maps: Api::namespaced(client, namespace),
            name: name.to_owned(),
            entries: None,
            is_dirty: false,
        }
    }

    pub async fn load(&mut self) -> Result<(), Refusal> {
        if self.entries.is_none() {
            let stored = in_time(self.config_maps.get_opt(&self.name)).await?;
            let text = stored.and_then(|stored| stored.data?.remove(KEY)).unwrap_or_default();
            self.entries = Some(Entries::parse(&text));
        }
        Ok(())
    }

    /// Writes only if something has changed.
    pub async fn store(&mut self) -> Result<(), Refusal> {
        if let Some(entries) = self.entries.as_ref().filter(|_| self.is_dirty) {
            let (metadata, data) = (json!({"name": self.name}), json!({KEY: entries.to_text()}));
            let content = Patch::Apply(
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
            );
            in_time(self.config_maps.patch(&self.name, &PatchParams::apply("keyfleet").force(), &content))
                .await?;
            self.is_dirty = false;
        }
        Ok(())
    }

    fn entry(&self, wish: &Wish) -> Option<&Entry> {
        self.entries.as_ref()?.0.get(&wish.owner)?.get(&wish.at)
    }

    fn set(&mut self, wish: &Wish, entry: Entry) {
        if let Some(entries) = &mut self.entries {
            entries.0.entry(wish.owner.clone()).or_default().insert(wish.at.clone(), entry);
            self.is_dirty = true;
        }
    }

    pub fn is_due(&self, wish: &Wish) -> bool {
        self.entry(wish).map_or(wish.has_replaced_data, |entry| entry.data_revision != data_revision(wish))
    }

    pub fn has_rolled(&self, wish: &Wish) -> bool {
        self.entry(wish).is_some_and(|entry| entry.is_rolled)
    }

    /// Makes an entry for an object that has none.
    pub fn enter(&mut self, wish: &Wish) {
        if self.entry(wish).is_none() {
            let data_revision =
                if wish.has_replaced_data { "unknown".to_owned() } else { data_revision(wish) };
            self.set(wish, Entry { data_revision, is_rolled: false });
        }
    }

    pub fn note_rolled(&mut self, wish: &Wish) {
        self.set(wish, Entry { data_revision: data_revision(wish), is_rolled: true });
    }

    pub fn prune(&mut self, is_needed: impl Fn(&ResourceRef, &ObjectRef) -> bool) {
        let Some(Entries(entries)) = &mut self.entries else { return };
        entries.retain(|owner, objects| {
            self.is_dirty |= objects.extract_if(.., |at, _| !is_needed(owner, at)).count() > 0;
            !objects.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
        let text = "Bundle/apps/all\nSecret web db 0123456789abcdef rolled\nWidget.test.example web w unknown first\n";
        let entries = Entries::parse(text);
        let objects = &entries.0[&ResourceRef::new("Bundle", "apps", "all")];
        assert_eq!(
            Vec::from_iter(objects.iter().map(|(at, it)| (&*at.group, it.is_rolled))),
            [("", true), ("test.example", false)]
        );
        assert_eq!(entries.to_text(), text);
        assert_eq!(Entries::parse(&format!("what is this\n{}", text.replace('\n', "\r\n"))), entries);
    }
}
