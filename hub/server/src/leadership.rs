//! Decides which replica leads, with a Lease.

mod tenure;

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use keyfleet_runtime::Now;
use kube::{Api, ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

pub use self::tenure::Tenure;
use crate::authority::random_bytes;

const LEASE_NAME: &str = "keyfleet-hub";
const ADDRESSES: &str = "keyfleet.io/addresses";
const FOLLOWER_POLL: Duration = Duration::from_millis(500);
/// However many agents connect, the Lease is renewed no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

/// Where other replicas reach a replica's two listeners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Addresses {
    pub agents: SocketAddr,
    pub fleet: SocketAddr,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// No leader is known, or none that can be reached.
    NoLeader,
    Follower(Addresses),
    Leader(Tenure),
}

pub struct Election {
    leases: Api<Lease>,
    /// The host and port, which only one process has at a time.
    place: String,
    identity: String,
    addresses: Addresses,
    duration: Duration,
    role: watch::Sender<Role>,
    /// Another replica's latest renewal, timed by this replica's clock.
    seen: Option<Sighting>,
}

struct Sighting {
    version: Option<String>,
    expires: Instant,
}

impl Election {
    pub fn new(leases: Api<Lease>, addresses: Addresses, duration: Duration) -> Result<Self> {
        let place = format!("{}_{}_", gethostname::gethostname().display(), addresses.agents);
        let identity = format!("{place}{}", hex::encode(&random_bytes()?[..4]));
        Ok(Self {
            leases,
            place,
            identity,
            addresses,
            duration,
            role: watch::Sender::new(Role::NoLeader),
            seen: None,
        })
    }

    pub fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// The leader stops well before any other replica starts, even if their clocks run at different rates.
    fn tenure_length(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn tenure(&self) -> Option<Tenure> {
        match &*self.role.borrow() {
            Role::Leader(tenure) => Some(tenure.clone()),
            _ => None,
        }
    }

    fn set_role(&self, role: Role) {
        if *self.role.borrow() != role
            && let Role::Leader(tenure) = self.role.send_replace(role)
        {
            tenure.end();
        }
    }

    pub async fn run(&mut self) -> Infallible {
        let mut has_warned = false;
        loop {
            if self.tenure().is_some_and(|tenure| !tenure.holds()) {
                tracing::warn!("the Lease was not renewed in time, so this replica no longer leads");
                self.set_role(Role::NoLeader);
            }
            let outcome = timeout(self.tenure_length() / 2, self.round()).await;
            let outcome = outcome.context("the API server did not answer").flatten();
            if let (Err(error), false) = (&outcome, std::mem::replace(&mut has_warned, outcome.is_err())) {
                tracing::warn!("Lease {LEASE_NAME} can't be read or written: {error}");
            }
            match self.tenure() {
                Some(tenure) if outcome.is_ok() => {
                    sleep(SHORTEST_PAUSE).await;
                    timeout(self.tenure_length() / 5, tenure.renewal_is_wanted()).await.ok();
                }
                _ => sleep(FOLLOWER_POLL).await,
            }
        }
    }

    async fn round(&mut self) -> Result<()> {
        let begun = Now::read();
        let lease = self.leases.get_opt(LEASE_NAME).await?;
        let spec = lease.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.identity;
        if !is_ours {
            if self.tenure().is_some() {
                tracing::warn!(holder, "the Lease was taken or deleted, so this replica no longer leads");
            }
            if self.must_wait(lease.as_ref(), &spec) {
                self.set_role(self.follower_of(lease.as_ref()));
                return Ok(());
            }
            // Two replicas must never pass connections to each other.
            self.set_role(Role::NoLeader);
        }
        match self.claim(lease, spec, is_ours).await {
            Err(kube::Error::Api(status)) if status.code == 409 => return Ok(()),
            claimed => claimed?,
        };
        self.seen = None;
        match self.tenure() {
            Some(tenure) => tenure.extend(begun),
            None => self.set_role(Role::Leader(Tenure::new(begun, self.tenure_length()))),
        }
        Ok(())
    }

    /// Whether another replica may still be leading. Deleting the Lease does not stop one at once.
    fn must_wait(&mut self, lease: Option<&Lease>, spec: &LeaseSpec) -> bool {
        if let Some(lease) = lease {
            let holder = spec.holder_identity.as_deref().unwrap_or_default();
            if holder.is_empty() || holder.starts_with(&self.place) {
                return false;
            }
            let version = lease.resource_version();
            if self.seen.as_ref().is_none_or(|seen| seen.version != version) {
                let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
                let expires = Instant::now() + seconds.map_or(self.duration, Duration::from_secs);
                self.seen = Some(Sighting { version, expires });
            }
        }
        self.seen.as_ref().is_some_and(|seen| Instant::now() < seen.expires)
    }

    fn follower_of(&self, lease: Option<&Lease>) -> Role {
        let addresses =
            lease.and_then(|lease| serde_json::from_str(lease.annotations().get(ADDRESSES)?).ok());
        // A new pod can get the address of a leader that is gone.
        let is_usable = |leader: &Addresses| {
            !leader.agents.ip().is_unspecified() && leader.agents != self.addresses.agents
        };
        addresses.filter(is_usable).map_or(Role::NoLeader, Role::Follower)
    }

    /// Fails with 409 if the Lease has changed since it was read.
    async fn claim(&self, lease: Option<Lease>, mut spec: LeaseSpec, is_ours: bool) -> kube::Result<Lease> {
        let now = Some(MicroTime(jiff::Timestamp::now()));
        if !is_ours {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        let fresh = || ObjectMeta { name: Some(LEASE_NAME.to_owned()), ..ObjectMeta::default() };
        let mut claimed =
            Lease { metadata: lease.map_or_else(fresh, |lease| lease.metadata), spec: Some(spec) };
        claimed.annotations_mut().insert(ADDRESSES.to_owned(), serde_json::json!(self.addresses).to_string());
        match claimed.metadata.resource_version {
            Some(_) => self.leases.replace(LEASE_NAME, &Default::default(), &claimed).await,
            None => self.leases.create(&Default::default(), &claimed).await,
        }
    }

    /// Lets another replica lead at once.
    pub async fn resign(self) {
        self.set_role(Role::NoLeader);
        let release = async {
            // A renewal that was given up may still land first.
            while let Some(mut lease) = self.leases.get_opt(LEASE_NAME).await? {
                let holder = lease.spec.as_mut().map(|spec| &mut spec.holder_identity);
                if holder.and_then(|holder| holder.take_if(|holder| *holder == self.identity)).is_none() {
                    break;
                }
                match self.leases.replace(LEASE_NAME, &Default::default(), &lease).await {
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    released => return released.map(drop),
                }
            }
            Ok(())
        };
        if !matches!(timeout(self.tenure_length() / 5, release).await, Ok(Ok(()))) {
            tracing::warn!("Lease {LEASE_NAME} was not released, and will run out");
        }
    }
}
