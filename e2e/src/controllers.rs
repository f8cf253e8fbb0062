//! The real controllers of workloads, and a stand-in for the kubelet that only marks pods.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch},
};
use serde_json::{Value, json};
use tokio::{sync::RwLock, task::JoinSet, time::sleep};

use crate::{Cluster, Command, Process, Tool};

const WORKLOADS: &str = "deployment,replicaset,statefulset,daemonset,serviceaccount";
const FLAGS: [&str; 3] = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200"];
const POLL: Duration = Duration::from_millis(250);

/// A new pod becomes ready, unless a Secret that it has in `envFrom` has a password which starts with `bad`.
pub struct Controllers {
    _kubelet: JoinSet<()>,
    _process: Process,
    gate: Arc<RwLock<()>>,
}

impl Controllers {
    /// The cluster gets one node, for DaemonSets.
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let process = Self::only(cluster, WORKLOADS).await?;
        let nodes = Api::<Node>::all(cluster.client());
        nodes
            .create(&Default::default(), &serde_json::from_value(json!({"metadata": {"name": "node"}}))?)
            .await?;
        nodes.patch("node", &Default::default(), &Patch::Merge(json!({"spec": {"taints": null}}))).await?;
        let (gate, mut kubelet) = (Arc::<RwLock<()>>::default(), JoinSet::new());
        kubelet.spawn(keep_marking(cluster.client(), gate.clone()));
        Ok(Self { _kubelet: kubelet, _process: process, gate })
    }

    /// Just these controllers, such as `namespace,resourcequota`, and no kubelet.
    pub async fn only(cluster: &Cluster, controllers: &str) -> Result<Process> {
        let command =
            Command::new(cluster.dir(), Tool::KubeControllerManager.path().await?).with_lazy_collector();
        let command =
            command.args(FLAGS).flag("--controllers", controllers).flag("--kubeconfig", cluster.kubeconfig());
        Process::spawn(&format!("controllers-{}", cluster.name()), command)
    }

    /// No pod starts until this is dropped.
    pub async fn hold_pods(&self) -> impl Drop + use<> {
        self.gate.clone().write_owned().await
    }
}

async fn keep_marking(client: Client, gate: Arc<RwLock<()>>) {
    loop {
        sleep(POLL).await;
        let _open = gate.read().await;
        // A pod may go at any time, and what fails is tried again.
        for pod in Api::<Pod>::all(client.clone()).list(&Default::default()).await.into_iter().flatten() {
            mark(&client, pod).await.ok();
        }
    }
}

async fn mark(client: &Client, pod: Pod) -> Result<()> {
    let (namespace, name, pod) = (pod.namespace().unwrap_or_default(), pod.name_any(), json!(pod));
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return Ok(pods.delete(&name, &DeleteParams::default().grace_period(0)).await.map(drop)?);
    }
    if pod["status"]["phase"] != "Pending" {
        return Ok(());
    }
    let (container, mut is_ready) = (&pod["spec"]["containers"][0], true);
    let sources = container["envFrom"].as_array().into_iter().flatten();
    for secret in sources.filter_map(|source| source["secretRef"]["name"].as_str()) {
        let data = Api::<Secret>::namespaced(client.clone(), &namespace).get(secret).await?.data;
        is_ready &= !data.unwrap_or_default().get("password").is_some_and(|it| it.0.starts_with(b"bad"));
    }
    let state: Value =
        if is_ready { json!({"running": {}}) } else { json!({"waiting": {"reason": "CrashLoopBackOff"}}) };
    let (verdict, now) = (if is_ready { "True" } else { "False" }, format!("{:.0}", jiff::Timestamp::now()));
    let status = json!({
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": verdict, "lastTransitionTime": now}],
        "containerStatuses": [{
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
            "ready": is_ready, "state": state,
        }],
    });
    let patch = Patch::Merge(json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}));
    Ok(pods.patch_status(&name, &Default::default(), &patch).await.map(drop)?)
}
