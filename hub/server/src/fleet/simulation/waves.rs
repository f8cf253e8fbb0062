//! Runs in which every resource has waves: a stand-in for the hub's `stager`, and the order that writes must keep.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use keyfleet_api::rollout::Rollout;
use keyfleet_proto::v1::ObjectRef;
use serde_json::json;
use tokio::time::Instant;

use super::{
    Planted,
    hub::Term,
    truth::{Name, Resource, Truth, key},
    workload::Workload,
    world::{LAG, Promise, Service, Unavailable, seconds},
};
use crate::fleet::{Progress, Publication, Staging, Step, Variant};

/// Each wave is one cluster.
const ORDER: [Name; 3] = ["east", "west", "local"];
const SOAK: Duration = seconds(15);

#[derive(Clone, PartialEq)]
pub struct History {
    pub progress: Progress,
    revisions: BTreeMap<u32, Vec<Variant>>,
}

fn rollout(term: &Term) -> Rollout {
    let soak = if term.world.has(Planted::SoakIsSkipped) { 0 } else { SOAK.as_secs() };
    let waves = ORDER[..2].iter().map(|name| json!({"clusters": [name], "soak": format!("{soak}s")}));
    serde_json::from_value(json!({"waves": Vec::from_iter(waves)})).unwrap()
}

/// Takes one step, and stores it. Gives what to publish, and whether to come back without a cause.
pub async fn stage(
    term: &Arc<Term>,
    name: Name,
    resource: &Resource,
    live: Publication,
) -> Result<(Publication, bool), Unavailable> {
    let stored =
        term.world.call(Service::Management, || term.world.truth().histories.get(name).cloned()).await?;
    let (rollout, works) = (rollout(term), live.failure_everywhere().is_none());
    let first = || History { progress: Progress::new(""), revisions: [(1, live.variants.clone())].into() };
    let Some(mut history) = stored.clone().or_else(|| works.then(first)) else { return Ok((live, false)) };

    let request = resource.request.map(|(command, serial)| format!("{command} {serial}")).unwrap_or_default();
    let published =
        term.view.lock().publications.get(name).and_then(|it| Some(it.staging.as_ref()?.progress.clone()));
    let is_published = published.as_ref() == Some(&history.progress);
    let step = term.with_fleet(|fleet| fleet.next_step(&key(name), &request));
    let History { progress, revisions } = &mut history;
    if let Step::Store(next) = &step
        && is_published
    {
        progress.clone_from(next);
    }
    if works && revisions[&progress.latest] != live.variants {
        progress.begin(&rollout, Default::default());
        revisions.insert(progress.latest, live.variants.clone());
    }
    revisions.retain(|number, _| progress.needs(*number));
    let is_moving = stored.as_ref() != Some(&history) || !is_published || step != Step::Rest;
    if stored.as_ref() != Some(&history) {
        term.world.note(format_args!("hub: stores the rollout of {name}: {:?}", history.progress));
        let swap = |truth: &mut Truth| {
            (truth.histories.get(name) == stored.as_ref())
                .then(|| drop(truth.histories.insert(name, history.clone())))
        };
        term.world.call(Service::Management, || term.world.change(swap)).await?.ok_or(Unavailable)?;
    }

    let History { progress, revisions } = history;
    let of = |number: u32| Publication { variants: revisions[&number].clone(), ..live.clone() };
    let earlier = progress.delivered().into_iter().filter(|number| *number != progress.goal());
    let earlier = earlier.map(|number| (number, of(number))).collect();
    let goal = if progress.is_undone() { of(progress.goal()) } else { live };
    let staging = Staging { rollout, progress, earlier, failure: None };
    Ok((Publication { staging: Some(staging.into()), ..goal }, is_moving))
}

/// Whether a user has ever given one of these commands.
pub fn was_asked(workload: &Workload, name: Name, commands: &[&str]) -> bool {
    let history = &workload.world.state().history;
    history
        .iter()
        .filter_map(|(_, truth)| truth.resources.get(name)?.request)
        .any(|(it, _)| commands.contains(&it))
}

/// Unless a user has hurried it, a changed value is written only once each earlier wave has had it for the soak.
pub fn check_write(workload: &Workload, name: Name, at: &ObjectRef, value: &str) {
    let Workload { world, name: cluster, .. } = workload;
    let now = Instant::now();
    let (first_had, first_value) = {
        let mut state = world.state();
        state.first_writes.entry((cluster, value.to_owned())).or_insert(now);
        let stored = state.history.iter().find_map(|(_, truth)| truth.histories.get(name).cloned());
        let first = stored.and_then(|it| Some(it.revisions[&1][0].outcome.as_ref().ok()?.objects[0].clone()));
        (state.first_writes.clone(), first)
    };
    if first_value.is_some_and(|object| super::checks::value_of(&object) == value)
        || was_asked(workload, name, &["promote", "promote-all"])
    {
        return;
    }
    for earlier in ORDER.into_iter().take_while(|earlier| earlier != cluster) {
        let has_soaked =
            first_had.get(&(earlier, value.to_owned())).is_some_and(|since| *since + SOAK <= now);
        let otherwise = format_args!("{cluster} wrote {value} to {at} before it had soaked in {earlier}");
        world.require(has_soaked, Promise::WavesKeepTheirOrder, otherwise);
    }
}

/// Long enough for any rollout in a fleet that works.
pub const ROLLOUT: Duration = Duration::from_secs(2 * SOAK.as_secs() + LAG.as_secs());
