//! Moving the Secrets of workload clusters from ESO to a hub, and back.

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::{Context, Result};
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, Output, eventually_eq};
use serde_json::{Value, json};

use super::{
    assert_says,
    expanded::{eso, generated},
    names,
};
use crate::support::*;

const PASSWORD: &str = "p:w@d-from-ESO";

/// Runs the command line with a context for each cluster. The management cluster's is the current one.
async fn keyfleet(fleet: &Fleet, line: &str) -> Result<Output> {
    let files = [fleet.management()].into_iter().chain(fleet.clusters()).map(Cluster::kubeconfig);
    fleet
        .keyfleet_command()
        .env("KUBECONFIG", env::join_paths(files)?)
        .args(line.split_whitespace())
        .run()
        .await
}

/// Applies what `migrate` printed, and gives the file.
async fn apply_output(fleet: &Fleet, name: &str, output: &Output) -> Result<PathBuf> {
    assert!(output.status.success(), "{output:?}");
    let file = fleet.dir().write(name, &output.stdout)?;
    kubectl(fleet.management(), &format!("apply -f {}", file.display())).await?;
    Ok(file)
}

async fn install_eso(fleet: &Fleet, namespaces: &[&str]) -> Result<()> {
    for cluster in fleet.clusters() {
        cluster.apply_crds(include_str!("../../data/eso-crds.yaml")).await?;
    }
    for cluster in fleet.clusters().chain([fleet.management()]) {
        for namespace in namespaces {
            cluster.create_namespace(namespace).await?;
        }
    }
    Ok(())
}

/// The UID and data of each Secret outside the system's namespaces.
async fn secrets(cluster: &Cluster) -> Result<BTreeMap<String, Value>> {
    let list: Value = serde_json::from_str(&kubectl(cluster, "get secrets -A -o json").await?)?;
    let items =
        list["items"].as_array().into_iter().flatten().filter(|it| it["metadata"]["namespace"] != NAMESPACE);
    let name = |secret: &Value| format!("{}/{}", secret["metadata"]["namespace"], secret["metadata"]["name"]);
    Ok(items.map(|secret| (name(secret), json!([secret["metadata"]["uid"], secret["data"]]))).collect())
}

async fn managed(cluster: &Cluster) -> Result<String> {
    kubectl(cluster, "get secrets -A -l keyfleet.io/managed -o jsonpath={..metadata.name}").await
}

fn vault_store(fleet: &Fleet, name: &str, mount: &str) -> Result<Value> {
    let auth = json!({"tokenSecretRef": {"name": "token", "key": "token"}});
    let provider = json!({"vault": {"server": fleet.vault()?.url(), "path": mount, "auth": auth}});
    let store = eso("SecretStore", "apps", name, json!({"provider": provider}));
    Ok(with(store, json!({"apiVersion": "external-secrets.io/v1beta1"})))
}

fn reading(name: &str, store: &str, key: &str, changes: Value) -> Value {
    let spec = json!({"secretStoreRef": {"name": store}, "dataFrom": [{"extract": {"key": key}}]});
    eso("ExternalSecret", "apps", name, with(spec, changes))
}

