//! Decides whether a refresh is due, and keeps the inputs that must hold until the next one.

mod loss;
mod requests;
mod unpin;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use keyfleet_api::{
    FORCE_SYNC_ANNOTATION, Spec,
    external_secret::RefreshPolicy,
    lookup::Found,
    records::{CarriedReply, Pins, Retired},
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use tokio::time::Instant;

use self::{
    loss::{Loss, revision_of},
    requests::{Parts, Request},
    unpin::Unpins,
};
use super::{
    carried::{Carrying, Overlay},
    variant::Resolved,
};
use crate::{
    fleet::Failure,
    hub::Hub,
    notices::LOOKING,
    records::{self, Slot},
};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// ESO's documentation has users set the other two.
pub const FORCE_SYNC_ANNOTATIONS: [&str; 3] =
    [FORCE_SYNC_ANNOTATION, "force-sync", "external-secrets.io/force-sync"];

pub struct Pinning<'a> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    slot: Slot<'a, Pins>,
    /// Empty if nothing is pinned.
    pins: Box<Pins>,
    /// Whether a plan has been made.
    has_begun: bool,
    loss: Option<Box<Loss>>,
    /// When each recent request to unpin was first acted on. It stays open while the hub looks for a new value that
    /// is late.
    unpinned_at: BTreeMap<String, Instant>,
}

/// How one refresh treats what is pinned.
#[derive(Default)]
pub struct Plan {
    pub now: Timestamp,
    /// The replies that stand in for reads.
    pub values: BTreeMap<String, Found>,
    pub issue_dates: BTreeMap<String, Timestamp>,
    /// These take the place of `values`, and are pinned.
    pub carried: BTreeMap<String, CarriedReply>,
    pub overlay: Overlay,
    pub unpins: Unpins,
    refreshed: Timestamp,
    trigger: String,
    requests: requests::Requests,
    /// What the resource or its timer asks for. `None` if nothing was pinned, or the timer is due.
    request: Option<Request>,
    /// `None` if values are not pinned.
    policy: Option<RefreshPolicy>,
    /// The version of the record before which clusters must give up the values that they have.
    replaces_before: i64,
    /// The revision that clusters have, if its pins are lost and no one has asked for another.
    lost: Option<String>,
}

impl Plan {
    /// For a stored revision, which brings its own values.
    pub fn replay(now: Timestamp, issue_dates: BTreeMap<String, Timestamp>, overlay: Overlay) -> Self {
        Self { now, issue_dates, overlay, ..Self::default() }
    }

    fn reads_again(&self) -> bool {
        self.request.is_none_or(|request| request >= Request::Edit)
    }

    pub fn pins(&self, found: &Found) -> bool {
        // What is created once must first be there.
        self.policy
            .is_some_and(|policy| policy != RefreshPolicy::CreatedOnce || !matches!(found, Found::Absent(_)))
    }
}

pub fn period(spec: &Spec) -> Option<Duration> {
    spec.refresh().period.map(|period| period.max(SHORTEST_PERIOD))
}

/// The first time from `now` on at which the timer and the windows allow a refresh.
pub fn next_due(spec: &Spec, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
    // A last refresh in the future comes from a clock that was wrong.
    let earliest = if last > now + Duration::from_secs(60) {
        now
    } else {
        last.checked_add(period(spec)?).ok()?.max(now)
    };
    spec.refresh().windows.map_or(Some(earliest), |windows| windows.next_opening(earliest))
}

fn failure(why: impl std::fmt::Display) -> Failure {
    Failure::new("PinFailed", format!("its inputs can't be kept in the hub's namespace: {why}"))
}

