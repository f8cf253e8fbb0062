//! Real faults in seeded order, while secrets rotate.

use std::{cell::Cell, collections::HashMap, convert::Infallible, env, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, future::select_all};
use k8s_openapi::api::core::v1::Secret;
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, Service};
use kube::{
    Api, ResourceExt,
    runtime::watcher::{Config, Event, watcher},
};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use crate::support::*;

const TARGETS: [&str; 3] = ["db-1", "db-2", "db-3"];
const CLUSTERS: [&str; 2] = ["cluster-1", "cluster-2"];
const ROTATION_PERIOD: Duration = Duration::from_millis(250);
const AT_ONCE: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KilledLeader,
    KilledAgent(&'static str),
    StoppedManagementApi,
    StoppedApi(&'static str),
    SealedVault,
    BlackHole(&'static str),
}

struct Run<'a> {
    fleet: &'a Fleet,
    killed_hub: Cell<Option<&'a Service>>,
    /// The value that the store was last asked to take.
    version: watch::Sender<u64>,
}

impl Run<'_> {
    async fn begin(&self, fault: Fault) -> Result<()> {
        let fleet = self.fleet;
        match fault {
            Fault::KilledLeader => {
                // The Lease can't be read while the management cluster is down.
                let mut leader = fleet.hub();
                for hub in fleet.hubs() {
                    if hub.metrics().await.is_ok_and(|metrics| metrics.0.contains("keyfleet_hub_leader 1")) {
                        leader = hub;
                    }
                }
                self.killed_hub.set(Some(leader));
                leader.kill().await.map(drop)
            }
            Fault::KilledAgent(cluster) => fleet.agent(cluster)?.kill().await.map(drop),
            Fault::StoppedManagementApi => fleet.management().stop().await,
            Fault::StoppedApi(cluster) => fleet.cluster(cluster)?.stop().await,
            Fault::SealedVault => fleet.vault()?.seal().await,
            Fault::BlackHole(cluster) => fleet.link_proxy(cluster).map(|link| link.freeze()),
        }
    }

    async fn end(&self, fault: Fault) -> Result<()> {
        let fleet = self.fleet;
        match fault {
            Fault::KilledLeader => self.killed_hub.take().context("no hub was killed")?.process().start(),
            Fault::KilledAgent(cluster) => fleet.agent(cluster)?.process().start(),
            Fault::StoppedManagementApi => fleet.management().resume().await,
            Fault::StoppedApi(cluster) => fleet.cluster(cluster)?.resume().await,
            Fault::SealedVault => fleet.vault()?.unseal().await,
            // What was held arrives late, from a hub that may no longer lead.
            Fault::BlackHole(cluster) => fleet.link_proxy(cluster).map(|link| link.release()),
        }
    }

    /// Has each kind of fault once, some of them overlapping.
    async fn round(&self, random: &mut fastrand::Rng) -> Result<()> {
        let mut cluster = || CLUSTERS[random.usize(..CLUSTERS.len())];
        let mut waiting = vec![
            Fault::KilledLeader,
            Fault::KilledAgent(cluster()),
            Fault::StoppedManagementApi,
            Fault::StoppedApi(cluster()),
            Fault::SealedVault,
            Fault::BlackHole(cluster()),
        ];
        random.shuffle(&mut waiting);
        let mut active = Vec::new();
        while !(waiting.is_empty() && active.is_empty()) {
            let may_begin = active.is_empty() || (active.len() < AT_ONCE && random.bool());
            let rotations = if let Some(fault) = waiting.pop_if(|_| may_begin) {
                println!("{fault:?} begins");
                self.begin(fault).await?;
                active.push(fault);
                random.u64(4..24)
            } else {
                let fault = active.swap_remove(random.usize(..active.len()));
                println!("{fault:?} ends");
                self.end(fault).await?;
                random.u64(1..12)
            };
            let due = *self.version.borrow() + rotations;
            self.version.subscribe().wait_for(|version| *version >= due).await?;
        }
        Ok(())
    }

    async fn rotate(&self) -> Result<()> {
        self.version.send_modify(|version| *version += 1);
        let password = self.version.borrow().to_string();
        self.fleet.vault()?.put("secret", "db", json!({"password": password})).await
    }

    async fn keep_rotating(&self) -> Infallible {
        loop {
            // It fails while Vault is sealed.
            self.rotate().await.ok();
            sleep(ROTATION_PERIOD).await;
        }
    }
}

