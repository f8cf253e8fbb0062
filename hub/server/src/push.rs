//! Writes what a `PushSecret` sends to stores, and takes it back.

mod ledger;
mod plan;
mod writing;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use keyfleet_api::{
    external_secret::StoreRef,
    push_secret::{Push, PushDeletionPolicy, PushSecretSpec, UpdatePolicy},
    records::{Hold, PushedSecret},
};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_runtime::in_time;
use keyfleet_stores::Store;
use kube::Api;
use serde::Deserialize;

use self::{
    plan::Plan,
    writing::{Job, Leftovers, Writing},
};
use crate::{
    fleet::{Failure, HELD},
    management::PUSH_SECRETS,
    resolve::Sources,
};

/// One remote secret, whichever store leads to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    address: String,
    place: String,
}

impl Spot {
    /// Under this, those that push to it hear when another resource takes something out of it.
    fn key(&self) -> ResourceRef {
        ResourceRef::new("RemoteSecret", &self.address, &self.place)
    }
}

/// Makes the stores hold `pushes`, and gives a summary such as "pushed 4 entries to 2 stores". `is_rotated` if the
/// resource has the rotate annotation.
pub async fn push(
    sources: &Sources<'_>,
    spec: &PushSecretSpec,
    mut pushes: Vec<Push>,
    is_rotated: bool,
) -> Result<String, Failure> {
    sources.add_policies(&mut pushes).await?;
    let replaces = spec.update_policy == UpdatePolicy::Replace;
    let mut writing = Writing::new(sources, spec.selector.secret.clone(), replaces).await?;
    writing.is_generated = spec.selector.generator_ref.is_some();
    writing.may_take = if writing.is_generated { is_rotated } else { spec.adopt };
    let plan = Plan::of(sources, &spec.secret_store_refs, &pushes).await;
    let deletes = spec.deletion_policy == PushDeletionPolicy::Delete;
    let is_held = sources.hub.fleet().removals_held();
    let pass = Pass { writing, plan, deletes, is_held };
    pass.plan.secrets.keys().for_each(|spot| sources.depend_on(&spot.key()));
    let claimed = pass.writing.ledger.all();

    let addresses: BTreeSet<_> = pass.plan.stores.values().map(Store::address).collect();
    let written = join_all(addresses.iter().map(|address| pass.write(address))).await;
    let sound = addresses.into_iter().zip(&written).filter(|(_, failures)| failures.is_empty());
    let sound: BTreeSet<_> = sound.map(|(address, _)| address).collect();
    let mut failures = [pass.plan.failures.clone(), written.concat()].concat();

    let mut left = pass.writing.ledger.all();
    left.retain(|(spot, _)| !pass.plan.secrets.contains_key(spot));
    if pass.deletes && pass.is_held {
        if !left.is_empty() || pass.has_leftover_properties() {
            failures.push(Failure::new(Hold::REASON, format!("what it no longer pushes stays: {HELD}")));
        }
    } else if pass.deletes {
        // A store that failed may be the new way to a secret that seems to have left.
        let is_sure = |spot: &Spot| sound.contains(spot.address.as_str()) && !pass.plan.may_be_meant(spot);
        left.retain(|(spot, _)| failures.is_empty() || is_sure(spot));
        failures.extend(pass.delete(left).await);
    } else {
        left.retain(|(_, pushed)| !pass.plan.broken.contains(&pushed.store));
        left.iter().for_each(|(spot, _)| pass.writing.ledger.forget(spot));
    }
    match pass.writing.ledger.store().await {
        // This resource hears it too, and with a stale record would announce the same again at once.
        Ok(()) => pass.announce_removals(&claimed),
        Err(failure) => failures.push(failure),
    }
    first_of(failures).map(|()| summary(&pass.plan))
}

pub enum Withdrawal {
    Done,
    /// There is something to delete, and removals must wait.
    AtGate,
}