#[tokio::test]
async fn clusters_with_the_same_names_keep_their_own_secrets_and_get_them_back() -> Result<()> {
    let fleet = Fleet::builder().vault().cluster("eu", &[]).cluster("us", &[]).start().await?;
    install_eso(&fleet, &["apps"]).await?;
    let (vault, mut before) = (fleet.vault()?, Vec::new());
    let shared =
        json!({"secretStoreRef": {"kind": "ClusterSecretStore"}, "target": {"deletionPolicy": "Delete"}});
    for cluster in fleet.clusters() {
        let name = cluster.name();
        vault.mount_kv(name, keyfleet_e2e::Kv::V2).await?;
        vault.put(name, "db", json!({"password": name})).await?;
        vault.read_policy(name, &[&format!("{name}/data/*"), "secret/data/*"]).await?;
        let token = json!({"token": vault.create_token(&[name]).await?});
        let objects = [
            secret("apps", "token", token.clone()),
            vault_store(&fleet, "vault", name)?,
            // Its spec is the same in both clusters, and its token is not.
            vault_store(&fleet, "twin", "secret")?,
            eso("ClusterSecretStore", "", "shared", fake_store("", "common")["spec"].take()),
            reading("db", "vault", "db", json!({})),
            reading("ca", "shared", "db", shared.clone()),
            secret("apps", "db", json!({"password": name})),
            secret("apps", "ca", json!({"password": "common"})),
        ];
        apply(cluster, &objects).await?;
        before.push((cluster, token, secrets(cluster).await?));
    }
    let assert_unchanged = async || {
        for (cluster, _, before) in &before {
            assert_eq!(secrets(cluster).await?, *before, "in {}", cluster.name());
        }
        anyhow::Ok(())
    };

    let together = "migrate --from-cluster -A --source us --source eu=eu -o json";
    let output = keyfleet(&fleet, together).await?;
    assert_says(&output.stderr, &[&["secretstore/vault", "needs Secret token.us", "lacks; copy token"]]);
    let list: Value = serde_json::from_str(&output.stdout)?;
    let (grant, listed) = (&list["items"][8]["spec"], names(&list));
    assert_eq!(listed[..8], ["shared", "twin.eu", "vault.eu", "ca", "db.eu", "twin.us", "vault.us", "db.us"]);
    let to = json!({"clusters": ["eu", "us"]});
    assert_eq!(
        *grant,
        json!({"from": {"namespaces": ["apps"]}, "to": to, "kinds": ["Secret"], "adopt": true})
    );
    for (cluster, token, _) in &before {
        fleet.create(&[secret("apps", &format!("token.{}", cluster.name()), token.clone())]).await?;
    }
    let file = apply_output(&fleet, "together.json", &output).await?;
    fleet.cli("wait --all").await?;
    assert_unchanged().await?;
    assert_eq!(managed(fleet.cluster("us")?).await?, "ca db");
    let again = keyfleet(&fleet, together).await?;
    assert_eq!(again.stdout, output.stdout);
    assert!(!again.stderr.contains("needs Secret"), "{}", again.stderr);

    // Even a resource that has lost what `migrate` gave it for this purpose deletes nothing.
    kubectl(fleet.management(), "annotate -n apps kfes/ca keyfleet.io/on-delete-").await?;
    keyfleet(&fleet, &format!("hand-back -f {}", file.display())).await?.success()?;
    for cluster in fleet.clusters() {
        assert_eq!(managed(cluster).await?, "");
    }
    assert_unchanged().await?;
    kubectl(fleet.management(), &format!("delete --ignore-not-found --wait=false -f {}", file.display()))
        .await?;

    // One by one, and with both converted before either is applied.
    let mut outputs = Vec::new();
    for name in ["eu", "us"] {
        outputs.push((
            name,
            keyfleet(&fleet, &format!("migrate --from-cluster -A --context {name} --cluster {name}")).await?,
        ));
    }
    let mut files = Vec::new();
    for (name, output) in &outputs {
        files.push(apply_output(&fleet, &format!("{name}.yaml"), output).await?);
        fleet.cli("wait --all").await?;
    }
    fleet.round_trip().await?;
    assert_eq!(managed(fleet.cluster("eu")?).await?, "ca db");
    assert_unchanged().await?;

    // Plain files keep their names, unless the hub has given those to another cluster.
    let mut stores = Vec::new();
    for name in ["eu", "us"] {
        let file = fleet.dir().write("store.json", vault_store(&fleet, "git", name)?.to_string())?;
        let output =
            keyfleet(&fleet, &format!("migrate -f {} --cluster {name} -o json", file.display())).await?;
        apply_output(&fleet, "converted.json", &output).await?;
        stores.push(names(&output.json()?).concat());
    }
    assert_eq!(stores, ["git", "git.us"]);
    apply(fleet.cluster("eu")?, &[vault_store(&fleet, "git", "eu")?]).await?;
    let live = keyfleet(&fleet, "migrate --from-cluster -A --source eu -o json").await?.json()?;
    assert!(names(&live).contains(&"git"), "it finds the name that files gave: {:?}", names(&live));

    for file in files {
        kubectl(fleet.management(), &format!("delete -f {}", file.display())).await?;
    }
    for cluster in fleet.clusters() {
        eventually_eq("the Secrets are released", "", || managed(cluster)).await?;
    }
    assert_unchanged().await
}

