//! What a workload uses, and how far its roll has got.

use std::time::Duration;

use keyfleet_proto::v1::ObjectRef;
use serde_json::Value;

pub const KINDS: [&str; 4] = ["Deployment", "StatefulSet", "DaemonSet", ROLLOUT];
/// Of Argo Rollouts, which a cluster may lack.
pub const ROLLOUT: &str = "Rollout";
/// Kubernetes' own default for a Deployment. The other kinds have no deadline.
const PROGRESS_DEADLINE: Duration = Duration::from_secs(600);
/// Reasons for which a container waits, and that waiting does not mend.
const DEAD_ENDS: [&str; 5] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ImagePullBackOff",
    "RunContainerError",
];

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The keys of the object that the workload's pods use, with `None` where they use all. A pull secret does not count, as
/// running pods have no more use for it.
pub fn used_keys<'a>(workload: &'a Value, at: &ObjectRef) -> Vec<Option<&'a str>> {
    let (source, key_source, volume) = match (at.group.as_str(), at.kind.as_str()) {
        ("", "Secret") => ("secretRef", "secretKeyRef", "secret"),
        ("", "ConfigMap") => ("configMapRef", "configMapKeyRef", "configMap"),
        _ => return Vec::new(),
    };
    let pod = &workload["spec"]["template"]["spec"];
    let mounted = items(&pod["volumes"]).flat_map(|it| {
        let projected = items(&it["projected"]["sources"]).map(|source| &source[volume]);
        projected
            .chain([&it[volume]])
            .chain((at.kind == "Secret").then(|| &it["csi"]["nodePublishSecretRef"]))
    });
    let in_environment =
        items(&pod["containers"]).chain(items(&pod["initContainers"])).flat_map(|container| {
            let single = items(&container["env"]).map(|variable| &variable["valueFrom"][key_source]);
            single.chain(items(&container["envFrom"]).map(|set| &set[source]))
        });
    let references =
        mounted.chain(in_environment).filter(|it| it["name"] == at.name || it["secretName"] == at.name);
    let keys = |reference: &'a Value| match Vec::from_iter(items(&reference["items"])) {
        chosen if chosen.is_empty() => vec![reference["key"].as_str()],
        chosen => chosen.into_iter().map(|item| item["key"].as_str()).collect(),
    };
    references.flat_map(keys).collect()
}

pub fn pod_annotation<'a>(workload: &'a Value, name: &str) -> &'a Value {
    &workload["spec"]["template"]["metadata"]["annotations"][name]
}

/// Whether all its pods are of its present template and available. One that does not roll by itself counts too.
pub fn is_available(kind: &str, workload: &Value) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |field: &str| status[field].as_u64().unwrap_or_default();
    if spec["paused"] == true || spec["updateStrategy"]["type"] == "OnDelete" {
        return true;
    }
    if kind == ROLLOUT {
        // Its controller writes the generation as text.
        let observed = status["observedGeneration"].as_str().and_then(|text| text.parse().ok());
        return status["phase"] == "Healthy" && observed >= workload["metadata"]["generation"].as_u64();
    }
    let wanted = spec["replicas"].as_u64().unwrap_or(1);
    let has_rolled = match kind {
        "Deployment" => {
            count("updatedReplicas") >= wanted.max(count("replicas"))
                && count("availableReplicas") >= count("updatedReplicas")
        }
        "StatefulSet" => {
            let spared = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or_default();
            count("updatedReplicas") >= wanted.saturating_sub(spared) && count("availableReplicas") >= wanted
        }
        _ => count("updatedNumberScheduled").min(count("numberAvailable")) >= count("desiredNumberScheduled"),
    };
    has_rolled && Some(count("observedGeneration")) >= workload["metadata"]["generation"].as_u64()
}

/// Differs whenever its roll has made a step.
pub fn progress(workload: &Value) -> [Option<u64>; 6] {
    [
        "observedGeneration",
        "updatedReplicas",
        "availableReplicas",
        "replicas",
        "updatedNumberScheduled",
        "numberAvailable",
    ]
    .map(|field| workload["status"][field].as_u64())
}

/// An Argo Rollout may rest at a step for as long as its author likes.
pub fn is_resting(workload: &Value) -> bool {
    workload["status"]["phase"] == "Paused"
}

/// How long it may make no progress.
pub fn deadline(workload: &Value) -> Duration {
    workload["spec"]["progressDeadlineSeconds"].as_u64().map_or(PROGRESS_DEADLINE, Duration::from_secs)
}

