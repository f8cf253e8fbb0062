//! Ready means that the cluster which joined holds these bytes.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use keyfleet_e2e::{
    Answer, Cluster, Controllers, Fleet, NAMESPACE, Scheme, StandIn, eventually, eventually_eq,
};
use serde_json::{Value, json};

use crate::{push_stores::vault_stores, support::*};

/// A mutating webhook that applies the JSON patch in a Secret's annotation `patch`.
async fn install_webhook(cluster: &Cluster) -> Result<StandIn> {
    let webhook = StandIn::start(Scheme::Https, |call| {
        let request = &call.json()["request"];
        let patch = BASE64_STANDARD
            .encode(request["object"]["metadata"]["annotations"]["patch"].as_str().unwrap_or("[]"));
        let response =
            json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Answer::json(
            200,
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    })
    .await?;
    let ca = BASE64_STANDARD.encode(webhook.ca.as_ref().context("it speaks TLS")?.pem.as_str());
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE", "UPDATE"]}]);
    let hook = json!({"name": "patch.test.example", "clientConfig": {"url": webhook.url(), "caBundle": ca}, "rules": rules, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": "patch"}, "webhooks": [hook]});
    apply(cluster, &[configuration]).await?;
    eventually("the webhook is called", || async {
        kubectl(cluster, "create secret generic probe --dry-run=server").await?;
        ensure!(!webhook.calls().is_empty());
        Ok(())
    })
    .await?;
    Ok(webhook)
}

#[tokio::test]
async fn a_value_that_a_webhook_changes_is_not_ready_and_is_not_written_again() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let east = fleet.cluster("east")?;
    let webhook = install_webhook(east).await?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    let patches = [
        ("replaced", json!([{"op": "add", "path": "/data/password", "value": "eA=="}])),
        ("extended", json!([{"op": "add", "path": "/data/password2", "value": "eA=="}])),
        ("emptied", json!([{"op": "add", "path": "/data", "value": {}}])),
    ];
    for (name, patch) in &patches {
        fleet
            .deliver(
                name,
                json!({"target": {"template": {"metadata": {"annotations": {"patch": patch.to_string()}}}}}),
            )
            .await?;
        let status = fleet.settles(name, "Altered").await?;
        assert!(
            message(&status).contains("data.password") && message(&status).contains("webhook"),
            "{status}"
        );
    }
    let count = |dry_run: bool| {
        let is_ours = |request: &Value| request["name"] != "probe" && request["dryRun"] == dry_run;
        webhook.calls().iter().filter(|call| is_ours(&call.json()["request"])).count()
    };
    let (writes, dry_runs) = (count(false), count(true));
    fleet.agent("east")?.restart().await?;
    eventually_eq("it is tried again and again", true, || async { Ok(count(true) >= dry_runs + 6) }).await?;
    for (name, _) in &patches {
        assert_eq!(fleet.target(name, "east", "FAILED").await?["reason"], "Altered");
    }
    assert_eq!(count(false), writes);

    kubectl(east, "delete mutatingwebhookconfiguration/patch").await?;
    for (name, _) in &patches {
        fleet.settles(name, "Synced").await?;
        becomes(east, NAMESPACE, name, "one").await?;
    }
    Ok(())
}

async fn has_event(fleet: &Fleet, reason: &str) -> Result<()> {
    let line = format!(
        "get events -A --field-selector=reason={reason} -o jsonpath={{.items[*].involvedObject.name}}"
    );
    eventually_eq(&format!("there is an Event {reason}"), "east", || kubectl(fleet.management(), &line)).await
}

#[tokio::test]
async fn an_identity_serves_one_agent_in_one_cluster_until_it_is_moved() -> Result<()> {
    let confined = json!({"targetNamespaces": [NAMESPACE]});
    let fleet = Fleet::builder()
        .agent_values(confined)
        .cluster("east", &[])
        .unjoined_cluster("clone")
        .start()
        .await?;
    let (east, clone) = (fleet.cluster("east")?, fleet.cluster("clone")?);
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", json!({})).await?;
    fleet.settles("db", "Synced").await?;

    let twin = fleet.deploy_agent("twin", east, NAMESPACE).await?;
    logs(&twin, "another agent is connected for cluster east").await?;
    has_event(&fleet, "SecondAgent").await?;
    let writes = east.writes("", "secrets", "").await?;
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, NAMESPACE, "db", "two").await?;
    fleet.cli("wait --all").await?;
    assert_eq!(east.writes("", "secrets", "").await?, writes + 1);
    fleet.agent("east")?.stop().await?;
    twin.wait_ready().await?;
    twin.stop().await?;

    let mut identity = east.get(NAMESPACE, "secret/keyfleet-agent-identity").await?;
    identity["metadata"] = json!({"name": "keyfleet-agent-identity", "namespace": NAMESPACE});
    apply(clone, &[identity]).await?;
    let copy = fleet.spawn_agent("copy", clone, &[])?;
    logs(&copy, "the identity of cluster east was copied to another cluster").await?;
    has_event(&fleet, "CloneRefused").await?;
    fleet.target("db", "east", "OFFLINE").await?;
    assert!(clone.secret(NAMESPACE, "db").await?.is_none());
    copy.stop().await?;

    let token = fleet.cli("cluster token east").await?;
    let _restored = fleet.spawn_agent("restored", clone, &["--join-token", token.trim()])?;
    becomes(clone, NAMESPACE, "db", "two").await
}

#[tokio::test]
async fn what_is_being_deleted_says_so_and_a_deleted_namespace_takes_back_what_it_pushed() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let (management, vault) = (fleet.management(), fleet.vault()?);
    let stuck = json!({"metadata": {"finalizers": ["test.example/stuck"]}});
    let grant = json!({"from": {"namespaces": ["a"]}, "to": {"clusters": ["a"]}});
    let objects = [
        (
            "kfes/db",
            "Synced",
            external_secret(NAMESPACE, "db", json!({"placement": null, "secretStoreRef": {"name": "fake"}})),
        ),
        ("kfgrant/a", "Valid", resource("PlacementGrant", "", "a", grant)),
        ("kfcluster/a", "NotJoined", resource("WorkloadCluster", "", "a", json!({}))),
    ];
    fleet.create(&[with(fake_store(NAMESPACE, "one"), json!({"metadata": {"name": "fake"}}))]).await?;
    for (name, as_reason, object) in objects {
        fleet.create(&[with(object, stuck.clone())]).await?;
        reason(management, NAMESPACE, name, as_reason).await?;
        kubectl(management, &format!("delete {name} -n {NAMESPACE} --wait=false")).await?;
        let status = reason(management, NAMESPACE, name, "Terminating").await?;
        assert!(
            message(&status).contains("test.example/stuck") && status["clusters"]["synced"] != 1,
            "{status}"
        );
    }

    let _controller = Controllers::only(management, "namespace").await?;
    vault_stores(&fleet).await?;
    management.create_namespace("team").await?;
    let mut objects = vec![secret("team", "source", json!({"key": "value"}))];
    for name in ["secret/token", "kfss/store"] {
        let object = management.get(NAMESPACE, name).await?;
        let metadata = json!({"name": object["metadata"]["name"], "namespace": "team"});
        objects.push(with(
            with(object, json!({"metadata": null, "status": null})),
            json!({"metadata": metadata}),
        ));
    }
    let data =
        json!([{"match": {"secretKey": "key", "remoteRef": {"remoteKey": "pushed", "property": "key"}}}]);
    let spec = json!({"selector": {"secret": {"name": "source"}}, "secretStoreRefs": [{"name": "store"}], "deletionPolicy": "Delete", "data": data});
    objects.push(resource("PushSecret", "team", "push", spec));
    fleet.create(&objects).await?;
    reason(management, "team", "kfps/push", "Synced").await?;
    vault.get("secret/data/pushed").await?;
    // The controller deletes kinds in no fixed order, and this is the worst.
    kubectl(management, "delete -n team secret/token kfss/store").await?;
    kubectl(management, "delete namespace team --timeout=80s").await?;
    assert!(vault.get("secret/data/pushed").await.is_err());
    Ok(())
}

