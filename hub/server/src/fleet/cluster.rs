//! What the hub knows of a cluster.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::{Arc, atomic::AtomicUsize},
    time::{Duration, Instant, SystemTime},
};

use keyfleet_api::{LOCAL_CLUSTER, placement::Labels};
use keyfleet_proto::{Capabilities, v1::Drift};
use tokio::sync::Notify;

use super::{Approvals, Fleet, HoldScope, Key, Name, loss::Cause, resource::Resource, sessions::Session};

/// An agent that is refused tries again and again, which is news only this often.
const REFUSAL_PAUSE: Duration = Duration::from_secs(600);

/// What a `WorkloadCluster` says.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRecord {
    /// What templates can read of it.
    pub facts: Arc<keyfleet_render::Cluster>,
    pub paused: bool,
    /// `keyfleet cluster remove` has asked for all its objects to be removed.
    pub is_being_emptied: bool,
}

impl ClusterRecord {
    pub fn new(name: &str, labels: Labels, variables: Labels, paused: bool) -> Self {
        Self {
            facts: keyfleet_render::Cluster { name: name.to_owned(), labels, variables }.into(),
            paused,
            is_being_emptied: false,
        }
    }
}

pub struct Cluster {
    /// `None` for a name that a placement or an enrolment has, and no `WorkloadCluster`.
    pub record: Option<ClusterRecord>,
    /// What the certificate of its agent must name.
    pub membership: Option<String>,
    /// Stands for the cluster to which that membership is bound.
    pub uid: Option<String>,
    /// When the refusal of an agent was last told, by its reason.
    pub refusals: BTreeMap<&'static str, Instant>,
    pub session: Option<Session>,
    /// The resources that have a target here.
    pub resources: BTreeSet<Key>,
    /// Until then its agent is expected back.
    pub grace_until: Option<Instant>,
    /// Whether its agent has told this hub all that it holds.
    pub surveyed: bool,
    /// When its agent first told this hub of anything that it holds, or that it holds nothing.
    pub first_heard: Option<Instant>,
    pub since: SystemTime,
    pub agent_version: String,
    /// Of the agent that connected last.
    pub capabilities: Capabilities,
    pub cluster_kinds: Vec<String>,
    pub approvals: Approvals,
    /// Whether what its present labels take from it was approved along with them.
    pub labels_are_approved: bool,
    pub certificate_is_current: bool,
    /// The size of what is kept of its agent's reports.
    pub detail_bytes: Arc<AtomicUsize>,
    pub repairs: VecDeque<Drift>,
    pub status_due: Arc<Notify>,
}

/// How a cluster's link stands.
#[derive(Debug, PartialEq, Eq)]
pub enum Connection {
    NotJoined,
    Connected {
        agent_version: String,
    },
    /// Not connected, and given until then to come back.
    Expected(Instant),
    Offline,
}

impl Cluster {
    pub fn new(now: SystemTime) -> Self {
        Self {
            record: None,
            membership: None,
            uid: None,
            refusals: BTreeMap::new(),
            cluster_kinds: Vec::new(),
            session: None,
            resources: BTreeSet::new(),
            grace_until: None,
            surveyed: false,
            first_heard: None,
            since: now,
            agent_version: String::new(),
            capabilities: Capabilities::ALL,
            approvals: Approvals::default(),
            labels_are_approved: false,
            certificate_is_current: false,
            detail_bytes: Arc::default(),
            repairs: VecDeque::new(),
            status_due: Arc::default(),
        }
    }

    pub fn is_unused(&self) -> bool {
        self.record.is_none() && self.membership.is_none() && self.resources.is_empty()
    }

    pub fn facts(&self) -> Option<&keyfleet_render::Cluster> {
        self.record.as_ref().map(|record| &*record.facts)
    }

    pub fn labels(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        self.facts().map_or(&NONE, |facts| &facts.labels)
    }

    pub fn is_paused(&self) -> bool {
        self.record.as_ref().is_none_or(|record| record.paused)
    }

    pub fn is_being_emptied(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.is_being_emptied)
    }

    pub fn has_joined(&self, name: &str) -> bool {
        self.record.is_some() && (self.membership.is_some() || name == LOCAL_CLUSTER)
    }
}

