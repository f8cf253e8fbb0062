//! Every policy, on a Secret, a ConfigMap and a custom resource alike.

use anyhow::{Context, Result};
use base64::{Engine, engine::general_purpose::STANDARD};
use keyfleet_e2e::{Cluster, Fleet, NAMESPACE, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

/// One column of the matrix. Its resources and objects have names of their own.
struct Column<'a> {
    fleet: &'a Fleet,
    cluster: &'a Cluster,
    api_version: &'static str,
    kind: &'static str,
}

impl Column<'_> {
    fn name(&self, name: &str) -> String {
        format!("{}-{name}", self.kind.to_lowercase())
    }

    /// Gives the resource `name` a store of its own, in which `db` has these members.
    async fn store(&self, name: &str, members: Value) -> Result<()> {
        let data: Vec<_> = members
            .as_object()
            .map(|_| json!({"key": "db", "value": members.to_string()}))
            .into_iter()
            .collect();
        let spec = json!({"provider": {"fake": {"data": data}}});
        self.fleet.create(&[resource("SecretStore", NAMESPACE, &self.name(name), spec)]).await
    }

    async fn deliver(&self, name: &str, mut target: Value) -> Result<()> {
        if self.kind != "Secret" {
            target = with(json!({"manifest": {"apiVersion": self.api_version, "kind": self.kind}}), target);
        }
        // Server-side apply turns a map that loses its last member into null.
        let target = Some(target).filter(|target| *target != json!({}));
        self.fleet
            .deliver(&self.name(name), json!({"secretStoreRef": {"name": self.name(name)}, "target": target}))
            .await
    }

    async fn start(&self, name: &str, members: Value, target: Value, reason: &str) -> Result<()> {
        self.store(name, members).await?;
        self.deliver(name, target).await?;
        self.fleet.settles(&self.name(name), reason).await.map(drop)
    }

    async fn delete(&self, name: &str) -> Result<()> {
        kubectl(self.fleet.management(), &format!("delete kfes/{} -n {NAMESPACE}", self.name(name)))
            .await
            .map(drop)
    }

    /// Someone else writes these members, and leaves the others.
    async fn write(&self, name: &str, members: Value) -> Result<()> {
        let encode = |(key, value): (&String, &Value)| {
            (key.clone(), json!(STANDARD.encode(value.as_str().unwrap_or_default())))
        };
        let content = match self.kind {
            "Secret" => {
                json!({"data": members.as_object().into_iter().flatten().map(encode).collect::<Value>()})
            }
            "ConfigMap" => json!({"data": members}),
            _ => json!({"spec": {"data": members}}),
        };
        if self.object(name).await?.is_null() {
            let metadata = json!({"name": self.name(name), "namespace": NAMESPACE});
            let object = with(
                json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}),
                content,
            );
            return apply(self.cluster, &[object]).await;
        }
        let line =
            format!("patch {}/{} -n {NAMESPACE} --type=merge -p {content}", self.kind, self.name(name));
        kubectl(self.cluster, &line).await.map(drop)
    }

    async fn object(&self, name: &str) -> Result<Value> {
        let version = if self.kind == "Widget" { "apis" } else { "api" };
        let path = format!(
            "/{version}/{}/namespaces/{NAMESPACE}/{}s/{}",
            self.api_version,
            self.kind.to_lowercase(),
            self.name(name)
        );
        match self.cluster.client().request(http::Request::get(path).body(Vec::new())?).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Value::Null),
            found => Ok(found?),
        }
    }

    /// Waits for the object to hold just these members, or with null to be gone.
    async fn holds(&self, name: &str, members: Value) -> Result<()> {
        eventually_eq(&format!("{} holds its members", self.name(name)), members, || async {
            let object = self.object(name).await?;
            let map = if self.kind == "Widget" { &object["spec"]["data"] } else { &object["data"] };
            let decode = |(key, value): (&String, &Value)| {
                let text = value.as_str().context("not text")?;
                let text = if self.kind == "Secret" {
                    String::from_utf8(STANDARD.decode(text)?)?
                } else {
                    text.to_owned()
                };
                anyhow::Ok((key.clone(), text))
            };
            if object.is_null() {
                Ok(object)
            } else {
                map.as_object().into_iter().flatten().map(decode).collect()
            }
        })
        .await
    }

    async fn released(&self, name: &str) -> Result<()> {
        let label =
            || async { Ok(self.object(name).await?["metadata"]["labels"]["keyfleet.io/managed"].take()) };
        eventually_eq(&format!("{} is released", self.name(name)), Value::Null, label).await
    }

    async fn metadata(&self, name: &str, field: &str) -> Result<Value> {
        Ok(self.object(name).await?["metadata"][field].take())
    }

    async fn owner(&self) -> Result<()> {
        self.start("owner", json!({"a": "1", "b": "2"}), json!({"deletionPolicy": "Delete"}), "Synced")
            .await?;
        self.write("owner", json!({"a": "tampered"})).await?;
        self.holds("owner", json!({"a": "1", "b": "2"})).await?;
        self.store("owner", json!({"a": "3"})).await?;
        self.holds("owner", json!({"a": "3"})).await?;
        self.store("owner", Value::Null).await?;
        self.holds("owner", Value::Null).await?;

        self.start("owner", json!({"a": "4"}), json!({}), "Synced").await?;
        self.deliver("owner", json!({"name": self.name("renamed")})).await?;
        self.holds("owner", Value::Null).await?;
        self.store("owner", Value::Null).await?;
        self.fleet.settles(&self.name("owner"), "SourceAbsent").await?;
        self.holds("renamed", json!({"a": "4"})).await?;
        self.delete("owner").await?;
        self.holds("renamed", Value::Null).await
    }

    async fn orphan_and_none(&self) -> Result<()> {
        let orphan = json!({"creationPolicy": "Orphan"});
        self.start("orphan", json!({"a": "1"}), orphan.clone(), "Synced").await?;
        self.delete("orphan").await?;
        self.released("orphan").await?;
        self.holds("orphan", json!({"a": "1"})).await?;
        self.start("orphan", json!({"a": "2"}), orphan, "Synced").await?;
        self.holds("orphan", json!({"a": "2"})).await?;
        self.deliver("orphan", json!({"creationPolicy": "None"})).await?;
        self.released("orphan").await?;

        // Merging into what another resource left behind does not hand it back to that resource.
        let merge = json!({"name": self.name("orphan"), "creationPolicy": "Merge"});
        self.deliver("orphan", json!({"name": self.name("elsewhere")})).await?;
        self.holds("elsewhere", json!({"a": "2"})).await?;
        self.start("heir", json!({"b": "3"}), merge, "Synced").await?;
        self.holds("orphan", json!({"a": "2", "b": "3"})).await?;

        self.start("none", json!({"a": "1"}), json!({"creationPolicy": "None"}), "NoTarget").await?;
        self.holds("none", Value::Null).await
    }

    async fn merge(&self) -> Result<()> {
        let into = |policy| json!({"name": self.name("shared"), "creationPolicy": policy, "deletionPolicy": "Merge"});
        self.start("first", json!({"a": "1"}), into("Merge"), "TargetMissing").await?;
        self.write("shared", json!({"theirs": "x"})).await?;
        self.holds("shared", json!({"theirs": "x", "a": "1"})).await?;
        self.start("second", json!({"b": "2"}), into("CreateOrMerge"), "Synced").await?;
        self.start("clash", json!({"a": "other"}), into("Merge"), "Conflict").await?;
        self.start(
            "taker",
            json!({"a": "1"}),
            json!({"name": self.name("shared"), "adopt": true}),
            "Conflict",
        )
        .await?;
        self.delete("clash").await?;
        self.delete("taker").await?;

        self.write("shared", json!({"more": "y"})).await?;
        self.write("shared", json!({"b": "tampered"})).await?;
        self.holds("shared", json!({"theirs": "x", "more": "y", "a": "1", "b": "2"})).await?;
        let drift = |name| async move {
            let drift =
                self.fleet.cli_json(&format!("drift -n {NAMESPACE} kfes/{}", self.name(name))).await?;
            Ok(drift["drift"].as_array().map(Vec::len))
        };
        eventually_eq("only its own key is drift", Some(1), || drift("second")).await?;
        assert_eq!(drift("first").await?, Some(0));

        self.store("first", Value::Null).await?;
        self.holds("shared", json!({"theirs": "x", "more": "y", "b": "2"})).await?;
        self.delete("first").await?;
        self.delete("second").await?;
        self.released("shared").await?;
        self.holds("shared", json!({"theirs": "x", "more": "y", "b": "2"})).await?;
        assert_eq!(self.metadata("shared", "annotations").await?, Value::Null);

        self.start("made", json!({"a": "1"}), json!({"creationPolicy": "CreateOrMerge"}), "Synced").await?;
        self.deliver("made", json!({"creationPolicy": "CreateOrMerge", "immutable": true})).await?;
        self.fleet.settles(&self.name("made"), "Synced").await?;
        self.store("made", json!({"a": "2"})).await?;
        self.fleet.settles(&self.name("made"), "Immutable").await?;
        self.holds("made", json!({"a": "1"})).await
    }

    async fn adopt_and_immutable(&self) -> Result<()> {
        self.write("adopted", json!({"a": "theirs"})).await?;
        let uid = self.metadata("adopted", "uid").await?;
        self.start("adopted", json!({"a": "1"}), json!({}), "Conflict").await?;
        self.deliver("adopted", json!({"adopt": true})).await?;
        self.holds("adopted", json!({"a": "1"})).await?;
        self.deliver("adopted", json!({"immutable": true})).await?;
        self.fleet.settles(&self.name("adopted"), "Synced").await?;
        assert_eq!(self.metadata("adopted", "uid").await?, uid);

        self.store("adopted", json!({"a": "2"})).await?;
        self.holds("adopted", json!({"a": "2"})).await?;
        assert_ne!(self.metadata("adopted", "uid").await?, uid, "an immutable {} is replaced", self.kind);
        Ok(())
    }

    async fn change_kind(&self, other: &Self) -> Result<()> {
        self.start("kind", json!({"a": "1"}), json!({}), "Synced").await?;
        let manifest = json!({"apiVersion": other.api_version, "kind": other.kind});
        self.deliver("kind", json!({"manifest": manifest, "name": other.name("was")})).await?;
        self.holds("kind", Value::Null).await?;
        other.holds("was", json!({"a": "1"})).await
    }
}

