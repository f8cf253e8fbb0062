//! What is sent to a connected agent, and what is made of its reports.

use std::{
    collections::BTreeSet,
    mem,
    sync::Arc,
    time::{Instant, SystemTime},
};

use keyfleet_api::LOCAL_CLUSTER;
use keyfleet_proto::{
    CHUNK_BYTES, Capabilities, MAX_LISTED,
    v1::{Held, Report, Reports, ResourceRef, State, Update},
};
use prost::Message;
use tokio::sync::Notify;

use super::{
    Fleet, Key, Name,
    details::Details,
    drift::{clean_object, clean_text},
    order::Tailoring,
    target::{Role, Target},
};

/// The most resources that one agent may tell of beyond those that the hub has.
const MAX_STRANGERS: usize = 10_000;

pub struct Session {
    number: u64,
    pub wake: Arc<Notify>,
    /// A set, so that a slow agent skips versions and costs bounded memory.
    dirty: BTreeSet<Key>,
    told_paused: Option<bool>,
    told_held: bool,
    /// The resources whose directive the agent brought along, and for which the hub has none to compare yet.
    unresolved: BTreeSet<Key>,
    /// Those that are still unresolved then are told to keep, so that they delay the others no longer.
    patient_until: Instant,
    told_resolving: bool,
    caught_up: bool,
    complete: bool,
    /// The targets that held something on an earlier stream, and of which the hello did not say so again.
    doubtful: Vec<Key>,
    strangers: usize,
}

impl Session {
    pub fn mark_dirty(&mut self, key: &Key) {
        self.dirty.insert(key.clone());
        self.wake.notify_one();
    }

    /// Also says whether it is due only for having stayed unresolved.
    fn next_due(&mut self, now: Instant) -> Option<(Key, bool)> {
        match self.dirty.pop_first() {
            Some(key) => Some((key, false)),
            None if now < self.patient_until => None,
            None => Some((self.unresolved.pop_first()?, true)),
        }
    }

    pub fn mark_resolved(&mut self, key: &Key) {
        if self.unresolved.remove(key) && self.unresolved.is_empty() {
            self.wake.notify_one();
        }
    }
}

#[derive(Clone)]
pub struct SessionId {
    pub cluster: Name,
    number: u64,
    /// Woken when there is something to send, or the session has ended.
    pub wake: Arc<Notify>,
}

/// Who connects, and what it holds.
#[derive(Default)]
pub struct Greeting {
    pub cluster: String,
    /// From the certificate. `None` for the hub's own agent.
    pub membership: Option<String>,
    pub agent_version: String,
    pub capabilities: Capabilities,
    pub certificate_is_current: bool,
    /// Whether it runs in the management cluster.
    pub is_beside_hub: bool,
    pub cluster_kinds: Vec<String>,
    pub held: Vec<Held>,
}

/// The session was refused, or is over: its cluster was removed, or another agent has connected for it.
#[derive(Debug, PartialEq, Eq)]
pub struct Ended;

impl Fleet {
    pub fn connect(&mut self, greeting: Greeting) -> Result<SessionId, Ended> {
        let admitted = match &greeting.membership {
            Some(membership) => self.admits(&greeting.cluster, membership),
            None => greeting.cluster == LOCAL_CLUSTER,
        };
        if !admitted {
            return Err(Ended);
        }
        let name = self.cluster_name(&greeting.cluster);
        self.end_session(&name);
        self.sessions_begun += 1;
        let id = SessionId { cluster: name.clone(), number: self.sessions_begun, wake: Arc::default() };
        let is_held = self.removals_held();
        let cluster = self.clusters.get_mut(&name).ok_or(Ended)?;
        // Those of earlier sessions count too, or connecting again would be a way around the limit.
        let known = cluster.resources.iter().filter_map(|key| self.resources.get(key));
        let strangers = known.filter(|known| known.record.is_none() && known.tombstone.is_none()).count();
        cluster.session = Some(Session {
            number: id.number,
            wake: id.wake.clone(),
            dirty: BTreeSet::new(),
            told_paused: None,
            told_held: is_held,
            unresolved: BTreeSet::new(),
            patient_until: self.now.instant + self.gate.limits.window,
            told_resolving: true,
            caught_up: false,
            complete: false,
            doubtful: Vec::new(),
            strangers,
        });
        cluster.since = self.now.wall;
        cluster.agent_version = clean_text(&greeting.agent_version);
        cluster.capabilities = greeting.capabilities;
        cluster.cluster_kinds = greeting.cluster_kinds;
        cluster.certificate_is_current = greeting.certificate_is_current;
        cluster.status_due.notify_one();
        for held in greeting.held {
            self.receive_held(&id, held);
        }
        let mut doubtful = Vec::new();
        for key in &self.keys_in(&name) {
            self.decide_after(key, &name, |target| {
                doubtful.extend(target.is_doubtful().then(|| key.clone()))
            });
        }
        self.changes += 1;
        self.session(&id)?.doubtful = doubtful;
        Ok(id)
    }

