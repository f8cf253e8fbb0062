//! Policies, and the ways for a store to log in.

use anyhow::Result;
use serde_json::json;

use super::{Vault, text_at};
use crate::Cluster;

/// What a client logs in with at `auth/approle`.
pub struct AppRole {
    pub role_id: String,
    pub secret_id: String,
}

const TOKEN_REVIEWER: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: vault, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vault}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'system:auth-delegator'}
subjects: [{kind: ServiceAccount, name: vault, namespace: kube-system}]
";

impl Vault {
    /// Creates or replaces a policy.
    pub async fn policy(&self, name: &str, hcl: &str) -> Result<()> {
        self.post(&format!("sys/policies/acl/{name}"), json!({"policy": hcl})).await.map(drop)
    }

    /// Creates or replaces a policy that may read and list these paths, such as `secret/data/*`.
    pub async fn read_policy(&self, name: &str, paths: &[&str]) -> Result<()> {
        let rule = |path| format!("path {path:?} {{ capabilities = [\"read\", \"list\"] }}\n");
        self.policy(name, &paths.iter().map(rule).collect::<String>()).await
    }

    pub async fn create_token(&self, policies: &[&str]) -> Result<String> {
        text_at(&self.post("auth/token/create", json!({"policies": policies})).await?, "/auth/client_token")
    }

    pub async fn revoke_token(&self, token: &str) -> Result<()> {
        self.post("auth/token/revoke", json!({"token": token})).await.map(drop)
    }

    /// Creates a role at `auth/approle`.
    pub async fn approle(&self, role: &str, policies: &[&str]) -> Result<AppRole> {
        self.enable_auth("approle").await?;
        let path = format!("auth/approle/role/{role}");
        self.post(&path, json!({"token_policies": policies})).await?;
        Ok(AppRole {
            role_id: text_at(&self.get(&format!("{path}/role-id")).await?, "/data/role_id")?,
            secret_id: text_at(
                &self.post(&format!("{path}/secret-id"), json!({})).await?,
                "/data/secret_id",
            )?,
        })
    }

    /// Makes `auth/kubernetes` check tokens with this cluster.
    pub async fn trust_cluster(&self, cluster: &Cluster) -> Result<()> {
        self.enable_auth("kubernetes").await?;
        cluster.apply(TOKEN_REVIEWER).await?;
        let config = json!({
            "kubernetes_host": cluster.url(),
            "kubernetes_ca_cert": cluster.ca_pem(),
            "token_reviewer_jwt": cluster.token("kube-system", "vault", None).await?,
            "disable_local_ca_jwt": true,
        });
        self.post("auth/kubernetes/config", config).await.map(drop)
    }

    /// Creates a role at `auth/kubernetes` for one ServiceAccount of the trusted cluster.
    pub async fn kubernetes_role(
        &self,
        role: &str,
        namespace: &str,
        service_account: &str,
        audience: Option<&str>,
        policies: &[&str],
    ) -> Result<()> {
        let mut settings = json!({
            "bound_service_account_namespaces": [namespace],
            "bound_service_account_names": [service_account],
            "token_policies": policies,
        });
        if let Some(audience) = audience {
            settings["audience"] = audience.into();
        }
        self.post(&format!("auth/kubernetes/role/{role}"), settings).await.map(drop)
    }

    pub async fn enable_auth(&self, method: &str) -> Result<()> {
        if self.get("sys/auth").await?["data"][format!("{method}/")].is_null() {
            self.post(&format!("sys/auth/{method}"), json!({"type": method})).await?;
        }
        Ok(())
    }
}
