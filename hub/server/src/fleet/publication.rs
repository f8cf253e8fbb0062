//! What came of resolving and rendering a resource, and the orders that follow from it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use keyfleet_api::{
    LOCAL_CLUSTER, Spec,
    external_secret::CreationPolicy,
    placement::{Labels, OnRemoval, Placement},
    push_secret::PushDeletionPolicy,
    status::abridge,
};
use keyfleet_proto::v1::{Disposal, Object, ObjectRef, Ownership, ResourceRef};
use keyfleet_render::{Cluster, ClusterReads};

use super::{
    Staging, Version,
    grants::{Access, Grants},
    order::Order,
    target::Role,
};
use crate::hashing::HashKey;

#[derive(Clone, PartialEq)]
pub struct Publication {
    pub version: Version,
    pub force_sync: String,
    /// `None` if the spec can't be read.
    pub terms: Option<Terms>,
    pub variants: Vec<Variant>,
    pub pushing: Option<Pushing>,
    pub staging: Option<Box<Staging>>,
}

/// How the writes of a `PushSecret` to its stores stand.
#[derive(Clone, PartialEq)]
pub struct Pushing {
    /// A keyed hash of its values.
    pub revision: String,
    /// `None` while they are under way.
    pub outcome: Option<Result<String, Failure>>,
}

/// Where a resource wants to deliver, and what a grant must allow for that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub placement: Placement,
    /// As a grant names it, if it is known before rendering.
    pub kind: Option<String>,
    /// Whether it may write to objects of others.
    pub adopt: bool,
    /// Whether it is meant to yield no object.
    pub is_dry: bool,
    pub home: Home,
    /// Whether it passes on Secrets, which it must never write to.
    pub spares_origins: bool,
    /// Whether an object that it no longer yields at all stays, whatever `placement` says.
    pub keeps_dropped: bool,
    /// Whether it has no placement, and so goes to the management cluster.
    pub is_local_by_default: bool,
}

/// Whether objects go beside their resource, in its namespace of the management cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Home {
    #[default]
    IfPlaced,
    Also,
    /// And to no other namespace of that cluster.
    Only,
}

/// The result for all clusters that agree on what its render read.
#[derive(Clone, PartialEq)]
pub struct Variant {
    pub reads: ClusterReads,
    pub fingerprint: Vec<u8>,
    pub outcome: Result<Delivery, Failure>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Delivery {
    pub objects: Vec<Object>,
    /// Keyed hashes of the references that gave something, and of those that gave nothing.
    pub present: BTreeSet<String>,
    pub absent: BTreeSet<String>,
    /// The objects of the management cluster that it was made from.
    pub origins: BTreeSet<ObjectRef>,
    /// One of those was its own target until now, and must be let go instead of deleted.
    pub gives_up_origin: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: abridge(message.to_string()) }
    }

    /// Whether the sources answer, with something that gives no objects.
    pub fn is_of_content(&self) -> bool {
        matches!(self.reason, "RenderFailed" | "SourceAbsent" | "InvalidReference")
    }

    /// Whether it says nothing of the value or the spec.
    pub fn may_pass(&self) -> bool {
        matches!(self.reason, "StoreUnavailable" | "StoreThrottled" | "Unavailable")
    }
}

impl Terms {
    pub fn of(spec: &Spec) -> Self {
        let target = spec.target();
        let policy = target.creation_policy;
        let mut placement = spec.placement().cloned().unwrap_or_else(Placement::local);
        let (mut home, mut keeps_dropped) = (Home::IfPlaced, false);
        match spec {
            Spec::TsigKey(_) if placement.includes(LOCAL_CLUSTER, &Labels::new()) => home = Home::Also,
            Spec::TsigKey(_) => {
                home = Home::Only;
                placement.clusters.push(LOCAL_CLUSTER.to_owned());
            }
            Spec::PushSecret(push) => {
                keeps_dropped = push.deletion_policy == PushDeletionPolicy::None;
                if push.placement.is_none() {
                    let on_removal = if keeps_dropped { OnRemoval::Keep } else { OnRemoval::Delete };
                    placement = Placement { on_removal, ..Placement::default() };
                }
            }
            Spec::ExternalSecret(_) | Spec::Bundle(_) => {}
        }
        if policy != CreationPolicy::Owner {
            placement.on_removal = OnRemoval::Keep;
        }
        let is_dry = policy == CreationPolicy::None;
        Self {
            placement,
            kind: spec.target_kind(),
            adopt: !is_dry && (target.adopt || policy.merges()),
            is_dry,
            home,
            spares_origins: matches!(spec, Spec::PushSecret(_) | Spec::TsigKey(_)),
            keeps_dropped,
            is_local_by_default: spec.placement().is_none(),
        }
    }

