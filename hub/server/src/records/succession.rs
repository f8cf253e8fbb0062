//! Hands the records of a resource over to the one that takes its place, as after a rename.

use std::convert::Infallible;

use jiff::Timestamp;
use keyfleet_api::records::{Carried, Generated, Pins, Pushed, ResourceRecord, Succession};
use keyfleet_proto::v1::ResourceRef;
use tokio::sync::{Mutex, Notify};

use super::{Error, Records, Slot};
use crate::{fleet::Failure, hub::Hub, stager::History};

/// A [`Succession`] that has been read.
pub(super) struct Line {
    predecessor: ResourceRef,
    identity: ResourceRef,
}

/// Stops a resource's worker while its records are replaced.
#[derive(Default)]
pub(super) struct Interruption {
    working: Mutex<()>,
    wanted: Notify,
}

fn failure(why: Error) -> Failure {
    Failure::new("PinFailed", format!("what it took over can't be kept in the hub's namespace: {why}"))
}

impl Records {
    /// The name that a resource's keyed hashes and its seed include. [`identify`] must have come first.
    pub fn identity(&self, key: &ResourceRef) -> ResourceRef {
        self.lines.lock().get(key).map_or(key, |line| &line.identity).clone()
    }

    /// The resource that it took over from last.
    pub fn predecessor(&self, key: &ResourceRef) -> Option<ResourceRef> {
        self.lines.lock().get(key).map(|line| line.predecessor.clone())
    }
}

/// Finds out whether a resource has taken over from another.
pub async fn identify(hub: &Hub, key: &ResourceRef) -> Result<(), Failure> {
    let mut slot = Slot::<Succession>::new(hub, key);
    if slot.exists() && !hub.records.lines.lock().contains_key(key) {
        slot.load().await.map_err(failure)?.inspect(|succession| note(hub, key, succession));
    }
    Ok(())
}

fn note(hub: &Hub, key: &ResourceRef, succession: &Succession) {
    let names = ResourceRef::parse(&succession.predecessor).zip(ResourceRef::parse(&succession.identity));
    hub.records
        .lines
        .lock()
        .extend(names.map(|(predecessor, identity)| (key.clone(), Line { predecessor, identity })));
}

/// Runs a resource's worker, and starts it afresh after a hand-over, so that nothing of its own values is left.
pub async fn restarting_after_hand_over<F: Future<Output = Infallible>>(
    hub: &Hub,
    key: &ResourceRef,
    work: impl Fn() -> F,
) -> Infallible {
    let interruption = hub.records.workers.get(&key.to_string(), Default::default);
    loop {
        let _working = interruption.working.lock().await;
        tokio::select! {
            biased;
            () = interruption.wanted.notified() => {}
            never = work() => return never,
        }
    }
}

/// Gives `to` the records of `from`, in place of what it has made for itself. Those of `from` stay as they are.
///
/// The succession is stored last. Until then a second call starts over, and after that it does nothing.
pub async fn hand_over(hub: &Hub, from: &ResourceRef, to: &ResourceRef) -> Result<(), Failure> {
    let mut slot = Slot::<Succession>::new(hub, to);
    let own = slot.load().await.map_err(failure)?;
    let theirs = Slot::<Succession>::new(hub, from).load().await.map_err(failure)?;
    // If `from` has taken over since, the resource was renamed back and forth.
    let is_done = own.is_some_and(|own| {
        own.predecessor == from.to_string() && theirs.as_ref().is_none_or(|theirs| theirs.time < own.time)
    });
    if is_done && hub.records.predecessor(to).as_ref() == Some(from) {
        return Ok(());
    }
    let interruption = hub.records.workers.get(&to.to_string(), Default::default);
    // The lock is asked for first, so that the worker can't take it again in between.
    let (_stopped, ()) =
        tokio::join!(interruption.working.lock(), async { interruption.wanted.notify_one() });
    if is_done {
        hub.records.lines.lock().remove(to);
        return identify(hub, to).await;
    }
    copy_all(hub, from, to).await.map_err(failure)?;
    let time = theirs.as_ref().map_or(Timestamp::MIN, |theirs| theirs.time).max(Timestamp::now());
    let identity = theirs.map_or_else(|| from.to_string(), |theirs| theirs.identity);
    let succession = Succession { predecessor: from.to_string(), identity, time };
    slot.store(&succession).await.map_err(failure)?;
    note(hub, to, &succession);
    tracing::info!(resource = %to, predecessor = %from, "records handed over");
    Ok(())
}

async fn copy_all(hub: &Hub, from: &ResourceRef, to: &ResourceRef) -> Result<(), Error> {
    copy(hub, from, to, |generated: &mut Generated, own| {
        // Its own annotation has been acted on, and must not now replace the values that it inherits.
        let asked = own.into_iter().flat_map(|own| own.rotations);
        let asked = Vec::from_iter(asked.filter(|rotation| !generated.rotations.contains(rotation)));
        generated.rotations.splice(..0, asked);
    })
    .await?;
    // That the two specs differ asks for no refresh.
    copy(hub, from, to, |pins: &mut Pins, _| (pins.trigger, pins.requests) = Default::default()).await?;
    copy(hub, from, to, |history: &mut History, _| history.keep_name(&from.name)).await?;
    copy(hub, from, to, |_: &mut Carried, _| {}).await?;
    copy(hub, from, to, |pushed: &mut Pushed, own| {
        // What it has pushed itself is still in the stores.
        for (address, secrets) in own.into_iter().flat_map(|own| own.addresses) {
            let known = pushed.addresses.entry(address).or_default();
            for (place, secret) in secrets {
                let claims = &mut known.entry(place).or_insert_with(|| secret.clone()).claims;
                *claims = secret.claims.into_iter().chain(std::mem::take(claims)).collect();
            }
        }
    })
    .await
}

/// `adapt` gets the record of `from`, and that of `to` if it has one. Where `from` has none, `to` keeps its own.
async fn copy<R: ResourceRecord>(
    hub: &Hub,
    from: &ResourceRef,
    to: &ResourceRef,
    adapt: impl FnOnce(&mut R, Option<R>),
) -> Result<(), Error> {
    let Some(mut record) = Slot::<R>::new(hub, from).load().await? else { return Ok(()) };
    let mut slot = Slot::new(hub, to);
    adapt(&mut record, slot.load().await?);
    slot.replace(&record, i64::MAX).await
}
