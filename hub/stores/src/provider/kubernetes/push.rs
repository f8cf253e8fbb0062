//! Writing and deleting a Secret.

use std::collections::BTreeSet;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use keyfleet_api::{
    GROUP,
    external_secret::StoreKind,
    placement::Labels,
    push_secret::{Push, SecretDraft, TargetMergePolicy},
    value::SecretData,
};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{JSON, Kubernetes, KubernetesSecret, failure, is_not_found, status};
use crate::{
    Error, ErrorKind, Saved,
    error::Failure,
    http::Reply,
    provider::{Entry, Marker, Writer},
};

struct SecretEntry<'a> {
    cluster: &'a Kubernetes,
    namespace: &'a str,
    name: &'a str,
    /// It goes back with its UID and version, and with the fields that we don't know.
    object: Value,
    data: Option<SecretData>,
}

#[async_trait]
impl Writer for Kubernetes {
    fn place(&self, push: &Push, kind: StoreKind) -> Result<String, Error> {
        let namespace = match SecretDraft::of([push])?.metadata.remote_namespace {
            namespace if namespace.is_empty() => self.namespace.clone(),
            namespace if kind == StoreKind::ClusterSecretStore => namespace,
            _ => {
                let field = format!("{}.metadata.spec.remoteNamespace", push.field);
                return Err(Error::invalid("needs a ClusterSecretStore").within(field));
            }
        };
        Ok(format!("{namespace}/{}", push.remote.remote_key))
    }

    fn key_name<'a>(&self, place: &'a str) -> &'a str {
        place.split_once('/').unwrap_or_default().1
    }

    async fn inspect<'a>(&'a self, place: &'a str) -> Result<Box<dyn Entry + 'a>, Failure> {
        let (namespace, name) = place.split_once('/').unwrap_or_default();
        let reply = self.get(&format!("api/v1/namespaces/{namespace}/secrets/{name}")).await?;
        let (object, data) = match (KubernetesSecret::of(&reply), reply.json()) {
            (Some(secret), Some(object)) if reply.status.is_success() => (object, Some(secret.data)),
            _ if is_not_found(&reply, "secrets", name) => {
                (json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}), None)
            }
            _ => return Err(failure(&reply)),
        };
        if !object["metadata"].is_object() {
            return Err(failure(&reply));
        }
        Ok(Box::new(SecretEntry { cluster: self, namespace, name, object, data }))
    }
}

#[async_trait]
impl Entry for SecretEntry<'_> {
    fn members(&self) -> Option<&SecretData> {
        self.data.as_ref()
    }

    fn marker(&self) -> Marker {
        Marker::None
    }

    fn write(&mut self, pushes: &[&Push], members: &mut SecretData) -> Result<bool, Error> {
        let SecretDraft { data, replaces_data, secret_type, metadata } =
            SecretDraft::of(pushes.iter().copied())?;
        // Replacing the Secret would lose the keys of others, and leave a gap.
        if let Some(current) = self.object["type"].as_str().filter(|current| *current != secret_type) {
            return Err(Error::invalid(format!(
                "its type is {current} and can't become {secret_type}; delete it, or set spec.template.type"
            )));
        }
        self.object["type"] = secret_type.into();
        if replaces_data {
            members.clear();
        }
        members.extend(data);
        let mut is_changed = false;
        for (field, given) in [("labels", metadata.labels), ("annotations", metadata.annotations)] {
            if let Some(key) = given.keys().find(|key| is_our_mark(key)) {
                return Err(Error::invalid(format!("{field}: {key} is reserved for keyfleet")));
            }
            let current = Labels::deserialize(&self.object["metadata"][field]).unwrap_or_default();
            let mut merged = current.clone();
            match metadata.target_merge_policy {
                TargetMergePolicy::Ignore => continue,
                TargetMergePolicy::Replace => merged.retain(|key, _| is_our_mark(key)),
                TargetMergePolicy::Merge => {}
            }
            merged.extend(given);
            is_changed |= merged != current;
            self.object["metadata"][field] = json!(merged);
        }
        Ok(is_changed)
    }

    async fn save(&self, members: Option<&SecretData>) -> Result<Saved, Failure> {
        let Self { cluster, namespace, name, .. } = *self;
        let secrets = format!("api/v1/namespaces/{namespace}/secrets");
        let (method, path) = match (members, &self.data) {
            (None, _) => (Method::DELETE, format!("{secrets}/{name}")),
            (Some(_), Some(_)) => (Method::PUT, format!("{secrets}/{name}")),
            (Some(_), None) => (Method::POST, secrets),
        };
        let body = match members {
            Some(members) if self.object["immutable"] == true && Some(members) != self.data.as_ref() => {
                return Err(Failure::request(
                    ErrorKind::Invalid,
                    "it is immutable; delete it to have it replaced",
                ));
            }
            Some(members) => {
                let mut object = self.object.clone();
                object["data"] = members
                    .iter()
                    .map(|(key, value)| (key, BASE64_STANDARD.encode(value.expose())))
                    .collect();
                object
            }
            None => {
                let metadata = &self.object["metadata"];
                json!({"preconditions": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}})
            }
        };
        let reply =
            cluster.send(JSON, || cluster.client.request(method.clone(), &path, &[]).json(&body)).await?;
        let is_answer =
            || reply.json::<Value>().is_some_and(|it| it["kind"] == "Secret" || it["kind"] == "Status");
        match reply.status {
            code if code.is_success() && is_answer() => Ok(Saved::Done),
            StatusCode::CONFLICT => Ok(Saved::LostRace),
            _ if is_not_found(&reply, "secrets", name) => Ok(Saved::LostRace),
            _ if is_not_found(&reply, "namespaces", namespace) => Err(Failure::request(
                ErrorKind::Invalid,
                format!("the remote namespace {namespace} does not exist"),
            )),
            _ => Err(refusal(&reply)),
        }
    }

    async fn identity(&self) -> Result<Option<String>, Failure> {
        Ok(self.uid().map(str::to_owned))
    }

    fn uid(&self) -> Option<&str> {
        self.object["metadata"]["uid"].as_str()
    }
}

fn is_our_mark(key: &str) -> bool {
    key.split_once('/').is_some_and(|(domain, _)| domain == GROUP)
}

/// Names the fields that the API server objects to. Its own text may quote a value, and so may a key.
fn refusal(reply: &Reply) -> Failure {
    let status = status(reply).unwrap_or_default();
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let fields: BTreeSet<_> = causes.filter_map(|cause| cause["field"].as_str()?.split('[').next()).collect();
    if reply.status != StatusCode::UNPROCESSABLE_ENTITY || fields.is_empty() {
        return failure(reply);
    }
    let message = format!("the API server finds these fields invalid: {}", Vec::from_iter(fields).join(", "));
    Failure::request(ErrorKind::Invalid, message)
}
