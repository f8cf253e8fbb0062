//! Step 4: gives the records of a deleted resource to the one that takes its place, as after a rename.

use jiff::Timestamp;
use keyfleet_api::records::{Carried, Generated, Pins, Pushed, ResourceRecord, Succession};
use keyfleet_fleet::{Failure, FreshRead, Key};
use keyfleet_proto::v1::ResourceRef;

use super::verify::{gather, look_up};
use crate::{
    hub::Hub,
    records::{error::RecordError, slot::Slot, succession::succession_failure},
    rollout::history::History,
};

/// Whether each successor that was due has got its records.
pub async fn hand_over_records(hub: &Hub) -> bool {
    let due = hub.fleet().due_handovers();
    let count = due.len();
    let attempt = |(old, new): (Key, Key)| async move {
        look_up(hub, old.clone()).await.filter(|(_, found)| matches!(found, FreshRead::Gone(Some(_))))?;
        let handed = hand_over(hub, &old, &new).await;
        handed
            .inspect_err(|why| tracing::warn!(resource = %new, "a hand-over waits: {}", why.message))
            .ok()?;
        Some((old, ()))
    };
    gather(due.into_iter().map(attempt).collect()).await.len() == count
}

/// Gives `to` the records of `from`, in place of what it has made for itself. Those of `from` stay as they are.
///
/// The succession is stored last. Until then a second call starts over, and after that it does nothing.
async fn hand_over(hub: &Hub, from: &ResourceRef, to: &ResourceRef) -> Result<(), Failure> {
    let mut slot = Slot::<Succession>::new(&hub.records, to);
    let own = slot.load().await.map_err(succession_failure)?;
    let theirs = Slot::<Succession>::new(&hub.records, from).load().await.map_err(succession_failure)?;
    // If `from` has taken over since, the resource was renamed back and forth.
    let is_done = own.is_some_and(|own| {
        own.predecessor == from.to_string() && theirs.as_ref().is_none_or(|theirs| theirs.time < own.time)
    });
    if is_done && hub.successions.predecessor(to).as_ref() == Some(from) {
        return Ok(());
    }
    let interruption = hub.successions.interruption(to);
    let _stopped = interruption.stop().await;
    if is_done {
        hub.successions.forget(to);
        return hub.successions.load(&hub.records, to).await;
    }
    copy_all(hub, from, to).await.map_err(succession_failure)?;
    let time = theirs.as_ref().map_or(Timestamp::MIN, |theirs| theirs.time).max(hub.now());
    let identity = theirs.map_or_else(|| from.to_string(), |theirs| theirs.identity);
    let succession = Succession { predecessor: from.to_string(), identity, time };
    slot.store(&succession).await.map_err(succession_failure)?;
    hub.successions.remember(to, &succession);
    tracing::info!(resource = %to, predecessor = %from, "records handed over");
    Ok(())
}

async fn copy_all(hub: &Hub, from: &ResourceRef, to: &ResourceRef) -> Result<(), RecordError> {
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
) -> Result<(), RecordError> {
    let Some(mut record) = Slot::<R>::new(&hub.records, from).load().await? else { return Ok(()) };
    let mut slot = Slot::new(&hub.records, to);
    adapt(&mut record, slot.load().await?);
    slot.replace(&record, i64::MAX).await
}
