//! What the Fleet API shows. Each listing gives its entries with the page token that continues after them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use keyfleet_api::{LOCAL_CLUSTER, records::Hold};
use keyfleet_proto::{
    MAX_LISTED, NO_NAMESPACE, UNPROVEN_ABSENCE,
    v1::{self, Filter, ResourceRef, State, Summary},
};

use super::{
    Fleet, Key, Name, Staging,
    cluster::Cluster,
    loss::STORES,
    resource::Resource,
    target::{Counts, Role, Target},
};

/// What a caller may see of one kind of resource.
#[derive(Clone, Debug)]
pub enum Sight {
    Everywhere,
    In(BTreeSet<String>),
}

impl Sight {
    fn reaches(&self, namespace: &str) -> bool {
        match self {
            Self::Everywhere => true,
            Self::In(namespaces) => namespaces.contains(namespace),
        }
    }
}

/// What a caller asked for and may see.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub filter: Filter,
    /// By kind. `None` for the hub itself.
    pub sights: Option<BTreeMap<&'static str, Sight>>,
    pub sees_clusters: bool,
}

impl Scope {
    pub fn everything() -> Self {
        Self { sees_clusters: true, ..Self::default() }
    }

    /// Whether the caller may see a resource or store, whatever it asked for.
    pub(super) fn sees(&self, key: &ResourceRef) -> bool {
        self.sights
            .as_ref()
            .is_none_or(|all| all.get(key.kind.as_str()).is_some_and(|it| it.reaches(&key.namespace)))
    }

    pub(super) fn sees_namespace(&self, name: &str) -> bool {
        self.sights
            .as_ref()
            .is_none_or(|all| all.iter().any(|(kind, it)| !kind.ends_with("Store") && it.reaches(name)))
    }

    pub(super) fn includes(&self, key: &ResourceRef) -> bool {
        let Filter { namespace, kind, name, .. } = &self.filter;
        let passes = |wanted: &String, found| wanted.is_empty() || wanted == found;
        // A store of no namespace serves each.
        let is_there = key.namespace.is_empty() || passes(namespace, &key.namespace);
        self.sees(key) && is_there && passes(kind, &key.kind) && passes(name, &key.name)
    }

    /// `within` gives the entries of a map between two names.
    fn by_cluster<'a, T: 'a, I: Iterator<Item = (&'a Name, &'a T)>>(
        &'a self,
        within: impl FnOnce((Bound<&'a str>, Bound<&'a str>)) -> I,
        after: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Name, &'a T)> {
        let range = match self.filter.cluster.as_str() {
            "" => (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded),
            only => (Bound::Included(only), Bound::Included(only)),
        };
        within(range).skip_while(move |(name, _)| after.is_some_and(|after| ***name <= *after))
    }

    pub(super) fn targets<'a>(
        &'a self,
        resource: &'a Resource,
        after: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Name, &'a Target)> {
        self.by_cluster(|names| resource.targets.range::<str, _>(names), after)
    }

    pub(super) fn clusters<'a>(
        &'a self,
        fleet: &'a Fleet,
        after: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a Name, &'a Cluster)> {
        self.by_cluster(|names| fleet.clusters.range::<str>(names), after)
            .filter(|(_, cluster)| cluster.record.is_some())
    }

    fn counts(&self, resource: &Resource) -> Counts {
        if self.filter.cluster.is_empty() {
            return resource.counts.clone();
        }
        let mut counts = Counts::default();
        self.targets(resource, None).for_each(|(_, target)| counts.replace(None, target.tally()));
        counts
    }
}

