//! Stand-ins for the hub's `chores` and `hold`. They make the same calls on the fleet, in the same order.

use std::sync::Arc;

use tokio::time::{Instant, sleep, timeout};

use super::{
    hub::{Term, labels},
    truth::{CLUSTERS, NAMES, Name, Truth, key, name_of},
    workers::{RETRY, version},
    world::{Service, Unavailable, millis},
};
use crate::fleet::{Found, HoldChore, StoredHolds};

pub async fn keep_removing(term: Arc<Term>) {
    let due = term.with_fleet(|fleet| fleet.chores.clone());
    loop {
        let mut is_done = check_removals(&term).await == Ok(true);
        is_done &= hand_over(&term).await == Ok(true);
        is_done &= erase_records(&term).await == Ok(true);
        is_done &= erase_tombstones(&term).await == Ok(true);
        sleep(millis(100)).await;
        if !is_done {
            timeout(RETRY, due.notified()).await.ok();
        } else if !term.with_fleet(|fleet| fleet.removals_are_waiting()) {
            due.notified().await;
        }
    }
}

async fn check_removals(term: &Term) -> Result<bool, Unavailable> {
    let removals = term.with_fleet(|fleet| fleet.due_removals());
    if !term.with_fleet(|fleet| fleet.take_suspect_stores()).is_empty() {
        NAMES.into_iter().for_each(|name| term.wake(name));
    }
    if removals.is_empty() {
        return Ok(true);
    }
    let found = look_up(term, removals.iter().map(|(key, _)| name_of(&key.name)).collect()).await?;
    let sites = &term.read(Service::Management).await?.sites;
    let mut is_done = true;
    for (removal, found) in removals.iter().zip(&found) {
        let cluster = CLUSTERS.into_iter().find(|it| **it == *removal.1).unwrap();
        let is_ordered = sites.get(cluster).is_some_and(|site| {
            term.with_fleet(|fleet| fleet.check_removal(removal, found, &labels(cluster, site)))
        });
        is_done &= is_ordered;
    }
    Ok(is_done)
}

async fn look_up(term: &Term, names: Vec<Name>) -> Result<Vec<Found>, Unavailable> {
    let cached =
        term.with_fleet(|fleet| Vec::from_iter(names.iter().map(|name| fleet.tombstone(&key(name)))));
    let resources = &term.read(Service::Management).await?.resources;
    let tombstones = &term.read(Service::Management).await?.tombstones;
    let look_up = |(name, cached)| {
        if let Some(resource) = resources.get(name).filter(|resource| !resource.terminating) {
            return Found::Living(version(resource));
        }
        let Some(cached) = cached else { return Found::Gone(None) };
        let stored = tombstones.get(name).cloned();
        term.with_fleet(|fleet| fleet.correct_tombstone(&key(name), &cached, stored.clone()));
        Found::Gone(stored)
    };
    Ok(names.into_iter().zip(cached).map(look_up).collect())
}

async fn hand_over(term: &Term) -> Result<bool, Unavailable> {
    for (old, new) in term.with_fleet(|fleet| fleet.due_handovers()) {
        let (old, new) = (name_of(&old.name), name_of(&new.name));
        if !matches!(look_up(term, vec![old]).await?[..], [Found::Gone(Some(_))]) {
            return Ok(false);
        }
        let copy = |truth: &mut Truth| {
            truth.pins.extend(truth.pins.get(old).cloned().map(|value| (new, value)));
            truth.predecessors.insert(new, old);
        };
        term.write(copy).await?;
        term.world.note(format_args!("hub: has given the records of {old} to {new}"));
        term.wake(new);
    }
    Ok(true)
}

async fn erase_records(term: &Term) -> Result<bool, Unavailable> {
    let mut is_done = true;
    for key in term.with_fleet(|fleet| fleet.due_erasures()) {
        let name = name_of(&key.name);
        if term.world.truth().has_records(name) {
            let found = look_up(term, vec![name]).await?;
            if !term.with_fleet(|fleet| fleet.may_erase(&key, &found[0])) {
                is_done = false;
                continue;
            }
            term.write(|truth| truth.erase_records(name)).await?;
            term.world.note(format_args!("hub: has erased the records of {name}"));
        }
        term.with_fleet(|fleet| fleet.note_erased(&key));
    }
    Ok(is_done)
}

async fn erase_tombstones(term: &Term) -> Result<bool, Unavailable> {
    for stored in term.with_fleet(|fleet| fleet.spent_tombstones()) {
        let name = name_of(&stored.tombstone.name);
        let erase = |truth: &mut Truth| {
            let is_same = truth.tombstones.get(name).is_none_or(|it| *it == stored);
            is_same.then(|| truth.tombstones.remove(name)).is_some()
        };
        if !term.write(erase).await? {
            return Ok(false);
        }
        term.world.note(format_args!("hub: has erased the tombstone of {name}"));
        term.with_fleet(|fleet| fleet.correct_tombstone(&key(name), &stored, None));
    }
    Ok(true)
}

pub async fn keep_hold_stored(term: Arc<Term>) {
    let due = term.with_fleet(|fleet| fleet.records_due());
    loop {
        let Some(chore) = term.with_fleet(|fleet| fleet.hold_chore()) else {
            due.notified().await;
            continue;
        };
        term.world.note(format_args!("hub: {chore:?}"));
        if !matches!(&chore, HoldChore::Store(it) if it.holds.iter().any(|hold| hold.subject.is_empty())) {
            term.world.state().hold_ended = Some(Instant::now());
        }
        let write = |truth: &mut Truth| match chore {
            HoldChore::Store(hold)
                if truth.hold.as_ref().is_some_and(|it| it.holds.as_ref() == Some(&hold)) => {}
            HoldChore::Store(hold) => {
                let approved = truth.hold.take().map(|stored| stored.approved).unwrap_or_default();
                let resource_version = truth.serial.to_string();
                truth.hold = Some(StoredHolds { holds: Some(hold), approved, resource_version });
            }
            HoldChore::Erase { resource_version } => {
                truth.hold.take_if(|stored| stored.resource_version == resource_version);
            }
        };
        sleep(if term.write(write).await.is_ok() { millis(250) } else { RETRY }).await;
    }
}