    /// `facts` is `None` for a name that no `WorkloadCluster` has.
    pub(super) fn places(&self, name: &str, facts: Option<&Cluster>) -> bool {
        match facts {
            Some(facts) => self.placement.includes(name, &facts.labels),
            None => self.placement.clusters.iter().any(|placed| placed == name),
        }
    }

    /// Where an object goes in the management cluster.
    fn localise(&self, mut object: Object, own_namespace: &String, origins: &BTreeSet<ObjectRef>) -> Object {
        if self.home == Home::Only {
            (object.namespaces, object.fan_out) = Default::default();
        }
        if self.home != Home::IfPlaced && !object.namespaces.contains(own_namespace) {
            object.namespaces.push(own_namespace.clone());
        }
        // A pattern may match the very object that was read, which must be neither a conflict nor overwritten.
        let spares = self.spares_origins || object.fan_out.is_some() || object.namespaces.len() > 1;
        for origin in origins {
            if *origin != object.reference(&origin.namespace) {
                continue;
            }
            if spares {
                object.namespaces.retain(|namespace| *namespace != origin.namespace);
                object.except_namespaces.push(origin.namespace.clone());
            } else if object.ownership() == Ownership::Adopt && object.namespaces.contains(&origin.namespace)
            {
                // Its only place is the object that it was made from, which an adoption would overwrite.
                object.set_ownership(Ownership::Unspecified);
            }
        }
        object
    }
}

impl Variant {
    pub fn new(reads: &ClusterReads, cluster: &Cluster, outcome: Result<Delivery, Failure>) -> Self {
        Self { reads: reads.clone(), fingerprint: reads.fingerprint(cluster), outcome }
    }

    pub fn compare(&self, other: &Self) -> std::cmp::Ordering {
        (&self.reads, &self.fingerprint).cmp(&(&other.reads, &other.fingerprint))
    }

    pub fn everywhere(outcome: Result<Delivery, Failure>) -> Self {
        Self::new(&ClusterReads::default(), &Cluster::default(), outcome)
    }
}

impl Publication {
    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.variants.iter().filter_map(|variant| variant.outcome.as_ref().ok())
    }

    /// The first failure, if nothing works.
    pub fn failure_everywhere(&self) -> Option<&Failure> {
        self.variants.first()?.outcome.as_ref().err().filter(|_| self.deliveries().next().is_none())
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
        let earlier = self.staging.iter().flat_map(|staging| staging.earlier.values());
        proofs.extend(earlier.flat_map(|earlier| earlier.proofs(before)));
        proofs
    }
}

type Roles = foldhash::HashMap<(usize, Access), Role>;

pub struct Published {
    pub publication: Publication,
    /// Where to find each variant in `publication`.
    positions: BTreeMap<ClusterReads, BTreeMap<Vec<u8>, usize>>,
    /// For each variant and access, made when first needed.
    roles: RefCell<Roles>,
    /// A keyed hash of all its objects. Empty if nothing was rendered.
    pub revision: String,
    pub check_time: SystemTime,
    /// The other revisions that clusters have while a rollout is under way.
    earlier: BTreeMap<u32, Self>,
}

/// What an order depends on besides the publication.
pub struct Ordering<'a> {
    pub key: &'a ResourceRef,
    pub hash_key: &'a HashKey,
    pub grants: &'a Grants,
    pub proven: &'a BTreeSet<String>,
    /// Whether a `find` may lack keys that it once gave.
    pub may_miss_keys: bool,
}

impl Published {
    pub fn new(
        publication: Publication,
        hash_key: &HashKey,
        key: &ResourceRef,
        check_time: SystemTime,
    ) -> Self {
        let mut positions = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (position, Variant { reads, fingerprint, .. }) in publication.variants.iter().enumerate() {
            positions.entry(reads.clone()).or_default().insert(fingerprint.clone(), position);
        }
        let objects = publication.deliveries().flat_map(|delivery| &delivery.objects);
        let pushed = publication.pushing.iter().map(|pushing| &pushing.revision);
        let revisions: BTreeSet<_> =
            objects.map(|object| &object.revision).chain(pushed).map(String::as_bytes).collect();
        let revision = publication
            .deliveries()
            .next()
            .map(|_| hash_key.hex("resource", key, &Vec::from_iter(revisions)));
        let earlier = publication.staging.iter().flat_map(|staging| staging.earlier.clone());
        Self {
            earlier: earlier.map(|(number, it)| (number, Self::new(it, hash_key, key, check_time))).collect(),
            positions,
            roles: RefCell::default(),
            revision: revision.unwrap_or_default(),
            check_time,
            publication,
        }
    }

