//! A resource's wish for one object, and how the object in the cluster compares.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use keyfleet_proto::{
    MAX_LISTED, UNPROVEN_ABSENCE,
    v1::{Change, Drift, Ownership, Problem, Restart, State},
};
use serde_json::Value;

use super::{
    Now,
    resource::Resource,
    rolling::Rolling,
    slot::{Presence, Surroundings, Verdict, problem},
};
use crate::{
    Live,
    action::Step,
    adoption::is_owned_by_eso,
    backoff::Backoff,
    desired::Desired,
    fields::{self, Author, Path},
    marks::{Mark, field_manager},
};

/// Repairs beyond this many in a row are a fight with another controller, and slow down.
const PROMPT_REPAIRS: u32 = 10;
const FIGHT: Backoff = Backoff::millis(500, 60_000);
/// An object that is left alone for this long is no longer fought over.
const TRUCE: Duration = Duration::from_secs(30);

pub struct Claim {
    pub desired: Arc<Desired>,
    /// The API server's reply to this revision, with whatever it normalised.
    baseline: Option<Arc<Live>>,
    /// The latest version of the object that was found right for this revision.
    confirmed: Option<u64>,
    /// The object that was last delivered. It stays ours if someone strips its marks.
    uid: Option<String>,
    /// A change that stands, and the version of the object that shows it.
    drift: Option<Box<(u64, Drift)>>,
    repairs: u32,
    last_repair: Option<Instant>,
    rolling: Option<Box<Rolling>>,
}

impl Claim {
    pub fn new(desired: Arc<Desired>, earlier: Option<Self>) -> Self {
        match earlier {
            Some(mut earlier) if earlier.desired.mark == desired.mark => {
                earlier.rolling.take_if(|_| desired.restart.is_none());
                if earlier.desired.restart != desired.restart {
                    earlier.rolling.iter_mut().for_each(|rolling| rolling.ask_again());
                }
                Self { desired, ..earlier }
            }
            earlier => {
                // To have merged into an object is not to own it.
                let earlier = earlier.filter(|earlier| desired.mark.merged || !earlier.desired.mark.merged);
                let uid = earlier.and_then(|earlier| earlier.uid);
                Self {
                    desired,
                    uid,
                    baseline: None,
                    confirmed: None,
                    drift: None,
                    repairs: 0,
                    last_repair: None,
                    rolling: None,
                }
            }
        }
    }

    pub fn judge(
        &mut self,
        presence: &Presence,
        resource: &Resource,
        surroundings: &Surroundings,
    ) -> Verdict {
        let kind = &self.desired.kind;
        if self.desired.ownership.is_none() {
            return Verdict::problem(State::Failed, "Unsupported", "this policy needs a later agent");
        }
        if let Some(verdict) =
            self.restraint(surroundings).or_else(|| Verdict::unless(surroundings.kinds.is_watched(kind)))
        {
            return verdict;
        }
        match presence {
            // A conflict shows in any version of the kind. Two claimants would take turns looking for ever.
            Presence::Present(live) if live.kind == *kind || self.conflict(live).is_some() => {
                self.judge_present(live, resource, surroundings)
            }
            Presence::Present(_) | Presence::Unknown => Verdict::Act(Step::Look(kind.clone())),
            Presence::Unseen if self.only_merges() => Verdict::Act(Step::Look(kind.clone())),
            Presence::Unseen | Presence::Absent => self.judge_absent(resource, surroundings),
        }
    }

    /// Why the object is left as it is in this namespace, if it is.
    fn restraint(&self, surroundings: &Surroundings) -> Option<Verdict> {
        let (name, namespaces) = (&surroundings.at.namespace, surroundings.namespaces);
        let namespace = namespaces.get(name);
        if !self.desired.names(name) && namespace.is_some_and(|namespace| namespace.terminating) {
            return Some(Verdict::FINE);
        }
        let permitted = &self.desired.permitted;
        if permitted.is_empty() || permitted.iter().any(|set| set.names(name)) {
            return None;
        }
        match namespace {
            Some(namespace) if permitted.iter().any(|set| set.includes(name, &namespace.labels)) => None,
            None if permitted.iter().any(|set| set.selector.is_some()) => {
                Verdict::unless(namespaces.are_known()).or(namespaces.obstacle(name).map(Verdict::Refused))
            }
            _ => {
                let message =
                    format!("no PlacementGrant allows the namespace; one with to.namespaces: [{name}] would");
                Some(Verdict::problem(State::Forbidden, "Forbidden", message))
            }
        }
    }