#[tokio::test]
async fn values_that_cannot_be_read_again_stop_adoption_until_they_are_carried() -> Result<()> {
    let fleet = Fleet::builder().vault().cluster("eu", &[]).start().await?;
    install_eso(&fleet, &["apps", "team-a", "team-b"]).await?;
    let (vault, eu) = (fleet.vault()?, fleet.cluster("eu")?);
    vault.put("secret", "db", json!({"user": "app", "password": "newer"})).await?;
    vault.put("secret", "pushed", json!({"password": PASSWORD})).await?;
    vault
        .post("secret/metadata/pushed", json!({"custom_metadata": {"managed-by": "external-secrets"}}))
        .await?;
    vault.policy("all", r#"path "secret/*" { capabilities = ["create", "read", "update"] }"#).await?;
    let token = secret("apps", "token", json!({"token": vault.create_token(&["all"]).await?}));
    fleet.create(std::slice::from_ref(&token)).await?;

    let made = json!({"url": "postgres://{{ .user }}:{{ .password }}@db", "salt": "{{ randAlphaNum 8 }}"});
    let made = json!({
        "dataFrom": [{"extract": {"key": "db"}}, generated("Password", "pin")], "target": {"template": {"data": made}},
    });
    let never = json!({"kind": "deny", "windows": [{"schedule": "* * * * *", "duration": "1h"}]});
    let pinned = [
        ("once", json!({"refreshPolicy": "CreatedOnce"})),
        ("zero", json!({"refreshInterval": "0"})),
        ("change", json!({"refreshPolicy": "OnChange"})),
        ("window", json!({"syncWindows": never})),
        ("frozen", json!({"target": {"immutable": true}})),
        ("merged", json!({"refreshInterval": "0", "target": {"creationPolicy": "Merge"}})),
    ];
    let each = json!({"namespaces": ["team-a", "team-b"], "externalSecretSpec": {"dataFrom": [generated("ClusterGenerator", "each")]}});
    let push = json!({
        "secretStoreRefs": [{"name": "vault"}], "selector": generated("Password", "pin")["sourceRef"],
        "data": [{"match": {"secretKey": "password", "remoteRef": {"remoteKey": "pushed", "property": "password"}}}],
    });
    let mut objects = vec![
        token,
        vault_store(&fleet, "vault", "secret")?,
        eso("Password", "apps", "pin", json!({"length": PASSWORD.len()})),
        eso("ClusterGenerator", "", "each", json!({"kind": "Password", "generator": {"passwordSpec": {}}})),
        reading("made", "vault", "db", made),
        secret("apps", "made", json!({"url": format!("postgres://app:{PASSWORD}@db"), "salt": "from-ESO"})),
        eso("ClusterExternalSecret", "", "each", each),
        secret("team-a", "each", json!({"password": "a-from-ESO"})),
        secret("team-b", "each", json!({"password": "b-from-ESO"})),
        eso("PushSecret", "apps", "out", push),
        reading("plain", "vault", "db", json!({})),
        secret("apps", "plain", json!({"user": "app", "password": "newer"})),
    ];
    for (name, changes) in &pinned {
        let mut target = secret("apps", name, json!({"user": "app", "password": "older-from-ESO"}));
        target["immutable"] = json!(*name == "frozen");
        if *name == "merged" {
            target["stringData"]["theirs"] = json!("of another writer");
        }
        objects.extend([reading(name, "vault", "db", changes.clone()), target]);
    }
    apply(eu, &objects).await?;
    let before = secrets(eu).await?;
    let pushed = async || anyhow::Ok(vault.get("secret/data/pushed").await?["data"].take());
    let pushed_before = pushed().await?;

    let migrate = "migrate --from-cluster -A --context eu --cluster eu";
    let plain = keyfleet(&fleet, migrate).await?;
    let file = apply_output(&fleet, "eu.yaml", &plain).await?;
    fleet.target("plain.eu", "eu", "SYNCED").await?;
    assert!(!plain.stderr.contains("externalsecret/plain"), "{}", plain.stderr);
    for name in pinned.iter().map(|(name, _)| *name).chain(["made"]) {
        assert_says(&plain.stderr, &[&[&format!("externalsecret/{name} "), "adoption will stop"]]);
        let target = fleet.target(&format!("{name}.eu"), "eu", "CONFLICT").await?.to_string();
        assert!(target.contains(if name == "made" { "url" } else { "password" }), "{target}");
    }
    fleet.target("each--team-b.eu", "eu", "CONFLICT").await?;
    assert_says(&plain.stderr, &[&["pushsecret/out", "adoption will stop"]]);
    reason(fleet.management(), "apps", "kfps/out.eu", "Conflict").await?;
    assert_eq!((secrets(eu).await?, pushed().await?), (before.clone(), pushed_before.clone()));

    let carried = keyfleet(&fleet, &format!("{migrate} --carry-values")).await?;
    assert!(carried.status.success() && !carried.stderr.contains("will stop"), "{carried:?}");
    assert_eq!(carried.stdout, plain.stdout);
    assert!(!format!("{plain:?}{carried:?}").contains("from-ESO"));
    fleet.cli("wait --all").await?;
    assert_eq!((secrets(eu).await?, pushed().await?), (before.clone(), pushed_before));

    // Carrying again replaces nothing, and the password is an input that outlasts an edit of the template.
    let records = "get secrets -n keyfleet-system -l keyfleet.io/record=carried -o jsonpath={.items[*].metadata.resourceVersion}";
    let versions = kubectl(fleet.management(), records).await?;
    keyfleet(&fleet, &format!("{migrate} --carry-values")).await?.success()?;
    assert_eq!(kubectl(fleet.management(), records).await?, versions);
    let edit = r#"{"spec":{"target":{"template":{"data":{"password":"{{.password}}"}}}}}"#;
    kubectl(fleet.management(), &format!("patch -n apps kfes/made.eu --type merge -p {edit}")).await?;
    becomes(eu, "apps", "made", PASSWORD).await?;
    assert_eq!(eu.secret_value("apps", "made", "salt").await?, "from-ESO");
    let before = secrets(eu).await?;

    keyfleet(&fleet, &format!("hand-back -f {}", file.display())).await?.success()?;
    assert_eq!((managed(eu).await?.as_str(), secrets(eu).await?), ("", before.clone()));
    let metadata = eu.get("team-a", "secret/each").await?["metadata"].take();
    assert_eq!(metadata["labels"], json!({"reconcile.external-secrets.io/managed": "true"}));
    metadata["annotations"]
        .get("reconcile.external-secrets.io/data-hash")
        .context("ESO would not know it")?;

    // The usual order: values that have changed under ESO meanwhile are carried before the resources exist.
    apply(eu, &[secret("team-a", "each", json!({"password": "rotated"}))]).await?;
    kubectl(eu, r#"patch -n apps secret/made --type merge -p {"data":{"password":null}}"#).await?;
    let before = secrets(eu).await?;
    apply_output(&fleet, "eu.yaml", &keyfleet(&fleet, &format!("{migrate} --carry-values")).await?).await?;
    fleet.cli("wait --all").await?;
    assert_eq!(secrets(eu).await?, before);
    Ok(())
}
