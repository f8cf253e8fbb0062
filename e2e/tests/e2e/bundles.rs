//! Whole manifests, delivered by the hub.

use anyhow::Result;
use keyfleet_e2e::{Command, Fleet, NAMESPACE, Tool, WorkDir, eventually_eq};
use serde_json::{Value, json};

use crate::{conformance::Offline, support::*};

#[tokio::test]
async fn a_bundle_is_typed_pruned_held_and_granted_as_a_whole() -> Result<()> {
    let fleet = Fleet::builder().generic_targets(&[WIDGETS]).cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    east.apply_crds(WIDGET_CRD).await?;
    management.create_namespace("apps").await?;
    for namespace in ["apps", "tools"] {
        east.create_namespace(namespace).await?;
    }
    kubectl(management, r#"patch kfcluster/east --type=merge -p {"spec":{"variables":{"COLOUR":"red"}}}"#)
        .await?;
    let secret_manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "${PIN}"}});
    let widget = json!({
        "apiVersion": "test.example/v1", "kind": "Widget", "metadata": {"name": "w", "namespace": "tools"},
        "spec": {"size": "${SIZE}", "colour": "${COLOUR}"},
    });
    let bundle = |manifests: &[&Value]| {
        let from = json!([{"kind": "Secret", "name": "variables"}]);
        let spec = json!({"manifests": manifests, "substitute": {"SIZE": 7}, "substituteFrom": from, "placement": {"clusters": ["east"]}});
        resource("Bundle", "apps", "all", spec)
    };
    let settles = |as_reason| reason(management, "apps", "bundle/all", as_reason);
    let grant = json!({"from": {"namespaces": ["apps"]}, "to": {"clusters": ["east"]}});
    let variables = |pin| secret("apps", "variables", json!({"PIN": pin}));
    fleet
        .create(&[
            resource("PlacementGrant", "", "a", grant),
            variables("1234"),
            bundle(&[&secret_manifest, &widget]),
        ])
        .await?;
    let status = settles("Forbidden").await?;
    assert!(east.secret("apps", "db").await?.is_none());
    let (_, suggested) = message(&status).split_once("would: ").unwrap();
    management
        .apply(&format!(
            "{{apiVersion: keyfleet.io/v1, kind: PlacementGrant, metadata: {{name: a}}, spec: {suggested}}}"
        ))
        .await?;
    fleet.cli("wait -n apps bundle/all").await?;
    assert_eq!(east.secret_value("apps", "db", "password").await?, "1234");
    assert_eq!(east.get("tools", "widget/w").await?["spec"], json!({"size": 7, "colour": "red"}));

    fleet.create(&[variables("two\nlines\n")]).await?;
    becomes(east, "apps", "db", "two\nlines\n").await?;
    let broken = with(secret_manifest.clone(), json!({"stringData": {"password": "${UNSET}"}}));
    fleet.create(&[bundle(&[&broken])]).await?;
    assert!(message(&settles("RenderFailed").await?).contains("UNSET"));
    let token = with(secret_manifest.clone(), json!({"type": "kubernetes.io/service-account-token"}));
    fleet.create(&[bundle(&[&token])]).await?;
    assert!(message(&settles("RenderFailed").await?).contains("service-account-token"));
    east.get("tools", "widget/w").await?;

    fleet.create(&[bundle(&[&secret_manifest])]).await?;
    eventually_eq("what left the Bundle is pruned", "", || kubectl(east, "get widgets -A -o name")).await?;
    kubectl(management, "delete bundle/all -n apps").await?;
    goes(east, "apps", "db").await?;

    // A source that the placement matches is left alone, whether it is another's or the Bundle's own.
    fleet.create(&[secret(NAMESPACE, "theirs", json!({"password": "theirs"}))]).await?;
    let reading = async |sources: &[&str]| {
        let named = |name| with(secret_manifest.clone(), json!({"metadata": {"name": name}}));
        let spec = json!({
            "manifests": [named("theirs"), named("own")], "substitute": {"PIN": "1"}, "adopt": true,
            "substituteFrom": Value::from_iter(sources.iter().map(|name| json!({"kind": "Secret", "name": name}))),
            "placement": {"clusters": ["local"], "namespaces": [NAMESPACE, "key*"]},
        });
        fleet.create(&[resource("Bundle", NAMESPACE, "circle", spec)]).await?;
        reason(management, NAMESPACE, "bundle/circle", "Synced").await?;
        fleet.round_trip().await?;
        anyhow::Ok([
            version(management, NAMESPACE, "theirs").await?,
            version(management, NAMESPACE, "own").await?,
        ])
    };
    assert_eq!(reading(&["theirs"]).await?, reading(&["theirs", "own"]).await?);
    let over_its_source = json!({
        "manifests": [with(secret_manifest.clone(), json!({"metadata": {"name": "theirs"}}))], "adopt": true,
        "substitute": {"PIN": "1"}, "substituteFrom": [{"kind": "Secret", "name": "theirs"}],
    });
    fleet.create(&[resource("Bundle", NAMESPACE, "alone", over_its_source)]).await?;
    reason(management, NAMESPACE, "bundle/alone", "Conflict").await?;
    becomes(management, NAMESPACE, "theirs", "theirs").await
}