    /// The target must be decided afterwards.
    fn receive_held(&mut self, id: &SessionId, Held { resource, revision, fulfilled }: Held) -> Option<()> {
        let (key, target) = self.reported_target(&resource?, &id.cluster)?;
        // A revision of another form matches none of ours.
        target.sent = Some(revision.try_into().unwrap_or_default());
        let is_undecided = matches!(target.role, Role::Undecided { .. });
        if fulfilled {
            // Whatever an earlier hub allowed it to remove is gone by now.
            if let Role::Deliver(order) = &target.role {
                target.tailoring =
                    target.sent.and_then(|it| Tailoring::of(it, order)).unwrap_or(target.tailoring);
            }
            let has_arrived = target.details.is_some() && target.role.delivers(target.sent);
            (target.confirmed, target.reported, target.holds) = (target.sent, true, true);
            if target.details.take().is_some() {
                self.touch(&key);
            }
            if has_arrived {
                self.log_arrival(&key, &id.cluster);
            }
        }
        if is_undecided {
            self.session(id).ok()?.unresolved.insert(key);
        }
        Some(())
    }

    pub fn disconnect(&mut self, id: &SessionId) {
        if self.session(id).is_ok() {
            self.end_session(&id.cluster);
        }
    }

    pub(super) fn end_session(&mut self, name: &Name) {
        let Some(cluster) = self.clusters.get_mut(name) else { return };
        let Some(session) = cluster.session.take() else { return };
        session.wake.notify_one();
        cluster.since = self.now.wall;
        // An agent that keeps connecting and failing earns no new grace.
        if session.complete {
            cluster.grace_until = Some(self.now.instant + self.grace);
        }
        cluster.status_due.notify_one();
        self.change_targets(name, Target::link_lost);
    }

    pub(super) fn change_targets(&mut self, name: &Name, change: impl Fn(&mut Target)) {
        for key in &self.keys_in(name) {
            self.decide_after(key, name, &change);
        }
        self.changes += 1;
    }

    fn keys_in(&self, name: &Name) -> Vec<Key> {
        self.clusters.get(name).iter().flat_map(|cluster| &cluster.resources).cloned().collect()
    }

    fn session(&mut self, id: &SessionId) -> Result<&mut Session, Ended> {
        let session = self.clusters.get_mut(&id.cluster).and_then(|cluster| cluster.session.as_mut());
        session.filter(|session| session.number == id.number).ok_or(Ended)
    }

    /// The next message for the agent, if there is anything to tell. One below [`CHUNK_BYTES`] tells all.
    pub fn next_update(&mut self, id: &SessionId) -> Result<Option<Update>, Ended> {
        let cluster = self.clusters.get(&id.cluster).ok_or(Ended)?;
        let (paused, capabilities) = (cluster.is_paused(), cluster.capabilities);
        let mut update = Update { paused, ..Update::default() };
        let now = self.now.instant;
        let mut size = 0;
        while size < CHUNK_BYTES
            && let Some((key, is_overdue)) = self.session(id)?.next_due(now)
        {
            let Some(resource) = self.resources.get_mut(&key) else { continue };
            let Some(target) = resource.targets.get_mut(&id.cluster) else { continue };
            let keep = (&self.orders.keep, Tailoring::default());
            let order = if is_overdue { Some(keep) } else { target.due_order(&self.orders) };
            let Some((order, tailoring)) = order else { continue };
            let predecessor = resource.record.as_ref().and_then(|record| record.predecessor.as_deref());
            let directive = order.directive(&key, tailoring, predecessor, capabilities);
            (target.sent, target.confirmed, target.is_sent_anew) =
                (Some(tailoring.revision(order)), None, true);
            size += directive.encoded_len();
            update.directives.push(directive);
        }
        let is_held = self.removals_held();
        let session = self.session(id)?;
        // The agent may hold a directive that would prune what one still to be sent lists again.
        update.removals_held = is_held || (session.told_held && !session.dirty.is_empty());
        let hold_changed = mem::replace(&mut session.told_held, update.removals_held) != update.removals_held;
        update.resolving =
            !session.unresolved.is_empty() || (session.told_resolving && !session.dirty.is_empty());
        let has_resolved = mem::replace(&mut session.told_resolving, update.resolving) != update.resolving;
        update.caught_up = session.dirty.is_empty() && !mem::replace(&mut session.caught_up, true);
        let pause_changed = session.told_paused.replace(paused) != Some(paused);
        let is_news = pause_changed
            || hold_changed
            || has_resolved
            || update.caught_up
            || !update.directives.is_empty();
        Ok(is_news.then_some(update))
    }

    /// An update that says nothing new.
    pub fn heartbeat(&mut self, id: &SessionId) -> Result<Update, Ended> {
        let Session { told_paused, told_held, told_resolving, .. } = *self.session(id)?;
        Ok(Update {
            paused: told_paused.unwrap_or(true),
            removals_held: told_held,
            resolving: told_resolving,
            ..Update::default()
        })
    }