impl<'a> Pinning<'a> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self {
            hub,
            key,
            slot: Slot::new(hub, key),
            pins: Box::default(),
            has_begun: false,
            loss: None,
            unpinned_at: BTreeMap::new(),
        }
    }

    /// `None` if nothing is pinned.
    pub fn last_refresh(&self) -> Option<Timestamp> {
        (self.pins.uses_clock || !self.pins.values.is_empty()).then_some(self.pins.refreshed)
    }

    pub async fn plan(
        &mut self,
        object: &DynamicObject,
        spec: &Spec,
        carrying: &Carrying<'_>,
        now: Timestamp,
    ) -> Result<Plan, Failure> {
        let Self { hub, key, .. } = *self;
        let policy =
            (period(spec).is_none() || spec.refresh().windows.is_some()).then_some(spec.refresh().policy);
        // A plain resource is not worth a request.
        if (policy.is_some() || self.slot.exists() || !self.pins.is_empty()) && !self.slot.is_loaded() {
            *self.pins = self.slot.load().await.map_err(failure)?.unwrap_or_default();
        }
        // Not the generation, which a restore resets.
        let trigger = match policy {
            None | Some(RefreshPolicy::CreatedOnce) => json!(null),
            Some(RefreshPolicy::OnChange) => {
                json!([object.data["spec"], object.labels(), object.annotations()])
            }
            Some(RefreshPolicy::Periodic) => json!([
                object.data["spec"],
                FORCE_SYNC_ANNOTATIONS.map(|name| object.annotations().get(name))
            ]),
        };
        let hash = |part: Value| hub.hash("trigger", key, &[part.to_string().as_bytes()]);
        let parts = requests::parts(object, policy, hash);
        let trigger = hash(trigger);
        // One hash of the whole resource can't tell that it was only put back, but its lack of status can.
        let is_created = object.metadata.generation == Some(1) && object.data["status"].is_null();
        if is_created && !parts.is_empty() && self.pins.requests.is_empty() {
            self.pins.trigger.clear();
        }
        let mut plan = plan(&self.pins, spec, policy, trigger, &parts, now);
        let is_refreshed = policy.is_some() && !self.pins.is_empty() && plan.reads_again();
        plan.overlay = carrying.overlay(object, is_refreshed);

        let is_window_open = next_due(spec, Timestamp::UNIX_EPOCH, now) == Some(now);
        if !std::mem::replace(&mut self.has_begun, true) && !self.slot.is_stored() {
            self.loss = policy.and_then(|policy| Loss::suspect(object, policy, &parts)).map(Box::new);
        }
        let is_found = self.slot.is_stored() || !carrying.replies().is_empty();
        self.loss.take_if(|_| is_found || policy.is_none());
        let is_accepted =
            self.loss.as_ref().is_some_and(|loss| is_window_open || loss.is_accepted(object, &parts));
        plan.lost = self.loss.as_ref().filter(|_| !is_accepted).map(|loss| loss.revision.clone());
        // A resource that was just created may have lost its record, and its clusters may have other values.
        let is_first_of_own =
            self.pins.is_empty() && (is_window_open || object.metadata.generation > Some(1));
        self.unpinned_at.retain(|_, at| at.elapsed() < LOOKING);
        let is_open = |id: &String| {
            policy.is_some() && (!self.pins.unpinned.contains(id) || self.unpinned_at.contains_key(id))
        };
        plan.unpins = Unpins::read(object.annotations(), |text| hash(text.into()), is_open);
        if is_refreshed || is_accepted || is_first_of_own || (plan.unpins.are_open() && !self.pins.is_empty())
        {
            plan.replaces_before = i64::MAX;
        }
        if policy.is_some() && !carrying.replies().is_empty() {
            plan.carried.clone_from(carrying.replies());
            plan.replaces_before = plan.replaces_before.max(carrying.version());
        }
        Ok(plan)
    }

    /// Stores what the variants were made from. They must not be delivered unless this succeeds.
    ///
    /// `pushed` is the revision of what a `PushSecret` sends to stores.
    pub async fn keep(
        &mut self,
        plan: &Plan,
        variants: impl Iterator<Item = &Resolved> + Clone,
        pushed: Option<&String>,
    ) -> Result<(), Failure> {
        let Some(mut new) = pins_after(&self.pins, plan, variants.clone()) else { return Ok(()) };
        if let Some(lost) = &plan.lost {
            let deliveries = variants.filter_map(|resolved| resolved.variant.outcome.as_ref().ok());
            let is_proven = |reference: &String| self.hub.fleet().is_proven(self.key, reference);
            let was_pinned =
                new.uses_clock || !new.issue_dates.is_empty() || new.values.keys().any(is_proven);
            if was_pinned && revision_of(&self.hub.hash_key, self.key, deliveries, pushed) != *lost {
                return Err(Loss::failure(&self.slot.name()));
            }
        }
        // If a restart brings a refresh forward, only the clock can show it.
        let refreshed = if new.uses_clock { self.pins.refreshed } else { new.refreshed };
        // The first state alone is not worth a write, as the trigger stands for it.
        let requests =
            if self.pins.requests.is_empty() { &new.requests } else { &self.pins.requests }.clone();
        if new.is_empty() && !self.pins.is_empty() {
            self.slot.erase().await.map_err(failure)?;
        } else if !new.is_empty() && new != (Pins { refreshed, requests, ..Pins::clone(&self.pins) }) {
            let mut stored = self.slot.replace(&new, plan.replaces_before).await;
            if matches!(stored, Err(records::Error::TooLarge)) {
                new.retired = Retired::default();
                stored = self.slot.replace(&new, plan.replaces_before).await;
            }
            stored.map_err(failure)?;
        }
        let unpinned =
            new.unpinned.iter().filter(|id| !self.pins.unpinned.contains(id) && !self.pins.is_empty());
        self.unpinned_at.extend(unpinned.map(|id| (id.clone(), Instant::now())));
        (*self.pins, self.loss) = (new, None);
        Ok(())
    }
}

