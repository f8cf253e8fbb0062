//! The record of what one resource pushed, while it is being changed.

use k8s_openapi::api::core::v1::Secret;
use keyfleet_agent::cluster::in_time;
use keyfleet_api::records::{Pushed, PushedSecret, RECORD_LABEL};
use kube::{ResourceExt, api::ListParams};
use parking_lot::Mutex;

use super::Spot;
use crate::{fleet::Failure, management::PUSH_SECRETS, resolve::Sources};

/// Two resources that give up one secret at once must not each leave it to the other.
static LEAVING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub struct Ledger<'a> {
    sources: &'a Sources<'a>,
    latest: Mutex<Pushed>,
    /// What the management cluster has, and in which version.
    stored: tokio::sync::Mutex<(Pushed, Option<String>)>,
}

fn failure(what: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::new("Unavailable", format!("{what} the record of what was pushed: {cause}"))
}

/// The namespace and name of the resource that a record is of.
fn subject(record: &Secret) -> Option<(&str, &str)> {
    record.annotations().get("keyfleet.io/subject")?.strip_prefix("PushSecret/")?.split_once('/')
}

impl<'a> Ledger<'a> {
    pub async fn load(sources: &'a Sources<'a>) -> Result<Self, Failure> {
        let name = Pushed::secret_name(&sources.key.to_string());
        let secret = in_time(sources.hub.management.own::<Secret>().get_opt(&name)).await;
        let secret = secret.map_err(|refusal| failure("reading", refusal))?;
        let pushed = secret.as_ref().map(Pushed::from_secret).transpose();
        let pushed = pushed.map_err(|cause| failure("reading", format_args!("Secret {name}: {cause}")))?;
        let (pushed, version) =
            (pushed.unwrap_or_default(), secret.and_then(|it| it.metadata.resource_version));
        Ok(Self { sources, latest: Mutex::new(pushed.clone()), stored: (pushed, version).into() })
    }

    pub async fn erase(sources: &Sources<'_>) -> Result<(), Failure> {
        let name = Pushed::secret_name(&sources.key.to_string());
        sources
            .hub
            .management
            .delete_own::<Secret>(&name, None)
            .await
            .map_err(|refusal| failure("erasing", refusal))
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
        let params = ListParams::default().labels(&format!("{RECORD_LABEL}={}", Pushed::RECORD));
        let records = in_time(hub.management.own::<Secret>().list(&params)).await;
        for record in records.map_err(|refusal| failure("reading", refusal))? {
            let (Some((namespace, name)), Ok(other)) = (subject(&record), Pushed::from_secret(&record))
            else {
                continue;
            };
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
        let Sources { hub, key, .. } = self.sources;
        let mut stored = self.stored.lock().await;
        let latest = self.latest.lock().clone();
        if latest == stored.0 {
            return Ok(());
        }
        let version = if latest.addresses.is_empty() {
            let name = Pushed::secret_name(&key.to_string());
            hub.management.delete_own::<Secret>(&name, stored.1.as_deref()).await.map(|()| None)
        } else {
            let mut secret = latest.to_secret(&key.to_string());
            secret.metadata.resource_version.clone_from(&stored.1);
            hub.management.swap_own(&secret).await.map(|secret| secret.metadata.resource_version)
        };
        *stored = (latest, version.map_err(|refusal| failure("writing", refusal))?);
        Ok(())
    }
}