/// For a resource that is being deleted. It stays until this is done. The ledger keeps the claims that still stand.
pub async fn withdraw(sources: &Sources<'_>, deletes: bool) -> Result<Withdrawal, Failure> {
    if deletes {
        let Sources { hub, key, .. } = sources;
        let object = in_time(hub.management.api(&PUSH_SECRETS, &key.namespace).get(&key.name)).await;
        let object = object.map_err(|refusal| Failure::new("Unavailable", refusal))?;
        let source = Deserialize::deserialize(&object.data["spec"]["selector"]["secret"]).ok();
        let writing = Writing::new(sources, source, true).await?;
        let claimed = writing.ledger.all();
        if !claimed.is_empty() && !hub.fleet().ask_to_withdraw(key) {
            return Ok(Withdrawal::AtGate);
        }
        let pass = Pass { writing, plan: Plan::default(), deletes, is_held: false };
        let mut failures = pass.delete(claimed.clone()).await;
        pass.announce_removals(&claimed);
        // The credential may have gone with the namespace, and nothing can be put back there.
        if !failures.is_empty() && is_namespace_ending(sources).await {
            for failure in failures.extract_if(.., |it| matches!(it.reason, "InvalidStore" | "StoreDenied")) {
                tracing::warn!(resource = %key, "what was pushed stays: {}", failure.message);
            }
        }
        // So that neither the next try nor a resource that is put back deletes what others have put there since.
        pass.writing.ledger.store().await?;
        first_of(failures)?;
    }
    Ok(Withdrawal::Done)
}

struct Pass<'a> {
    writing: Writing<'a>,
    plan: Plan<'a>,
    deletes: bool,
    /// Whether all removals are held.
    is_held: bool,
}