fn plan(
    pins: &Pins,
    spec: &Spec,
    policy: Option<RefreshPolicy>,
    trigger: String,
    parts: &Parts,
    now: Timestamp,
) -> Plan {
    let mut requests = pins.requests.clone();
    let request = match requests::follow(&mut requests, parts) {
        _ if policy == Some(RefreshPolicy::CreatedOnce) => Request::Nothing,
        request if !pins.requests.is_empty() => request,
        _ if pins.trigger.is_empty() || pins.trigger == trigger => Request::Nothing,
        _ => Request::Edit,
    };
    let is_timed = pins.is_empty() || next_due(spec, pins.refreshed, now) == Some(now);
    let is_asked = request >= Request::Edit;
    let refreshed = if is_timed || (is_asked && period(spec).is_none()) { now } else { pins.refreshed };
    let (mut values, mut issue_dates) = (BTreeMap::new(), pins.issue_dates.clone());
    if !is_timed && !is_asked && policy.is_some() {
        let (current, retired) = (&pins.values, &pins.retired.values);
        values = if request == Request::Undo { joined(retired, current) } else { joined(current, retired) };
        issue_dates = joined(&issue_dates, &pins.retired.issue_dates);
    }
    Plan {
        now: if pins.uses_clock { refreshed } else { now },
        values,
        issue_dates,
        refreshed,
        trigger,
        requests,
        request: (!is_timed).then_some(request),
        policy,
        ..Plan::default()
    }
}

/// Where both have an entry, that of `preferred`.
fn joined<V: Clone>(preferred: &BTreeMap<String, V>, other: &BTreeMap<String, V>) -> BTreeMap<String, V> {
    other.iter().chain(preferred).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `None` if nothing was rendered, which leaves the pins as they are.
fn pins_after<'a>(old: &Pins, plan: &Plan, variants: impl Iterator<Item = &'a Resolved>) -> Option<Pins> {
    let (rendered, failed): (Vec<_>, Vec<_>) =
        variants.partition(|resolved| resolved.variant.outcome.is_ok());
    // An edit that takes `now` out of a template may be undone.
    let holds_clock = old.uses_clock && plan.policy.is_some() && !plan.reads_again();
    let uses_clock = holds_clock || rendered.iter().any(|resolved| resolved.usage.clock);
    let refreshed = if uses_clock { plan.now } else { plan.refreshed };
    let (trigger, requests) = (plan.trigger.clone(), plan.requests.clone());
    let mut pins =
        Pins { refreshed, trigger, requests, uses_clock, unpinned: old.unpinned.clone(), ..Pins::default() };
    if !failed.is_empty() {
        // What those need is unknown, so nothing that still holds is dropped.
        (pins.values, pins.issue_dates) = (plan.values.clone(), plan.issue_dates.clone());
    }
    for resolved in &rendered {
        pins.values.extend(resolved.values.clone());
        if resolved.usage.issue_date && !resolved.usage.clock {
            pins.issue_dates.extend([resolved.dated.clone()]);
        }
    }
    match plan.unpins.are_open() {
        false => pins.retired = retired(old, &pins, plan, !failed.is_empty()),
        // Nothing is retired, so that undoing an edit can't bring the old value back.
        true if failed.is_empty() => plan.unpins.remember(&mut pins.unpinned),
        true => {}
    }
    (!rendered.is_empty()).then_some(pins)
}

