//! `keyfleet plan`

use anyhow::Result;
use keyfleet_e2e::{Fleet, NAMESPACE};
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_plan_names_what_would_change_shows_no_value_and_writes_nothing() -> Result<()> {
    let fleet = Fleet::builder().start().await?;
    let management = fleet.management();
    for (name, labels) in [("a", "env=prod"), ("b", "env=prod"), ("c", "env=test"), ("d", "env=dev")] {
        fleet.add_cluster(name, &[labels]).await?;
    }
    let envs =
        |envs: [&str; 2]| json!({"matchExpressions": [{"key": "env", "operator": "In", "values": envs}]});
    let spec = |clusters, data| json!({"placement": {"clusterSelector": clusters}, "target": {"template": {"data": data}}});
    fleet
        .create(&[fake_store(NAMESPACE, "hunter2"), resource("Password", NAMESPACE, "new", json!({}))])
        .await?;
    fleet
        .deliver(
            "db",
            spec(envs(["prod", "test"]), json!({"url": "{{ .password }}", "old": "x", "same": "x"})),
        )
        .await?;
    fleet.settles("db", "NotJoined").await?;
    management.create_service_account(NAMESPACE, "author").await?;
    kubectl(
        management,
        "create role author -n keyfleet-system --verb=create --resource=externalsecrets.keyfleet.io",
    )
    .await?;
    kubectl(
        management,
        "create rolebinding author -n keyfleet-system --role=author --serviceaccount=keyfleet-system:author",
    )
    .await?;
    let plan = async |objects: &[Value], flags: &str| {
        // As an editor on Windows saves it.
        let documents =
            String::from_iter(objects.iter().map(|object| format!("---\r\n# a comment\r\n{object}\r\n")));
        let command = fleet.keyfleet_command().args(["plan", "-f", "-"]).args(flags.split_whitespace());
        command.run_with_input(&format!("\u{feff}{documents}")).await
    };
    let writes = async || {
        let mut all = Vec::new();
        for (group, resource) in [("", "secrets"), ("", "configmaps"), ("keyfleet.io", "externalsecrets")] {
            all.push(management.writes(group, resource, "").await?);
        }
        Ok::<_, anyhow::Error>(all)
    };
    let before = writes().await?;

    let data = json!({"url": "postgres://{{ .password }}", "same": "x", "large": "x".repeat(100_000)});
    let edited = external_secret(NAMESPACE, "db", spec(envs(["prod", "dev"]), data));
    let generated = json!({
        "refreshPolicy": "CreatedOnce",
        "dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "new"}}}],
        "placement": {"clusters": ["local"], "clusterSelector": null},
        "rollout": {"waves": [{"clusters": ["typo"]}]},
    });
    let files = [edited, external_secret(NAMESPACE, "new", generated), fake_store(NAMESPACE, "other")];
    let refusal = plan(&files, "").await?.failure()?;
    assert!(refusal.contains("keyfleet-viewer may not create externalsecrets"), "{refusal}");
    let output = plan(&files, "--service-account author").await?;
    assert!(output.stderr.contains("Left out secretstore/store"), "{}", output.stderr);
    assert_eq!(
        output.stdout,
        "externalsecret/db in namespace keyfleet-system
  Gains 1 cluster: d
    + Secret db in keyfleet-system
        + key large
        + key same
        + key url
  Changes 2 clusters: a, b
    ~ Secret db in keyfleet-system
        + key large
        ~ key url
        - key old
  Loses 1 cluster: c
    - Secret db in keyfleet-system
        - key old
        - key same
        - key url

externalsecret/new in namespace keyfleet-system (new)
  Gains 1 cluster: local
    + Secret new in keyfleet-system
        + key password
  Warning: wave 1 names typo, which is no WorkloadCluster.
"
    );
    let as_json = plan(&files[..1], "--service-account author -o json").await?.json()?;
    assert_eq!(as_json["plans"][0]["groups"][1]["objects"][0]["changedKeys"], json!(["url"]));

    let computed = json!({"target": {"template": {"templateFrom": [{"literal": "{{ .password }}: x"}]}}});
    let failing = json!({"target": {"template": {"data": {"a": "{{ fail .password }}"}}}});
    for (changes, words, succeeds) in [
        (computed, "a name that a template computed", true),
        (failing, "RenderFailed", false),
        (json!({"dataFrom": [{"extract": {"key": "typo"}}]}), "SourceAbsent", false),
        (json!({"placement": {"clusterSelecter": {}}}), "clusterSelecter", false),
        (json!({"placement": {"clusters": ["typo"]}}), "UnknownCluster", false),
    ] {
        let output = plan(&[external_secret(NAMESPACE, "db", changes)], "--service-account author").await?;
        assert!(output.stdout.contains(words) && output.status.success() == succeeds, "{output:?}");
        assert!(!format!("{output:?}").contains("hunter2"), "{output:?}");
    }
    let elsewhere = plan(&[external_secret("default", "db", json!({}))], "--service-account author").await?;
    assert!(elsewhere.failure()?.contains("may not create externalsecrets in namespace default"));
    assert_eq!(writes().await?, before);

    fleet.create(&files[1..2]).await?;
    assert!(message(&fleet.settles("new", "Synced").await?).contains("wave 1 names typo"));
    let refusal = plan(&files[1..2], "--service-account author").await?.failure()?;
    assert!(refusal.contains("may not patch"), "its templates would see the generated value: {refusal}");
    Ok(())
}
