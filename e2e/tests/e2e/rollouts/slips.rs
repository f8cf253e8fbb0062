//! Edits, losses and sources that must not carry a value past its waves.

use super::*;

/// One workload cluster is the canary, and the management cluster comes last.
struct Rig(Fleet);

fn waves(ring: &str) -> Value {
    let wave = json!({"name": "canary", "clusterSelector": {"matchLabels": {"ring": ring}}, "soak": "1h"});
    json!({"waves": [wave]})
}

/// Delivers `key` of the store, without waves.
fn plain(key: &str) -> Value {
    json!({"dataFrom": [{"extract": {"key": key}}], "placement": {"clusters": ["local"], "namespaces": ["apps"]}})
}

fn staged(key: &str) -> Value {
    with(plain(key), json!({"rollout": waves("canary")}))
}

impl Rig {
    /// With `one` in both clusters, by a resource without waves.
    async fn start() -> Result<Self> {
        let builder = Fleet::builder().hub_args(&["--removal-quiet=5s"]);
        let rig = Self(builder.cluster("canary", &["ring=canary"]).start().await?);
        for cluster in rig.clusters()? {
            cluster.create_namespace("apps").await?;
        }
        rig.put("one").await?;
        rig.0.deliver("db", plain("db")).await?;
        rig.shows("Synced", ["one", "one"]).await?;
        Ok(rig)
    }

    fn clusters(&self) -> Result<[&Cluster; 2]> {
        Ok([self.0.cluster("canary")?, self.0.management()])
    }

    /// Gives `db` this password. That of `other` is always `other`.
    async fn put(&self, password: &str) -> Result<()> {
        let entry = |key, password| json!({"key": key, "value": json!({"password": password}).to_string()});
        let provider = json!({"fake": {"data": [entry("db", password), entry("other", "other")]}});
        self.0.create(&[resource("SecretStore", NAMESPACE, "store", json!({"provider": provider}))]).await
    }

    /// Waits for the reason and the passwords, and gives the message.
    async fn shows(&self, reason: &str, expected: [&str; 2]) -> Result<String> {
        let clusters = self.clusters()?;
        eventually_eq("the clusters have their passwords", expected, || passwords(&clusters)).await?;
        let status = self.0.settles("db", reason).await?;
        assert_eq!(passwords(&clusters).await?, expected);
        Ok(message(&status).to_owned())
    }

    async fn soaks(&self, expected: [&str; 2]) -> Result<()> {
        self.shows("RollingOut", expected).await?;
        reaches(&self.0, "PROGRESSING SOAKING QUEUED").await?;
        assert_eq!(passwords(&self.clusters()?).await?, expected);
        Ok(())
    }

    async fn while_no_hub_runs(&self, change: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
        self.0.hub().stop().await?;
        change().await?;
        self.0.hub().start().await
    }

    async fn lose_record(&self) -> Result<()> {
        let line = "delete secrets -n keyfleet-system -l keyfleet.io/record=rollout";
        kubectl(self.0.management(), line).await.map(drop)
    }

