//! Objects of any kind reach their manifest, whatever others and the API server have put in the way.

use anyhow::Result;
use keyfleet_e2e::{Cluster, Controllers, Fleet, NAMESPACE, eventually_eq};
use serde_json::{Value, json};

use crate::support::*;

async fn bundle(fleet: &Fleet, name: &str, manifest: &Value) -> Result<()> {
    let spec = json!({"manifests": [manifest], "placement": {"clusters": ["east"], "namespaces": ["apps"]}});
    fleet.create(&[resource("Bundle", NAMESPACE, name, spec)]).await?;
    reason(fleet.management(), NAMESPACE, &format!("bundle/{name}"), "Synced").await.map(drop)
}

async fn has(cluster: &Cluster, object: &str, pointer: &str, expected: Value) -> Result<()> {
    eventually_eq(&format!("{pointer} of {object}"), expected, || async {
        Ok(cluster.get("apps", object).await?.pointer(pointer).cloned().unwrap_or_default())
    })
    .await
}

/// As a backup tool does, which keeps no `managedFields`.
async fn restore(fleet: &Fleet, object: &str) -> Result<()> {
    let east = fleet.cluster("east")?;
    let forgotten = json!({"metadata": {"managedFields": null, "uid": null, "resourceVersion": null}});
    let backup =
        fleet.dir().write("backup.json", with(east.get("apps", object).await?, forgotten).to_string())?;
    kubectl(east, &format!("delete -n apps {object}")).await?;
    kubectl(east, &format!("create -f {}", backup.display())).await.map(drop)
}

