//! Finds the writes to a fleet's clusters between two moments.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::objects::{self, MANAGEMENT_KINDS, WORKLOAD_KINDS, kind, title};
use crate::{Cluster, Fleet, NAMESPACE};

/// Groups, resources and subresources whose write requests are counted, as a request that changes nothing leaves
/// no other trace. NetworkPolicies are not among them, since an agent that starts makes dry runs of those.
const COUNTED_IN_WORKLOADS: [[&str; 3]; 3] =
    [["", "secrets", ""], ["", "configmaps", ""], ["apps", "deployments", ""]];
/// Not Secrets and ConfigMaps, since a newer hub may add records of its own.
const COUNTED_IN_MANAGEMENT: [[&str; 3]; 6] = [
    ["apps", "deployments", ""],
    ["keyfleet.io", "bundles", "status"],
    ["keyfleet.io", "externalsecrets", "status"],
    ["keyfleet.io", "pushsecrets", "status"],
    ["keyfleet.io", "secretstores", "status"],
    ["keyfleet.io", "tsigkeys", "status"],
];

/// The version of each object, Events included, and the API servers' counts of write requests.
pub struct Snapshot {
    versions: BTreeMap<String, String>,
    /// How the names of the hub's own Secrets and ConfigMaps begin in `versions`.
    record_prefixes: [String; 2],
}

impl Snapshot {
    pub async fn take(fleet: &Fleet) -> Result<Self> {
        let management = fleet.management();
        let mut versions = versions_in(management, MANAGEMENT_KINDS, &COUNTED_IN_MANAGEMENT).await?;
        for cluster in fleet.clusters() {
            versions.extend(versions_in(cluster, WORKLOAD_KINDS, &COUNTED_IN_WORKLOADS).await?);
        }
        let prefix = |kind| format!("{}: {kind} {NAMESPACE}/keyfleet-", management.name());
        Ok(Self { versions, record_prefixes: ["Secret", "ConfigMap"].map(prefix) })
    }

    /// Names all that was written since `earlier`, except for records that the hub added. For example:
    /// `east: Secret apps/db`, `east: requests for secrets`, `management: Event Updated of ExternalSecret db`.
    pub fn writes_since(&self, earlier: &Self) -> Vec<String> {
        let is_record = |name: &str| self.record_prefixes.iter().any(|prefix| name.starts_with(prefix));
        let names = self.versions.keys().filter(|name| !is_record(name)).chain(earlier.versions.keys());
        let written = names.filter(|name| self.versions.get(*name) != earlier.versions.get(*name));
        Vec::from_iter(BTreeSet::from_iter(written.cloned()))
    }
}

async fn versions_in(
    cluster: &Cluster,
    kinds: &str,
    counted: &[[&str; 3]],
) -> Result<BTreeMap<String, String>> {
    let mut versions = BTreeMap::<_, String>::new();
    let mut note = |name, version: String| {
        *versions.entry(format!("{}: {name}", cluster.name())).or_default() += &format!("{version} ");
    };
    let mut completed_entries = 0;
    for object in objects::list(cluster, &format!("{kinds},events")).await? {
        note(name(&object), version(&object));
        if is_restart_ledger(&object) {
            completed_entries +=
                restart_entries(&object).filter(|entry| entry.contains(" keys=")).count() as u64;
        }
    }
    for [group, resource, subresource] in counted {
        let name = format!("requests for {resource}/{subresource}").trim_end_matches('/').to_owned();
        let expected = if *resource == "configmaps" { completed_entries } else { 0 };
        note(name, cluster.writes(group, resource, subresource).await?.saturating_sub(expected).to_string());
    }
    Ok(versions)
}

fn name(object: &DynamicObject) -> String {
    if kind(object) != "Event" {
        return title(object);
    }
    let text = |pointer| object.data.pointer(pointer).and_then(|value| value.as_str()).unwrap_or_default();
    format!("Event {} of {} {}", text("/reason"), text("/involvedObject/kind"), text("/involvedObject/name"))
}

fn version(object: &DynamicObject) -> String {
    match kind(object) {
        // Its status also has the agent's version, which an upgrade must change.
        "WorkloadCluster" => object.data["status"]["conditions"].to_string(),
        // An upgraded agent has its identity bound to its cluster, and notes the keys that its workloads have.
        "Secret" if object.name_any().starts_with("keyfleet-enrolment-") => {
            let record =
                BASE64_STANDARD.decode(object.data["data"]["record.json"].as_str().unwrap_or_default());
            let mut record: Value = serde_json::from_slice(&record.unwrap_or_default()).unwrap_or_default();
            record["membership"].as_object_mut().and_then(|membership| membership.remove("clusterUID"));
            record.to_string()
        }
        "ConfigMap" if is_restart_ledger(object) => {
            restart_entries(object).flat_map(|entry| entry.split(" keys=").next()).collect()
        }
        _ => object.resource_version().unwrap_or_default(),
    }
}

fn is_restart_ledger(object: &DynamicObject) -> bool {
    ["keyfleet-agent-restarts", "keyfleet-hub-restarts"].contains(&&*object.name_any())
}

fn restart_entries(ledger: &DynamicObject) -> impl Iterator<Item = &str> {
    ledger.data["data"]["restarts"].as_str().unwrap_or_default().lines()
}
