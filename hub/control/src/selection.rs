//! Which objects a listing or a watch covers.

use keyfleet_api::{
    placement::{Operator, Requirement, Selector},
    records::RECORD_LABEL,
};

#[derive(Clone, Default)]
pub struct Selection {
    /// Empty for all namespaces, and for a cluster-scoped kind.
    pub namespace: String,
    pub name: Option<String>,
    pub labels: Selector,
    /// The most objects that a listing gives.
    pub limit: Option<u32>,
}

impl Selection {
    pub fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.to_owned()), ..self }
    }

    pub fn matching(self, labels: &Selector) -> Self {
        Self { labels: labels.clone(), ..self }
    }

    /// Only the hub's records of these kinds.
    pub fn records(self, kinds: &[&str]) -> Self {
        self.with_record_label(Operator::In, kinds)
    }

    pub fn without_records(self) -> Self {
        self.with_record_label(Operator::DoesNotExist, &[])
    }

    fn with_record_label(mut self, operator: Operator, values: &[&str]) -> Self {
        let values = values.iter().map(|value| (*value).to_owned()).collect();
        self.labels.match_expressions.push(Requirement { key: RECORD_LABEL.to_owned(), operator, values });
        self
    }
}
