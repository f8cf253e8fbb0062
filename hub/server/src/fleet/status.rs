//! Whether a resource is ready, and when its stored status needs a write.

use keyfleet_api::{
    LOCAL_CLUSTER,
    records::Hold,
    status::{ClusterCounts, DeliveryStatus, Readiness, ready_condition},
};
use keyfleet_proto::v1::{ResourceRef, RolloutPhase, State};

use super::{
    Fleet, Key, Scope, Staging, Terms,
    cluster::Cluster,
    grants::missing_grant,
    publication::Published,
    resource::Resource,
    target::{Counts, Role, Target},
};

/// The states that count as failed, the gravest first.
const FAILURES: [State; 4] = [State::Forbidden, State::Conflict, State::Failed, State::Drifted];
/// The other states that keep a resource from being ready.
const DELAYS: [State; 7] = [
    State::Held,
    State::Staged,
    State::Restarting,
    State::Waiting,
    State::Paused,
    State::Offline,
    State::Pending,
];

pub struct StatusChange {
    pub status: DeliveryStatus,
    /// Agents are still to answer, so a short wait may save a write.
    pub in_flux: bool,
    /// Whether the reason is one to warn of.
    pub is_failure: bool,
}

fn cluster_counts(counts: &Counts) -> ClusterCounts {
    let sum = |states: &[State]| states.iter().map(|state| counts.of(*state) as i32).sum();
    ClusterCounts {
        total: counts.total() as i32,
        synced: sum(&[State::Synced]),
        pending: sum(&[
            State::Pending,
            State::Held,
            State::Waiting,
            State::Paused,
            State::Staged,
            State::Restarting,
        ]),
        offline: sum(&[State::Offline]),
        failed: sum(&FAILURES),
    }
}

/// Whether the targets that the hub is unsure of could make up the difference to the stored counts.
fn could_be(counts: &Counts, stored: ClusterCounts) -> bool {
    let now = cluster_counts(counts);
    let (unheard, expected) = (counts.of(State::Pending) as i32, counts.expected as i32);
    unheard + expected > 0
        && now.total == stored.total
        && now.synced <= stored.synced
        && now.failed <= stored.failed
        && now.pending - unheard <= stored.pending
        && now.offline - expected <= stored.offline
}

fn clusters(count: u32) -> String {
    format!("{count} cluster{}", if count == 1 { "" } else { "s" })
}

impl Fleet {
    /// The reason and message of a target.
    pub(super) fn explain(
        &self,
        key: &ResourceRef,
        resource: &Resource,
        name: &str,
        target: &Target,
    ) -> (String, String) {
        let cluster = self.clusters.get(name);
        let offline = match cluster {
            Some(cluster) if cluster.session.is_some() => None,
            Some(cluster) if cluster.has_joined(name) => {
                Some(("Offline", "the cluster's agent is not connected"))
            }
            Some(cluster) if cluster.record.is_some() => {
                Some(("NotJoined", "no agent has joined for the cluster"))
            }
            _ => Some(("UnknownCluster", "no WorkloadCluster has this name")),
        };
        let staging = resource.published().and_then(Published::staging);
        let published = resource
            .published()
            .map(|it| cluster.and_then(|cluster| it.earlier_in(name, cluster)).unwrap_or(it));
        let facts = cluster.and_then(Cluster::facts);
        let problem = target.problem().filter(|_| target.confirmed == target.sent);
        let (reason, message) = match (&target.role, published, offline, problem) {
            (Role::Orphaned, ..) => {
                ("Orphaned", "the hub knows no such resource; `keyfleet prune` removes its objects".into())
            }
            _ if target.state() == State::Staged
                && let Some((Staging { rollout, .. }, cluster)) = staging.zip(cluster) =>
            {
                let wave = rollout.wave_name(rollout.wave_of(name, cluster.labels()));
                ("Staged", format!("the change comes with wave {wave}"))
            }
            (Role::Forbidden, Some(published), ..) => {
                ("Forbidden", missing_grant(&key.namespace, &published.publication, name).unwrap_or_default())
            }
            (Role::Held { .. }, Some(published), ..) if let Some(failure) = published.obstacle(facts) => {
                (failure.reason, failure.message)
            }
            _ if target.state() == State::RemovalHeld => {
                (Hold::REASON, self.describe_hold(&(Key::new(key.clone()), name.into())).unwrap_or_default())
            }
            (_, _, Some((reason, message)), _) => (reason, message.into()),
            _ if target.state() == State::Pending && target.loss.is_some() => {
                ("Pending", "something is to be removed, once it is clear that no hold applies".into())
            }
            _ if target.state() == State::Pending => {
                ("Pending", "the agent has not confirmed this revision yet".into())
            }
            (Role::Unplaced { .. }, ..)
                if let Some(successor) = self.awaited_successor(&Key::new(key.clone()), &name.into()) =>
            {
                ("Removing", format!("its objects stay for {} to take over", successor.name))
            }
            (.., Some(problem)) => {
                let reason = if problem.reason.is_empty() { "Failed" } else { &problem.reason };
                let object = problem.object.as_ref().map(|object| format!("{object}: ")).unwrap_or_default();
                (reason, object + &problem.message)
            }
            (Role::Unplaced { .. }, ..) => ("Removing", "the agent has not confirmed the removal yet".into()),
            _ => ("Synced", String::new()),
        };
        (reason.to_owned(), message)
    }

