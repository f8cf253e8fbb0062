//! What would change in each cluster if a resource were published anew.

mod holds;
mod objects;

use std::{collections::BTreeMap, sync::Arc};

use keyfleet_api::placement::OnRemoval;
use keyfleet_proto::v1::{ClusterGroup, Disposal, Effect, RemovalHold, ResourceRef, RolloutPhase};
use prost::Message;

use super::{
    Failure, Fleet, Publication,
    grants::missing_grant,
    order::Order,
    publication::{Ordering, Published},
    target::Role,
};
use crate::hashing::Hash;

/// The roles of each cluster, which are compared once the fleet is let go.
pub struct Forecast {
    /// `None` if there is no revision for later waves to keep.
    pub phase: Option<RolloutPhase>,
    pub holds: Vec<RemovalHold>,
    clusters: Vec<(String, Before, After)>,
}

enum Before {
    Nothing,
    Order(Arc<Order>),
    Unknown,
}

enum After {
    Nothing(OnRemoval),
    Order(Arc<Order>),
    Failure(Failure),
}

impl Fleet {
    pub fn exists(&self, key: &ResourceRef) -> bool {
        self.resources.get(key).is_some_and(|resource| resource.record.is_some())
    }

    pub fn forecast(&self, key: &ResourceRef, publication: Publication) -> Forecast {
        let resource = self.resources.get(key);
        let known = resource.and_then(|it| it.record.as_ref()).map(|record| record.proven.clone());
        let proven = publication.proofs(&known.unwrap_or_default());
        let published = Published::new(publication, &self.hash_key, key, self.now.wall);
        let ordering = Ordering {
            key,
            hash_key: &self.hash_key,
            grants: &self.grants,
            proven: &proven,
            may_miss_keys: false,
        };
        let known = self.clusters.iter().filter(|(_, cluster)| cluster.record.is_some());
        let mut clusters = Vec::from_iter(known.filter_map(|(name, cluster)| {
            let before = match resource.and_then(|it| it.targets.get(name)).map(|it| (&it.role, it.holds)) {
                Some((Role::Deliver(order), _)) => Before::Order(order.clone()),
                Some((Role::Unplaced { .. }, _) | (_, false)) | None => Before::Nothing,
                Some(_) => Before::Unknown,
            };
            let after = match published.role(name, cluster, &ordering) {
                Role::Unplaced { .. } if matches!(before, Before::Nothing) => return None,
                Role::Unplaced { on_removal, .. } => After::Nothing(on_removal),
                Role::Deliver(order) => After::Order(order),
                Role::Forbidden => {
                    let grant = missing_grant(&key.namespace, &published.publication, "CLUSTER");
                    After::Failure(Failure::new("Forbidden", grant.unwrap_or_default()))
                }
                _ => After::Failure(published.obstacle(cluster.facts()).unwrap_or_else(|| {
                    Failure::new("Pending", "the cluster changed while the plan was made")
                })),
            };
            Some((name.to_string(), before, after))
        }));
        let named = published.terms().into_iter().flat_map(|terms| &terms.placement.clusters);
        let unknown =
            named.filter(|name| self.clusters.get(name.as_str()).is_none_or(|it| it.record.is_none()));
        let failure = || After::Failure(Failure::new("UnknownCluster", "no WorkloadCluster has this name"));
        clusters.extend(unknown.map(|name| (name.clone(), Before::Nothing, failure())));
        let phase = resource.and_then(|resource| Some(resource.published()?.staging()?.progress.phase()));
        let holds = published.terms().and_then(|terms| self.hold_for_edit(key, terms));
        Forecast { phase, holds: Vec::from_iter(holds), clusters }
    }
}

impl Forecast {
    pub fn groups(self) -> Vec<ClusterGroup> {
        // Many clusters have the same two orders, and many pairs of orders differ in the same way.
        let mut compared = BTreeMap::<(Hash, Hash), ClusterGroup>::new();
        let mut groups = BTreeMap::new();
        for (name, before, after) in self.clusters {
            let group = match (&before, &after) {
                (Before::Order(old), After::Order(new)) => compared
                    .entry((old.content, new.content))
                    .or_insert_with(|| compare(&before, &after))
                    .clone(),
                _ => compare(&before, &after),
            };
            groups.entry((group.effect, group.encode_to_vec())).or_insert(group).clusters.push(name);
        }
        groups.into_values().collect()
    }
}

fn compare(before: &Before, after: &After) -> ClusterGroup {
    let old = if let Before::Order(order) = before { &order.objects[..] } else { &[] };
    let (new, disposal) = match after {
        After::Order(order) => (&order.objects[..], order.disposal),
        After::Nothing(OnRemoval::Delete) => (&[][..], Disposal::Delete),
        After::Nothing(OnRemoval::Keep) => (&[][..], Disposal::Release),
        After::Failure(Failure { reason, message }) => return explained(Effect::Failed, reason, message),
    };
    let objects = objects::compare(old, new, disposal);
    let removes =
        |it: &keyfleet_proto::v1::ObjectPlan| it.effect() == Effect::Removed || !it.removed_keys.is_empty();
    if disposal == Disposal::Refuse && objects.iter().any(removes) {
        let message = "a key or object would go whose source has never been found, as after a typo";
        return explained(Effect::Failed, "UnprovenAbsence", message);
    }
    let group = match (before, after) {
        (_, After::Nothing(OnRemoval::Delete)) => explained(Effect::Removed, "", ""),
        (_, After::Nothing(OnRemoval::Keep)) => explained(Effect::Released, "", ""),
        (Before::Nothing, _) => explained(Effect::Added, "", ""),
        (Before::Unknown, _) => {
            explained(Effect::Unknown, "Unknown", "the hub has nothing rendered to compare with")
        }
        (Before::Order(_), _) if objects.is_empty() => explained(Effect::Unchanged, "", ""),
        (Before::Order(_), _) => explained(Effect::Changed, "", ""),
    };
    ClusterGroup { objects, ..group }
}

fn explained(effect: Effect, reason: &str, message: &str) -> ClusterGroup {
    let (effect, reason, message) = (effect.into(), reason.to_owned(), message.to_owned());
    ClusterGroup { effect, reason, message, ..ClusterGroup::default() }
}
