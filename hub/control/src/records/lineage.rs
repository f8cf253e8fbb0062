//! Tells agents which versions of a resource's records its objects are made from.
//!
//! A hub that starts after a restore can't see that its records are old. An agent can, from the marks on its objects.

use jiff::Timestamp;
use keyfleet_api::records::{Generated, Pins, ResourceRecord, object_name};
use keyfleet_fleet::Publication;
use keyfleet_proto::v1::{Lineage, ResourceRef, lineage::Span};

use super::storage::{HISTORY_LABEL, Records};

/// When `keyfleet rotate` made this value of the rotate annotation, as a version of a record.
pub fn asked_at(rotation: &str) -> Option<i64> {
    let (time, _random) = rotation.rsplit_once('-')?;
    Some(time.parse::<Timestamp>().ok()?.as_millisecond())
}

impl Records {
    /// `rotation` is the resource's rotate annotation.
    pub fn add_lineages(&self, key: &ResourceRef, rotation: Option<&String>, publication: &mut Publication) {
        let asked = rotation.and_then(|rotation| asked_at(rotation)).unwrap_or_default();
        // A resource that pins only its clock must go on following its stores.
        let pins = self.lineage(key, asked, |pins: &Pins| !pins.values.is_empty());
        let values = Vec::from_iter(self.lineage(key, asked, |_: &Generated| true).into_iter().chain(pins));
        let rollout = publication.rollout_state.as_ref().and_then(|_| self.history_lineage(key));
        if values.is_empty() && rollout.is_none() {
            return;
        }
        let add = |publication: &mut Publication, only_marks| {
            let rollout = rollout.clone().map(|lineage| Lineage { only_marks, ..lineage });
            let outputs = publication.renders.iter_mut().filter_map(|it| it.outcome.as_mut().ok());
            for object in outputs.flat_map(|output| &mut output.objects) {
                object.lineages = values.iter().cloned().chain(rollout.clone()).collect();
            }
        };
        // What the sources give now, or what an undo asks for, takes no cluster back. A stored revision can.
        let is_current = publication
            .rollout_state
            .as_ref()
            .is_none_or(|it| it.failure.is_none() || it.progress.is_undone());
        add(publication, is_current);
        let earlier =
            publication.rollout_state.iter_mut().flat_map(|rollout_state| rollout_state.earlier.values_mut());
        earlier.for_each(|earlier| add(earlier, false));
    }

    fn lineage<R: ResourceRecord>(
        &self,
        key: &ResourceRef,
        asked: i64,
        counts: fn(&R) -> bool,
    ) -> Option<Lineage> {
        let copy = self.copies.get(&R::secret_name(&key.to_string()))?;
        R::from_secret(&copy.secret, &key.to_string()).ok().filter(counts)?;
        Some(to_lineage(R::LABEL, &copy.stamp.spans, copy.stamp.replaces_before.max(asked)))
    }

    fn history_lineage(&self, key: &ResourceRef) -> Option<Lineage> {
        let copy = self.copies.get(&object_name(HISTORY_LABEL, &key.to_string()))?;
        Some(to_lineage(HISTORY_LABEL, &copy.stamp.spans, copy.stamp.replaces_before))
    }
}

fn to_lineage(record: &str, spans: &[(i64, i64)], replaces_before: i64) -> Lineage {
    let spans = spans.iter().map(|&(first, last)| Span { first, last }).collect();
    Lineage { record: record.to_owned(), spans, replaces_before, only_marks: false }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_command_line_says_when_it_asked() {
        assert_eq!(super::asked_at("1970-01-01T00:00:02Z-00000000000000ff"), Some(2000));
        assert_eq!(["2", "2027-01-01", "a-b"].map(super::asked_at), [None; 3]);
    }
}