impl Fleet {
    pub(super) fn resources_in<'a>(
        &'a self,
        scope: &'a Scope,
        from: Option<ResourceRef>,
    ) -> impl Iterator<Item = (&'a Key, &'a Resource)> {
        let cluster = scope.filter.cluster.as_str();
        self.resources.range::<ResourceRef>(from.unwrap_or_default()..).filter(move |(key, resource)| {
            scope.includes(key) && (cluster.is_empty() || resource.targets.contains_key(cluster))
        })
    }

    /// The namespaces that have a resource or store of a kind.
    pub fn namespaces_of(&self, kind: &str) -> BTreeSet<String> {
        let keys = self.resources.keys().map(|key| &**key).chain(self.stores.keys());
        let namespaces: BTreeSet<_> = keys.filter(|key| key.kind == kind).map(|key| &key.namespace).collect();
        namespaces.into_iter().cloned().collect()
    }

    /// Also gives a number that grows whenever a resource or store in scope changes.
    pub fn summary(&self, scope: &Scope) -> (Summary, u64) {
        let (leftovers, leftover_count) = self.leftovers(scope);
        let mut summary = Summary {
            troubles: self.troubles(scope),
            leftovers,
            leftover_count,
            ..self.summarise_holds(scope)
        };
        let (mut all, mut changed) = (Counts::default(), 0);
        for (key, resource) in self.resources_in(scope, None) {
            let counts = scope.counts(resource);
            let is_rendered = resource.published().is_some_and(|published| {
                published.failure(None).is_none() && published.staging().and_then(Staging::obstacle).is_none()
            });
            let is_everywhere = counts.total() > 0 && counts.total() == counts.of(State::Synced);
            let is_held = counts.of(State::RemovalHeld) > 0 || self.held_withdrawal(key, resource).is_some();
            summary.resources += u32::from(resource.record.is_some());
            summary.ready_resources += u32::from(is_rendered && is_everywhere && !is_held);
            all.add(&counts);
            changed = changed.max(resource.changed);
        }
        for (_, health) in self.stores_in(scope, None) {
            summary.stores += 1;
            summary.ready_stores += u32::from(health.readiness.ready);
            changed = changed.max(health.changed);
        }
        summary.targets = Some(all.to_message());
        summary.clusters = scope.sees_clusters.then(|| {
            let mut counts = v1::ClusterCounts::default();
            for (_, cluster) in scope.clusters(self, None).filter(|(name, _)| &***name != LOCAL_CLUSTER) {
                counts.total += 1;
                counts.connected += u32::from(cluster.session.is_some());
                counts.paused += u32::from(cluster.is_paused());
            }
            counts
        });
        (summary, changed)
    }

    /// The resources that are still to be resolved, and the targets that agents are still to confirm.
    pub fn backlog(&self) -> usize {
        let of = |resource: &Resource| {
            let is_unresolved = resource.record.is_some() && resource.published().is_none();
            usize::from(is_unresolved) + resource.counts.unheard() as usize
        };
        self.resources.values().map(of).sum()
    }

    pub fn joined_clusters(&self) -> u32 {
        let scope = Scope::everything();
        let others = scope.clusters(self, None).filter(|(name, _)| &***name != LOCAL_CLUSTER);
        others.map(|(name, cluster)| u32::from(cluster.has_joined(name))).sum()
    }

    pub fn list_clusters(&self, scope: &Scope, after: &str, limit: usize) -> Vec<(String, v1::Cluster)> {
        let entry = |(name, cluster): (&Name, &Cluster)| {
            let mut counts = Counts::default();
            let resources = cluster.resources.iter().filter(|key| scope.includes(key));
            let targets = resources.filter_map(|key| self.resources.get(key)?.targets.get(name));
            targets.for_each(|target| counts.replace(None, target.tally()));
            let message = v1::Cluster {
                name: name.to_string(),
                labels: cluster.record.iter().flat_map(|record| record.facts.labels.clone()).collect(),
                joined: cluster.has_joined(name),
                connected: cluster.session.is_some(),
                paused: cluster.is_paused(),
                since: Some(cluster.since.into()),
                agent_version: cluster.agent_version.clone(),
                certificate_is_current: cluster.certificate_is_current || &**name == LOCAL_CLUSTER,
                targets: Some(counts.to_message()),
            };
            (name.to_string(), message)
        };
        scope.clusters(self, Some(after)).take(limit).map(entry).collect()
    }

    pub fn list_resources(
        &self,
        scope: &Scope,
        after: Option<&ResourceRef>,
        limit: usize,
    ) -> Vec<(String, v1::Resource)> {
        let entry = |(key, resource): (&Key, &Resource)| {
            let counts = scope.counts(resource);
            let readiness = self.readiness(key, resource, scope, &counts);
            let published = resource.published();
            let withdrawal_held = self.held_withdrawal(key, resource).is_some();
            let message = v1::Resource {
                resource: Some(ResourceRef::clone(key)),
                ready: readiness.ready,
                reason: readiness.reason,
                message: readiness.message,
                observed_generation: published
                    .map_or(0, |published| published.publication.version.generation),
                observed_force_sync: published
                    .map(|published| published.publication.force_sync.clone())
                    .unwrap_or_default(),
                revision: published.map(|published| published.revision.clone()).unwrap_or_default(),
                check_time: published.map(|published| published.check_time.into()),
                targets: Some(counts.to_message()),
                withdrawal_held,
                hold_ids: if withdrawal_held {
                    self.hold_ids(&(key.clone(), STORES.into()))
                } else {
                    Vec::new()
                },
            };
            (key.to_string(), message)
        };
        let resources = self.resources_in(scope, after.cloned());
        resources
            .filter(|(key, resource)| resource.record.is_some() && Some(&***key) != after)
            .take(limit)
            .map(entry)
            .collect()
    }

    pub fn list_targets(
        &self,
        scope: &Scope,
        states: &[State],
        after: Option<(&ResourceRef, &str)>,
        limit: usize,
    ) -> Vec<(String, v1::Target)> {
        let resources = self.resources_in(scope, after.map(|(key, _)| key.clone()));
        let resources = resources.filter(|(_, resource)| {
            states.is_empty() || states.iter().any(|state| resource.counts.of(*state) > 0)
        });
        let targets = resources.flat_map(|(key, resource)| {
            let after = after.filter(|(last, _)| *last == &**key).map(|(_, cluster)| cluster);
            let targets = scope.targets(resource, after);
            let targets = targets.filter(|(_, target)| states.is_empty() || states.contains(&target.state()));
            targets.map(move |(name, target)| {
                (format!("{key} {name}"), self.target_message(key, resource, name, target))
            })
        });
        targets.take(limit).collect()
    }

    fn target_message(&self, key: &Key, resource: &Resource, name: &str, target: &Target) -> v1::Target {
        let (reason, message) = self.explain(key, resource, name, target);
        let listed = match &target.role {
            Role::Deliver(order) => &order.objects[..],
            _ => &[],
        };
        let cluster_kinds = self.clusters.get(name).map_or(&[][..], |cluster| &cluster.cluster_kinds);
        let listed = listed.iter().flat_map(|object| {
            let is_cluster_scoped = cluster_kinds.contains(&object.qualified_kind());
            let namespaces = object.namespaces.iter().map(String::as_str).filter(move |_| !is_cluster_scoped);
            namespaces.chain(is_cluster_scoped.then_some("")).map(|namespace| object.reference(namespace))
        });
        let unlisted = target.details.iter().flat_map(|details| details.objects.iter().cloned());
        let is_held = target.state() == State::RemovalHeld;
        let removal = (key.clone(), Name::from(name));
        let later = self.hold_on_later_wave(&removal);
        let held_objects: Vec<_> = if later.is_some() {
            listed.clone().chain(unlisted.clone()).take(MAX_LISTED).collect()
        } else if is_held && matches!(target.role, Role::Unplaced { .. }) {
            unlisted.clone().collect()
        } else {
            let problems = target.details.iter().flat_map(|details| &details.problems);
            let held = problems.filter(|problem| match problem.reason.as_str() {
                Hold::REASON => self.removals_held(),
                reason => is_held && [UNPROVEN_ABSENCE, NO_NAMESPACE].contains(&reason),
            });
            held.filter_map(|problem| problem.object.clone()).collect()
        };
        let waits = later.is_none() && (is_held || !held_objects.is_empty());
        v1::Target {
            held_objects,
            hold_ids: if waits { self.hold_ids(&removal) } else { Vec::from_iter(later) },
            resource: Some(ResourceRef::clone(key)),
            cluster: name.to_owned(),
            state: target.state().into(),
            reason,
            message,
            since: target.since.map(Into::into),
            objects: listed.chain(unlisted).take(MAX_LISTED).collect(),
        }
    }
}
