//! What the hub says of itself: the parts that have stopped working, and what it stores for resources that are gone.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_proto::{
    MAX_LISTED,
    v1::{Notice, ResourceRef},
};

use super::{Fleet, Key, Scope};

#[derive(Default)]
pub struct Health {
    /// By the kind that is watched.
    stalls: BTreeMap<String, String>,
    crashed: BTreeSet<ResourceRef>,
    /// The resource of each record, by the name of its Secret.
    records: BTreeMap<String, ResourceRef>,
}

fn notice(reason: &str, subject: Option<&ResourceRef>, message: String) -> Notice {
    Notice { reason: reason.to_owned(), message, subject: subject.cloned() }
}

impl Fleet {
    /// `None` once the watch has listed again.
    pub fn set_stall(&mut self, kind: &str, message: Option<String>) {
        self.health.stalls.remove(kind);
        self.health.stalls.extend(message.map(|message| (kind.to_owned(), message)));
        self.changes += 1;
    }

    pub fn set_crashed(&mut self, key: &ResourceRef, has_crashed: bool) {
        self.health.crashed.remove(key);
        self.health.crashed.extend(has_crashed.then(|| key.clone()));
        self.changes += 1;
    }

    /// `None` for a record that is gone.
    pub fn set_record(&mut self, name: &str, resource: Option<ResourceRef>) {
        self.health.records.remove(name);
        self.health.records.extend(resource.map(|resource| (name.to_owned(), resource)));
    }

    pub(super) fn troubles(&self, scope: &Scope) -> Vec<Notice> {
        let stalls = self.health.stalls.values().map(|message| notice("WatchStalled", None, message.clone()));
        // Grants and clusters bear on every caller's resources.
        let crashed = self
            .health
            .crashed
            .iter()
            .filter(|key| scope.includes(key) || (key.namespace.is_empty() && scope.sees_clusters));
        let crashes =
            crashed.map(|key| notice("WorkerFailed", Some(key), format!("the worker of {key} has crashed")));
        stalls.chain(crashes).take(MAX_LISTED).collect()
    }

    /// The deleted resources whose tombstone waits for a cluster that is away, each with one such cluster.
    pub fn pending_deletions(&self) -> impl Iterator<Item = (&Key, &str)> {
        let is_away = |name: &&str| self.clusters.get(*name).is_some_and(|cluster| cluster.session.is_none());
        let unheard = self.unheard_clusters().take_while(|_| !self.removals.entombed.is_empty());
        let unheard = Vec::from_iter(unheard.map(|name| &**name).filter(is_away));
        self.removals.entombed.iter().filter_map(move |key| {
            let resource = self.resources.get(key).filter(|resource| resource.record.is_none())?;
            let tombstone = &resource.tombstone.as_ref()?.tombstone;
            let holding = resource.targets.keys().map(|name| &**name).filter(is_away);
            Some((key, holding.chain(unheard.iter().copied()).find(|name| tombstone.covers(name))?))
        })
    }

    /// The records that have neither a resource nor a tombstone. The hub never erases these, as their objects may have
    /// been left behind on purpose, or a restore may be about to bring the resource back.
    pub fn kept_records(&self) -> impl Iterator<Item = (&String, &ResourceRef)> {
        let is_gone =
            |key| self.resources.get(key).is_none_or(|it| it.record.is_none() && it.tombstone.is_none());
        self.health.records.iter().filter(move |(_, key)| is_gone(*key))
    }

    /// The first few, and how many there are.
    pub(super) fn leftovers(&self, scope: &Scope) -> (Vec<Notice>, u32) {
        let deletions = Vec::from_iter(self.pending_deletions().filter(|(key, _)| scope.includes(key)));
        let records = Vec::from_iter(self.kept_records().filter(|(_, key)| scope.includes(key)));
        let of_deletions = deletions.iter().map(|(key, cluster)| {
            let cluster = if scope.sees_clusters { cluster } else { "NAME" };
            let message = format!(
                "{key} is deleted, and a cluster has yet to confirm that; if it is gone for good, run `keyfleet cluster remove {cluster}`"
            );
            notice("DeletionPending", Some(key), message)
        });
        let of_records = records.iter().map(|(name, key)| {
            let message = format!(
                "{key} is gone, and Secret {name} of the hub's namespace keeps its values; delete that unless the resource is to come back"
            );
            notice("RecordsKept", Some(key), message)
        });
        let count = (deletions.len() + records.len()).try_into().unwrap_or(u32::MAX);
        (of_deletions.chain(of_records).take(MAX_LISTED).collect(), count)
    }
}