#[tokio::test]
async fn a_bundle_follows_its_config_map_and_a_missing_optional_source_holds_nothing_back() -> Result<()> {
    let fleet = Fleet::builder().start().await?;
    let management = fleet.management();
    let manifest = |metadata: &str, password: &str| {
        format!("apiVersion: v1\nkind: Secret\nmetadata: {metadata}\nstringData:\n  password: {password}\n")
    };
    let (db, extra) = (manifest("{name: db}", "${password}"), manifest("{name: extra}", "${OTHER:=default}"));
    let exception = manifest("{name: db, namespace: team-b}", "its-own");
    let config_map = |documents: &[&str]| {
        let data = json!({"all": documents.join("---\n")});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "all", "namespace": NAMESPACE}, "data": data})
    };
    let from = |key, optional| json!({"secretStoreRef": {"name": "store"}, "remoteRef": {"key": key}, "optional": optional});
    let bundle = |key, optional| {
        let spec = json!({
            "manifestsFrom": [{"configMap": "all", "key": "all"}],
            "substituteFrom": [from("db", false), from(key, optional)],
            "placement": {"clusters": ["local"], "namespaces": ["team-*"]},
        });
        resource("Bundle", NAMESPACE, "all", spec)
    };
    let settles = |as_reason| reason(management, NAMESPACE, "bundle/all", as_reason);
    for namespace in ["team-a", "team-b"] {
        management.create_namespace(namespace).await?;
    }
    fleet
        .create(&[
            fake_store(NAMESPACE, "one"),
            config_map(&[&exception, &db, &extra]),
            bundle("overrides", true),
        ])
        .await?;
    settles("Synced").await?;
    let delivered = [("team-a", "db", "one"), ("team-b", "extra", "default"), ("team-b", "db", "its-own")];
    for (namespace, name, password) in delivered {
        assert_eq!(management.secret_value(namespace, name, "password").await?, password);
    }

    // The removal reaches the cluster together with an absence that it has not seen before.
    fleet.create(&[bundle("other", false)]).await?;
    settles("SourceAbsent").await?;
    fleet.create(&[config_map(&[&db])]).await?;
    fleet.round_trip().await?;
    fleet.create(&[bundle("other", true)]).await?;
    goes(management, "team-a", "extra").await?;
    becomes(management, "team-b", "db", "one").await?;
    settles("Synced").await?;
    fleet.create(&[config_map(&[&manifest("{name: db}", "${UNSET}")])]).await?;
    settles("RenderFailed").await.map(drop)
}

const WRITTEN_FOR_FLUX: &str = r#"
apiVersion: test.example/v1
kind: Widget
metadata:
  name: w-${N}
  namespace: apps
  labels:
    size: ${UNSET:="4"}