    /// Whether it may be content with an object whose deletion no watch would show.
    pub fn yields(&self) -> bool {
        self.desired.ownership == Some(Ownership::IfAbsent) || self.desired.adopts_by_annotation()
    }

    /// Whether it needs an object that someone else makes.
    pub fn only_merges(&self) -> bool {
        self.desired.ownership == Some(Ownership::Merge)
    }

    fn judge_absent(&mut self, resource: &Resource, surroundings: &Surroundings) -> Verdict {
        if self.uid.is_none() && !resource.may_spread() {
            return Verdict::FINE;
        }
        if let Some(obstacle) = surroundings.namespaces.obstacle(&surroundings.at.namespace) {
            // It went with its namespace, which is no drift.
            (self.confirmed, self.drift) = (None, None);
            return Verdict::Refused(obstacle);
        }
        if self.only_merges() {
            (self.confirmed, self.drift) = (None, None);
            return Verdict::problem(State::Waiting, "TargetMissing", "there is no object to merge into yet");
        }
        let step = Step::Create(self.desired.clone());
        if self.confirmed.is_none() {
            return self.deliver(step, surroundings);
        }
        self.note_drift(0, Change::Deleted, &[], None, surroundings);
        self.repair(step, surroundings)
    }

    fn judge_present(
        &mut self,
        live: &Arc<Live>,
        resource: &Resource,
        surroundings: &Surroundings,
    ) -> Verdict {
        let is_stranger = self.uid.as_ref() != Some(&live.uid) && self.desired.passes_over(live);
        if is_stranger || self.desired.ownership == Some(Ownership::IfAbsent) {
            let is_ours = live.holders().iter().any(|mark| mark.is_by(&self.desired.mark));
            self.uid = is_ours.then(|| live.uid.clone());
            return Verdict::FINE;
        }
        if let Some(conflict) = self.conflict(live) {
            let own = &self.desired.mark;
            return Verdict::conflict(
                conflict,
                live.held_for(&own.agent).find(|holder| **holder != own.owner),
            );
        }
        let own = &self.desired.mark;
        let mark = live.marks.iter().find(|mark| mark.is_by(own));
        if self.uid.is_none() && !resource.may_spread() && mark.is_none() {
            return Verdict::FINE;
        }
        // An adoption counts from its write, as the policy may be withdrawn before that.
        if mark.is_some_and(|mark| own.merged || !mark.merged) && !self.desired.guards(live) {
            self.uid = Some(live.uid.clone());
        }
        if self.confirmed != Some(live.version())
            && let Some(verdict) = self.judge_content(live, resource, surroundings)
        {
            return verdict;
        }
        (self.confirmed, self.drift) = (Some(live.version()), None);
        if live.terminating {
            let message = "someone deleted the object, and it is made again once its finalizers let it go";
            return Verdict::problem(State::Waiting, "Terminating", message);
        }
        let restart = self.desired.restart.as_ref();
        restart.map_or(Verdict::FINE, |restart| self.rolling.get_or_insert_default().judge(restart))
    }

    /// Whether that is news.
    pub fn judge_restart(&mut self, restart: &Arc<Restart>, problem: Option<Problem>) -> bool {
        self.rolling.as_mut().is_some_and(|rolling| rolling.take_answer(restart, problem))
    }

    fn conflict(&self, live: &Live) -> Option<String> {
        let own = &self.desired.mark;
        let may_take =
            self.desired.ownership != Some(Ownership::Unspecified) || self.desired.adopts_by_annotation();
        let marks = if may_take { live.holders() } else { &live.marks };
        let is_ours = self.uid.as_ref() == Some(&live.uid)
            || live.marks.iter().any(|mark| mark.is_by(own) && !mark.merged);
        let is_inherited = |mark: &Mark| !mark.merged && self.desired.inherits(mark);
        let is_ours = is_ours || live.marks.iter().any(is_inherited);
        match marks.iter().find(|mark| !(mark.is_by(own) || is_inherited(mark) || (mark.merged && own.merged))) {
            Some(mark) if mark.agent != own.agent => Some("the object belongs to another keyfleet agent".to_owned()),
            Some(mark) if mark.merged => Some(format!("{} merges into the object", mark.owner)),
            Some(mark) if live.watched => Some(format!("the object belongs to {}", mark.owner)),
            Some(mark) => Some(format!("{} left the object behind; target.adopt would take it over", mark.owner)),
            None if may_take || is_ours => None,
            None if !marks.is_empty() => Some("the resource has only merged into the object; target.adopt would take it over".to_owned()),
            None => Some("an object of this name exists, and keyfleet did not create it; target.adopt would take it over".to_owned()),
        }
    }