#[tokio::test]
async fn every_policy_works_alike_for_every_kind() -> Result<()> {
    let fleet = Fleet::builder().generic_targets(&[WIDGETS]).cluster("east", &[]).start().await?;
    let cluster = fleet.cluster("east")?;
    cluster.apply_crds(WIDGET_CRD).await?;
    let kinds = [("v1", "Secret"), ("v1", "ConfigMap"), ("test.example/v1", "Widget")];
    let columns = kinds.map(|(api_version, kind)| Column { fleet: &fleet, cluster, api_version, kind });
    let run = async |column: &Column<'_>, next| {
        column.owner().await?;
        column.orphan_and_none().await?;
        column.merge().await?;
        column.adopt_and_immutable().await?;
        column.change_kind(next).await
    };
    let [secret, config_map, widget] = &columns;
    tokio::try_join!(run(secret, config_map), run(config_map, widget), run(widget, secret)).map(drop)
}

const NO_NEW_SECRETS_OF_A_TYPE: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: types}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}
  validations: [{expression: "object.type != 'example.com/refused'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: types}
spec: {policyName: types, validationActions: [Deny]}
"#;

#[tokio::test]
async fn a_secret_of_eso_is_adopted_as_it_is_and_a_refused_type_loses_nothing() -> Result<()> {
    let fleet = Fleet::builder().cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    let owner = json!({"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": "db", "uid": "1", "controller": true});
    let marks = json!({"metadata": {
        "ownerReferences": [owner],
        "labels": {"reconcile.external-secrets.io/managed": "true", "app.kubernetes.io/instance": "app"},
        "annotations": {"reconcile.external-secrets.io/data-hash": "abc"},
    }});
    for cluster in [management, east] {
        cluster.create_namespace("apps").await?;
    }
    let file = fleet
        .dir()
        .write("eso.json", with(secret("apps", "db", json!({"password": "one"})), marks).to_string())?;
    kubectl(
        east,
        &format!("create --field-manager=externalsecrets.external-secrets.io/db -f {}", file.display()),
    )
    .await?;
    kubectl(east, "label secret/db -n apps team=a").await?;
    let before = east.get("apps", "secret/db").await?;

    let grant = |adopt| {
        resource(
            "PlacementGrant",
            "",
            "apps",
            json!({"from": {"namespaces": ["apps"]}, "to": {"clusters": ["east"]}, "adopt": adopt}),
        )
    };
    let deliver =
        |template| external_secret("apps", "db", json!({"target": {"adopt": true, "template": template}}));
    fleet.create(&[grant(false), fake_store("apps", "one"), deliver(Value::Null)]).await?;
    assert!(message(&reason(management, "apps", "kfes/db", "Forbidden").await?).contains("adopt: true"));
    fleet.create(&[grant(true)]).await?;
    reason(management, "apps", "kfes/db", "Synced").await?;
    let after = east.get("apps", "secret/db").await?;
    assert_eq!((&after["data"], &after["metadata"]["uid"]), (&before["data"], &before["metadata"]["uid"]));
    assert!(!after.to_string().contains("external-secrets.io"), "{after}");
    assert_eq!(after["metadata"]["labels"], json!({"team": "a", "keyfleet.io/managed": "true"}));

    east.apply(NO_NEW_SECRETS_OF_A_TYPE).await?;
    let probe = ["create", "secret", "generic", "probe", "--type=example.com/refused", "--dry-run=server"];
    eventually("the policy is in force", || async { east.try_kubectl(&probe).await?.failure() }).await?;
    fleet.create(&[deliver(json!({"type": "example.com/refused"}))]).await?;
    assert!(message(&reason(management, "apps", "kfes/db", "Invalid").await?).contains("admission policy"));
    assert_eq!(east.get("apps", "secret/db").await?, after);
    for (template, expected) in
        [(json!({"type": "kubernetes.io/basic-auth"}), "kubernetes.io/basic-auth"), (Value::Null, "Opaque")]
    {
        fleet.create(&[deliver(template)]).await?;
        reason(management, "apps", "kfes/db", "Synced").await?;
        let changed = east.get("apps", "secret/db").await?;
        assert_eq!((&changed["type"], &changed["data"]), (&json!(expected), &before["data"]));
    }

    // A key that ESO once merged goes when the resource that took its place drops it.
    let file = fleet
        .dir()
        .write("merged.json", secret(NAMESPACE, "shared", json!({"password": "one"})).to_string())?;
    kubectl(
        east,
        &format!("create --field-manager=externalsecrets.external-secrets.io/shared -f {}", file.display()),
    )
    .await?;
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    for template in [Value::Null, json!({"data": {"other": "x"}})] {
        fleet.deliver("shared", json!({"target": {"creationPolicy": "Merge", "template": template}})).await?;
        fleet.settles("shared", "Synced").await?;
    }
    assert_eq!(east.get(NAMESPACE, "secret/shared").await?["data"], json!({"other": "eA=="}));

    fleet.deliver("map", json!({"target": {"manifest": {"apiVersion": "v1", "kind": "ConfigMap"}}})).await?;
    assert!(message(&fleet.settles("map", "GenericTargetsOff").await?).contains("--allow-generic-targets"));
    Ok(())
}
