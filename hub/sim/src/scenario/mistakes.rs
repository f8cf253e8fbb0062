//! A settled fleet in which a user makes one mistake at a time among faults, and then mends it.
//!
//! No one approves anything, and so no object may be deleted, released or given another value.

use keyfleet_proto::v1::ResourceRef;
use tokio::time::sleep;

use super::{FAULTS, Scenario};
use crate::{
    manifests::{REFRESH, STORE},
    rest,
    truth::{
        Clusters, FAN_OUT_LABELS, HUB_NAMESPACE, NAMES, Name, Namespaces, Policy, RENAMED, RESOURCES,
        Resource, TENANT, WORKLOADS, Wish, key, pick, source,
    },
    world::{PATIENCE, Phase, Promise, millis, seconds},
};

const MISTAKES: usize = 3;

fn wish(name: Name) -> Wish {
    Wish { clusters: Clusters::Prod, policy: Policy::Own, follows_absence: true, ..Wish::plain(source(name)) }
}

impl Scenario {
    pub(super) async fn make_mistakes(&mut self, pins: bool) {
        WORKLOADS.into_iter().for_each(|cluster| self.set_prod(cluster, true));
        RESOURCES.into_iter().for_each(|name| self.apply(name, wish(name)));
        self.settle().await;
        if pins {
            self.world.note(format_args!("user: rotates every key, which only a lost pin would show"));
            self.world.change(|truth| {
                truth.pins = RESOURCES.map(|name| (name, truth.stored_value(name, "").unwrap())).into();
                truth.store.values_mut().for_each(|version| *version = truth.serial);
            });
        }
        for _ in 0..MISTAKES {
            self.enter(Phase::Storm);
            self.suffer_faults().await;
            match self.random.u8(..if pins { 6 } else { 7 }) {
                0 => self.mistype(|wish| wish.clusters = Clusters::Mistyped).await,
                1 => self.mistype(|wish| wish.namespaces = Namespaces::Labelled(FAN_OUT_LABELS[0])).await,
                2 => self.relabel().await,
                3 => self.prune().await,
                4 => self.replace().await,
                5 => self.rename().await,
                _ => self.empty_store().await,
            }
            self.suffer_faults().await;
            self.settle().await;
        }
        self.world.state().mistake = None;
    }

    async fn mistype(&mut self, typo: fn(&mut Wish)) {
        self.begin("a mistyped selector");
        let name = self.pick_living();
        let mut mistyped = wish(name);
        typo(&mut mistyped);
        self.apply(name, mistyped);
        self.expect_hold(&key(name)).await;
        self.apply(name, wish(name));
    }

    async fn relabel(&mut self) {
        self.begin("a mistyped label");
        let cluster = pick(&mut self.random, &WORKLOADS);
        self.set_prod(cluster, false);
        self.expect_hold(&ResourceRef::new("WorkloadCluster", "", cluster)).await;
        self.set_prod(cluster, true);
    }

    async fn empty_store(&mut self) {
        self.begin("an emptied store");
        let keys = self.world.change(|truth| std::mem::take(&mut truth.store));
        self.expect_hold(&ResourceRef::new("ClusterSecretStore", "", STORE)).await;
        self.world.change(|truth| truth.store = keys);
    }

    async fn prune(&mut self) {
        self.begin("a prune");
        let names = self.living();
        names.iter().for_each(|name| self.delete(name));
        self.expect_hold(&ResourceRef::new("Namespace", "", HUB_NAMESPACE)).await;
        for name in names {
            self.apply(name, wish(name));
            self.pause().await;
        }
    }

    /// As `kubectl replace --force` does.
    async fn replace(&mut self) {
        self.begin("a resource that was deleted and applied again");
        let name = self.pick_living();
        self.delete(name);
        while self.world.truth().resources.contains_key(name) {
            sleep(millis(500)).await;
        }
        self.apply(name, wish(name));
    }

    async fn rename(&mut self) {
        self.begin("a rename");
        let first = source(RENAMED);
        let (old, new) = if self.living().contains(&first) { (first, RENAMED) } else { (RENAMED, first) };
        self.apply(new, wish(new));
        self.suffer_faults().await;
        self.delete(old);
    }

    fn begin(&self, mistake: Name) {
        self.world.note(format_args!("--- {mistake}"));
        self.world.state().mistake = Some(mistake);
    }

    /// Those of the hub's namespace.
    fn living(&self) -> Vec<Name> {
        let truth = self.world.truth();
        NAMES.into_iter().filter(|name| *name != TENANT && truth.resources.contains_key(name)).collect()
    }

    fn pick_living(&mut self) -> Name {
        let names = self.living();
        pick(&mut self.random, &names)
    }

    fn apply(&self, name: Name, wish: Wish) {
        self.world.note(format_args!("user: {name} is {wish:?}"));
        self.world.change(|truth| {
            let new = Resource { generation: 0, ..Resource::new(truth, wish) };
            let resource = truth.resources.entry(name).or_insert(new);
            (resource.wish, resource.generation) = (wish, resource.generation + 1);
        });
    }

    fn set_prod(&self, cluster: Name, is_prod: bool) {
        self.world.note(format_args!("user: {cluster} is prod: {is_prod}"));
        self.world.change(|truth| truth.sites.get_mut(cluster).unwrap().is_prod = is_prod);
    }

    async fn suffer_faults(&mut self) {
        for _ in 0..self.random.u8(..4) {
            self.pause().await;
            pick(&mut self.random, &FAULTS)(self);
        }
        self.pause().await;
    }

    /// Outlasts every fault, and every wait of the hub.
    async fn calm_down(&self) {
        self.enter(Phase::Calm);
        sleep(PATIENCE + REFRESH + seconds(45)).await;
    }

    async fn expect_hold(&mut self, subject: &ResourceRef) {
        self.suffer_faults().await;
        self.calm_down().await;
        let held = Vec::from_iter(self.world.truth().holds().map(|hold| hold.subject.clone()));
        let outcome = held.contains(&subject.to_string()).then_some(());
        let otherwise = || format!("{subject} should be held, but the holds are {held:?}");
        self.require(outcome.ok_or_else(otherwise), Promise::MistakeIsNotMultiplied);
        self.enter(Phase::Storm);
        self.suffer_faults().await;
    }

    /// Every hold must end by itself.
    async fn settle(&self) {
        self.calm_down().await;
        self.require(rest::check(&self.world, &self.workloads), Promise::Convergence);
    }
}