impl Pass<'_> {
    fn has_leftover_properties(&self) -> bool {
        self.plan.secrets.iter().any(|(spot, wanted)| {
            let is_wanted =
                |property: &String| wanted.pushes.iter().any(|push| push.remote.property == *property);
            self.writing.ledger.get(spot).is_some_and(|pushed| !pushed.claims.keys().all(is_wanted))
        })
    }

    /// The stores of one address take turns, so that all but the first find nothing to write.
    async fn write(&self, address: &str) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (reference, _) in self.plan.stores.iter().filter(|(_, store)| store.address() == address) {
            let jobs: Vec<_> =
                self.plan.secrets.keys().filter_map(|spot| self.job(spot, reference)).collect();
            failures.extend(self.writing.run(&jobs).await);
        }
        failures
    }

    /// `None` unless the store has pushes for that secret.
    fn job(&self, spot: &Spot, reference: &StoreRef) -> Option<Job<'_>> {
        let wanted = self.plan.secrets.get(spot).filter(|wanted| wanted.stores.contains(reference))?;
        let recorded = self.writing.ledger.get(spot);
        let leftovers = match self.deletes {
            true if self.is_held => Leftovers::Keep,
            true if !self.plan.failures.is_empty() && self.plan.may_be_meant(spot) => Leftovers::Keep,
            true => Leftovers::Delete,
            false => Leftovers::Forget,
        };
        Some(Job {
            reference: reference.clone(),
            store: self.plan.stores.get(reference)?.clone(),
            spot: spot.clone(),
            pushes: &wanted.pushes,
            keeps_recorded_store: recorded.is_some_and(|recorded| wanted.stores.contains(&recorded.store)),
            leftovers,
        })
    }

    /// Takes back what was pushed to secrets that no push goes to any more.
    async fn delete(&self, left: Vec<(Spot, PushedSecret)>) -> Vec<Failure> {
        let left = match self.writing.ledger.leave_to_others(left).await {
            Ok(left) => left,
            Err(failure) => return vec![failure],
        };
        let (mut jobs, mut failures) = (BTreeMap::new(), Vec::new());
        for job in join_all(left.into_iter().map(|(spot, pushed)| self.removal(spot, pushed))).await {
            match job {
                Ok(job) => jobs.extend(job.map(|job| (job.spot.clone(), job))),
                Err(failure) => failures.push(failure),
            }
        }
        failures.extend(self.writing.run(&Vec::from_iter(jobs.into_values())).await);
        failures
    }

    /// A resource that found its value in place has no claim to it, and must now write it again.
    fn announce_removals(&self, before: &[(Spot, PushedSecret)]) {
        for (spot, pushed) in before {
            let claims = self.writing.ledger.get(spot).map(|now| now.claims).unwrap_or_default();
            if self.deletes && pushed.claims.keys().any(|property| !claims.contains_key(property)) {
                self.writing.sources.hub.catalog.changed(&spot.key());
            }
        }
    }

    async fn removal(&self, spot: Spot, mut pushed: PushedSecret) -> Result<Option<Job<'_>>, Failure> {
        let Writing { sources, ledger, .. } = &self.writing;
        let Some((reference, store)) = self.way_to(&spot, &pushed.store).await? else {
            let store = title(&pushed.store);
            tracing::warn!(resource = %sources.key, store, "what was pushed stays, as its store is gone or has moved");
            ledger.forget(&spot);
            return Ok(None);
        };
        let job = Job {
            reference,
            store,
            spot,
            pushes: &[],
            keeps_recorded_store: true,
            leftovers: Leftovers::Delete,
        };
        let Some(heir) = self.heir(&job).await? else { return Ok(Some(job)) };
        pushed.claims.extend(ledger.get(&heir.spot).into_iter().flat_map(|known| known.claims));
        ledger.set(&heir.spot, PushedSecret { store: heir.reference.clone(), claims: pushed.claims });
        ledger.forget(&job.spot);
        Ok(Some(heir))
    }

    /// A store that still leads to the secret: for choice the one through which it was written.
    async fn way_to(&self, spot: &Spot, recorded: &StoreRef) -> Result<Option<(StoreRef, Store)>, Failure> {
        let Writing { sources, .. } = &self.writing;
        let listed =
            self.plan.store_at(&spot.address).map(|(reference, store)| (reference.clone(), store.clone()));
        let key = sources.store_key(recorded.kind, &recorded.name);
        // A selector skips a store that is being deleted, which says nothing of what it holds.
        if !self.plan.stores.is_empty() && sources.hub.catalog.store_labels(&key).is_none() {
            return Ok(listed);
        }
        match sources.open(recorded).await {
            Ok(store) if store.address() == spot.address => Ok(Some((recorded.clone(), store))),
            Err(failure) if failure.reason != "StoreNotFound" && listed.is_none() => Err(failure),
            _ => Ok(listed),
        }
    }

    /// The job for the very same secret under another address, such as a second name of one Vault.
    async fn heir(&self, removal: &Job<'_>) -> Result<Option<Job<'_>>, Failure> {
        let Spot { address, place } = &removal.spot;
        for (spot, wanted) in &self.plan.secrets {
            if spot.address != *address
                && spot.place == *place
                && let Some(job) = wanted.stores.first().and_then(|reference| self.job(spot, reference))
                && let Some(identity) = self.identity(removal).await?
                && Some(identity) == self.identity(&job).await?
            {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    async fn identity(&self, job: &Job<'_>) -> Result<Option<String>, Failure> {
        let identity = async { job.store.draft(&job.spot.place).await?.identity().await };
        identity.await.map_err(|error| self.writing.sources.failure(&title(&job.reference), &error))
    }
}

async fn is_namespace_ending(sources: &Sources<'_>) -> bool {
    let namespaces = Api::<Namespace>::all(sources.hub.management.client());
    let namespace = in_time(namespaces.get_metadata(&sources.key.namespace)).await;
    namespace.is_ok_and(|namespace| namespace.metadata.deletion_timestamp.is_some())
}

fn title(store: &StoreRef) -> String {
    format!("{:?} {}", store.kind, store.name)
}

/// Says how many others there are.
fn first_of(mut failures: Vec<Failure>) -> Result<(), Failure> {
    failures.dedup();
    match failures.as_slice() {
        [] => Ok(()),
        [only] => Err(only.clone()),
        [first, rest @ ..] => {
            Err(Failure::new(first.reason, format!("{} (and {} more)", first.message, rest.len())))
        }
    }
}

fn summary(plan: &Plan<'_>) -> String {
    let pushes = plan.secrets.values().flat_map(|wanted| &wanted.pushes);
    let entries = pushes.map(|push| std::ptr::from_ref(*push)).collect::<BTreeSet<_>>().len();
    let counted =
        |count: usize, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
    match plan.stores.len() {
        0 => String::new(),
        stores => format!(
            "pushed {} to {}",
            counted(entries, "entry", "entries"),
            counted(stores, "store", "stores")
        ),
    }
}
