//! Judges what the hub sends, hears, shows and stores, each time that it does.

use keyfleet_api::status::{DeliveryStatus, ready_condition};
use keyfleet_proto::v1::{Object, Reports, State, Update};
use tokio::time::Instant;

use super::{
    hub::View,
    link::Stream,
    truth::{Name, key, name_of, source},
    workload::Workload,
    world::{LAG, Phase, Promise, World},
};
use crate::fleet::Fleet;

pub fn value_of(object: &Object) -> &str {
    str::from_utf8(&object.manifest).unwrap().rsplit('"').nth(1).unwrap()
}

pub fn update(world: &World, cluster: Name, stream: &mut Stream, update: &Update) {
    let Update { paused, removals_held, resolving, caught_up, directives } = update;
    let phase = world.phase();
    world.note(format_args!(
        "hub: tells {cluster}: paused {paused}, held {removals_held}, resolving {resolving}, caught up {caught_up}"
    ));
    world.require(
        phase < Phase::Idle,
        Promise::NoChangeNoWrite,
        format_args!("{cluster} was sent an update"),
    );
    for directive in directives {
        let name = name_of(&directive.resource.as_ref().unwrap().name);
        let (verb, disposal, revision) = (directive.verb(), directive.disposal(), &directive.revision);
        let value = directive.objects.first().map(value_of);
        world.note(format_args!("hub:   {name} {:02x?} {verb:?} {disposal:?} {value:?}", &revision[..2]));
        let require = |holds, promise, otherwise: &str| {
            world.require(holds, promise, format_args!("{cluster} was sent {name}, but {otherwise}"));
        };
        world.state().contents.entry(revision.clone()).or_insert_with(|| directive.objects.clone());
        let earlier = stream.given.insert(name, revision.clone());
        let is_needless = earlier
            .is_some_and(|earlier| phase >= Phase::Unchanged || (earlier == *revision && value.is_some()));
        require(!is_needless, Promise::NoChangeNoWrite, "nothing of it had changed");

        // The hub's watches lag apart, so each fact may be from another recent state.
        let Some(value) = value else { continue };
        let recent = world.recent_for(name, Instant::now());
        let is_member =
            recent.iter().any(|truth| truth.memberships.get(cluster) == stream.certificate.as_ref());
        require(is_member, Promise::OnlyItsOwn, "its certificate is void");
        let wishes = recent.iter().filter_map(|truth| Some((truth.resources.get(name)?, truth)));
        let wishes: Vec<_> = wishes.map(|(resource, _)| resource.wish).collect();
        let is_its_own = recent.iter().filter_map(|truth| truth.sites.get(cluster)).any(|site| {
            wishes.iter().any(|wish| {
                wish.clusters.include(cluster, site)
                    && value.split('/').take(2).eq([source(name), wish.region(site)])
                    && recent.iter().any(|truth| truth.is_granted(name, wish, cluster, site))
            })
        });
        require(is_its_own, Promise::OnlyItsOwn, "it is not placed there, not granted, or of another region");
    }
}

/// A report without a problem says that the cluster has what the directive lists.
pub fn reports(workload: &Workload, stream: &mut Stream, reports: Reports) {
    let Workload { world, name: cluster, .. } = workload;
    let may_be_sent = world.phase() < Phase::Idle || reports == Reports::default();
    world.require(may_be_sent, Promise::NoChangeNoWrite, format_args!("{cluster} sent a report"));
    for report in reports.reports {
        let name = name_of(&report.resource.as_ref().unwrap().name);
        let problem = report.problems.first().map(|problem| &problem.reason);
        let (revision, count) = (report.revision.get(..2).unwrap_or_default(), report.object_count);
        world.note(format_args!(
            "hub: hears from {cluster}: {name} {revision:02x?}, {count} objects, {problem:?}"
        ));
        let objects = world.state().contents.get(&report.revision).cloned().unwrap_or_default();
        for object in objects.iter().filter(|_| problem.is_none()) {
            for at in object.namespaces.iter().map(|namespace| object.reference(namespace)) {
                let had = workload.last_had(&at, value_of(object)).is_some_and(|had| had.elapsed() <= LAG);
                world.require(
                    had,
                    Promise::ReadyMeansConfirmed,
                    format_args!("{cluster} confirmed {at} without it"),
                );
            }
        }
        stream.reported.insert(name, report);
    }
    if reports.complete {
        world.note(format_args!("hub: has heard all from {cluster}"));
    }
}

/// A target is synced only while its agent is connected and has confirmed what is published now.
pub fn synced_is_confirmed(world: &World, fleet: &Fleet, view: &View) {
    for (key, resource) in fleet.resources.iter() {
        for (cluster, _) in resource.targets.iter().filter(|(_, target)| target.state() == State::Synced) {
            let is_confirmed = || {
                let (name, stream) = (key.name.as_str(), view.streams.get(&**cluster)?);
                let report = stream.reported.get(name).filter(|report| report.problems.is_empty())?;
                let facts = &fleet.clusters[cluster].record.as_ref()?.facts;
                let mut variants = view.publications.get(name)?.variants.iter();
                let variant = variants
                    .find(|it| it.reads.is_empty() || it.reads.fingerprint(facts) == it.fingerprint)?;
                let (published, state) = (&variant.outcome.as_ref().ok()?.objects, world.state());
                let is_published =
                    state.contents.get(&report.revision)?.iter().map(gist).eq(published.iter().map(gist));
                Some(is_published && stream.given.get(name) == Some(&report.revision))
            };
            let holds = is_confirmed() == Some(true);
            world.require(
                holds,
                Promise::ReadyMeansConfirmed,
                format_args!("{key} is shown synced in {cluster}"),
            );
        }
    }
}

/// All but what grants add.
fn gist(object: &Object) -> impl PartialEq {
    (&object.manifest, &object.kind, &object.name, &object.namespaces, &object.fan_out, object.ownership)
}

/// How a resource stands in each cluster on which it is placed.
pub fn placed_states(fleet: &Fleet, name: Name) -> Vec<Option<State>> {
    let resource = &fleet.resources[&key(name)];
    let placed = fleet.clusters.iter().filter(|(name, cluster)| {
        let labels = cluster.record.as_ref().map(|record| &record.facts.labels);
        resource.placements().any(|placement| match labels {
            Some(labels) => placement.includes(name, labels),
            None => placement.clusters.iter().any(|named| **named == ***name),
        })
    });
    placed.map(|(name, _)| resource.targets.get(name).map(|it| it.state())).collect()
}

/// For a status that the hub has made of those states.
pub fn status(world: &World, name: Name, states: &[Option<State>], status: &DeliveryStatus) {
    let synced = states.iter().filter(|state| **state == Some(State::Synced)).count();
    let holds = status.clusters.synced as usize == synced
        && (!is_ready(status) || (synced > 0 && synced == states.len()));
    world.require(holds, Promise::ReadyMeansConfirmed, format_args!("{name} has {states:?}, but {status:?}"));
}

pub fn is_ready(status: &DeliveryStatus) -> bool {
    ready_condition(&status.conditions).is_some_and(|ready| ready.status == "True")
}

pub fn status_write(world: &World, name: Name, status: &DeliveryStatus) {
    let ready = ready_condition(&status.conditions).map(|ready| (&ready.reason, &ready.message));
    world.note(format_args!("hub: stores the status of {name}: {ready:?} {:?}", status.resolved_references));
    let may = world.phase() < Phase::Unchanged;
    world.require(may, Promise::NoChangeNoWrite, format_args!("the status of {name} was written: {ready:?}"));
}