/// Returns when a target goes missing, is empty or goes back. A UID shows a deletion that the watch has missed.
async fn guard(cluster: &Cluster, changes: &Cell<usize>) -> Result<Infallible> {
    let secrets = Api::<Secret>::namespaced(cluster.client(), NAMESPACE);
    let mut events = pin!(watcher(secrets, Config::default().labels("keyfleet.io/managed")));
    let mut latest = HashMap::new();
    loop {
        match events.next().await.context("the watch ended")? {
            Ok(Event::Apply(secret) | Event::InitApply(secret)) => {
                let (name, uid) = (secret.name_any(), secret.uid());
                let value = secret.data.as_ref().and_then(|data| data.get("password"));
                let version: u64 = str::from_utf8(&value.context("a target is empty")?.0)?.parse()?;
                if let Some((first_uid, earlier)) = latest.insert(name.clone(), (uid.clone(), version)) {
                    ensure!(uid == first_uid, "{name} in {} was deleted and made again", cluster.name());
                    ensure!(
                        version >= earlier,
                        "{name} in {} went from {earlier} to {version}",
                        cluster.name()
                    );
                    changes.set(changes.get() + usize::from(version > earlier));
                }
            }
            Ok(Event::Delete(secret)) => bail!("{} in {} was deleted", secret.name_any(), cluster.name()),
            Ok(Event::Init | Event::InitDone) => {}
            Err(_) => sleep(ROTATION_PERIOD).await,
        }
    }
}

fn setting(name: &str) -> Result<u64> {
    env::var(name).map_or(Ok(1), |text| text.parse().context(name.to_owned()))
}

#[tokio::test]
async fn no_target_is_missing_empty_or_rolled_back_and_all_converge() -> Result<()> {
    let (seed, rounds) = (setting("KEYFLEET_FAULT_SEED")?, setting("KEYFLEET_FAULT_ROUNDS")?);
    let flags = ["--lease-duration", "6s", "--heartbeat-interval", "1s"];
    let fleet = Fleet::builder().vault().replicas(2).hub_args(&flags).link_proxies().clusters(2, &[]);
    let fleet = fleet.start().await?;
    let run = Run { fleet: &fleet, killed_hub: Cell::default(), version: watch::Sender::new(0) };
    fleet.vault_store("store").await?;
    run.rotate().await?;
    for (name, deletion) in TARGETS.into_iter().zip(["Retain", "Delete", "Delete"]) {
        let placement = json!({"clusters": ["local"]});
        let spec =
            json!({"refreshInterval": "1s", "target": {"deletionPolicy": deletion}, "placement": placement});
        fleet.deliver(name, spec).await?;
    }
    fleet.cli("wait --all").await?;

    let clusters = || fleet.clusters().chain([fleet.management()]);
    let changes = Cell::new(0);
    let scenario = async {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..rounds {
            tokio::select! {
                outcome = run.round(&mut random) => outcome?,
                never = run.keep_rotating() => match never {},
            }
            run.rotate().await?;
            let last = run.version.borrow().to_string();
            for (cluster, name) in clusters().flat_map(|cluster| TARGETS.map(|name| (cluster, name))) {
                becomes(cluster, NAMESPACE, name, &last).await?;
            }
            fleet.cli("wait --all").await?;
        }
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        outcome = scenario => outcome,
        (Err(broken), ..) = select_all(clusters().map(|cluster| Box::pin(guard(cluster, &changes)))) => Err(broken),
    };
    outcome.with_context(|| format!("KEYFLEET_FAULT_SEED={seed} gives the same order of faults"))?;
    println!("{} changes of targets were checked", changes.get());
    assert!(changes.get() > 0);
    Ok(())
}
