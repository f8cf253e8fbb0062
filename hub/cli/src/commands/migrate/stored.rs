//! Reads ESO's resources from a cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
    discovery::{self, Scope},
};
use serde_json::{Value, json};

use crate::{
    eso,
    input::Document,
    management::{call, optional},
    names, output,
};

const PAGE_SIZE: u32 = 500;
/// ESO's own bookkeeping, which nobody writes.
const INTERNAL_KIND: &str = "GeneratorState";

/// The resources of one namespace and the ClusterSecretStores that they name, or else all there are.
pub async fn read(client: &Client, namespace: Option<&str>) -> Result<Vec<Document>> {
    let kinds = served_kinds(client).await?;
    let mut documents = Vec::new();
    for (kind, scope) in &kinds {
        let api = match (namespace, scope) {
            (None, _) => Api::all_with(client.clone(), kind),
            (Some(namespace), Scope::Namespaced) => Api::namespaced_with(client.clone(), namespace, kind),
            (Some(_), Scope::Cluster) => continue,
        };
        match list(&api, kind).await.with_context(|| format!("listing {}.{}", kind.plural, kind.group)) {
            Ok(listed) => documents.extend(listed),
            // Such a kind is read only to be named as left out, and a tenant may have no right to.
            Err(error) if eso::Kind::named(&kind.kind).is_none() => output::note(format!("note: {error:#}")),
            Err(error) => return Err(error),
        }
    }
    if namespace.is_some()
        && let Some((kind, _)) = kinds.iter().find(|(kind, _)| kind.kind == "ClusterSecretStore")
    {
        let api = Api::all_with(client.clone(), kind);
        for name in cluster_stores(&documents) {
            match optional(api.get(&name))
                .await
                .with_context(|| format!("reading clustersecretstore/{name}"))?
            {
                Some(store) => documents.push(document(store, kind)),
                None => output::note(format!("note: clustersecretstore/{name} does not exist")),
            }
        }
    }
    // Stores first, so that they are applied before their readers.
    documents.sort_by_key(|document| !document.kind().ends_with("Store"));
    Ok(documents)
}

/// Each kind in the most stable version that the cluster serves.
async fn served_kinds(client: &Client) -> Result<Vec<(ApiResource, Scope)>> {
    let served = call(client.list_api_groups()).await?.groups;
    let mut kinds = Vec::new();
    for group in served.iter().filter(|group| eso::GROUPS.contains(&group.name.as_str())) {
        let resources = call(discovery::group(client, &group.name)).await?.resources_by_stability();
        kinds.extend(resources.into_iter().map(|(kind, capabilities)| (kind, capabilities.scope)));
    }
    ensure!(!kinds.is_empty(), "this cluster lacks the CRDs of External Secrets Operator; check --context");
    kinds.retain(|(kind, _)| kind.kind != INTERNAL_KIND);
    kinds.sort_by(|(one, _), (other, _)| one.kind.cmp(&other.kind));
    Ok(kinds)
}

async fn list(api: &Api<DynamicObject>, kind: &ApiResource) -> Result<Vec<Document>> {
    let (mut documents, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let page = call(api.list(&params)).await?;
        documents.extend(page.items.into_iter().map(|object| document(object, kind)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(documents);
        }
    }
}

fn document(stored: DynamicObject, kind: &ApiResource) -> Document {
    let (metadata, spec) = (stored.metadata, &stored.data["spec"]);
    let object =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
    Document { place: None, object }
}

fn cluster_stores(documents: &[Document]) -> BTreeSet<String> {
    fn collect(value: &Value, found: &mut BTreeSet<String>) {
        if value["kind"] == "ClusterSecretStore" {
            found.extend(value["name"].as_str().and_then(|name| names::object(name).ok()));
        }
        match value {
            Value::Object(fields) => fields.values().for_each(|field| collect(field, found)),
            Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
            _ => {}
        }
    }
    let mut found = BTreeSet::new();
    documents.iter().for_each(|document| collect(&document.object["spec"], &mut found));
    found
}
