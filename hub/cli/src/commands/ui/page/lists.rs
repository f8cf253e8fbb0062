//! Rollouts, problems and drift.

use keyfleet_proto::v1::{Change, Drift, Rollout, RolloutPhase, Wave, WavePhase};
use maud::{Markup, html};

use super::{resource_link, resource_place, state, time};
use crate::{
    commands::ui::picture::{Picture, Window},
    output::{one_line, rollouts},
};

const STRAGGLERS_PER_WAVE: usize = 4;

fn more<T>(window: &Window<T>) -> Markup {
    html! { @if window.total > window.entries.len() { p .remark { "There are more. Narrow the filters to see them." } } }
}

pub fn rollouts(Picture { rollouts, .. }: &Picture) -> Markup {
    html! {
        @if rollouts.total > 0 { h2 { "Rollouts" } }
        @for rollout in &rollouts.entries {
            article {
                h3 {
                    (resource_link("rollout", &rollout.resource)) " " (resource_place(&rollout.resource)) " "
                    span .state .gravity-0[rollout.phase() == RolloutPhase::Halted] { (format!("{:?}", rollout.phase())) }
                }
                p { (one_line(&rollout.message)) }
                ol .waves { @for it in rollout.waves.iter().filter(|wave| wave.clusters > 0) { (wave(rollout, it)) } }
            }
        }
        (more(rollouts))
    }
}

fn wave(rollout: &Rollout, wave: &Wave) -> Markup {
    let (sign, class) = match wave.phase() {
        WavePhase::Done => ("✓", "synced"),
        WavePhase::Halted => ("✕", "gravity-0"),
        WavePhase::Delivering | WavePhase::Soaking => ("…", "gravity-2"),
        WavePhase::Queued | WavePhase::Unspecified => ("○", "staged"),
    };
    let others = [(wave.failed, "failed"), (wave.skipped, "skipped"), (wave.awaited, "awaited")];
    let unnamed = rollouts::unlisted(wave) + wave.stragglers.len().saturating_sub(STRAGGLERS_PER_WAVE);
    html! {
        li {
            strong { (wave.name) } " "
            span .state .(class) { span aria-hidden="true" { (sign) " " } (format!("{:?}", wave.phase())) }
            progress value=(wave.confirmed) max=(wave.clusters) aria-label={"Confirmed in wave " (wave.name)} {}
            (wave.confirmed) " of " (wave.clusters) " confirmed"
            @for (count, what) in others { @if count > 0 { ", " (count) " " (what) } }
            @if wave.phase() == WavePhase::Soaking {
                small { "Soaks until " (time(rollout.soak_end)) }
            } @else if wave.soak.is_some() {
                small { "Soak " (rollouts::soak(wave)) }
            }
            @for it in wave.stragglers.iter().take(STRAGGLERS_PER_WAVE) { small { (it.cluster) ": " (it.reason) } }
            @if unnamed > 0 { small { "and " (unnamed) " more" } }
        }
    }
}

pub fn problems(Picture { problems, .. }: &Picture) -> Markup {
    html! {
        h2 { "Trouble" }
        @if problems.total == 0 {
            p .remark { "No target is in trouble." }
        } @else {
            table {
                thead { tr { @for title in ["State", "Cluster", "Resource", "Since", "Cause"] { th scope="col" { (title) } } } }
                tbody {
                    @for target in &problems.entries {
                        tr {
                            td { (state(target.state())) }
                            th scope="row" { (target.cluster) }
                            td { (resource_link(&target.cluster, &target.resource)) " " (resource_place(&target.resource)) }
                            td { (time(target.since)) }
                            td .text { strong { (target.reason) } " " (one_line(&target.message)) }
                        }
                    }
                }
            }
        }
        (more(problems))
    }
}

fn deed(drift: &Drift) -> String {
    match drift.change() {
        Change::Deleted => "deleted it".to_owned(),
        Change::Unlabelled => "took keyfleet's label off".to_owned(),
        Change::Edited | Change::Unspecified => one_line(&format!("changed {}", drift.fields.join(", "))),
    }
}

pub fn drift(Picture { drift, .. }: &Picture) -> Markup {
    html! {
        h2 { "Drift" }
        @if drift.total == 0 {
            p .remark { "No one has changed a delivered object since the hub started." }
        } @else {
            table {
                thead { tr { @for title in ["When", "Cluster", "Object", "Who", "What", "Outcome"] { th scope="col" { (title) } } } }
                tbody {
                    @for (cluster, it) in drift.entries.iter().filter_map(|it| Some((&it.cluster, it.drift.as_ref()?))) {
                        tr {
                            td { (time(it.time)) }
                            th scope="row" { (cluster) }
                            td .text { (one_line(&it.object.clone().unwrap_or_default().to_string())) }
                            td .text { @if it.manager.is_empty() { em { "unknown" } } @else { (one_line(&it.manager)) } }
                            td .text { (deed(it)) }
                            td {
                                @if it.repair_time.is_some() {
                                    span .state .synced { "✓ Repaired" }
                                } @else {
                                    span .state .gravity-0 { "✕ Stands" }
                                }
                            }
                        }
                    }
                }
            }
        }
        (more(drift))
    }
}
