//! The record of what one resource pushed, while it is being changed.

use keyfleet_api::records::{Pushed, PushedSecret};
use keyfleet_proto::v1::ResourceRef;
use parking_lot::Mutex;

use super::Spot;
use crate::{
    fleet::Failure,
    management::PUSH_SECRETS,
    records::{self, Slot},
    resolve::Sources,
};

/// Two resources that give up one secret at once must not each leave it to the other.
static LEAVING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub struct Ledger<'a> {
    sources: &'a Sources<'a>,
    latest: Mutex<Pushed>,
    /// What the management cluster has, and in which version.
    stored: tokio::sync::Mutex<(Pushed, Slot<'a, Pushed>)>,
}

fn failure(what: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::new("Unavailable", format!("{what} the record of what was pushed: {cause}"))
}

impl<'a> Ledger<'a> {
    pub async fn load(sources: &'a Sources<'a>) -> Result<Self, Failure> {
        // Claims have keyed hashes, and a resource that is being deleted has not been resolved.
        records::identify(sources.hub, sources.key).await?;
        let mut slot = Slot::<Pushed>::new(sources.hub, sources.key);
        let pushed = slot.load().await.map_err(|error| failure("reading", error))?.unwrap_or_default();
        Ok(Self { sources, latest: Mutex::new(pushed.clone()), stored: (pushed, slot).into() })
    }

    pub fn get(&self, spot: &Spot) -> Option<PushedSecret> {
        self.latest.lock().addresses.get(&spot.address)?.get(&spot.place).cloned()
    }

    pub fn all(&self) -> Vec<(Spot, PushedSecret)> {
        let mut all = Vec::new();
        for (address, secrets) in &self.latest.lock().addresses {
            let spot = |place: &String| Spot { address: address.clone(), place: place.clone() };
            all.extend(secrets.iter().map(|(place, secret)| (spot(place), secret.clone())));
        }
        all
    }

    pub fn set(&self, spot: &Spot, secret: PushedSecret) {
        if secret.claims.is_empty() {
            return self.forget(spot);
        }
        self.latest
            .lock()
            .addresses
            .entry(spot.address.clone())
            .or_default()
            .insert(spot.place.clone(), secret);
    }

    pub fn forget(&self, spot: &Spot) {
        self.latest.lock().addresses.retain(|address, secrets| {
            if *address == spot.address {
                secrets.remove(&spot.place);
            }
            !secrets.is_empty()
        });
    }

    /// Gives up what another resource claims too, as its successor does after a rename. Returns the rest.
    pub async fn leave_to_others(
        &self,
        mut left: Vec<(Spot, PushedSecret)>,
    ) -> Result<Vec<(Spot, PushedSecret)>, Failure> {
        if left.is_empty() {
            return Ok(left);
        }
        let _turn = LEAVING.lock().await;
        let Sources { hub, key, .. } = self.sources;
        let ledgers = records::list::<Pushed>(hub).await.map_err(|refusal| failure("reading", refusal))?;
        for (ResourceRef { namespace, name, .. }, other) in &ledgers {
            for (spot, pushed) in &mut left {
                if (namespace, name) != (&key.namespace, &key.name)
                    && let Some(theirs) =
                        other.addresses.get(&spot.address).and_then(|it| it.get(&spot.place))
                    && let owner = hub.management.get_living(&PUSH_SECRETS, namespace, name).await
                    && owner.map_err(|refusal| failure("reading", refusal))?.is_some()
                {
                    pushed.claims.retain(|ours, _| {
                        !theirs
                            .claims
                            .keys()
                            .any(|their| their == ours || their.is_empty() || ours.is_empty())
                    });
                    self.set(spot, pushed.clone());
                }
            }
        }
        self.store().await?;
        left.retain(|(_, pushed)| !pushed.claims.is_empty());
        Ok(left)
    }

    /// Writes only if something has changed.
    pub async fn store(&self) -> Result<(), Failure> {
        let (stored, slot) = &mut *self.stored.lock().await;
        let latest = self.latest.lock().clone();
        if latest == *stored {
            return Ok(());
        }
        let written =
            if latest.addresses.is_empty() { slot.erase().await } else { slot.store(&latest).await };
        written.map_err(|error| failure("writing", error))?;
        *stored = latest;
        Ok(())
    }
}