    /// `None` if the object is as it should be.
    fn judge_content(
        &mut self,
        live: &Arc<Live>,
        resource: &Resource,
        surroundings: &Surroundings,
    ) -> Option<Verdict> {
        let update = Step::Update(self.desired.clone(), live.clone());
        // An object that was released under this revision has not drifted.
        let is_undelivered = self.confirmed.is_none() && !live.holders().contains(&self.desired.mark);
        // A plain rotation needs no look at the content.
        let is_guarded = self.uid.is_none() && self.desired.guards(live);
        let outdated = is_undelivered.then(|| self.desired.outdated_record(live)).flatten();
        let is_plain = !is_guarded && outdated.is_none();
        if is_undelivered && is_plain && resource.may_drop_keys() && !self.desired.is_shared(live) {
            return Some(self.deliver(update, surroundings));
        }
        let Some(manifest) = self.desired.content(surroundings.at, Some(live)) else {
            return Some(Verdict::write(update, surroundings));
        };
        if let Some((other, path)) = self.desired.clashes(&manifest, live).first() {
            let message =
                format!("{other} merges another value into {}", self.desired.redact(path.to_text()));
            return Some(Verdict::conflict(message, Some(other)));
        }
        let content = live.content();
        let manager = field_manager(&self.desired.mark.owner);
        if is_undelivered {
            if is_guarded && let endangered @ [_, ..] = &self.desired.endangered(&manifest, &content)[..] {
                return Some(self.refuse_to_change(endangered));
            }
            if let Some(record) = outdated
                && let newer @ [_, ..] = &self.desired.overwritten(&manifest, &content)[..]
            {
                return Some(self.refuse_to_go_back(record, newer));
            }
            if !resource.may_drop_keys() && self.drops_keys(&manifest, &content, &manager) {
                let message = "not updated, because a key would go whose source has never been found";
                return Some(Verdict::problem(State::Held, UNPROVEN_ABSENCE, message));
            }
            return Some(self.deliver(update, surroundings));
        }

        let baseline = self.baseline.as_ref().map(|baseline| baseline.content());
        let reference = baseline.as_ref().unwrap_or(&manifest);
        let holds_keys = self.desired.kind.holds_keys();
        let ours = match &baseline {
            Some(baseline) if !holds_keys => fields::applied_by(baseline, &manager),
            _ => fields::of_manifest(&manifest),
        };
        let mut changed = fields::changed(ours, reference, &content);
        changed.extend(self.desired.extras(reference, &content));
        if !self.desired.mark.merged
            && is_owned_by_eso(&content)
            && (self.confirmed.is_none() || !is_owned_by_eso(reference))
        {
            changed.push(Path::of(&["metadata", "ownerReferences"]));
        }
        if changed.is_empty() {
            return None;
        }
        if !holds_keys && baseline.is_none() {
            return Some(Verdict::Act(Step::Rehearse(self.desired.clone(), live.clone())));
        }
        let change = if live.watched { Change::Edited } else { Change::Unlabelled };
        let author = fields::author(&changed, baseline.as_ref(), &content, &manager);
        self.note_drift(live.version(), change, &changed, author, surroundings);
        Some(self.repair(update, surroundings))
    }

    fn refuse_to_change(&self, endangered: &[Path]) -> Verdict {
        let names = endangered.iter().take(MAX_LISTED).map(|path| self.desired.redact(path.to_text()));
        let message = format!(
            "not taken over, as that would change {}, which can't be read again; `keyfleet migrate --carry-values` \
             keeps the values, and `keyfleet rotate` replaces them",
            Vec::from_iter(names).join(", ")
        );
        Verdict::problem(State::Conflict, "ValuesDiffer", message)
    }

    fn refuse_to_go_back(&self, record: &str, newer: &[Path]) -> Verdict {
        let names = newer.iter().take(MAX_LISTED).map(|path| self.desired.redact(path.to_text()));
        let cure = match record {
            "rollout" => "it is updated when its wave starts",
            _ => "restore a later backup, or replace the values with `keyfleet rotate`",
        };
        let message = format!(
            "{} not changed, as the hub's {record} record was lost or restored from before the object was written; {cure}",
            Vec::from_iter(names).join(", ")
        );
        Verdict::problem(State::Conflict, "ValuesNewer", message)
    }