#[tokio::test]
async fn notify_looks_again_for_a_late_value_and_names_and_replaces_pinned_ones() -> Result<()> {
    let fleet = Fleet::builder().vault().start().await?;
    let (management, vault) = (fleet.management(), fleet.vault()?);
    for key in ["db", "other"] {
        vault.put("secret", key, json!({"password": "one"})).await?;
    }
    fleet.vault_store("store").await?;
    let other = json!([{"secretKey": "other", "remoteRef": {"key": "other", "property": "password"}}]);
    let pinned = [
        ("once", json!({"refreshPolicy": "CreatedOnce"})),
        ("change", json!({"refreshPolicy": "OnChange"})),
        ("zero", json!({"refreshInterval": "0s"})),
    ];
    for (name, policy) in pinned.iter().chain([&("hourly", json!({}))]) {
        fleet
            .deliver(
                name,
                with(
                    policy.clone(),
                    json!({"data": other, "placement": {"clusterSelector": null, "clusters": ["local"]}}),
                ),
            )
            .await?;
        fleet.settles(name, "Synced").await?;
    }
    vault.read_policy("store", &["secret/*"]).await?;
    let search =
        json!({"refreshPolicy": "CreatedOnce", "dataFrom": [{"find": {"name": {"regexp": "^app-"}}}]});
    let found = async || {
        let value = |key| management.secret_value(NAMESPACE, "search", key);
        anyhow::Ok(
            [value("app-a").await?, value("app-b").await?, value("app-c").await?]
                .map(|it| it.contains("two")),
        )
    };
    let put_all = async |password| {
        for key in ["app-a", "app-b", "app-c"] {
            vault.put("secret", key, json!({"password": password})).await?;
        }
        anyhow::Ok(())
    };
    put_all("one").await?;
    fleet
        .deliver(
            "search",
            with(search, json!({"placement": {"clusterSelector": null, "clusters": ["local"]}})),
        )
        .await?;
    fleet.settles("search", "Synced").await?;
    for key in ["app-a", "app-b"] {
        fleet.cli(&format!("notify -n {NAMESPACE} store {key} --replace-pinned")).await?;
    }
    // The store shows the new values only after both commands.
    put_all("two").await?;
    eventually_eq("the two announced keys are replaced, and no other", [true, true, false], found).await?;

    let notify = format!("notify -n {NAMESPACE} store db");
    let (reads, answer) = (vault.reads("secret/data/db")?, fleet.cli(&notify).await?);
    assert!(answer.contains("again for 1 resource.") && answer.contains("--replace-pinned"), "{answer}");
    assert!(!answer.contains("search"), "{answer}");
    assert!(pinned.iter().all(|(name, _)| answer.contains(&format!("/{name}"))), "{answer}");
    eventually_eq("the old value is read", true, || async { Ok(vault.reads("secret/data/db")? > reads) })
        .await?;
    for key in ["db", "other"] {
        vault.put("secret", key, json!({"password": "two"})).await?;
    }
    becomes(management, NAMESPACE, "hourly", "two").await?;
    assert_eq!(management.secret_value(NAMESPACE, "once", "password").await?, "one");

    fleet.cli(&format!("{notify} --replace-pinned")).await?;
    for (name, _) in &pinned {
        becomes(management, NAMESPACE, name, "two").await?;
        assert_eq!(management.secret_value(NAMESPACE, name, "other").await?, "one", "{name}");
    }
    fleet.hub().stop().await?;
    vault.put("secret", "db", json!({"password": "three"})).await?;
    fleet.hub().start().await?;
    becomes(management, NAMESPACE, "hourly", "three").await?;
    fleet.cli("wait --all").await?;
    for (name, _) in &pinned {
        assert_eq!(
            management.secret_value(NAMESPACE, name, "password").await?,
            "two",
            "{name} is pinned again"
        );
    }
    Ok(())
}
