//! `spec.restart`, with the real controllers of workloads.

use anyhow::{Result, ensure};
use keyfleet_e2e::{Cluster, Controllers, Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

const WORKLOADS: [&str; 5] =
    ["deployment/env", "statefulset/mount", "daemonset/both", "deployment/named", "deployment/other"];

/// How often each of [`WORKLOADS`] has been rolled.
async fn rolls(cluster: &Cluster) -> Result<Vec<u64>> {
    let line = format!("get -n apps {} -o jsonpath={{.items[*].metadata.generation}}", WORKLOADS.join(" "));
    kubectl(cluster, &line).await?.split(' ').map(|generation| Ok(generation.parse::<u64>()? - 1)).collect()
}

async fn rotate(fleet: &Fleet, password: &str) -> Result<()> {
    fleet.create(&[fake_store(NAMESPACE, password)]).await?;
    becomes(fleet.cluster("east")?, "apps", "db", password).await
}

/// Returns once the hub has the agent's word that nothing is left to roll.
async fn rolls_at_rest(fleet: &Fleet) -> Result<Vec<u64>> {
    fleet.cli("wait --all").await?;
    rolls(fleet.cluster("east")?).await
}

fn in_apps(restart: Value) -> Value {
    json!({"placement": {"namespaces": ["apps"]}, "restart": restart})
}

#[tokio::test]
async fn workloads_roll_once_for_each_change_of_data_and_for_nothing_else() -> Result<()> {
    let rights = json!({"restart": {"enabled": true}});
    let fleet = Fleet::builder().agent_values(rights).cluster("east", &[]).start().await?;
    let (east, agent) = (fleet.cluster("east")?, fleet.agent("east")?);
    let _controllers = Controllers::start(east).await?;
    east.create_namespace("apps").await?;
    let mount = json!({"volumes": [{"name": "it", "secret": {"secretName": "db"}}]});
    apply(
        east,
        &[
            workload("Deployment", "env", &["db"], json!({})),
            workload("StatefulSet", "mount", &[], mount),
            workload("DaemonSet", "both", &["db", "cache"], json!({})),
            workload("Deployment", "named", &[], json!({})),
            workload("Deployment", "other", &[], json!({})),
        ],
    )
    .await?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let named = json!([{"kind": "Deployment", "name": "named"}, {"kind": "DaemonSet", "name": "missing"}]);
    let db = in_apps(json!({"referencing": true, "workloads": named}));
    fleet.deliver("db", db.clone()).await?;
    fleet.deliver("cache", in_apps(json!({"referencing": true}))).await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [0; 5], "first delivery");

    kubectl(east, r#"patch secret db -n apps -p {"stringData":{"password":"tampered"}}"#).await?;
    becomes(east, "apps", "db", "one").await?;
    kubectl(east, "delete secret db -n apps").await?;
    becomes(east, "apps", "db", "one").await?;
    fleet
        .deliver("db", with(db, json!({"target": {"template": {"metadata": {"labels": {"a": "b"}}}}})))
        .await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [0; 5], "repairs, and a change of metadata");

    rotate(&fleet, "two").await?;
    agent.kill().await?;
    assert_eq!(rolls(east).await?, [0; 5], "the agent died between the write and the roll");
    agent.start().await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [1, 1, 1, 1, 0], "one roll for two Secrets");
    for workload in WORKLOADS {
        kubectl(east, &format!("rollout status -n apps {workload} --timeout=80s")).await?;
    }

    rotate(&fleet, "three").await?;
    rotate(&fleet, "four").await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [2, 2, 2, 2, 0], "one roll for two changes");

    // Field case 15, with a workload that has come since the last roll.
    apply(east, &[workload("Deployment", "late", &["db"], json!({}))]).await?;
    let writes = || async {
        Ok::<_, anyhow::Error>([
            east.writes("", "secrets", "").await?,
            east.writes("", "configmaps", "").await?,
        ])
    };
    let before = writes().await?;
    agent.stop().await?;
    fleet.hub().restart().await?;
    agent.start().await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [2, 2, 2, 2, 0], "restarts of the hub and the agent");
    assert_eq!(east.get("apps", "deployment/late").await?["metadata"]["generation"], 1);
    assert_eq!(writes().await?, before);

    // Without the right the roll is owed, and status says so.
    let role = "clusterrole keyfleet-agent:keyfleet-system";
    let rules = east.get("", &role.replace(' ', "/")).await?["rules"].clone();
    let mut fewer = rules.as_array().cloned().unwrap_or_default();
    fewer.retain(|rule| rule["apiGroups"][0] != "apps");
    kubectl(east, &format!("patch {role} -p {}", json!({"rules": fewer}))).await?;
    let may =
        ["auth", "can-i", "list", "deployments", "--as=system:serviceaccount:keyfleet-system:keyfleet-agent"];
    eventually_eq("the right is gone", "no\n", || async { Ok(east.try_kubectl(&may).await?.stdout) }).await?;
    rotate(&fleet, "five").await?;
    assert!(message(&fleet.settles("db", "RestartFailed").await?).contains("restart.enabled"));
    kubectl(east, &format!("patch {role} -p {}", json!({"rules": rules}))).await?;
    assert_eq!(rolls_at_rest(&fleet).await?, [3, 3, 3, 3, 0]);

    kubectl(fleet.management(), "delete kfes --all -n keyfleet-system").await?;
    eventually("the agent notes that the objects are gone", || async {
        let ledger = east.get(NAMESPACE, "configmap/keyfleet-agent-restarts").await?;
        let entries = ledger["data"]["restarts"].as_str().unwrap_or_default();
        ensure!(entries.matches(" gone=").count() == 2, "{entries}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn only_the_users_of_a_changed_key_roll_also_after_their_secret_was_away() -> Result<()> {
    let fleet = Fleet::builder()
        .agent_values(json!({"restart": {"enabled": true}}))
        .cluster("east", &[])
        .start()
        .await?;
    let east = fleet.cluster("east")?;
    east.create_namespace("apps").await?;
    // Argo's controller is not needed to see that a pod template has changed.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": "Rollout", "plural": "rollouts"}, "versions": versions});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "rollouts.argoproj.io"}, "spec": spec});
    east.apply_crds(&crd.to_string()).await?;
    let user_of = |key: &str| {
        workload(
            "Deployment",
            key,
            &[],
            json!({"volumes": [{"name": "it", "secret": {"secretName": "db", "items": [{"key": key, "path": key}]}}]}),
        )
    };
    let argo =
        with(workload("Rollout", "all", &["db"], json!({})), json!({"apiVersion": "argoproj.io/v1alpha1"}));
    apply(east, &[user_of("password"), user_of("user"), argo]).await?;
    let generations = async || {
        fleet.cli("wait --all").await?;
        kubectl(east, "get -n apps deployment/password deployment/user rollout/all -o jsonpath={.items[*].metadata.generation}").await
    };
    let template = json!({"template": {"mergePolicy": "Merge", "data": {"user": "app"}}});
    let db = with(in_apps(json!({"referencing": true})), json!({"target": template}));
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", db.clone()).await?;
    assert_eq!(generations().await?, "1 1 1");
    rotate(&fleet, "two").await?;
    assert_eq!(generations().await?, "2 1 2");

    kubectl(fleet.management(), &format!("delete kfes/db -n {NAMESPACE}")).await?;
    let ledger = "get configmap/keyfleet-agent-restarts -n keyfleet-system -o jsonpath={.data.restarts}";
    eventually_eq("the agent knows that it is gone", true, || async {
        Ok(kubectl(east, ledger).await?.contains("gone="))
    })
    .await?;
    fleet.create(&[fake_store(NAMESPACE, "three")]).await?;
    fleet.deliver("db", db).await?;
    assert_eq!(generations().await?, "3 1 3");
    Ok(())
}
