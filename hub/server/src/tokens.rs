//! The Kubernetes identities that stores log in with.

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::{authentication::v1::TokenRequest, core::v1::ServiceAccount};
use keyfleet_api::{external_secret::is_valid_name, value::SecretValue};
use keyfleet_runtime::{Cause, in_time};
use keyfleet_stores::{ApiServer, Error, ErrorKind, Tokens};
use kube::{Api, Client, Config};
use serde_json::json;

const OWN_TOKEN_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub struct ClusterTokens {
    client: Client,
    api_server: ApiServer,
    own_token_file: String,
}

impl ClusterTokens {
    pub fn new(client: Client, config: Config) -> Self {
        Self {
            client,
            api_server: ApiServer {
                url: config.cluster_url.to_string(),
                root_certificates: config.root_cert.unwrap_or_default(),
            },
            own_token_file: config.auth_info.token_file.unwrap_or_else(|| OWN_TOKEN_FILE.to_owned()),
        }
    }
}

#[async_trait]
impl Tokens for ClusterTokens {
    async fn service_account_token(
        &self,
        namespace: &str,
        name: &str,
        audiences: &[String],
        lifetime: Duration,
    ) -> Result<SecretValue, Error> {
        let failure = |kind, why: &str| {
            Error::new(kind, format!("no token for ServiceAccount {namespace}/{name}: {why}"))
        };
        if !is_valid_name(namespace) || !is_valid_name(name) {
            return Err(failure(ErrorKind::Invalid, "that is not a name"));
        }
        let request = json!({"spec": {"audiences": audiences, "expirationSeconds": lifetime.as_secs()}});
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), namespace);
        let reply: TokenRequest =
            in_time(accounts.create_subresource("token", name, &Default::default(), &request))
                .await
                .map_err(|refusal| match refusal.cause {
                    Cause::Unavailable => failure(ErrorKind::Unavailable, &refusal.message),
                    _ => failure(ErrorKind::Denied, &refusal.message),
                })?;
        let token = json!(reply.status)["token"].as_str().map(str::to_owned);
        token.map(Into::into).ok_or_else(|| failure(ErrorKind::Unavailable, "the reply is empty"))
    }

    async fn own_token(&self) -> Result<SecretValue, Error> {
        let token = tokio::fs::read_to_string(&self.own_token_file).await;
        let failure =
            |error| Error::new(ErrorKind::Denied, format!("the hub has no ServiceAccount token: {error}"));
        Ok(token.map_err(failure)?.trim().to_owned().into())
    }

    fn is_hub(&self) -> bool {
        true
    }

    fn own_api_server(&self) -> Option<ApiServer> {
        Some(self.api_server.clone())
    }
}
