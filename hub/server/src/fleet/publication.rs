//! What came of resolving and rendering a resource, and the orders that follow from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::SystemTime,
};

use keyfleet_api::{
    external_secret::{CreationPolicy, ExternalSecretSpec},
    placement::{OnRemoval, Placement},
};
use keyfleet_proto::v1::{Disposal, Object, ResourceRef};
use keyfleet_render::{Cluster, ClusterReads};

use super::{Version, order::Order};
use crate::hashing::HashKey;

#[derive(Clone, PartialEq)]
pub struct Publication {
    pub version: Version,
    pub force_sync: String,
    /// `None` if the spec can't be read.
    pub terms: Option<Terms>,
    pub variants: Vec<Variant>,
}

/// Where a resource wants to deliver, and what a grant must allow for that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub placement: Placement,
    /// As a grant names it.
    pub kind: String,
    /// Whether it may write to objects of others.
    pub adopt: bool,
    /// Whether it is meant to yield no object.
    pub is_dry: bool,
}

/// The result for all clusters that agree on what its render read.
#[derive(Clone, PartialEq)]
pub struct Variant {
    pub reads: ClusterReads,
    pub fingerprint: Vec<u8>,
    pub outcome: Result<Delivery, Failure>,
}

#[derive(Clone, PartialEq)]
pub struct Delivery {
    pub objects: Vec<Object>,
    /// Keyed hashes of the references that gave something, and of those that gave nothing.
    pub present: BTreeSet<String>,
    pub absent: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }
}

impl Terms {
    pub fn of(spec: &ExternalSecretSpec) -> Self {
        let policy = spec.target.creation_policy;
        let mut placement = spec.placement.clone().unwrap_or_else(Placement::local);
        if policy != CreationPolicy::Owner {
            placement.on_removal = OnRemoval::Keep;
        }
        let is_dry = policy == CreationPolicy::None;
        Self {
            placement,
            kind: spec.target.qualified_kind(),
            adopt: !is_dry && (spec.target.adopt || policy.merges()),
            is_dry,
        }
    }
}

impl Variant {
    pub fn new(reads: &ClusterReads, cluster: &Cluster, outcome: Result<Delivery, Failure>) -> Self {
        Self { reads: reads.clone(), fingerprint: reads.fingerprint(cluster), outcome }
    }

    pub fn everywhere(outcome: Result<Delivery, Failure>) -> Self {
        Self::new(&ClusterReads::default(), &Cluster::default(), outcome)
    }
}

impl Publication {
    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.variants.iter().filter_map(|variant| variant.outcome.as_ref().ok())
    }

    /// The references whose absence may remove something, given those that were so before.
    pub(super) fn proofs(&self, before: &BTreeSet<String>) -> BTreeSet<String> {
        let mut proofs = BTreeSet::new();
        if self.variants.is_empty() || self.variants.iter().any(|variant| variant.outcome.is_err()) {
            proofs.clone_from(before);
        }
        for delivery in self.deliveries() {
            proofs.extend(delivery.present.iter().chain(delivery.absent.intersection(before)).cloned());
        }
        proofs
    }
}

pub type Outcome = Result<Arc<Order>, Failure>;

pub struct Published {
    pub publication: Publication,
    outcomes: BTreeMap<ClusterReads, BTreeMap<Vec<u8>, Outcome>>,
    /// A keyed hash of all its objects. Empty if nothing was rendered.
    pub revision: String,
    pub check_time: SystemTime,
}

impl Published {
    pub fn new(
        publication: Publication,
        proven: &BTreeSet<String>,
        hash_key: &HashKey,
        key: &ResourceRef,
        check_time: SystemTime,
    ) -> Self {
        let order = |delivery: &Delivery| {
            let disposal = match publication.terms.as_ref().map(|terms| terms.placement.on_removal) {
                _ if !delivery.absent.is_subset(proven) => Disposal::Refuse,
                Some(OnRemoval::Delete) => Disposal::Delete,
                Some(OnRemoval::Keep) | None => Disposal::Release,
            };
            Order::apply(hash_key, key, delivery.objects.clone(), disposal)
        };
        let mut outcomes = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Variant { reads, fingerprint, outcome } in &publication.variants {
            outcomes
                .entry(reads.clone())
                .or_default()
                .insert(fingerprint.clone(), outcome.as_ref().map(order).map_err(Clone::clone));
        }
        let objects = publication.deliveries().flat_map(|delivery| &delivery.objects);
        let revisions: BTreeSet<_> = objects.map(|object| object.revision.as_bytes()).collect();
        let revision = publication
            .deliveries()
            .next()
            .map(|_| hash_key.hex("resource", key, &Vec::from_iter(revisions)));
        Self { outcomes, revision: revision.unwrap_or_default(), check_time, publication }
    }

    pub fn terms(&self) -> Option<&Terms> {
        self.publication.terms.as_ref()
    }

    /// `None` if nothing has been rendered for such a cluster. Of an unknown cluster nothing can be read.
    pub fn outcome(&self, cluster: Option<&Cluster>) -> Option<&Outcome> {
        self.outcomes.iter().find_map(|(reads, outcomes)| match cluster {
            Some(cluster) => outcomes.get(&reads.fingerprint(cluster)),
            None => outcomes.values().next().filter(|_| reads.is_empty()),
        })
    }

    /// A failure that holds for every cluster.
    pub fn failure(&self) -> Option<&Failure> {
        self.outcome(None)?.as_ref().err()
    }
}
