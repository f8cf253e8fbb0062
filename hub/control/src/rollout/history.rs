//! What is stored of a resource with `rollout`, and what counts as a new revision.

use std::collections::{BTreeMap, BTreeSet};

use keyfleet_api::{
    records::{Record, ResourceRecord},
    rollout::Rollout,
};
use keyfleet_fleet::{DeliveryPolicy, Progress, Similarity};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::undone::{Undone, Values};
use crate::{
    records::storage::HISTORY_LABEL,
    resolve::{cache::RenderCache, revision::Revision, sources::Sources},
};

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub progress: Progress,
    revisions: BTreeMap<u32, Revision>,
    #[serde(default)]
    undone: Undone,
    /// The waves that an edit has removed from the spec, which hold until that edit has passed them.
    #[serde(default)]
    pub removed_waves: Option<Rollout>,
}

impl Record for History {
    const LABEL: &str = HISTORY_LABEL;
    const VERSION: u32 = 2;

    /// Format 2 only adds fields, whose defaults say what format 1 meant.
    fn migrate(from: u32, document: Value) -> Option<Value> {
        (from == 1).then_some(document)
    }
}

impl ResourceRecord for History {}

fn values(revision: &Revision, Sources { hub, key, .. }: &Sources<'_>) -> Values {
    Values::of(revision.inputs(), |bytes| format!("{:.16}", hub.hash("undone", key, &[bytes])))
}

impl History {
    pub fn new(revision: Revision, progress: Progress) -> Self {
        let revisions = [(progress.latest, revision)].into();
        Self { revisions, progress, undone: Undone::default(), removed_waves: None }
    }

    /// The waves that hold although the spec has none. `None` once they have nothing left to hold back.
    pub fn remaining_waves(&self) -> Option<Rollout> {
        match &self.removed_waves {
            Some(waves) => Some(waves.clone()).filter(|_| !self.progress.is_finished()),
            None => self
                .progress
                .waves()
                .cloned()
                .or_else(|| self.revisions.get(&self.progress.latest)?.rollout()),
        }
    }

    /// For a resource that takes this history over from the one of that name.
    pub fn keep_name(&mut self, name: &str) {
        for revision in self.revisions.values_mut() {
            revision.former_name.get_or_insert_with(|| name.to_owned());
        }
    }

    pub fn is_whole(&self) -> bool {
        self.progress.kept().iter().all(|number| self.revisions.contains_key(number))
    }

    pub fn take_safeguards(&mut self, spec: &Value, policy: &DeliveryPolicy) {
        self.revisions.values_mut().for_each(|revision| revision.take_safeguards(spec, policy));
    }

    /// A revision is new only if it would change a cluster. Other edits are taken into the one that is there.
    pub async fn take(
        &mut self,
        (mut revision, cache): (Revision, RenderCache),
        rollout: &Rollout,
        caches: &mut BTreeMap<u32, RenderCache>,
        sources: &Sources<'_>,
    ) {
        let Progress { latest, stable, before_deferred, .. } = self.progress;
        let goal = self.progress.goal();
        let is_partial = cache.has_failures();
        let as_read = is_partial.then(|| revision.clone());
        if let Some(known) = self.revisions.get(&latest).filter(|_| is_partial) {
            revision.complete_from(known);
        }
        if self.revisions.get(&latest) == Some(&revision) {
            return;
        }
        let mut known = BTreeMap::new();
        for number in BTreeSet::from_iter([latest, stable, goal].into_iter().chain(before_deferred)) {
            let mut stored = self.revisions.get(&number).cloned().unwrap_or_default();
            stored.date_like(&revision);
            let rendered = stored.render(sources, caches.entry(number).or_default()).await;
            caches.insert(number, rendered.clone());
            known.insert(number, rendered);
        }
        let is_same_as =
            |number: &u32| known.get(number).is_some_and(|it| cache.changes_nothing_of(it, sources));
        let has_data_of = |number| known.get(&number).is_some_and(|it| cache.changes_no_data_of(it, sources));
        let has_terms_of = |number| known.get(&number).is_some_and(|it| cache.policy == it.policy);

        if is_same_as(&latest) {
            // What it would change where it fails, or once it has clusters again, shows only later.
            if is_partial || cache.is_empty() {
                return;
            }
        } else {
            // A record of format 1 did not remember this at the undo.
            if self.progress.is_undone() && self.undone == Undone::default() {
                self.remember_undone([before_deferred.unwrap_or(latest)].into(), sources);
            }
            let mut earlier = [stable, goal].into_iter().chain(before_deferred).filter(|_| !is_partial);
            if let Some(number) = earlier.find(is_same_as) {
                self.progress.return_to(number);
                if cache.is_empty() {
                    return;
                }
            } else {
                let similarity = Similarity {
                    to_latest: has_data_of(latest),
                    to_stable: has_terms_of(stable) && has_data_of(stable),
                };
                let is_like_latest = similarity.to_latest && !similarity.to_stable && has_terms_of(latest);
                let new = values(as_read.as_ref().unwrap_or(&revision), sources);
                if is_like_latest && (self.progress.is_undone() || self.progress.is_deferred()) {
                    self.progress.defer(true);
                } else if self.goes_back(&new, sources) {
                    self.progress
                        .defer(self.revisions.get(&latest).is_some_and(|it| !it.has_spec_of(&revision)));
                } else if self.progress.must_finish() && has_terms_of(goal) {
                    // A corrected placement does not wait, or else the wrong one would reach every wave.
                    self.progress.queue();
                } else {
                    self.progress.begin(rollout, similarity);
                }
            }
        }
        self.revisions.insert(self.progress.latest, revision);
        caches.insert(self.progress.latest, cache);
    }