    /// Why it does not delete from stores, if a hold is the cause.
    pub(super) fn held_withdrawal(&self, key: &ResourceRef, resource: &Resource) -> Option<String> {
        let pushing = resource.published().and_then(|published| published.publication.pushing.as_ref());
        let failure = pushing.and_then(|pushing| pushing.outcome.as_ref()?.as_ref().err());
        let is_waiting = resource.record.as_ref().is_some_and(|record| record.awaits_withdrawal)
            || failure.is_some_and(|failure| failure.reason == Hold::REASON);
        is_waiting.then(|| self.hold_on_withdrawal(key))?
    }

    /// `counts` are those of the targets in `scope`.
    pub(super) fn readiness(
        &self,
        key: &ResourceRef,
        resource: &Resource,
        scope: &Scope,
        counts: &Counts,
    ) -> Readiness {
        if let Some(message) = self.held_withdrawal(key, resource) {
            return Readiness::failed(Hold::REASON, message);
        }
        let Some(published) = resource.published() else {
            return Readiness::failed("Pending", "the sources are being read");
        };
        if let Some(failure) = published.failure(None) {
            return Readiness::failed(failure.reason, &failure.message);
        }
        let mut held = scope.targets(resource, None).take_while(|_| counts.of(State::RemovalHeld) > 0);
        if let Some((name, target)) = held.find(|(_, target)| target.state() == State::RemovalHeld) {
            let (reason, message) = self.explain(key, resource, name, target);
            return Readiness::failed(reason, message);
        }
        let staging = published.staging();
        if let Some(obstacle) = staging.and_then(Staging::obstacle) {
            return obstacle;
        }
        let pushed = match published.publication.pushing.as_ref().map(|pushing| &pushing.outcome) {
            Some(None) => return Readiness::failed("Pending", "the stores are being written"),
            Some(Some(Err(failure))) => return Readiness::failed(failure.reason, &failure.message),
            Some(Some(Ok(summary))) => summary.as_str(),
            None => "",
        };
        let is_placed = |terms: &Terms| {
            !terms.placement.clusters.is_empty() || terms.placement.cluster_selector.is_some()
        };
        let (total, synced) = (counts.total(), counts.of(State::Synced));
        let gravest = FAILURES.into_iter().chain(DELAYS).find(|state| counts.of(*state) > 0);
        let straggler = gravest
            .and_then(|state| scope.targets(resource, None).find(|(_, target)| target.state() == state));
        match straggler {
            Some(_) if let Some(staging) = staging.filter(|_| gravest == Some(State::Staged)) => {
                let is_paused = staging.progress.phase() == RolloutPhase::Paused;
                Readiness::failed(if is_paused { "RolloutPaused" } else { "RollingOut" }, staging.describe())
            }
            Some((name, target)) => {
                let (reason, message) = self.explain(key, resource, name, target);
                Readiness::failed(
                    reason,
                    format!("synced to {synced} of {}; {name}: {message}", clusters(total)),
                )
            }
            None if published.publication.pushing.is_some() && !published.terms().is_some_and(is_placed) => {
                Readiness::ready("Synced", pushed)
            }
            None if total == 0 => Readiness::failed("NoClusters", "spec.placement matches no cluster"),
            None if let Some(staging) = staging.filter(|staging| staging.progress.is_undone()) => {
                Readiness::ready("Undone", format!("synced to {}; {}", clusters(total), staging.describe()))
            }
            None if published.terms().is_some_and(|terms| terms.is_dry) => {
                Readiness::ready("NoTarget", "the sources resolve, and creationPolicy is None")
            }
            None if published.publication.deliveries().all(|delivery| delivery.objects.is_empty()) => {
                Readiness::ready(
                    "SourceAbsent",
                    format!("the sources are absent or empty, so there is no target in {}", clusters(total)),
                )
            }
            None if let Some(flaw) = staging.and_then(|staging| self.flaw_in(&staging.rollout)) => {
                Readiness::ready("Synced", format!("synced to {}; {flaw}", clusters(total)))
            }
            None if pushed.is_empty() => Readiness::ready("Synced", format!("synced to {}", clusters(total))),
            None => Readiness::ready("Synced", format!("synced to {}; {pushed}", clusters(total))),
        }
    }

