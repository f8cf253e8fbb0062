//! Who may deliver where.

use std::collections::{BTreeMap, HashMap};

use keyfleet_api::{LOCAL_CLUSTER, grant::PlacementGrantSpec, placement::Labels};

use super::Terms;

pub struct Grants {
    hub_namespace: String,
    by_name: BTreeMap<String, PlacementGrantSpec>,
    pub namespace_labels: HashMap<String, Labels>,
}

impl Grants {
    pub fn new(hub_namespace: &str) -> Self {
        Self {
            hub_namespace: hub_namespace.to_owned(),
            by_name: BTreeMap::new(),
            namespace_labels: HashMap::new(),
        }
    }

    /// Whether that changed anything.
    pub fn set(&mut self, name: &str, grant: Option<PlacementGrantSpec>) -> bool {
        let earlier = self.by_name.remove(name);
        let changed = earlier != grant;
        self.by_name.extend(grant.map(|grant| (name.to_owned(), grant)));
        changed
    }

    /// Whether that may change what is allowed.
    pub fn set_namespace(&mut self, name: &str, labels: Option<Labels>) -> bool {
        let changed = self.namespace_labels.remove(name) != labels;
        self.namespace_labels.extend(labels.map(|labels| (name.to_owned(), labels)));
        changed && self.by_name.values().any(|grant| grant.from.namespace_selector.is_some())
    }

    /// Whether a resource of `tenant` may deliver to that namespace of a cluster.
    pub fn allow(&self, tenant: &str, terms: &Terms, cluster: &str, labels: &Labels) -> bool {
        tenant == self.hub_namespace
            || cluster == LOCAL_CLUSTER
            || self.by_name.values().any(|grant| {
                grant.from.includes(tenant, self.namespace_labels.get(tenant))
                    && grant.to.includes_cluster(cluster, labels)
                    && grant.to.includes_own_namespace(tenant)
                    && grant.kinds.contains(&terms.kind)
                    && (grant.adopt || !terms.adopt)
            })
    }
}

/// Names the grant that would allow a delivery.
pub fn missing_grant(tenant: &str, terms: &Terms, cluster: &str) -> String {
    let (kind, adopt) = (&terms.kind, if terms.adopt { ", adopt: true" } else { "" });
    format!(
        "no PlacementGrant allows it; one with this spec would: \
         {{from: {{namespaces: [{tenant}]}}, to: {{clusters: [{cluster}]}}, kinds: [{kind}]{adopt}}}"
    )
}
