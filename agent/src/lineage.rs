//! Tells whether an object was written from records that the hub no longer has, as after a restore of its cluster.

use keyfleet_proto::v1::Lineage;

/// What an object is marked with when it is written, such as `generated=1798761600000`.
pub fn mark(lineages: &[Lineage]) -> Option<String> {
    let present = |lineage: &Lineage| Some(format!("{}={}", lineage.record, lineage.spans.last()?.last));
    Some(Vec::from_iter(lineages.iter().filter_map(present)).join(" ")).filter(|mark| !mark.is_empty())
}

/// The first record of which `mark` has a version that the hub neither knows nor was asked to replace.
pub fn unknown_record<'a>(lineages: &'a [Lineage], mark: &str) -> Option<&'a str> {
    let is_unknown = |lineage: &&Lineage| {
        let version = mark.split(' ').find_map(|part| part.strip_prefix(&*lineage.record)?.strip_prefix('='));
        version.and_then(|version| version.parse::<i64>().ok()).is_some_and(|version| {
            version >= lineage.replaces_before
                && !lineage.spans.iter().any(|span| (span.first..=span.last).contains(&version))
        })
    };
    lineages.iter().filter(|lineage| !lineage.only_marks).find(is_unknown).map(|lineage| &*lineage.record)
}
