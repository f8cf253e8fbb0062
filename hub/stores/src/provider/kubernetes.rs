//! The `kubernetes` provider: the Secrets of one namespace of a cluster.

mod kubeconfig;
mod secret;
mod settings;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use keyfleet_api::external_secret::{RemoteRef, is_valid_name};
use reqwest::{
    Method, StatusCode,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::Instant};

use self::secret::KubernetesSecret;
pub(crate) use self::settings::{KubernetesSettings, credential_namespaces};
use super::{Key, Provider, Secret, no_such_secret};
use crate::{
    Error, ErrorKind, Tokens,
    credentials::{Credential, ServiceAccount},
    error::Failure,
    http::{Client, Reply, sensitive_header},
};

const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Hash)]
enum Login {
    /// The TLS handshake does it all.
    Certificate,
    Token(HeaderValue),
    ServiceAccount(ServiceAccount),
}

struct Kubernetes {
    client: Client,
    namespace: String,
    login: Login,
    tokens: Arc<dyn Tokens>,
    /// A ServiceAccount's token, and when it was minted.
    minted: Mutex<Option<(HeaderValue, Instant)>>,
}

#[async_trait]
impl Provider for Kubernetes {
    fn locate(&self, reference: &RemoteRef) -> Result<Key, Error> {
        if !is_valid_name(&reference.key) {
            return Err(Error::invalid("is not the name of a Secret"));
        }
        Ok(Key { name: reference.key.clone(), version: String::new() })
    }

    async fn fetch(&self, key: &Key) -> Result<Arc<dyn Secret>, Failure> {
        let reply =
            self.send(&format!("api/v1/namespaces/{}/secrets/{}", self.namespace, key.name), None).await?;
        if is_not_found(&reply, "secrets", &key.name) {
            self.confirm_namespace().await?;
            return Err(no_such_secret());
        }
        let secret = Some(&reply).filter(|reply| reply.status.is_success()).and_then(KubernetesSecret::of);
        Ok(Arc::new(secret.ok_or_else(|| failure(&reply))?))
    }

    async fn check(&self) -> Result<(), Failure> {
        // Only the rules show a right that is limited to Secrets of certain names.
        let rules = self.review("SelfSubjectRulesReview", json!({"namespace": self.namespace})).await?;
        if rules["resourceRules"].as_array().is_some_and(|rules| rules.iter().any(lets_get_secrets)) {
            return Ok(());
        }
        // Not every authorizer can list rules.
        let access = json!({"namespace": self.namespace, "verb": "get", "resource": "secrets"});
        if self.review("SelfSubjectAccessReview", json!({"resourceAttributes": access})).await?["allowed"]
            == true
        {
            return Ok(());
        }
        let message = format!("the credential may not get Secrets in namespace {}", self.namespace);
        Err(Failure::request(ErrorKind::Denied, message))
    }
}

impl Kubernetes {
    /// The API server says that a Secret is not found also when its whole namespace is missing.
    async fn confirm_namespace(&self) -> Result<(), Failure> {
        let namespace = &self.namespace;
        let reply = self.send(&format!("api/v1/namespaces/{namespace}"), None).await?;
        let object = reply.json::<Value>().unwrap_or_default();
        let cause = match reply.status {
            StatusCode::OK if object["status"]["phase"] == "Active" => return Ok(()),
            StatusCode::OK if object["kind"] == "Namespace" => "is being deleted",
            // Usual for a credential whose rights come from a RoleBinding, which goes with its namespace.
            StatusCode::FORBIDDEN if object["kind"] == "Status" => return Ok(()),
            _ if is_not_found(&reply, "namespaces", namespace) => "does not exist",
            _ => return Err(failure(&reply)),
        };
        Err(Failure::request(ErrorKind::Invalid, format!("the remote namespace {namespace} {cause}")))
    }

    /// Asks about the credential's own rights, and returns the answer's `status`.
    async fn review(&self, kind: &str, spec: Value) -> Result<Value, Failure> {
        let path = format!("apis/authorization.k8s.io/v1/{}s", kind.to_ascii_lowercase());
        let body = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        let reply = self.send(&path, Some(&body)).await?;
        let review = reply.json::<Value>().filter(|review| review["kind"] == kind);
        Ok(review.ok_or_else(|| failure(&reply))?["status"].take())
    }

    /// Mints a new token, once, if the API server refuses the last.
    async fn send(&self, path: &str, body: Option<&Value>) -> Result<Reply, Failure> {
        let token = self.token(None).await?;
        let reply = self.send_with(token.as_ref(), path, body).await?;
        if reply.status != StatusCode::UNAUTHORIZED || !matches!(self.login, Login::ServiceAccount(_)) {
            return Ok(reply);
        }
        self.send_with(self.token(token.as_ref()).await?.as_ref(), path, body).await
    }

    async fn send_with(
        &self,
        token: Option<&HeaderValue>,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Failure> {
        let mut request = match body {
            Some(body) => self.client.request(Method::POST, path, &[]).json(body),
            None => self.client.request(Method::GET, path, &[]),
        };
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, token);
        }
        self.client.send(request.header(ACCEPT, "application/json")).await
    }

    async fn token(&self, refused: Option<&HeaderValue>) -> Result<Option<HeaderValue>, Failure> {
        let account = match &self.login {
            Login::Certificate => return Ok(None),
            Login::Token(token) => return Ok(Some(token.clone())),
            Login::ServiceAccount(account) => account,
        };
        let mut minted = self.minted.lock().await;
        minted.take_if(|(token, at)| Some(&*token) == refused || at.elapsed() > TOKEN_LIFETIME / 2);
        if minted.is_none() {
            let token = account.token(&*self.tokens, TOKEN_LIFETIME).await.and_then(|token| bearer(&token));
            *minted = Some((token.map_err(Failure::store)?, Instant::now()));
        }
        Ok(minted.as_ref().map(|(token, _)| token.clone()))
    }
}

fn bearer(token: &Credential) -> Result<HeaderValue, Error> {
    sensitive_header(&format!("Bearer {}", token.expose()))
}

fn lets_get_secrets(rule: &Value) -> bool {
    [("apiGroups", ""), ("resources", "secrets"), ("verbs", "get")].into_iter().all(|(field, wanted)| {
        rule[field].as_array().is_some_and(|items| items.iter().any(|item| item == wanted || item == "*"))
    })
}

fn status(reply: &Reply) -> Option<Value> {
    reply.json::<Value>().filter(|status| status["kind"] == "Status")
}

fn is_not_found(reply: &Reply, resource: &str, name: &str) -> bool {
    reply.status == StatusCode::NOT_FOUND
        && status(reply).is_some_and(|status| {
            status["reason"] == "NotFound"
                && status["details"]["kind"] == resource
                && status["details"]["name"] == name
        })
}

/// For a reply that is not the one hoped for.
fn failure(reply: &Reply) -> Failure {
    let code = reply.status.as_u16();
    if status(reply).is_none() {
        let message = format!("got HTTP {code} with a reply that is not an API server's");
        return reply.failure(message).of_whole_store();
    }
    let reason = match code {
        401 => ": the credential is wrong or has expired",
        403 => ": permission denied",
        _ => "",
    };
    reply.failure(format!("the API server answered HTTP {code}{reason}"))
}
