//! A resource that is renamed hands its objects and its values over in place.

use anyhow::Result;
use keyfleet_e2e::{Fleet, NAMESPACE, eventually_eq};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_successor_keeps_the_object_its_values_and_its_rollout() -> Result<()> {
    let fleet = Fleet::builder().hub_args(&["--removal-quiet=5s"]).cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    let store = |name, password| with(fake_store(NAMESPACE, password), json!({"metadata": {"name": name}}));
    let generator = json!({"sourceRef": {"generatorRef": {"kind": "UUID", "name": "id"}}});
    let pinned = json!({
        "refreshPolicy": "CreatedOnce",
        "dataFrom": [{"extract": {"key": "db"}}, generator],
        "target": {"name": "pinned", "template": {"mergePolicy": "Merge", "data": {"salt": "{{ randAlphaNum 8 }}"}}},
    });
    let staged = json!({
        "secretStoreRef": {"name": "staged"},
        "target": {"name": "staged"},
        "placement": {"clusters": ["local"]},
        "rollout": {"waves": [{"clusters": ["local"], "soak": "1h"}]},
    });
    let named = |prefix: &str| {
        [("pinned", &pinned), ("staged", &staged)]
            .map(|(name, spec)| external_secret(NAMESPACE, &format!("{prefix}-{name}"), spec.clone()))
    };
    fleet
        .create(&[
            store("store", "one"),
            store("staged", "one"),
            resource("UUID", NAMESPACE, "id", json!({})),
        ])
        .await?;
    fleet.create(&named("first")).await?;
    fleet.cli("wait --all").await?;
    fleet.create(&[store("store", "two"), store("staged", "two")]).await?;
    becomes(management, NAMESPACE, "staged", "two").await?;
    let contents = async || {
        let mut all = Vec::new();
        for name in ["secret/pinned", "secret/staged"] {
            let mut secret = east.get(NAMESPACE, name).await?;
            all.extend([secret["metadata"]["uid"].take(), secret["data"].take()]);
        }
        anyhow::Ok(all)
    };
    let before = contents().await?;

    // Git applies the new name first and prunes the old one afterwards, or the other way round.
    for (old, new, applies_first) in [("first", "second", true), ("second", "third", false)] {
        if applies_first {
            fleet.create(&named(new)).await?;
            fleet.settles(&format!("{new}-pinned"), "Conflict").await?;
        }
        kubectl(management, &format!("delete kfes {old}-pinned {old}-staged -n keyfleet-system")).await?;
        fleet.create(&named(new)).await?;
        fleet.settles(&format!("{new}-pinned"), "Synced").await?;
        fleet.settles(&format!("{new}-staged"), "RollingOut").await?;
        let targets =
            || async { Ok(fleet.cli_json("status --all").await?["targets"].as_array().map(Vec::len)) };
        eventually_eq("the old names have no targets", Some(3), targets).await?;
        assert_eq!(contents().await?, before);
        fleet.hub().restart().await?;
    }
    fleet.round_trip().await?;
    assert_eq!(contents().await?, before);
    Ok(())
}