spec:
  text: ${UNSET:="4"}
  single: ${UNSET:='it''s'}
  replicas: ${UNSET:=2}
  quotesAreLost: "${N}"
  quotedValue: ${QUOTED}
  idiom: ${QUOTE}${N}${QUOTE}
  joined: ${N}.${UNSET:=10}
  octal: ${UNSET:=0755}
  flag: ${UNSET:=yes}
  empty: ${UNSET:=}
  padded: a ${UNSET:=}
  nested: ${UNSET:=${N}}
  list: ${UNSET:=[a, 1]}
  map: ${MAP}
  items: ["${N}", "${PAIR}", 'x: ${UNSET:="4"}', "*.${N}", "$${N}"]
  ${UNSET:="key"}: 1
  data: {size: "${N}"}
  block: |
    a: ${UNSET:="4"}
    b: ${N}
  long: ${UNSET:="one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"}
  words: [yes, no, on, off, y, True, 0755, 1_000, 0x10, 1e3, 1.50, ~, "12:30"]
  on: push
"#;

#[tokio::test]
async fn the_bundle_command_gives_what_flux_builds_or_refuses_by_name() -> Result<()> {
    let dir = WorkDir::quiet()?;
    let keyfleet = Offline::new(&dir).await?;
    std::fs::create_dir(dir.path().join("app"))?;
    dir.write("app/widget.yaml", WRITTEN_FOR_FLUX)?;
    dir.write("app/kustomization.yaml", "resources: [widget.yaml]")?;
    let variables = json!({"N": "3", "QUOTED": "\"true\"", "QUOTE": "\"", "MAP": "{a: 1}", "PAIR": "a: b"});
    let spec = json!({
        "interval": "1h", "prune": true, "path": "./app", "sourceRef": {"kind": "GitRepository", "name": "git"},
        "postBuild": {"substitute": variables},
    });
    let flux_api = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1"});
    dir.write(
        "flux.json",
        with(resource("Kustomization", "flux-system", "app", spec), flux_api).to_string(),
    )?;
    let build = "build kustomization app --dry-run --path app --kustomization-file flux.json";
    let flux = Command::new(&dir, Tool::Flux.path().await?).args(build.split(' '));
    let built = flux.run_with_input("").await?.success()?;
    let kubectl = Command::new(&dir, Tool::Kubectl.path().await?);
    let unmark =
        "label --local -f - -o json kustomize.toolkit.fluxcd.io/name- kustomize.toolkit.fluxcd.io/namespace-";
    let built = kubectl.args(unmark.split(' ')).run_with_input(&built).await?.json()?;

    let mut bundle = keyfleet.run("bundle app -f app -o json", "").await?.json()?;
    bundle = bundle.pointer("/items/0").cloned().unwrap_or(bundle);
    bundle["spec"]["substitute"] = variables;
    assert_eq!(keyfleet.render("", &bundle.to_string()).await?.json()?["items"][0], built);

    for (value, cause) in [
        ("${PORT:=80}", "put the default in quotes"),
        ("${COLOUR:=#fff}", "put the default in quotes"),
        ("${A:+x}", "not supported"),
        ("${A: -2}", "Flux reads differently"),
        ("${A/#x/}", "Flux reads differently"),
        ("${A%[a-z]}", "Flux reads differently"),
    ] {
        let manifest = secret("apps", "db", json!({"key": value})).to_string();
        let refusal = keyfleet.run("bundle app -f -", &manifest).await?.failure()?;
        assert!(["secret/db", "stringData.key", cause].iter().all(|it| refusal.contains(it)), "{refusal}");
    }
    for (kustomization, cause) in [
        ("{resources: [widget.yaml], namespace: other}", "namespace: only Kustomize"),
        ("resources: []", "leaves out"),
        ("resources: [widget.yaml, ../flux.json]", "resources[1]"),
    ] {
        dir.write("app/kustomization.yaml", kustomization)?;
        let refusal = keyfleet.run("bundle app -f app", "").await?.failure()?;
        assert!(refusal.contains("kustomization.yaml") && refusal.contains(cause), "{refusal}");
    }
    Ok(())
}
