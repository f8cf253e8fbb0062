//! `keyfleet-release upgrade`: cluster `east` gets this checkout's agent, and `west` keeps the release's.

use anyhow::{Result, ensure};
use keyfleet_e2e::upgrade::{Overview, Settings, Snapshot, at_rest};
use keyfleet_e2e::{Chart, Cluster, Command, Fleet, NAMESPACE, Release, eventually, program};
use serde_json::json;

use crate::population::{LABELS, populate, settings};
use crate::steps::{APPS, becomes, goes, held, keyfleet, kubectl, settles, store_password};

const WEB_TARGETS: [&str; 2] = ["web in east", "web in west"];

pub async fn run(release: &Release) -> Result<()> {
    let new_cli = program("keyfleet").await?;
    println!("Installing the release: a hub, and agents in east and west");
    let settings = settings();
    let builder = Fleet::builder().release(release).vault().cluster("east", &LABELS).cluster("west", &LABELS);
    let builder = builder.hub_values(settings.hub_values.clone()).agent_values(settings.agent_values.clone());
    // The chart's default, which the harness otherwise turns off.
    let fleet = builder.hub_args(&["--removal-quiet=5s"]).quiet().start().await?;
    let new_cli = Command::new(fleet.dir(), new_cli).env("KUBECONFIG", fleet.management().kubeconfig());
    let upgrade = Upgrade { fleet: &fleet, old_cli: fleet.keyfleet_command(), new_cli };
    upgrade.run(&settings).await.inspect_err(|_| eprint!("{}", fleet.dir().log_tails()))?;
    println!("The upgrade passed every check.");
    Ok(())
}

struct Upgrade<'a> {
    fleet: &'a Fleet,
    old_cli: Command,
    new_cli: Command,
}

impl Upgrade<'_> {
    async fn run(&self, settings: &Settings) -> Result<()> {
        let (fleet, east) = (self.fleet, self.fleet.cluster("east")?);
        populate(fleet, settings).await?;
        let overview = Overview::read(&self.old_cli).await?;

        println!("Upgrading the hub writes nothing, and no agent joins again");
        let before = self.upgrade_chart(Chart::Hub, fleet.management()).await?;
        fleet.hub().stop().await?;
        let hub = fleet.redeploy_hub("upgraded").await?;
        hub.wait_ready().await?;
        self.check_unchanged(&overview, &before).await?;

        println!("Upgrading the agent in east writes nothing, and it does not join again");
        let before = self.upgrade_chart(Chart::Agent, east).await?;
        fleet.agent("east")?.stop().await?;
        let agent = fleet.deploy_agent("east-upgraded", east, NAMESPACE).await?;
        agent.wait_ready().await?;
        self.check_unchanged(&overview, &before).await?;

        self.rotate_and_repair().await?;
        self.delete().await?;
        self.mistype_and_mend().await?;
        self.approve_with_old_cli().await?;
        fleet.agent("west")?.process().ensure_running()
    }

    /// Upgrades the chart under the old program, and gives the state after that.
    async fn upgrade_chart(&self, chart: Chart, cluster: &Cluster) -> Result<Snapshot> {
        let before = Snapshot::take(self.fleet).await?;
        chart.upgrade(cluster).await?;
        at_rest(self.fleet).await?;
        let after = Snapshot::take(self.fleet).await?;
        // Helm writes the chart's Deployment, and its own Secrets.
        let by_helm =
            ["deployments", "secrets"].map(|kind| format!("{}: requests for {kind}", cluster.name()));
        let mut writes = after.writes_since(&before);
        writes.retain(|write| !by_helm.contains(write));
        ensure!(writes.is_empty(), "the new chart led to writes: {writes:#?}");
        Ok(after)
    }

    /// A second join would show as a write to the cluster's enrolment and to the agent's identity.
    async fn check_unchanged(&self, overview: &Overview, before: &Snapshot) -> Result<()> {
        overview.is_shown_by(&self.new_cli).await?;
        overview.is_shown_by(&self.old_cli).await?;
        at_rest(self.fleet).await?;
        let writes = Snapshot::take(self.fleet).await?.writes_since(before);
        ensure!(writes.is_empty(), "the new program led to writes: {writes:#?}");
        Ok(())
    }

    async fn rotate_and_repair(&self) -> Result<()> {
        println!("Both agents deliver a new value, roll its workload, and repair it");
        store_password(self.fleet, "db", "three").await?;
        for cluster in self.fleet.clusters() {
            becomes(cluster, "db", "three").await?;
        }
        keyfleet(&self.new_cli, "wait -n apps externalsecret/db").await?;
        for cluster in self.fleet.clusters() {
            let generation = cluster.get(APPS, "deployment/app").await?["metadata"]["generation"].take();
            ensure!(
                generation == 3,
                "Deployment app in {} has generation {generation}, not 3",
                cluster.name()
            );
            kubectl(cluster, r#"patch secret db -n apps -p {"stringData":{"password":"tampered"}}"#).await?;
            becomes(cluster, "db", "three").await?;
        }
        Ok(())
    }

    async fn delete(&self) -> Result<()> {
        println!("Both agents remove the Secret of a deleted resource");
        kubectl(self.fleet.management(), "delete kfes/deleted -n apps").await?;
        for cluster in self.fleet.clusters() {
            goes(cluster, "deleted").await?;
        }
        Ok(())
    }

    async fn mistype_and_mend(&self) -> Result<()> {
        println!("A mistyped selector is held with every Secret still there, until it is mended");
        let before = self.versions_of_web().await?;
        self.select_tier("wbe").await?;
        held(&self.new_cli, &WEB_TARGETS).await?;
        settles(self.fleet, "web", "RemovalHeld").await?;
        at_rest(self.fleet).await?;
        self.select_tier("web").await?;
        settles(self.fleet, "web", "Synced").await?;
        eventually("the hold ends by itself", || async {
            let hold = self.fleet.keyfleet_json(&["status"]).await?["summary"]["removalHold"].take();
            ensure!(hold.is_null(), "it is {hold}");
            Ok(())
        })
        .await?;
        ensure!(self.versions_of_web().await? == before, "Secret web was written");
        Ok(())
    }

    async fn approve_with_old_cli(&self) -> Result<()> {
        println!("The release's command line approves a held removal, and both agents carry it out");
        self.select_tier("none").await?;
        held(&self.old_cli, &WEB_TARGETS).await?;
        settles(self.fleet, "web", "RemovalHeld").await?;
        keyfleet(&self.old_cli, "approve --yes").await?;
        for cluster in self.fleet.clusters() {
            goes(cluster, "web").await?;
        }
        Ok(())
    }

    async fn select_tier(&self, tier: &str) -> Result<()> {
        let patch = json!({"spec": {"placement": {"clusterSelector": {"matchLabels": {"tier": tier}}}}});
        kubectl(self.fleet.management(), &format!("patch kfes/web -n apps --type=merge -p {patch}"))
            .await
            .map(drop)
    }

    async fn versions_of_web(&self) -> Result<Vec<String>> {
        let line = "get secret/web -n apps -o jsonpath={.metadata.resourceVersion}";
        futures::future::try_join_all(self.fleet.clusters().map(|cluster| kubectl(cluster, line))).await
    }
}
