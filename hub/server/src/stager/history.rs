//! What is stored of a resource with `rollout`, and what counts as a new revision.

use std::collections::BTreeMap;

use keyfleet_api::{
    records::{Record, ResourceRecord, revisions},
    rollout::Rollout,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    fleet::{Likeness, Progress, Terms},
    resolve::{Rendition, Revision, Sources},
};

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct History {
    pub progress: Progress,
    revisions: BTreeMap<u32, Revision>,
}

impl Record for History {
    const LABEL: &str = revisions::LABEL;
    const VERSION: u32 = 1;
}

impl ResourceRecord for History {}

impl History {
    pub fn new(revision: Revision, request: &str) -> Self {
        let progress = Progress::new(request);
        Self { revisions: [(progress.latest, revision)].into(), progress }
    }

    pub fn is_whole(&self) -> bool {
        self.progress.kept().iter().all(|number| self.revisions.contains_key(number))
    }

    pub fn take_safeguards(&mut self, spec: &Value, terms: &Terms) {
        self.revisions.values_mut().for_each(|revision| revision.take_safeguards(spec, terms));
    }

    /// A revision is new only if it would change a cluster. Other edits are taken into the one that is there.
    pub async fn take(
        &mut self,
        (mut revision, rendition): (Revision, Rendition),
        rollout: &Rollout,
        renditions: &mut BTreeMap<u32, Rendition>,
        sources: &Sources<'_>,
    ) {
        let Progress { latest, stable, before_held_edit, .. } = self.progress;
        let is_partial = rendition.has_failures();
        if let Some(known) = self.revisions.get(&latest).filter(|_| is_partial) {
            revision.complete_from(known);
        }
        if self.revisions.get(&latest) == Some(&revision) {
            return;
        }
        let mut render = async |number| {
            let mut known = self.revisions.get(&number).cloned().unwrap_or_default();
            known.date_like(&revision);
            let rendition = known.render(sources, renditions.entry(number).or_default()).await;
            renditions.insert(number, rendition.clone());
            rendition
        };
        let (of_latest, of_stable) = (render(latest).await, render(stable).await);
        let of_undone = match before_held_edit {
            Some(number) => Some(render(number).await),
            None => None,
        };
        if rendition.changes_nothing_of(&of_latest, sources) {
            // What it would change where it fails shows only later.
            if is_partial {
                return;
            }
        } else if !is_partial && rendition.changes_nothing_of(&of_stable, sources) {
            self.progress.revert();
        } else if !is_partial
            && of_undone.is_some_and(|undone| rendition.changes_nothing_of(&undone, sources))
        {
            self.progress.drop_held_edit();
        } else {
            let to_latest = rendition.changes_no_data_of(&of_latest, sources);
            let to_stable =
                rendition.terms == of_stable.terms && rendition.changes_no_data_of(&of_stable, sources);
            let is_like_latest = to_latest && !to_stable && rendition.terms == of_latest.terms;
            if self.progress.is_undone() && (is_like_latest || self.has_undone_values(&revision)) {
                self.progress.hold_edit();
            } else {
                self.progress.begin(rollout, Likeness { to_latest, to_stable });
            }
        }
        self.revisions.insert(self.progress.latest, revision);
        renditions.insert(self.progress.latest, rendition);
    }

    /// An edit of the spec must not bring back a value that was undone.
    fn has_undone_values(&self, revision: &Revision) -> bool {
        let values = |number| self.revisions.get(&number).map(Revision::values).unwrap_or_default();
        let (own, undone, stable) =
            (revision.values(), values(self.progress.latest), values(self.progress.stable));
        let shared = || own.iter().filter(|(place, _)| undone.contains_key(*place));
        shared().all(|(place, value)| undone.get(place) == Some(value))
            && shared().any(|(place, value)| stable.get(place) != Some(value))
    }

    /// Drops the revisions that nothing needs, and renders those that clusters have. `earlier` spares renders.
    pub async fn render(
        &mut self,
        earlier: &BTreeMap<u32, Rendition>,
        sources: &Sources<'_>,
    ) -> BTreeMap<u32, Rendition> {
        self.revisions.retain(|number, _| self.progress.needs(*number));
        let (delivered, none) = (self.progress.delivered(), Rendition::default());
        let mut renditions = BTreeMap::new();
        for (number, revision) in &mut self.revisions {
            if delivered.contains(number) {
                renditions
                    .insert(*number, revision.render(sources, earlier.get(number).unwrap_or(&none)).await);
            }
        }
        renditions
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{ByteString, api::core::v1::Secret};
    use serde_json::json;

    use super::*;

    #[test]
    fn format_1_opens_and_is_written_back_unchanged() {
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
        let document = json!({"version": 1, "progress": progress, "revisions": {"1": revision, "2": revision, "3": revision}});
        let empty = History::new(Revision::default(), "").to_secret("Bundle/a/b");
        let data = [("record.json".to_owned(), ByteString(document.to_string().into()))].into();
        let history = History::from_secret(&Secret { data: Some(data), ..empty }, "Bundle/a/b").unwrap();
        assert!(history.is_whole());
        assert_eq!(["a", "b"].map(|name| history.progress.revision_of(name, &BTreeMap::new())), [3, 2]);
        let written = &history.to_secret("Bundle/a/b").data.unwrap()["record.json"];
        assert_eq!(serde_json::from_slice::<Value>(&written.0).unwrap(), document);
    }
}