    pub fn terms(&self) -> Option<&Terms> {
        self.publication.terms.as_ref()
    }

    pub fn staging(&self) -> Option<&Staging> {
        self.publication.staging.as_deref()
    }

    /// This and the earlier revisions.
    pub fn all(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.earlier.values())
    }

    /// What holds in a cluster that the rollout has not reached.
    pub fn earlier_in(&self, name: &str, cluster: &super::Cluster) -> Option<&Self> {
        self.earlier.get(&self.staging()?.progress.revision_of(name, cluster.labels()))
    }

    pub fn role(&self, name: &str, cluster: &super::Cluster, with: &Ordering) -> Role {
        let Some(terms) = self.terms() else { return Role::Held { placed: false } };
        if !terms.places(name, cluster.facts()) {
            return Role::unplaced(terms.placement.on_removal);
        }
        let Some(access) = with.grants.access(&with.key.namespace, terms, name, cluster.labels()) else {
            return Role::Forbidden;
        };
        match self.outcome(cluster.facts()) {
            Some((position, Ok(delivery))) => self.order(position, delivery, access, with),
            Some((_, Err(_))) => Role::Held { placed: true },
            None => Role::Undecided { placed: true },
        }
    }

    /// `None` if nothing has been rendered for such a cluster. Of an unknown cluster nothing can be read.
    pub fn outcome(&self, cluster: Option<&Cluster>) -> Option<(usize, &Result<Delivery, Failure>)> {
        let position = *self.positions.iter().find_map(|(reads, positions)| match cluster {
            Some(cluster) => positions.get(&reads.fingerprint(cluster)),
            None => positions.values().next().filter(|_| reads.is_empty()),
        })?;
        Some((position, &self.publication.variants.get(position)?.outcome))
    }

    /// With no cluster, a failure that holds for all.
    pub fn failure(&self, cluster: Option<&Cluster>) -> Option<&Failure> {
        self.outcome(cluster)?.1.as_ref().err()
    }

    /// Why a cluster whose role is to be held gets nothing.
    pub fn obstacle(&self, cluster: Option<&Cluster>) -> Option<Failure> {
        let too_large = || {
            Failure::new(
                "TooLarge",
                "its objects together exceed 4 MiB, which is the most that one resource can send to a cluster",
            )
        };
        Some(self.outcome(cluster)?.1.as_ref().err().cloned().unwrap_or_else(too_large))
    }

    /// The order for the delivery at a position, if the access suffices for it and it can be sent.
    fn order(&self, position: usize, delivery: &Delivery, access: Access, with: &Ordering) -> Role {
        let make = |access: &Access| {
            let terms = self.terms()?;
            let disposal = match terms.placement.on_removal {
                _ if !delivery.absent.is_subset(with.proven) => Disposal::Refuse,
                _ if access.is_local && delivery.gives_up_origin => Disposal::Release,
                OnRemoval::Delete if terms.keeps_dropped => Disposal::DeleteMisplaced,
                OnRemoval::Delete => Disposal::Delete,
                OnRemoval::Keep => Disposal::Release,
            };
            let objects = delivery.objects.iter().cloned().map(|object| {
                let object = if access.is_local {
                    terms.localise(object, &with.key.namespace, &delivery.origins)
                } else {
                    object
                };
                with.grants.restrict(&with.key.namespace, access, object)
            });
            let mut objects = objects.collect::<Option<Vec<_>>>()?;
            objects.shrink_to_fit();
            let awaits_workloads = self.staging().is_some_and(|staging| staging.progress.is_under_way());
            let has_absence =
                (!delivery.absent.is_empty() || with.may_miss_keys) && disposal != Disposal::Refuse;
            Some(Order::apply(with.hash_key, with.key, objects, disposal, has_absence, awaits_workloads))
        };
        let role = |(_, access): &(usize, Access)| match make(access) {
            Some(order) if order.fits() => Role::Deliver(order),
            Some(_) => Role::Held { placed: true },
            None => Role::Forbidden,
        };
        self.roles.borrow_mut().entry((position, access)).or_insert_with_key(role).clone()
    }
}
