//! When a record was written, and which earlier versions of it that one descends from.
//!
//! A restore can bring back an old record, and what is written after that continues the old one. Comparing
//! stamps tells a hub, and an agent that has marked an object with a version, that it knows of a later one.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::document;

const MAX_SPANS: usize = 8;

/// A version is the time of a write in milliseconds. A record without a stamp has version 0.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stamp {
    /// The first and last version of each unbroken run of writes, oldest first. A version between two runs was
    /// lost in a restore.
    pub spans: Vec<(i64, i64)>,
    /// Someone has asked for values to be replaced, so the versions before this one no longer matter.
    pub replaces_before: i64,
}

impl Stamp {
    pub fn of(secret: &Secret) -> Self {
        #[derive(Deserialize)]
        struct Stamped {
            stamp: Stamp,
        }
        let stamped = serde_json::from_slice::<Stamped>(document(secret).unwrap_or_default());
        stamped.map_or(Self { spans: vec![(0, 0)], replaces_before: 0 }, |stamped| stamped.stamp)
    }

    pub fn version(&self) -> i64 {
        self.spans.last().map_or(0, |(_, last)| *last)
    }

    /// For a write over a record that someone else wrote, or over none. It is later even if the clock is behind.
    pub fn after(earlier: Option<Self>, now: Timestamp) -> Self {
        let mut stamp = earlier.unwrap_or(Self { spans: Vec::new(), replaces_before: 0 });
        let version = stamp.next_version(now);
        stamp.spans.push((version, version));
        if stamp.spans.len() > MAX_SPANS {
            let (first, _) = stamp.spans.remove(0);
            stamp.spans.iter_mut().take(1).for_each(|span| span.0 = first);
        }
        stamp
    }

    /// For a write over the writer's own, so that no version can lie between the two.
    pub fn continued(mut self, now: Timestamp) -> Self {
        let version = self.next_version(now);
        self.spans.last_mut().into_iter().for_each(|span| span.1 = version);
        self
    }

    pub fn replacing_before(mut self, version: i64) -> Self {
        self.replaces_before = self.replaces_before.max(version.min(self.version()));
        self.spans.retain(|(_, last)| *last >= self.replaces_before);
        self
    }

    fn next_version(&self, now: Timestamp) -> i64 {
        now.as_millisecond().max(self.version().saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Generated, ResourceRecord};

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    #[test]
    fn versions_rise_whatever_the_clock_says_and_leave_a_gap_between_writers() {
        let stamp = Stamp::after(None, at(10)).continued(at(20)).continued(at(5));
        let stamp = Stamp::after(Some(stamp), at(40));
        assert_eq!(stamp.spans, [(10, 21), (40, 40)]);
        assert_eq!(stamp.clone().replacing_before(99), Stamp { spans: vec![(40, 40)], replaces_before: 40 });
        let many = (5..30).fold(stamp, |stamp, write| Stamp::after(Some(stamp), at(write * 10)));
        assert_eq!((many.spans.len(), many.spans[0].0, many.version()), (MAX_SPANS, 10, 290));
    }

    #[test]
    fn a_stamp_is_stored_beside_the_content() {
        let (record, resource) = (Generated::default(), "Bundle/dns/zone");
        assert_eq!(Stamp::of(&record.to_secret(resource)).version(), 0);
        let secret = record.to_stamped_secret(resource, &Stamp::after(None, at(7)));
        let expected =
            r#"{"version":1,"stamp":{"spans":[[7,7]],"replacesBefore":0},"values":[],"rotations":[]}"#;
        assert_eq!(document(&secret), Some(expected.as_bytes()));
        assert_eq!(
            (Stamp::of(&secret).version(), Generated::from_secret(&secret, resource)),
            (7, Ok(record))
        );
    }
}
