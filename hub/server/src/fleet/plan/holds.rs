//! The hold that an edit or a relabel would start.

use keyfleet_api::placement::{Labels, OnRemoval, Placement, is_pattern};
use keyfleet_proto::v1::{PlanResponse, RemovalHold, ResourceRef};

use crate::fleet::{
    Fleet, HoldScope, Scope, Terms,
    hold::{ClusterTally, for_resource},
    target::Role,
};

/// Whether the edit is sure to leave one of the namespaces. The hub does not know which ones a cluster has.
fn keeps_a_namespace(old: &Placement, new: &Placement, own: &str) -> bool {
    let names = |placement: &Placement| match (&placement.namespaces[..], &placement.namespace_selector) {
        ([], None) => vec![own.to_owned()],
        (names, _) => names.to_vec(),
    };
    let (had, has) = (names(old), names(new));
    has.iter().any(|name| name == "*" || (had.contains(name) && !is_pattern(name)))
        || (had.iter().all(|name| has.contains(name))
            && old
                .namespace_selector
                .as_ref()
                .is_none_or(|_| old.namespace_selector == new.namespace_selector))
}

impl Fleet {
    pub(super) fn hold_for_edit(&self, key: &ResourceRef, new: &Terms) -> Option<RemovalHold> {
        let (key, resource) = self.resources.get_key_value(key)?;
        if new.placement.on_removal == OnRemoval::Keep {
            return None;
        }
        let (mut lost, mut staying, mut is_delivered) = (0, 0, false);
        for (name, cluster) in self.clusters.iter().filter(|(name, cluster)| cluster.has_joined(name)) {
            let holds = resource.targets.get(name).is_some_and(|target| target.may_hold(cluster));
            let is_granted = || self.grants.access(&key.namespace, new, name, cluster.labels()).is_some();
            is_delivered |= holds;
            lost += usize::from(holds && !new.places(name, cluster.facts()));
            staying += usize::from(new.chooses(name, cluster.facts()) && is_granted());
        }
        let old = resource.published().and_then(|published| published.terms()).filter(|_| is_delivered);
        let may_empty =
            old.is_some_and(|old| !keeps_a_namespace(&old.placement, &new.placement, &key.namespace));
        let if_none = || "the edit leaves it in no namespace, unless one of the new ones exists".to_owned();
        let cause = for_resource(lost, staying, true).or(may_empty.then(if_none))?;
        Some(HoldScope::Resource(key.clone()).hold_message(&cause))
    }

    /// Which resources a cluster would gain and lose with these labels. The reply names those that the caller may see.
    pub fn forecast_relabel(&self, name: &str, labels: Labels, view: &Scope) -> PlanResponse {
        let cluster = self.clusters.get(name).filter(|cluster| cluster.record.is_some());
        let mut plan = PlanResponse { is_new: cluster.is_none(), ..PlanResponse::default() };
        let facts = keyfleet_render::Cluster { name: name.to_owned(), labels, ..Default::default() };
        let (mut lost, mut staying) = (0, 0);
        for (key, resource) in self.resources.iter().filter(|(_, resource)| resource.is_living()) {
            let Some(terms) = resource.published().and_then(|published| published.terms()) else { continue };
            let target = resource.targets.get(name).filter(|it| !matches!(it.role, Role::Unplaced { .. }));
            let holds = cluster
                .zip(resource.targets.get(name))
                .is_some_and(|(cluster, target)| cluster.has_joined(name) && target.may_hold(cluster));
            let is_placed = terms.places(name, Some(&facts));
            staying += usize::from(holds && is_placed);
            lost += usize::from(holds && !is_placed && terms.placement.on_removal == OnRemoval::Delete);
            match (target.is_some(), is_placed) {
                (false, true) if view.sees(key) => plan.gained.push(ResourceRef::clone(key)),
                (true, false) if view.sees(key) => plan.lost.push(ResourceRef::clone(key)),
                _ => {}
            }
        }
        let cause = self.for_cluster(ClusterTally { by_relabel: lost, by_edit: 0, lost }, staying);
        plan.holds.extend(cause.map(|cause| HoldScope::Cluster(name.into()).hold_message(&cause)));
        plan
    }
}
