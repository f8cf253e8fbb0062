//! What the viewer has chosen, all of which is in the address.

use keyfleet_proto::v1::ResourceRef;
use url::form_urlencoded;

use crate::names;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    pub namespace: String,
    /// Part of `kind/name`.
    pub resource: String,
    /// Words, each of which is part of the name or a whole `label=value`.
    pub cluster: String,
    pub only_trouble: bool,
    /// The page of clusters and that of resources, from 0.
    pub rows: usize,
    pub columns: usize,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            let value: String = value.trim().chars().take(400).collect();
            match &*name {
                "namespace" => query.namespace = value,
                "resource" => query.resource = value,
                "cluster" => query.cluster = value,
                "trouble" => query.only_trouble = true,
                "rows" => query.rows = value.parse().unwrap_or_default(),
                "columns" => query.columns = value.parse().unwrap_or_default(),
                _ => {}
            }
        }
        query
    }

    pub fn address(&self) -> String {
        let number = |page: usize| if page == 0 { String::new() } else { page.to_string() };
        let pairs = [
            ("namespace", self.namespace.clone()),
            ("resource", self.resource.clone()),
            ("cluster", self.cluster.clone()),
            ("trouble", number(self.only_trouble.into())),
            ("rows", number(self.rows)),
            ("columns", number(self.columns)),
        ];
        let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        format!("/?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(set).finish())
    }

    pub fn has_resource(&self, resource: &ResourceRef) -> bool {
        names::short(resource).contains(&self.resource.to_lowercase())
    }

    pub fn has_cluster(&self, name: &str, label: impl Fn(&str) -> Option<String>) -> bool {
        self.cluster.split_whitespace().all(|word| match word.split_once('=') {
            Some((key, value)) => label(key).is_some_and(|found| found == value),
            None => name.contains(&word.to_lowercase()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_back_whatever_was_typed() {
        let query = Query {
            cluster: "a&rows=3 env=\"é\"".into(),
            only_trouble: true,
            columns: 2,
            ..Query::default()
        };
        assert_eq!(Query::parse(&query.address()[2..]), query);
        assert_eq!(Query::parse("rows=-1&columns=99999999999999999999999&x=%"), Query::default());
    }
}