    /// Replaces the resource as a restore would: with a new UID, no status, and this request.
    async fn put_back(&self, request: &str) -> Result<()> {
        let management = self.0.management();
        kubectl(management, &format!(r#"patch {DB} --type merge -p {{"metadata":{{"finalizers":null}}}}"#))
            .await?;
        kubectl(management, &format!("delete {DB}")).await?;
        self.0.create(&[with_request(request)]).await
    }

    async fn request(&self) -> Result<String> {
        let rollout = self.0.cli_json(&format!("rollout status {DB}")).await?;
        Ok(rollout["rollouts"][0]["observedRequest"].as_str().unwrap_or_default().to_owned())
    }
}

fn with_request(request: &str) -> Value {
    let annotations = (!request.is_empty()).then(|| json!({"keyfleet.io/rollout": request}));
    with(external_secret(NAMESPACE, "db", staged("db")), json!({"metadata": {"annotations": annotations}}))
}

#[tokio::test]
async fn no_edit_and_no_source_carries_a_value_past_its_waves() -> Result<()> {
    let rig = Rig::start().await?;
    let fleet = &rig.0;
    assert_eq!(records(fleet).await?, 0);

    // The edit that adds the waves goes through them, and can be undone.
    fleet.deliver("db", staged("other")).await?;
    rig.soaks(["other", "one"]).await?;
    steer(fleet, "undo").await?;
    rig.shows("Undone", ["one", "one"]).await?;

    // Neither their removal nor another lookup brings the undone value back.
    fleet.deliver("db", plain("other")).await?;
    rig.shows("Undone", ["one", "one"]).await?;
    let entry = json!({"secretKey": "password", "remoteRef": {"key": "other", "property": "password"}});
    let renamed = with(entry.clone(), json!({"secretKey": "copy"}));
    fleet.deliver("db", with(staged("other"), json!({"dataFrom": null, "data": [entry, renamed]}))).await?;
    rig.shows("EditHeld", ["one", "one"]).await?;
    fleet.deliver("db", staged("db")).await?;
    rig.shows("Synced", ["one", "one"]).await?;

    // Nor does a source that gives it again, after an older value, a newer one or a restart.
    rig.put("bad").await?;
    rig.soaks(["bad", "one"]).await?;
    steer(fleet, "undo").await?;
    rig.put("one").await?;
    rig.shows("Synced", ["one", "one"]).await?;
    rig.while_no_hub_runs(async || rig.put("bad").await).await?;
    rig.shows("ValueHeld", ["one", "one"]).await?;
    rig.put("two").await?;
    rig.soaks(["two", "one"]).await?;
    rig.put("bad").await?;
    rig.shows("ValueHeld", ["two", "one"]).await?;
    steer(fleet, "resume").await?;
    rig.soaks(["bad", "one"]).await?;
    rig.put("one").await?;
    rig.shows("Synced", ["one", "one"]).await?;

    // A mistyped canary stops the rollout until it is corrected.
    fleet.deliver("db", with(plain("db"), json!({"rollout": waves("canry")}))).await?;
    rig.put("three").await?;
    assert!(
        rig.shows("RolloutBlocked", ["one", "one"]).await?.contains("wave canary matches no WorkloadCluster")
    );
    fleet.deliver("db", staged("db")).await?;
    rig.soaks(["three", "one"]).await?;

    // Of values that outrun the waves, the fourth finishes first.
    for password in ["four", "five", "six"] {
        rig.put(password).await?;
        rig.soaks([password, "one"]).await?;
    }
    rig.put("seven").await?;
    eventually("the newest waits", || async {
        ensure!(steer(fleet, "status").await?.contains("is next"));
        Ok(())
    })
    .await?;
    rig.soaks(["six", "one"]).await?;
    steer(fleet, "promote").await?;
    rig.soaks(["seven", "six"]).await?;

    // Waves that are removed, while a value soaks or together with a new one, hold until it has passed them.
    fleet.deliver("db", plain("db")).await?;
    rig.soaks(["seven", "six"]).await?;
    fleet.deliver("db", staged("db")).await?;
    steer(fleet, "promote").await?;
    rig.shows("Synced", ["seven", "seven"]).await?;
    rig.put("eight").await?;
    rig.soaks(["eight", "seven"]).await?;
    steer(fleet, "promote").await?;
    rig.shows("Synced", ["eight", "eight"]).await?;
    let entry = json!({"data": {"password": "{{ .password }}-edited"}});
    fleet.deliver("db", with(plain("db"), json!({"target": {"template": entry}}))).await?;
    rig.soaks(["eight-edited", "eight"]).await?;
    steer(fleet, "promote").await?;
    rig.shows("Synced", ["eight-edited"; 2]).await?;
    rig.put("nine").await?;
    rig.shows("Synced", ["nine-edited"; 2]).await?;
    assert_eq!(records(fleet).await?, 0);
    Ok(())
}

#[tokio::test]
async fn what_happens_while_no_hub_runs_carries_no_value_past_its_waves() -> Result<()> {
    let rig = Rig::start().await?;
    let fleet = &rig.0;
    let written = version(fleet.management(), "apps", "db").await?;

    // The hub does not know the revision from before this edit, so the last wave keeps what it has.
    rig.while_no_hub_runs(async || {
        rig.put("two").await?;
        fleet.deliver("db", staged("db")).await
    })
    .await?;
    rig.soaks(["two", "one"]).await?;
    let refusal = fleet.keyfleet(&["rollout", "undo", "-n", NAMESPACE, "kfes/db"]).await?.failure()?;
    assert!(refusal.contains("does not know the earlier revision"), "{refusal}");

    // A resource that is put back soaks on, whatever request it brings.
    let soaking = reaches(fleet, "PROGRESSING SOAKING QUEUED").await?;
    for request in ["", "promote-all"] {
        rig.while_no_hub_runs(async || rig.put_back(request).await).await?;
        rig.soaks(["two", "one"]).await?;
    }
    fleet.hub().restart().await?;
    assert_eq!(reaches(fleet, "PROGRESSING SOAKING QUEUED").await?["soakEnd"], soaking["soakEnd"]);

    rig.while_no_hub_runs(async || rig.lose_record().await).await?;
    assert!(rig.shows("RolloutLost", ["two", "one"]).await?.contains("keyfleet rollout resume"));
    rig.put("three").await?;
    eventually_eq("the hub has the newer value", 2, || async {
        Ok(reaches(fleet, "HALTED QUEUED QUEUED").await?["revision"].take())
    })
    .await?;
    rig.shows("RolloutLost", ["two", "one"]).await?;
    steer(fleet, "resume").await?;
    rig.soaks(["three", "one"]).await?;

    // With the status gone too, the objects in the clusters show that the resource is not new.
    rig.while_no_hub_runs(async || {
        rig.lose_record().await?;
        rig.put_back("").await
    })
    .await?;
    rig.shows("RolloutLost", ["three", "one"]).await?;
    assert_eq!(version(fleet.management(), "apps", "db").await?, written);
    steer(fleet, "promote --all").await?;
    rig.shows("Synced", ["three", "three"]).await?;

    // Where every cluster has confirmed what the source gives, there is nothing to decide.
    rig.while_no_hub_runs(async || rig.lose_record().await).await?;
    reaches(fleet, "COMPLETE DONE DONE").await?;

    // A new hub that reads a value from before the stable one, during an undo, does not deliver it.
    rig.put("four").await?;
    rig.soaks(["four", "three"]).await?;
    steer(fleet, "promote").await?;
    rig.shows("Synced", ["four", "four"]).await?;
    rig.put("worse").await?;
    rig.soaks(["worse", "four"]).await?;
    steer(fleet, "undo").await?;
    rig.while_no_hub_runs(async || rig.put("three").await).await?;
    rig.shows("ValueHeld", ["four", "four"]).await?;
    rig.put("worse").await?;
    rig.shows("Undone", ["four", "four"]).await?;

    // An undone value stays undone, although the request that once resumed it comes back with the resource.
    rig.put("bad").await?;
    rig.soaks(["bad", "four"]).await?;
    steer(fleet, "resume").await?;
    let resume = rig.request().await?;
    steer(fleet, "undo").await?;
    rig.shows("Undone", ["four", "four"]).await?;
    rig.while_no_hub_runs(async || rig.put_back(&resume).await).await?;
    rig.shows("Undone", ["four", "four"]).await?;
    rig.while_no_hub_runs(async || rig.lose_record().await).await?;
    rig.shows("RolloutLost", ["four", "four"]).await?;
    Ok(())
}

#[tokio::test]
async fn a_resource_that_is_deleted_and_applied_again_keeps_its_soak_its_undo_and_its_halt() -> Result<()> {
    let rig = Rig::start().await?;
    let fleet = &rig.0;
    let fails_in_canary =
        r#"{{ if and (eq .password "bad") (eq cluster.name "canary") }}{{ fail "no" }}{{ end }}"#;
    let data = json!({"password": format!("{fails_in_canary}{{{{ .password }}}}")});
    let spec = with(staged("db"), json!({"target": {"template": {"data": data}}}));
    let written = version(fleet.management(), "apps", "db").await?;
    let replace = async || {
        kubectl(fleet.management(), &format!("delete {DB}")).await?;
        fleet.deliver("db", spec.clone()).await
    };
    fleet.deliver("db", spec.clone()).await?;
    rig.shows("Synced", ["one", "one"]).await?;

    rig.put("two").await?;
    rig.soaks(["two", "one"]).await?;
    replace().await?;
    rig.soaks(["two", "one"]).await?;

    steer(fleet, "undo").await?;
    replace().await?;
    rig.shows("Undone", ["one", "one"]).await?;

    rig.put("bad").await?;
    rig.shows("RolloutHalted", ["one", "one"]).await?;
    replace().await?;
    rig.shows("RolloutHalted", ["one", "one"]).await?;
    assert_eq!(version(fleet.management(), "apps", "db").await?, written);
    Ok(())
}
