//! Decides whether a refresh is due, and keeps the inputs that must hold until the next one.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use keyfleet_api::{
    FORCE_SYNC_ANNOTATION, Spec, external_secret::RefreshPolicy, lookup::Found, records::Pins,
};
use keyfleet_proto::v1::ResourceRef;
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;

use super::variant::Resolved;
use crate::{fleet::Failure, hub::Hub, records::Slot};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
/// ESO's documentation has users set the other two.
pub const FORCE_SYNC_ANNOTATIONS: [&str; 3] =
    [FORCE_SYNC_ANNOTATION, "force-sync", "external-secrets.io/force-sync"];

#[derive(Default)]
pub struct Pinning {
    /// `None` until it has been read. Empty if nothing is pinned.
    pins: Option<Pins>,
}

/// How one refresh treats what is pinned.
pub struct Plan {
    pub now: Timestamp,
    /// The replies that stand in for reads.
    pub values: BTreeMap<String, Found>,
    pub issue_dates: BTreeMap<String, Timestamp>,
    refreshed: Timestamp,
    trigger: String,
    /// `None` if values are not pinned.
    policy: Option<RefreshPolicy>,
}

impl Plan {
    /// For a stored revision, which brings its own values.
    pub fn replay(now: Timestamp, issue_dates: BTreeMap<String, Timestamp>) -> Self {
        Self {
            now,
            values: BTreeMap::new(),
            issue_dates,
            refreshed: now,
            trigger: String::new(),
            policy: None,
        }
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

impl Pinning {
    /// `None` if nothing is pinned.
    pub fn last_refresh(&self) -> Option<Timestamp> {
        self.pins
            .as_ref()
            .filter(|pins| pins.uses_clock || !pins.values.is_empty())
            .map(|pins| pins.refreshed)
    }

    pub async fn plan(
        &mut self,
        hub: &Hub,
        key: &ResourceRef,
        object: &DynamicObject,
        spec: &Spec,
        now: Timestamp,
    ) -> Result<Plan, Failure> {
        let policy =
            (period(spec).is_none() || spec.refresh().windows.is_some()).then_some(spec.refresh().policy);
        // Only a template can read the clock, and a plain resource is not worth a request.
        let may_pin = policy.is_some()
            || spec.target().template.is_some()
            || object.data["spec"].to_string().contains("{{");
        let mut slot = Slot::<Pins>::new(hub, key);
        if self.pins.is_none() && (may_pin || hub.pinned.lock().contains(slot.name())) {
            self.pins = Some(slot.load().await.map_err(failure)?.unwrap_or_default());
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
        let trigger = hub.hash_key.hex("trigger", key, &[trigger.to_string().as_bytes()]);
        Ok(plan(self.pins.clone().unwrap_or_default(), spec, policy, trigger, now))
    }

    /// Stores what the variants were made from. They must not be delivered unless this succeeds.
    pub async fn keep(
        &mut self,
        hub: &Hub,
        key: &ResourceRef,
        plan: Plan,
        variants: impl Iterator<Item = &Resolved> + Clone,
    ) -> Result<(), Failure> {
        let Some(new) = pins_after(plan, variants) else { return Ok(()) };
        let old = self.pins.clone().unwrap_or_default();
        // If a restart brings a refresh forward, only the clock can show it.
        let is_same = (new.is_empty() && old.is_empty())
            || new == Pins { refreshed: if new.uses_clock { old.refreshed } else { new.refreshed }, ..old };
        if !is_same {
            // Whether a write that fails or is cancelled took effect is found out by reading.
            let known = self.pins.take().unwrap_or_default();
            let mut slot = Slot::<Pins>::new(hub, key);
            let stored = slot.load().await.map_err(failure)?;
            if stored.is_some_and(|stored| stored != Pins { refreshed: stored.refreshed, ..known }) {
                return Err(failure(format_args!("something else has written Secret {}", slot.name())));
            }
            if new.is_empty() { slot.erase().await } else { slot.store(&new).await }.map_err(failure)?;
        }
        if self.pins.is_some() || !is_same {
            self.pins = Some(new);
        }
        Ok(())
    }
}

fn plan(pins: Pins, spec: &Spec, policy: Option<RefreshPolicy>, trigger: String, now: Timestamp) -> Plan {
    let is_timed = pins.is_empty() || next_due(spec, pins.refreshed, now) == Some(now);
    let is_asked = pins.trigger != trigger && policy != Some(RefreshPolicy::CreatedOnce);
    let refreshed = if is_timed || (is_asked && period(spec).is_none()) { now } else { pins.refreshed };
    Plan {
        now: if pins.uses_clock { refreshed } else { now },
        values: if is_timed || is_asked || policy.is_none() { BTreeMap::new() } else { pins.values },
        issue_dates: pins.issue_dates,
        refreshed,
        trigger,
        policy,
    }
}

/// `None` if nothing was rendered, which leaves the pins as they are.
fn pins_after<'a>(plan: Plan, variants: impl Iterator<Item = &'a Resolved> + Clone) -> Option<Pins> {
    let (rendered, failed): (Vec<_>, Vec<_>) =
        variants.partition(|resolved| resolved.variant.outcome.is_ok());
    let uses_clock = rendered.iter().any(|resolved| resolved.usage.clock);
    let refreshed = if uses_clock { plan.now } else { plan.refreshed };
    let mut pins = Pins { refreshed, trigger: plan.trigger, uses_clock, ..Pins::default() };
    if !failed.is_empty() {
        // What those need is unknown, so nothing that still holds is dropped.
        (pins.values, pins.issue_dates) = (plan.values, plan.issue_dates);
    }
    for resolved in &rendered {
        pins.values.extend(resolved.values.clone());
        if resolved.usage.issue_date && !resolved.usage.clock {
            pins.issue_dates.extend([resolved.dated.clone()]);
        }
    }
    (!rendered.is_empty()).then_some(pins)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const HOUR: i64 = 3600;

    /// Whether the stores are read, and what `now` gives, at a time after a refresh at second 0.
    fn at(second: i64, changes: Value, trigger: &str) -> (bool, i64) {
        let spec = Spec::ExternalSecret(serde_json::from_value(changes).unwrap());
        let values = [("a".to_owned(), Found::Value("one".into()))].into();
        let pins = Pins { trigger: "old".into(), uses_clock: true, values, ..Pins::default() };
        let policy = Some(spec.refresh().policy);
        let plan = plan(pins, &spec, policy, trigger.into(), Timestamp::from_second(second).unwrap());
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

    #[test]
    fn a_window_gates_the_timer_but_not_a_force_sync_and_the_clock_moves_only_when_due() {
        let windows = json!({"syncWindows": {"kind": "allow", "windows": [{"schedule": "0 5 * * *", "duration": "1h"}]}});
        assert_eq!(at(2 * HOUR, windows.clone(), "old"), (false, 0));
        assert_eq!(at(2 * HOUR, windows.clone(), "new"), (true, 0));
        assert_eq!(at(5 * HOUR + 1, windows, "old"), (true, 5 * HOUR + 1));
    }
}