    /// `None` unless something that the hub is sure of contradicts `stored`.
    pub fn status_change(
        &mut self,
        key: &ResourceRef,
        uid: &str,
        stored: &DeliveryStatus,
    ) -> Option<StatusChange> {
        // The workers of `WorkloadCluster`s do this for the other clusters.
        self.end_grace_if_over(LOCAL_CLUSTER);
        let resource = self.resources.get(key)?;
        let counts = resource.counts.clone();
        let readiness = self.readiness(key, resource, &Scope::everything(), &counts);
        if readiness.ready {
            self.accept_absences(key, uid);
            self.accept_finds(key);
        }
        let was_held = ready_condition(&stored.conditions).is_some_and(|ready| ready.reason == Hold::REASON);
        let shows_hold = readiness.reason == Hold::REASON;
        let is_news_of_hold = if was_held { !self.holds.exist() } else { shows_hold };
        // A hub that has just begun does not know yet in which clusters the removal is held.
        let may_still_be_held = was_held && self.holds.exist() && !self.gate.is_informed();
        let now = jiff::Timestamp::try_from(self.now.wall).unwrap_or_default();
        let record = self.record(key, uid).filter(|record| !record.terminating)?;
        let published = record.published.as_ref()?;
        let has_push_failed = match &published.publication.pushing {
            Some(pushing) => pushing.outcome.as_ref()?.is_err(),
            None => false,
        };
        let (total, generation) = (stored.clusters.total, published.publication.version.generation);
        let status = DeliveryStatus {
            conditions: readiness.into_conditions(&stored.conditions, generation, now),
            observed_generation: generation,
            revision: if published.revision.is_empty() { &stored.revision } else { &published.revision }
                .clone(),
            clusters: match published.terms() {
                Some(_) => cluster_counts(&counts),
                None => ClusterCounts { total, pending: total, ..ClusterCounts::default() },
            },
            resolved_references: record.proven.iter().cloned().collect(),
            seen_approvals: record.approvals.seen.clone(),
        };
        let is_obstructed = published.staging().and_then(Staging::obstacle).is_some();
        let is_same_render = published.failure(None).is_none()
            && !is_obstructed
            && !has_push_failed
            && ready_condition(&stored.conditions).is_some()
            && status.seen_approvals == stored.seen_approvals
            && (status.observed_generation, &status.revision, &status.resolved_references)
                == (stored.observed_generation, &stored.revision, &stored.resolved_references);
        let could_stand = may_still_be_held || (!is_news_of_hold && could_be(&counts, stored.clusters));
        // A halt is stored apart, so after a restart it stands while the counts are still unsure.
        let is_same_obstacle = is_obstructed && status.conditions == stored.conditions;
        if status == *stored || ((is_same_render || is_same_obstacle) && could_stand) {
            return None;
        }
        let is_failure = published.failure(None).is_some()
            || has_push_failed
            || is_obstructed
            || shows_hold
            || status.clusters.failed > 0
            || counts.of(State::Held) > 0;
        Some(StatusChange { status, in_flux: counts.unheard() > 0, is_failure })
    }
}