    fn drops_keys(&self, manifest: &Value, content: &Value, manager: &str) -> bool {
        !fields::dropped(fields::applied_by(content, manager), manifest).is_empty()
            || (self.desired.owns_keys() && !fields::extra_keys(manifest, content).is_empty())
    }

    fn deliver(&self, step: Step, surroundings: &Surroundings) -> Verdict {
        let unstored = Verdict::unless(surroundings.kinds.is_stored(&self.desired.kind));
        unstored.filter(|_| !surroundings.paused).unwrap_or_else(|| Verdict::write(step, surroundings))
    }

    fn note_drift(
        &mut self,
        version: u64,
        change: Change,
        changed: &[Path],
        author: Option<Author>,
        surroundings: &Surroundings,
    ) {
        if self.drift.as_ref().is_some_and(|noted| noted.0 == version) {
            return;
        }
        if self.last_repair.is_some_and(|last| surroundings.now.instant > last + TRUCE) {
            self.repairs = 0;
        }
        let time =
            author.as_ref().and_then(|author| author.time).map_or(surroundings.now.wall, SystemTime::from);
        let drift = Drift {
            resource: Some(self.desired.mark.owner.clone()),
            object: Some(surroundings.at.clone()),
            change: change.into(),
            fields: changed.iter().take(MAX_LISTED).map(|path| self.desired.redact(path.to_text())).collect(),
            manager: author.map(|author| author.manager).unwrap_or_default(),
            time: Some(time.into()),
            repair_time: None,
        };
        self.drift = Some(Box::new((version, drift)));
    }

    fn repair(&self, step: Step, surroundings: &Surroundings) -> Verdict {
        let Some((_, drift)) = self.drift.as_deref() else { return Verdict::Act(step) };
        let drifted = |reason, why| {
            problem(State::Drifted, reason, format!("{}; {why}", describe(drift)), Some(drift.clone()))
        };
        if self.desired.report_only {
            return Verdict::Stand(drifted("Drifted", "driftPolicy is Report"));
        }
        if surroundings.paused {
            return Verdict::Stand(drifted("Drifted", "the cluster is paused"));
        }
        let due = self.repairs.checked_sub(PROMPT_REPAIRS).zip(self.last_repair);
        match due.map(|(excess, last)| last + FIGHT.pause(excess)) {
            Some(due) if due > surroundings.now.instant => {
                Verdict::Until(due, drifted("Contested", "it keeps happening, so repairs have slowed down"))
            }
            _ => Verdict::Act(step),
        }
    }

    /// Takes the reply to a step, and gives the drift that the step repaired.
    pub fn answered(&mut self, step: &Step, reply: Arc<Live>, now: Now) -> Option<Drift> {
        let (desired, before) = match step {
            Step::Create(desired) => (desired, None),
            Step::Update(desired, before) | Step::Rehearse(desired, before) => (desired, Some(before)),
            _ => return None,
        };
        let is_rehearsal = matches!(step, Step::Rehearse(..));
        // The policy may have changed meanwhile, and to have merged into an object is not to own it.
        if !is_rehearsal && (self.desired.mark.merged || !desired.mark.merged) {
            self.uid = Some(reply.uid.clone());
        }
        if desired.mark != self.desired.mark {
            return None;
        }
        let is_earlier = |mark: &Mark| mark.is_by(&desired.mark) && *mark != desired.mark;
        if !is_rehearsal
            && self.desired.restart.is_some()
            && let Some(before) = before.filter(|before| before.holders().iter().any(is_earlier))
        {
            self.rolling.get_or_insert_default().note_write(before, &reply);
        }
        let version = reply.version();
        self.baseline = Some(reply);
        if is_rehearsal {
            return None;
        }
        self.confirmed = Some(version);
        // A write that changed nothing shows that nothing was wrong.
        let (_, drift) =
            *self.drift.take().filter(|_| before.is_none_or(|before| before.version() != version))?;
        self.repairs += 1;
        self.last_repair = Some(now.instant);
        Some(Drift { repair_time: Some(now.wall.into()), ..drift })
    }
}

fn describe(drift: &Drift) -> String {
    let author = if drift.manager.is_empty() { "someone" } else { &drift.manager };
    match drift.change() {
        Change::Deleted => format!("{author} deleted the object"),
        _ => format!("{author} changed {}", drift.fields.join(", ")),
    }
}