impl Fleet {
    pub fn set_cluster(&mut self, name: &str, record: Option<ClusterRecord>) {
        let name = self.cluster_name(name);
        let Some(cluster) = self.clusters.get_mut(&name) else { return };
        if cluster.record != record {
            if cluster.record.is_none() {
                cluster.grace_until = Some(self.now.instant + self.grace);
            }
            let is_gone = record.is_none();
            let has_new_labels =
                record.as_ref().map(|it| &it.facts.labels) != cluster.facts().map(|facts| &facts.labels);
            let is_relabelled = has_new_labels && cluster.record.is_some();
            cluster.labels_are_approved &= !has_new_labels;
            cluster.record = record;
            cluster.session.iter().for_each(|session| session.wake.notify_one());
            if is_gone {
                cluster.approvals = Approvals::default();
                self.lose_member(&name);
            }
            if is_relabelled {
                self.note_edit(&HoldScope::Cluster(name.clone()));
            }
            let may_have_target = |it: &Resource| it.published().is_some() || !it.targets.is_empty();
            for key in &self.audiences_changed(|_| true, may_have_target) {
                self.decide_for(key, &name, Cause::Relabel, |_| {});
            }
            self.changes += 1;
        }
        self.forget_cluster_if_unused(&name);
    }

    pub fn set_membership(&mut self, name: &str, membership: Option<String>) {
        let name = self.cluster_name(name);
        let Some(cluster) = self.clusters.get_mut(&name).filter(|_| &*name != LOCAL_CLUSTER) else { return };
        let earlier = std::mem::replace(&mut cluster.membership, membership);
        if earlier != cluster.membership {
            cluster.status_due.notify_one();
            if earlier.is_some() {
                self.lose_member(&name);
            }
            self.decide_cluster(&name);
        }
        self.forget_cluster_if_unused(&name);
    }

    pub fn set_cluster_uid(&mut self, name: &str, uid: Option<String>) {
        self.clusters.get_mut(name).into_iter().for_each(|cluster| cluster.uid.clone_from(&uid));
    }

    pub fn cluster_uid(&self, name: &str) -> Option<String> {
        self.clusters.get(name)?.uid.clone()
    }

    /// Logs that an agent was refused, and records an Event.
    pub fn note_refusal(&mut self, name: &str, reason: &'static str, message: &str) {
        let (now, Some(cluster)) = (self.now.instant, self.clusters.get_mut(name)) else { return };
        if cluster.refusals.get(reason).is_none_or(|last| now > *last + REFUSAL_PAUSE) {
            cluster.refusals.insert(reason, now);
            self.events.refusal(name, reason, message);
        }
    }

    /// Ends the session, and forgets what the agent held: the next one may be in another cluster.
    fn lose_member(&mut self, name: &Name) {
        self.end_session(name);
        if let Some(cluster) = self.clusters.get_mut(name) {
            (cluster.surveyed, cluster.first_heard, cluster.grace_until) = (false, None, None);
            cluster.repairs.clear();
        }
        self.change_targets(name, |target| target.forget_holdings());
        self.chores.notify_one();
    }

    pub(super) fn decide_cluster(&mut self, name: &Name) {
        self.change_targets(name, |_| {});
    }

    /// Whether an agent with this certificate may connect.
    pub fn admits(&self, name: &str, membership: &str) -> bool {
        let cluster = self.clusters.get(name).filter(|cluster| cluster.record.is_some());
        cluster.is_some_and(|cluster| cluster.membership.as_deref() == Some(membership))
    }

    /// The members that have not connected in this term with a certificate of its CA.
    pub fn members_behind_ca(&self) -> Vec<String> {
        let behind =
            self.clusters.iter().filter(|(_, it)| it.membership.is_some() && !it.certificate_is_current);
        behind.map(|(name, _)| name.to_string()).collect()
    }

    pub(super) fn end_grace_if_over(&mut self, name: &str) {
        let (now, cluster) = (self.now.instant, self.clusters.get_mut(name));
        if cluster.and_then(|cluster| cluster.grace_until.take_if(|until| *until <= now)).is_some() {
            let name = self.cluster_name(name);
            self.decide_cluster(&name);
        }
    }

    /// Ends the cluster's grace if it is over. The `Notify` is woken when the answer may have changed.
    pub fn connection(&mut self, name: &str) -> Option<(Connection, Arc<Notify>)> {
        self.end_grace_if_over(name);
        let cluster = self.clusters.get(name)?;
        let connection = match (&cluster.session, cluster.grace_until) {
            (Some(_), _) => Connection::Connected { agent_version: cluster.agent_version.clone() },
            _ if cluster.membership.is_none() => Connection::NotJoined,
            (None, Some(until)) => Connection::Expected(until),
            (None, None) => Connection::Offline,
        };
        Some((connection, cluster.status_due.clone()))
    }
}