/// What to keep of the old pins, in case the edit or the change of clusters that dropped them is undone.
fn retired(old: &Pins, new: &Pins, plan: &Plan, has_failures: bool) -> Retired {
    let added = || new.values.iter().filter(|(reference, _)| !old.values.contains_key(*reference));
    let seems_mistaken = has_failures || new.values.values().any(Found::is_nothing);
    let mut values = match plan.request.filter(|_| plan.policy.is_some()) {
        None | Some(Request::ForceSync) => return Retired::default(),
        // It has moved on to other keys. If it returns to the old ones, their values may be out of date.
        Some(Request::Edit) if !seems_mistaken && added().next().is_some() => return Retired::default(),
        Some(Request::Edit) if !seems_mistaken => {
            let mut dropped = old.values.clone();
            dropped.retain(|reference, _| !new.values.contains_key(reference));
            dropped
        }
        Some(_) => joined(&old.retired.values, &old.values),
    };
    values.retain(|reference, found| !found.is_nothing() && new.values.get(reference) != Some(found));
    let mut issue_dates = joined(&old.retired.issue_dates, &old.issue_dates);
    issue_dates.retain(|inputs, _| !new.issue_dates.contains_key(inputs));
    Retired { values, issue_dates }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::{Delivery, Variant};

    const HOUR: i64 = 3600;

    /// Whether the stores are read, and what `now` gives, at a time after a refresh at second 0.
    fn at(second: i64, changes: Value, trigger: &str) -> (bool, i64) {
        let spec = Spec::ExternalSecret(serde_json::from_value(changes).unwrap());
        let values = [("a".to_owned(), Found::Value("one".into()))].into();
        let pins = Pins { trigger: "old".into(), uses_clock: true, values, ..Pins::default() };
        let policy = Some(spec.refresh().policy);
        let plan = plan(
            &pins,
            &spec,
            policy,
            trigger.into(),
            &Parts::new(),
            Timestamp::from_second(second).unwrap(),
        );
        (plan.values.is_empty(), plan.now.as_second())
    }

    #[test]
    fn without_a_timer_only_a_trigger_refreshes_and_under_created_once_nothing_does() {
        for spec in [json!({"refreshPolicy": "OnChange"}), json!({"refreshInterval": "0"})] {
            assert_eq!(at(9 * HOUR, spec.clone(), "old"), (false, 0));
            assert_eq!(at(9 * HOUR, spec, "new"), (true, 9 * HOUR));
        }
        assert_eq!(at(9 * HOUR, json!({"refreshPolicy": "CreatedOnce"}), "new"), (false, 0));
    }

    /// Edits a resource to read the keys of each step in turn, and gives what it has after each. Key `x` is absent,
    /// and every other has the number of the step.
    fn edits(policy: &str, steps: &[&str]) -> String {
        let spec = Spec::ExternalSecret(serde_json::from_value(json!({"refreshPolicy": policy})).unwrap());
        let (mut pins, mut shown) = (Pins::default(), Vec::new());
        for (step, keys) in steps.iter().enumerate() {
            let parts = Parts::from([("spec", (*keys).to_owned())]);
            let plan = plan(&pins, &spec, Some(spec.refresh().policy), "t".into(), &parts, Timestamp::now());
            let (mut resolved, mut had) =
                (Resolved::from(Variant::everywhere(Ok(Delivery::default()))), String::new());
            for key in keys.chars().map(String::from) {
                let read = if key == "x" {
                    Found::Absent(key.clone())
                } else {
                    Found::Value(step.to_string().into())
                };
                let found = plan.values.get(&key).cloned().unwrap_or(read);
                had += if let Found::Value(value) = &found {
                    str::from_utf8(value.expose()).unwrap()
                } else {
                    "-"
                };
                resolved.values.extend(plan.pins(&found).then_some((key, found)));
            }
            pins = pins_after(&pins, &plan, [&resolved].into_iter()).unwrap();
            shown.push(had);
        }
        shown.join(" ")
    }

    #[test]
    fn an_edit_that_is_undone_changes_no_pinned_value() {
        assert_eq!(edits("CreatedOnce", &["a", "x", "b", "a", "ab"]), "0 - 2 0 02");
        assert_eq!(edits("OnChange", &["ab", "ax", "x", "ab"]), "00 1- - 00");
        assert_eq!(edits("OnChange", &["ab", "a", "ab"]), "00 1 10");
        assert_eq!(edits("OnChange", &["a", "b", "a"]), "0 1 2", "it had moved on to a key that exists");
    }

    #[test]
    fn a_window_gates_the_timer_but_not_a_force_sync_and_the_clock_moves_only_when_due() {
        let windows = json!({"syncWindows": {"kind": "allow", "windows": [{"schedule": "0 5 * * *", "duration": "1h"}]}});
        assert_eq!(at(2 * HOUR, windows.clone(), "old"), (false, 0));
        assert_eq!(at(2 * HOUR, windows.clone(), "new"), (true, 0));
        assert_eq!(at(5 * HOUR + 1, windows, "old"), (true, 5 * HOUR + 1));
    }
}
