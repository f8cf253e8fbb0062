//! The renders of one resource: as few as serve all its clusters.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, stream};
use keyfleet_render::{Cluster, ClusterReads};

use super::variant::{Attempt, Resolved};
use crate::fleet::{Terms, Variant};

const VARIANTS_AT_ONCE: usize = 16;

/// By what a render read of its cluster, and then by what it found there.
#[derive(Clone, Default)]
pub struct Variants(HashMap<ClusterReads, HashMap<Vec<u8>, Arc<Resolved>>>);

impl Variants {
    pub fn of(&self, cluster: &Cluster) -> Option<&Arc<Resolved>> {
        self.0.iter().find_map(|(reads, variants)| variants.get(&reads.fingerprint(cluster)))
    }

    pub fn insert(&mut self, resolved: Arc<Resolved>) {
        let Variant { reads, fingerprint, .. } = &resolved.variant;
        self.0.entry(reads.clone()).or_default().insert(fingerprint.clone(), resolved);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Resolved>> + Clone {
        self.0.values().flat_map(HashMap::values)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a change of the clusters can change them.
    pub fn read_cluster(&self) -> bool {
        !self.0.contains_key(&ClusterReads::default())
    }

    /// One of each group of clusters that agree on all that renders are known to read.
    fn representatives(&self, clusters: &[Arc<Cluster>]) -> Vec<Arc<Cluster>> {
        let mut groups = HashSet::new();
        let group =
            |cluster: &Cluster| self.0.keys().map(|reads| reads.fingerprint(cluster)).collect::<Vec<_>>();
        clusters.iter().filter(|cluster| groups.insert(group(cluster))).cloned().collect()
    }

    /// Renders for one cluster, and then for each that the renders so far do not serve. Those of `self`
    /// that would be the same are used again.
    pub async fn renew(&self, attempt: &Attempt<'_>, terms: &Terms) -> Self {
        let Attempt { hub, key, .. } = attempt;
        let resolve =
            |cluster: Arc<Cluster>| async move { attempt.resolve(&cluster, self.of(&cluster)).await };
        let mut variants = Self::default();
        let first = hub.fleet().audience(key, terms).next();
        let resolved = resolve(first.clone().unwrap_or_default()).await;
        if resolved.variant.reads.is_empty() {
            variants.insert(resolved);
            return variants;
        }
        if first.is_some() {
            variants.insert(resolved);
        }
        let mut unserved: Vec<_> = hub.fleet().audience(key, terms).collect();
        loop {
            unserved.retain(|cluster| variants.of(cluster).is_none());
            if unserved.is_empty() {
                return variants;
            }
            let renders: Vec<_> = variants.representatives(&unserved).into_iter().map(resolve).collect();
            let mut renders = stream::iter(renders).buffer_unordered(VARIANTS_AT_ONCE);
            while let Some(resolved) = renders.next().await {
                variants.insert(resolved);
            }
        }
    }
}
