//! The `vault` provider: a KV secrets engine of HashiCorp Vault.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    SecretText,
    reference::{CaProvider, SecretKeyRef, ServiceAccountRef},
};
use crate::{Invalid, Validate};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VaultProvider {
    /// Such as `https://vault.example:8200`.
    pub server: String,
    /// The mount of the KV engine. Without it, each key starts with its mount.
    pub path: Option<String>,
    /// The version of the KV engine. Default: v2.
    #[serde(default)]
    pub version: KvVersion,
    /// The Vault namespace.
    pub namespace: Option<String>,
    /// PEM, or base64 of PEM. Wins over `caProvider`.
    pub ca_bundle: Option<String>,
    pub ca_provider: Option<CaProvider>,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, SecretText>,
    #[serde(default)]
    pub auth: VaultAuth,
    #[serde(default)]
    pub tls: ClientTls,
    /// Has each Vault Enterprise node answer only once it has caught up with the store's login.
    #[serde(default)]
    pub read_your_writes: bool,
    /// Like `readYourWrites`, but a node that is behind forwards the request to the active one.
    #[serde(default)]
    pub forward_inconsistent: bool,
    /// Concerns writes only.
    pub check_and_set: Option<CheckAndSet>,
}

/// A client certificate, for a server that asks for one. It is not a login.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ClientTls {
    /// The key defaults to `tls.crt`.
    pub cert_secret_ref: Option<SecretKeyRef>,
    /// The key defaults to `tls.key`.
    pub key_secret_ref: Option<SecretKeyRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CheckAndSet {
    pub required: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum KvVersion {
    V1,
    #[default]
    V2,
}

/// The first of `tokenSecretRef`, `appRole` and `kubernetes` that is set is used.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct VaultAuth {
    pub token_secret_ref: Option<SecretKeyRef>,
    pub app_role: Option<AppRoleAuth>,
    pub kubernetes: Option<VaultKubernetesAuth>,
    /// The Vault namespace to log in to. Default: that of the store.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AppRoleAuth {
    /// Default: `approle`.
    pub path: Option<String>,
    /// Wins over `roleRef`.
    pub role_id: Option<SecretText>,
    pub role_ref: Option<SecretKeyRef>,
    pub secret_ref: SecretKeyRef,
}

/// With neither reference, a ClusterSecretStore logs in as the hub.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct VaultKubernetesAuth {
    /// Default: `kubernetes`.
    pub mount_path: Option<String>,
    pub role: String,
    /// Wins over `secretRef`.
    pub service_account_ref: Option<ServiceAccountRef>,
    /// A ServiceAccount token. The key defaults to `token`.
    pub secret_ref: Option<SecretKeyRef>,
}

/// The login that a [`VaultAuth`] names.
#[derive(Clone, Copy, Debug)]
pub enum VaultLogin<'a> {
    Token(&'a SecretKeyRef),
    AppRole(&'a AppRoleAuth),
    Kubernetes(&'a VaultKubernetesAuth),
}

impl VaultAuth {
    pub fn login(&self) -> Result<VaultLogin<'_>, Invalid> {
        (self.token_secret_ref.as_ref().map(VaultLogin::Token))
            .or(self.app_role.as_ref().map(VaultLogin::AppRole))
            .or(self.kubernetes.as_ref().map(VaultLogin::Kubernetes))
            .ok_or_else(|| {
                Invalid::new("spec.provider.vault.auth", "needs tokenSecretRef, appRole or kubernetes")
            })
    }
}

impl Validate for VaultProvider {
    fn validate(&self) -> Result<(), Invalid> {
        if self.tls.cert_secret_ref.is_some() != self.tls.key_secret_ref.is_some() {
            return Err(Invalid::new("spec.provider.vault.tls", "needs both certSecretRef and keySecretRef"));
        }
        match self.auth.login()? {
            VaultLogin::AppRole(AppRoleAuth { role_id: None, role_ref: None, .. }) => {
                Err(Invalid::new("spec.provider.vault.auth.appRole", "needs roleId or roleRef"))
            }
            _ => Ok(()),
        }
    }
}