    /// Whatever an agent says, it bears only on the targets of its own cluster.
    pub fn receive(&mut self, id: &SessionId, reports: Reports) -> Result<(), Ended> {
        self.session(id)?;
        for report in reports.reports {
            self.receive_report(&id.cluster, report);
        }
        for repair in reports.repairs {
            self.note_repair(&id.cluster, repair);
        }
        for removal in reports.removals {
            self.note_removal(&id.cluster, removal);
        }
        if reports.complete && !mem::replace(&mut self.session(id)?.complete, true) {
            let cluster = self.clusters.get_mut(&id.cluster).ok_or(Ended)?;
            cluster.surveyed = true;
            cluster.first_heard.get_or_insert(self.now.instant);
            for key in &mem::take(&mut self.session(id)?.doubtful) {
                let target = self.resources.get(key).and_then(|resource| resource.targets.get(&id.cluster));
                if target.is_some_and(Target::is_doubtful) {
                    self.decide_after(key, &id.cluster, Target::forget_holdings);
                }
            }
            self.changes += 1;
            self.chores.notify_one();
        }
        Ok(())
    }

    fn receive_report(&mut self, name: &Name, report: Report) -> Option<()> {
        let Report { resource, revision, object_count, mut objects, mut problems, since } = report;
        let revision = revision.try_into().ok();
        let is_parting = revision.is_some_and(|revision| self.orders.is_parting(revision));
        let is_plain = objects.is_empty() && problems.is_empty();
        let detail_bytes = if is_plain { None } else { Some(self.clusters.get(name)?.detail_bytes.clone()) };
        let (key, target) = self.reported_target(&resource?, name)?;
        let has_forgotten = match revision {
            None => target.confirmed == target.sent,
            Some(_) => is_parting && object_count == 0 && problems.is_empty() && revision == target.sent,
        };
        if has_forgotten {
            target.sent = None;
        }
        objects.truncate(MAX_LISTED);
        objects.iter_mut().for_each(clean_object);
        problems.truncate(MAX_LISTED);
        for problem in &mut problems {
            use State::{Conflict, Drifted, Failed, Forbidden, Held, Paused, Removing, Restarting, Waiting};
            problem.set_state(match problem.state() {
                state @ (Conflict | Drifted | Forbidden | Held | Paused | Restarting | Waiting) => state,
                // Only the hub says that a whole target is being removed.
                Removing => Waiting,
                _ => Failed,
            });
            problem.reason = problem.reason.chars().filter(char::is_ascii_alphabetic).take(64).collect();
            problem.message = clean_text(&problem.message);
            problem.holder.take_if(|holder| !holder.is_well_formed());
            problem.object.iter_mut().for_each(clean_object);
            problem.other_drifts.truncate(MAX_LISTED);
            problem.other_drifts.iter_mut().for_each(|drift| drift.object.clone_from(&problem.object));
            problem
                .drift
                .iter_mut()
                .chain(&mut problem.other_drifts)
                .for_each(|drift| super::drift::clean(drift, &key));
        }
        let since = since.and_then(|since| SystemTime::try_from(since).ok());
        let had_details = target.details.take().is_some();
        let has_arrived = problems.is_empty()
            && (had_details || (target.is_sent_anew && revision != target.confirmed))
            && target.role.delivers(revision);
        target.details = detail_bytes.map(|bytes| Box::new(Details::new(objects, problems, since, bytes)));
        (target.confirmed, target.reported, target.holds) = (revision, true, object_count > 0);
        self.decide(&key, name);
        if had_details || !is_plain {
            self.touch(&key);
        }
        if has_arrived {
            self.log_arrival(&key, name);
        }
        Some(())
    }

    fn log_arrival(&self, key: &Key, name: &Name) -> Option<()> {
        let published = self.resources.get(key)?.published()?;
        let revision = &published.earlier_in(name, self.clusters.get(name)?).unwrap_or(published).revision;
        tracing::info!(cluster = %name, resource = %key, revision, "a revision arrived");
        Some(())
    }

    /// The target that an agent speaks of, made if need be.
    fn reported_target(&mut self, resource: &ResourceRef, name: &Name) -> Option<(Key, &mut Target)> {
        let cluster = self.clusters.get_mut(name)?;
        let known = self.resources.get_key_value(resource);
        if known.is_none_or(|(_, known)| {
            known.record.is_none() && known.tombstone.is_none() && !known.targets.contains_key(name)
        }) {
            let session = cluster.session.as_mut()?;
            session.strangers += 1;
            if session.strangers > MAX_STRANGERS || !resource.is_well_formed() {
                return None;
            }
        }
        cluster.first_heard.get_or_insert(self.now.instant);
        let key = known.map_or_else(|| Arc::new(resource.clone()), |(key, _)| key.clone());
        let targets = &mut self.resources.get_or_add(&key, Default::default).targets;
        let target = targets.entry(name.clone()).or_insert_with(|| {
            cluster.resources.insert(key.clone());
            Target::default()
        });
        Some((key, target))
    }
}
