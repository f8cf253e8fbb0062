//! What a set of namespaces holds.

use std::collections::BTreeMap;

use wildmatch::WildMatch;

use crate::v1::NamespaceSet;

impl NamespaceSet {
    /// Whether a pattern matches, which needs no knowledge of the cluster.
    pub fn names(&self, namespace: &str) -> bool {
        self.patterns.iter().any(|pattern| WildMatch::new(pattern).matches(namespace))
    }

    /// Whether it has the very name, and not merely a pattern that matches.
    pub fn spells(&self, namespace: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern == namespace)
    }

    pub fn includes(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        let selects = self.selector.as_ref().is_some_and(|selector| {
            selector.requirements.iter().all(|rule| {
                let is_listed = |value| rule.values.is_empty() || rule.values.contains(value);
                labels.get(&rule.key).is_some_and(is_listed) != rule.negated
            })
        });
        selects || self.names(namespace)
    }
}
