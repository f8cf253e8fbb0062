//! Takes the objects that keyfleet reads or writes out of one API server, and puts them into another.

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;

use crate::{Cluster, NAMESPACE};

/// Namespaces come first, as they must when the objects are put back.
pub(super) const WORKLOAD_KINDS: &str = "namespaces,secrets,configmaps,deployments,networkpolicies";
pub(super) const MANAGEMENT_KINDS: &str =
    "namespaces,secrets,configmaps,deployments,networkpolicies,keyfleet";

#[derive(Deserialize)]
struct List {
    items: Vec<DynamicObject>,
}

/// Leaves out what Kubernetes and Helm made.
pub(super) async fn list(cluster: &Cluster, kinds: &str) -> Result<Vec<DynamicObject>> {
    let args = ["get", kinds, "--all-namespaces", "--output=json", "--show-managed-fields"];
    let List { mut items } = serde_json::from_str(&cluster.kubectl(&args).await?)?;
    items.retain(|object| !is_of_kubernetes(object) && !is_of_helm(object));
    Ok(items)
}

fn is_of_kubernetes(object: &DynamicObject) -> bool {
    if kind(object) == "Event" {
        let subject = object.data["involvedObject"]["kind"].as_str().unwrap_or_default();
        return ["IPAddress", "Service", "ServiceCIDR"].contains(&subject);
    }
    let namespace = object.namespace().unwrap_or_else(|| object.name_any());
    namespace == "default" || namespace.starts_with("kube-")
}

fn is_of_helm(object: &DynamicObject) -> bool {
    let has_label = |name, value| object.labels().get(name).is_some_and(|found| found == value);
    has_label("owner", "helm")
        || has_label("app.kubernetes.io/managed-by", "Helm")
        || (kind(object) == "Namespace" && object.name_any() == NAMESPACE)
}

pub(super) fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

/// Such as `Secret apps/db`.
pub(super) fn title(object: &DynamicObject) -> String {
    let namespace = object.namespace().map(|namespace| namespace + "/").unwrap_or_default();
    format!("{} {namespace}{}", kind(object), object.name_any())
}

/// Drops what an API server chooses by itself.
pub(super) fn portable(mut object: DynamicObject) -> DynamicObject {
    let metadata = &mut object.metadata;
    (metadata.uid, metadata.resource_version, metadata.creation_timestamp) = (None, None, None);
    object
}

/// Creates the object with its status and its `managedFields`.
pub(super) async fn restore(cluster: &Cluster, object: &DynamicObject) -> Result<()> {
    let gvk = GroupVersionKind::try_from(object.types.as_ref().context("it has no kind")?)?;
    let (resource, name) = (ApiResource::from_gvk(&gvk), object.name_any());
    // Under a recorded manager's name, the last update below would change only a time, and be ignored.
    let params = PostParams { field_manager: Some("restore".to_owned()), ..PostParams::default() };
    let api = match object.namespace() {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(cluster.client(), &namespace, &resource),
        None => Api::all_with(cluster.client(), &resource),
    };
    let mut stored = api.create(&params, object).await?;
    if gvk.group == "keyfleet.io" {
        ensure!(
            stored.metadata.generation == object.metadata.generation,
            "its status is that of a later generation than a new object has; record it without an edit"
        );
        stored.data["status"] = object.data["status"].clone();
        stored = api.replace_status(&name, &params, &stored).await?;
    }
    // Whoever creates an object owns all its fields. An update that changes only `managedFields` is taken as is.
    if !object.managed_fields().is_empty() {
        stored.metadata.managed_fields.clone_from(&object.metadata.managed_fields);
        stored = api.replace(&name, &params, &stored).await?;
        ensure!(
            stored.managed_fields() == object.managed_fields(),
            "the API server changed its managedFields"
        );
    }
    Ok(())
}