#[tokio::test]
async fn what_is_in_the_way_goes_and_all_else_of_others_stays() -> Result<()> {
    let fleet = Fleet::builder()
        .generic_targets(&["services", "deployments.apps"])
        .cluster("east", &[])
        .start()
        .await?;
    let (east, agent) = (fleet.cluster("east")?, fleet.agent("east")?);
    east.create_namespace("apps").await?;
    let ports = json!([{"name": "http", "port": 80, "nodePort": 30080}]);
    bundle(&fleet, "service", &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"type": "NodePort", "ports": ports}})).await?;
    let theirs = r#"{"op":"add","path":"/spec/ports/-","value":{"name":"metrics","port":9}}"#;
    kubectl(east, &format!("patch -n apps service/web --type=json -p [{theirs}]")).await?;
    for is_agent_away in [false, true] {
        if is_agent_away {
            agent.stop().await?;
        }
        let index = east.get("apps", "service/web").await?["spec"]["ports"][0]["name"] != "http";
        let edit =
            json!([{"op": "replace", "path": format!("/spec/ports/{}/port", u8::from(index)), "value": 81}]);
        kubectl(east, &format!("patch -n apps service/web --type=json -p {edit}")).await?;
        if is_agent_away {
            agent.start().await?;
        }
        let line = "get -n apps service/web -o jsonpath={.spec.ports[?(@.name=='http')].port}/{.spec.ports[?(@.name=='metrics')].port}";
        eventually_eq("the ports", "80/9", || kubectl(east, line)).await?;
    }

    let web =
        with(workload("Deployment", "web", &[], json!({"hostname": "a"})), json!({"spec": {"replicas": 2}}));
    bundle(&fleet, "web", &web).await?;
    kubectl(east, r#"patch -n apps deployment/web -p {"spec":{"minReadySeconds":7}}"#).await?;
    kubectl(east, "scale -n apps deployment/web --replicas=5").await?;
    bundle(&fleet, "web", &with(web.clone(), json!({"spec": {"strategy": {"type": "Recreate"}}}))).await?;
    let spec = east.get("apps", "deployment/web").await?["spec"].take();
    assert_eq!(
        [&spec["strategy"], &spec["replicas"], &spec["minReadySeconds"]],
        [&json!({"type": "Recreate"}), &json!(5), &json!(7)]
    );
    assert_eq!(fleet.cli_json(&format!("drift -n {NAMESPACE} bundle/web")).await?["drift"], json!([]));
    bundle(&fleet, "web", &web).await?;
    has(east, "deployment/web", "/spec/strategy/type", json!("RollingUpdate")).await?;

    // Of two limits, only one is in the way of a larger request. A scale to zero stays too.
    let requesting = |cpu| {
        let mut web = web.clone();
        web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
        web
    };
    bundle(&fleet, "web", &requesting("0.1")).await?;
    kubectl(east, "set resources -n apps deployment/web --limits=cpu=200m,memory=1Gi").await?;
    kubectl(east, "scale -n apps deployment/web --replicas=0").await?;
    bundle(&fleet, "web", &requesting("0.5")).await?;
    let resources = json!({"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}});
    has(east, "deployment/web", "/spec/template/spec/containers/0/resources", resources).await?;
    has(east, "deployment/web", "/spec/replicas", json!(0)).await?;
    kubectl(east, r#"patch -n apps deployment/web -p {"spec":{"replicas":1}}"#).await?;
    has(east, "deployment/web", "/spec/replicas", json!(2)).await?;
    bundle(&fleet, "web", &web).await?;

    // A key and a field leave while their objects are restored.
    apply(east, &[secret("apps", "db", json!({"theirs": "x"}))]).await?;
    let merge = |keys: &[&str]| {
        let data = keys
            .iter()
            .map(|key| json!({"secretKey": key, "remoteRef": {"key": "db", "property": "password"}}));
        json!({"placement": {"namespaces": ["apps"]}, "target": {"creationPolicy": "Merge"}, "dataFrom": null, "data": Vec::from_iter(data)})
    };
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", merge(&["password", "old"])).await?;
    fleet.settles("db", "Synced").await?;
    agent.stop().await?;
    restore(&fleet, "secret/db").await?;
    restore(&fleet, "deployment/web").await?;
    fleet.deliver("db", merge(&["password"])).await?;
    agent.start().await?;
    has(east, "secret/db", "/data", json!({"password": "b25l", "theirs": "eA=="})).await?;
    bundle(&fleet, "web", &with(web, json!({"spec": {"template": {"spec": {"hostname": null}}}}))).await?;
    has(east, "deployment/web", "/spec/template/spec/hostname", Value::Null).await?;
    has(east, "deployment/web", "/spec/minReadySeconds", json!(7)).await
}

#[tokio::test]
async fn a_job_runs_once_for_each_content_and_a_full_quota_stops_no_replacement() -> Result<()> {
    let fleet = Fleet::builder().generic_targets(&["jobs.batch"]).cluster("east", &[]).start().await?;
    let east = fleet.cluster("east")?;
    let _controllers =
        Controllers::only(east, "job,ttl-after-finished,garbagecollector,resourcequota").await?;
    east.create_namespace("apps").await?;
    // With no completions to wait for, it ends without a pod.
    let job = |image: &str, completions: u8| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": image}]});
        let spec =
            json!({"completions": completions, "ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": spec})
    };
    for image in ["one", "two"] {
        bundle(&fleet, "job", &job(image, 1)).await?;
        has(east, "job/job", "/spec/template/spec/containers/0/image", json!(image)).await?;
    }
    bundle(&fleet, "job", &job("three", 0)).await?;
    eventually_eq("the Job has ended and is gone", "", || kubectl(east, "get jobs -n apps -o name")).await?;
    let created = || {
        anyhow::Ok(
            fleet
                .agent("east")?
                .log()?
                .lines()
                .filter(|line| line.contains("created") && line.contains("Job.batch"))
                .count(),
        )
    };
    fleet.round_trip().await?;
    fleet.agent("east")?.restart().await?;
    fleet.cli("wait --all").await?;
    assert_eq!(created()?, 1);

    let immutable = json!({"placement": {"namespaces": ["apps"]}, "target": {"immutable": true}});
    fleet.create(&[fake_store(NAMESPACE, "one")]).await?;
    fleet.deliver("db", immutable).await?;
    fleet.settles("db", "Synced").await?;
    kubectl(east, "create quota full -n apps --hard=secrets=1").await?;
    has(east, "quota/full", "/status/used/secrets", json!("1")).await?;
    fleet.deliver("waiting", json!({"placement": {"namespaces": ["apps"]}})).await?;
    fleet.settles("waiting", "Forbidden").await?;
    fleet.create(&[fake_store(NAMESPACE, "two")]).await?;
    becomes(east, "apps", "db", "two").await
}

#[tokio::test]
async fn a_cluster_scoped_kind_needs_the_grant_and_the_chart_and_a_namespace_is_never_deleted() -> Result<()>
{
    let kinds = json!([
        {"apiGroup": "", "kind": "Namespace", "resource": "namespaces"},
        {"apiGroup": "scheduling.k8s.io", "kind": "PriorityClass", "resource": "priorityclasses"},
    ]);
    let values = json!({"genericTargets": {"clusterKinds": kinds}});
    let fleet =
        Fleet::builder().generic_targets(&[]).agent_values(values).cluster("east", &[]).start().await?;
    let (management, east) = (fleet.management(), fleet.cluster("east")?);
    management.create_namespace("team").await?;
    let object = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}});
    let class = with(object("scheduling.k8s.io/v1", "PriorityClass"), json!({"value": 1}));
    let manifests =
        json!([object("v1", "Namespace"), class, secret("web", "db", json!({"password": "one"}))]);
    let runtime = with(object("node.k8s.io/v1", "RuntimeClass"), json!({"handler": "a"}));
    let bundle = |namespace, name, manifests| {
        resource(
            "Bundle",
            namespace,
            name,
            json!({"manifests": manifests, "placement": {"clusters": ["east"]}}),
        )
    };
    let granted = ["Secret", "Namespace", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io"];
    let grant = json!({"from": {"namespaces": ["team"]}, "to": {"clusters": ["east"], "namespaces": ["web"]}, "kinds": granted});
    fleet.create(&[bundle(NAMESPACE, "ungranted", json!([class]))]).await?;
    assert!(
        message(&reason(management, NAMESPACE, "bundle/ungranted", "Forbidden").await?)
            .contains("kinds: [PriorityClass")
    );
    fleet.create(&[resource("PlacementGrant", "", "team", grant), bundle("team", "web", manifests)]).await?;
    reason(management, "team", "bundle/web", "Synced").await?;
    assert_eq!(fleet.target("web", "east", "SYNCED").await?["objects"][0]["namespace"], "");
    becomes(east, "web", "db", "one").await?;
    let runtime = with(runtime, json!({"metadata": {"namespace": "web"}}));
    fleet.create(&[bundle("team", "unlisted", json!([runtime]))]).await?;
    assert!(
        message(&reason(management, "team", "bundle/unlisted", "Invalid").await?).contains("clusterKinds")
    );

    kubectl(east, "delete priorityclass/web").await?;
    has(east, "priorityclass/web", "/value", json!(1)).await?;
    kubectl(management, "delete bundle/web -n team").await?;
    goes(east, "web", "db").await?;
    has(east, "namespace/web", "/metadata/labels/keyfleet.io~1managed", Value::Null).await?;
    has(east, "namespace/web", "/status/phase", json!("Active")).await?;
    eventually_eq("the class is deleted", "", || kubectl(east, "get priorityclass/web --ignore-not-found"))
        .await
}