    /// Whether these values were undone. During an undo, those of an older revision count too: a new hub has no
    /// earlier read by which to tell that a store's replica lags.
    fn goes_back(&self, new: &Values, sources: &Sources<'_>) -> bool {
        let present = self.values_of(self.progress.goal(), sources);
        let mut older =
            self.revisions.range(..self.progress.stable).map(|(_, revision)| values(revision, sources));
        self.undone.return_in(new, &present)
            || (self.progress.is_undone() && *new != present && older.any(|older| older == *new))
    }

    /// Takes the progress after a wave or a command.
    pub fn step(&mut self, progress: Progress, sources: &Sources<'_>) {
        let before = std::mem::replace(&mut self.progress, progress);
        let (goal, latest) = (self.progress.goal(), self.progress.latest);
        if goal != before.goal() && self.progress.is_undone() {
            self.remember_undone(before.delivered().into_iter().chain([latest]).collect(), sources);
        } else if goal != before.goal() {
            self.undone.forget(&self.values_of(goal, sources), &self.values_of(before.goal(), sources));
        }
    }

    fn remember_undone(&mut self, numbers: BTreeSet<u32>, sources: &Sources<'_>) {
        let restored = self.values_of(self.progress.stable, sources);
        for number in numbers {
            self.undone.remember(self.values_of(number, sources), &restored);
        }
    }

    fn values_of(&self, number: u32, sources: &Sources<'_>) -> Values {
        self.revisions.get(&number).map(|revision| values(revision, sources)).unwrap_or_default()
    }

    /// Drops the revisions that nothing needs, and renders those that clusters have. `earlier` spares renders.
    pub async fn render(
        &mut self,
        earlier: &BTreeMap<u32, RenderCache>,
        sources: &Sources<'_>,
    ) -> BTreeMap<u32, RenderCache> {
        self.revisions.retain(|number, _| self.progress.needs(*number));
        let (delivered, none) = (self.progress.delivered(), RenderCache::default());
        let mut caches = BTreeMap::new();
        for (number, revision) in &mut self.revisions {
            if delivered.contains(number) {
                caches.insert(*number, revision.render(sources, earlier.get(number).unwrap_or(&none)).await);
            }
        }
        caches
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{ByteString, api::core::v1::Secret};
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_whole_and_is_written_as_format_2() {
        let wave =
            json!({"name": "a", "clusters": ["a"], "clusterSelector": null, "soak": "5s", "maxFailures": 1});
        let traits = json!({"secret_type": "Opaque", "labels": {}, "annotations": {}});
        let revision = json!({
            "spec": {}, "labels": {"a": "b"}, "annotations": {}, "templates": [[["ConfigMap", "t"], {"k": "dg=="}]],
            "given": {"generated": [{"k": "dg=="}], "secrets": [{"name": "s", "traits": traits, "data": {}}]},
            "replies": {"a": {"reference": "b", "found": {"value": "/w=="}, "origins": [["Secret", "n", "s"]]}},
            "clock": "2027-01-01T00:00:00Z", "issueDates": {"d": "2026-01-01T00:00:00Z"},
            "present": ["p"], "absent": [], "origins": [], "givesUpOrigin": false,
        });
        let progress = json!({
            "latest": 3, "stable": 2, "previous": 1, "previousData": 1, "isCosmetic": false, "beforeHeldEdit": null,
            "issued": 3,
            "layers": [{"revision": 3, "rollout": {"waves": [wave]}, "started": 1}],
            "soakingSince": "2027-01-01T00:00:00Z", "halt": {"wave": "a", "cause": "why"}, "excused": 0,
            "paused": false, "request": "pause", "refusal": "",
        });
        let mut document = json!({"version": 1, "progress": progress, "revisions": {"1": revision, "2": revision, "3": revision}});
        let empty = History::new(Revision::default(), Progress::new("")).to_secret("Bundle/a/b");
        let data = [("record.json".to_owned(), ByteString(document.to_string().into()))].into();
        let history = History::from_secret(&Secret { data: Some(data), ..empty }, "Bundle/a/b").unwrap();
        assert!(history.is_whole());
        assert_eq!(["a", "b"].map(|name| history.progress.revision_of(name, &BTreeMap::new())), [3, 2]);
        let written = &history.to_secret("Bundle/a/b").data.unwrap()["record.json"];
        let added = json!({"holdsValue": false, "earlierRequests": [], "superseded": 0, "isLost": false, "blockage": null, "beforeEditedWaves": null});
        document["progress"].as_object_mut().unwrap().extend(added.as_object().unwrap().clone());
        (document["version"], document["undone"], document["removedWaves"]) =
            (json!(2), json!([]), json!(null));
        assert_eq!(serde_json::from_slice::<Value>(&written.0).unwrap(), document);
        assert!(History::from_secret(&history.to_secret("Bundle/a/b"), "Bundle/a/b").unwrap() == history);
    }
}