/// A pod that its node evicted has a reason, and says nothing of its configuration.
pub fn pod_failure(pod: &Value) -> Option<&'static str> {
    let status = Some(&pod["status"]).filter(|_| pod["metadata"]["deletionTimestamp"].is_null())?;
    let mut containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    let stuck =
        containers.find_map(|it| DEAD_ENDS.into_iter().find(|end| it["state"]["waiting"]["reason"] == *end));
    stuck.or((status["phase"] == "Failed" && status["reason"].is_null()).then_some("Failed"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_of_using_an_object_counts_for_its_own_kind() {
        let name = json!({"name": "db"});
        for (pod, kinds) in [
            (json!({"volumes": [{"secret": {"secretName": "db"}}]}), [true, false]),
            (json!({"volumes": [{"configMap": name}]}), [false, true]),
            (
                json!({"volumes": [{"projected": {"sources": [{"secret": name}, {"configMap": name}]}}]}),
                [true, true],
            ),
            (json!({"volumes": [{"csi": {"nodePublishSecretRef": name}}]}), [true, false]),
            (json!({"containers": [{}, {"env": [{"valueFrom": {"secretKeyRef": name}}]}]}), [true, false]),
            (json!({"containers": [{"env": [{"valueFrom": {"configMapKeyRef": name}}]}]}), [false, true]),
            (json!({"initContainers": [{"envFrom": [{"secretRef": name}]}]}), [true, false]),
            (json!({"containers": [{"envFrom": [{"configMapRef": name}]}]}), [false, true]),
            (json!({"volumes": [{"name": "db", "secret": {"secretName": "other"}}]}), [false, false]),
            (json!({"imagePullSecrets": [name]}), [false, false]),
        ] {
            let workload = json!({"spec": {"template": {"spec": pod}}});
            let at = |kind: &str| ObjectRef { kind: kind.into(), name: "db".into(), ..ObjectRef::default() };
            assert_eq!(
                ["Secret", "ConfigMap"].map(|kind| !used_keys(&workload, &at(kind)).is_empty()),
                kinds,
                "{pod}"
            );
        }
    }

    #[test]
    fn a_pod_uses_the_keys_that_it_names_or_else_all() {
        let volumes = json!([{"secret": {"secretName": "db", "items": [{"key": "a"}, {"key": "b"}]}}]);
        let env = json!([{"valueFrom": {"secretKeyRef": {"name": "db", "key": "c"}}}]);
        let containers = json!([{"env": env}, {"envFrom": [{"secretRef": {"name": "db"}}]}]);
        let workload =
            json!({"spec": {"template": {"spec": {"volumes": volumes, "containers": containers}}}});
        let at = ObjectRef { kind: "Secret".into(), name: "db".into(), ..ObjectRef::default() };
        assert_eq!(used_keys(&workload, &at), [Some("a"), Some("b"), Some("c"), None]);
    }

    #[test]
    fn a_workload_is_available_once_its_controller_has_replaced_every_pod() {
        let counts = |all, updated, available| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        let daemons = |updated| json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": 2});
        let two = json!({"replicas": 2});
        for (kind, generation, spec, status, expected) in [
            ("Deployment", 2, &two, counts(2, 2, 2), true),
            ("Deployment", 3, &two, counts(2, 2, 2), false),
            ("Deployment", 2, &two, counts(3, 2, 2), false),
            ("Deployment", 2, &two, counts(2, 2, 1), false),
            ("Deployment", 2, &json!({"replicas": 0}), json!({"observedGeneration": 2}), true),
            ("Deployment", 3, &json!({"paused": true}), counts(1, 0, 1), true),
            ("StatefulSet", 2, &two, counts(2, 1, 2), false),
            (
                "StatefulSet",
                2,
                &json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
                counts(2, 1, 2),
                true,
            ),
            ("Rollout", 2, &two, json!({"observedGeneration": "2", "phase": "Healthy"}), true),
            ("Rollout", 3, &two, json!({"observedGeneration": "2", "phase": "Healthy"}), false),
            ("Rollout", 2, &two, json!({"observedGeneration": "2", "phase": "Paused"}), false),
            ("DaemonSet", 2, &json!({}), daemons(1), false),
            ("DaemonSet", 2, &json!({}), daemons(2), true),
        ] {
            let workload = json!({"metadata": {"generation": generation}, "spec": spec, "status": status});
            assert_eq!(is_available(kind, &workload), expected, "{kind} {workload}");
        }
    }

    #[test]
    fn a_pod_has_failed_only_by_its_own_fault() {
        let waiting = |reason| json!({"status": {"initContainerStatuses": [{"state": {"waiting": {"reason": reason}}}]}});
        assert_eq!(pod_failure(&waiting("CrashLoopBackOff")), Some("CrashLoopBackOff"));
        assert_eq!(pod_failure(&waiting("ContainerCreating")), None);
        assert_eq!(pod_failure(&json!({"status": {"phase": "Failed"}})), Some("Failed"));
        assert_eq!(pod_failure(&json!({"status": {"phase": "Failed", "reason": "Evicted"}})), None);
        assert_eq!(
            pod_failure(&json!({"metadata": {"deletionTimestamp": "now"}, "status": {"phase": "Failed"}})),
            None
        );
    }
}
