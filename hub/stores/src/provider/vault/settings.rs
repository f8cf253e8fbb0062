//! Resolves the spec of a `vault` store.

use std::{collections::BTreeMap, sync::Arc};

use keyfleet_api::{
    external_secret::StoreKind,
    store::{
        reference::SecretKeyRef,
        vault::{AppRoleAuth, ClientTls, KvVersion, VaultKubernetesAuth, VaultLogin, VaultProvider},
    },
};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{
    Vault,
    api::Api,
    mount::Mount,
    session::{Jwt, Login, Session},
};
use crate::{
    Error, Tokens,
    credentials::{Credential, Scope, given, identity},
    http::{Endpoint, segments, sensitive_header},
    provider::{Provider, Settings},
};

const FIELD: &str = "spec.provider.vault";
const NAMESPACE_HEADER: &str = "x-vault-namespace";
/// They frame the request, so with them a store could slip a second one into it.
const RESERVED_HEADERS: [&str; 4] = ["connection", "content-length", "transfer-encoding", "upgrade"];
const MAX_HEADERS: usize = 64;

#[derive(Hash)]
pub(crate) struct VaultSettings<'a> {
    endpoint: Endpoint,
    /// By lower-case name.
    headers: BTreeMap<String, &'a str>,
    namespace: &'a str,
    login_namespace: &'a str,
    mount: Mount,
    login: Login,
    reads_own_writes: bool,
}

impl<'a> VaultSettings<'a> {
    pub async fn resolve(spec: &'a VaultProvider, scope: &Scope<'_>) -> Result<Self, Error> {
        let mut endpoint = Endpoint::new(&spec.server, scope.guard.clone()).map_err(at("server"))?;
        endpoint.roots = scope.roots(FIELD, &spec.ca_bundle, &spec.ca_provider).await?;
        endpoint.identity = client_certificate(&spec.tls, scope).await?;
        endpoint.follows_redirects = true;
        let mut headers: BTreeMap<_, _> =
            spec.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.expose())).collect();
        if spec.forward_inconsistent {
            headers.insert("x-vault-inconsistent".to_owned(), "forward-active-node");
        }
        let namespace = given(&spec.namespace).or(headers.remove(NAMESPACE_HEADER)).unwrap_or_default();
        let login = match spec.auth.login()? {
            VaultLogin::Token(reference) => {
                let token = scope.credential(&format!("{FIELD}.auth.tokenSecretRef"), reference).await?;
                Login::Token(sensitive_header(token.expose()).map_err(at("auth.tokenSecretRef"))?)
            }
            VaultLogin::AppRole(auth) => app_role(auth, scope).await?,
            VaultLogin::Kubernetes(auth) => kubernetes(auth, scope).await?,
        };
        Ok(Self {
            endpoint,
            headers,
            namespace: namespace.trim_matches('/'),
            login_namespace: spec.auth.namespace.as_deref().unwrap_or(namespace).trim_matches('/'),
            mount: Mount {
                path: path(&spec.path).map_err(at("path"))?,
                is_versioned: spec.version == KvVersion::V2,
            },
            login,
            reads_own_writes: spec.read_your_writes || spec.forward_inconsistent,
        })
    }

    fn headers(&self, namespace: &str, namespace_field: &str) -> Result<HeaderMap, Error> {
        if self.headers.len() > MAX_HEADERS {
            return Err(at("headers")(Error::invalid(format!("has more than {MAX_HEADERS} entries"))));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let field = format!("headers[{name:?}]");
            let name =
                HeaderName::try_from(name).ok().filter(|name| !RESERVED_HEADERS.contains(&name.as_str()));
            let name =
                name.ok_or_else(|| at(&field)(Error::invalid("is not a header that a store can set")))?;
            headers.insert(name, sensitive_header(value).map_err(at(&field))?);
        }
        // Vault Proxy can be set to insist on it.
        headers.insert("x-vault-request", HeaderValue::from_static("true"));
        if !namespace.is_empty() {
            headers.insert(NAMESPACE_HEADER, sensitive_header(namespace).map_err(at(namespace_field))?);
        }
        Ok(headers)
    }
}

impl Settings for VaultSettings<'_> {
    fn address(&self) -> String {
        format!(
            "vault {} namespace={:?} mount={:?} kv={}",
            self.endpoint.address(),
            self.namespace,
            self.mount.path.as_deref().unwrap_or_default(),
            if self.mount.is_versioned { "v2" } else { "v1" },
        )
    }

    fn provider(self, tokens: &Arc<dyn Tokens>) -> Result<Box<dyn Provider>, Error> {
        let headers = self.headers(self.namespace, "namespace")?;
        let login_headers = self.headers(self.login_namespace, "auth.namespace")?;
        let client = self.endpoint.client().map_err(|error| error.within(FIELD))?;
        let index = self.reads_own_writes.then(Arc::default);
        let login_api = Api { client: client.clone(), headers: login_headers, index: index.clone() };
        let session = Session::new(login_api, self.login, Arc::clone(tokens));
        Ok(Box::new(Vault { api: Api { client, headers, index }, mount: self.mount, session }))
    }
}

async fn client_certificate(tls: &ClientTls, scope: &Scope<'_>) -> Result<Option<Credential>, Error> {
    let (Some(chain), Some(key)) = (&tls.cert_secret_ref, &tls.key_secret_ref) else { return Ok(None) };
    let chain = scope.credential(&format!("{FIELD}.tls.certSecretRef"), &or_key(chain, "tls.crt")).await?;
    let key = scope.credential(&format!("{FIELD}.tls.keySecretRef"), &or_key(key, "tls.key")).await?;
    identity(chain.expose().as_bytes(), key.expose().as_bytes()).map(Some)
}

fn or_key(reference: &SecretKeyRef, default: &str) -> SecretKeyRef {
    let key = if reference.key.is_empty() { default } else { &reference.key };
    SecretKeyRef { key: key.to_owned(), ..reference.clone() }
}

async fn app_role(auth: &AppRoleAuth, scope: &Scope<'_>) -> Result<Login, Error> {
    let role_id = match role_reference(auth) {
        Some(reference) => scope.credential(&format!("{FIELD}.auth.appRole.roleRef"), reference).await?,
        None => Credential::new(auth.role_id.as_ref().map_or("", |id| id.expose()).as_bytes())
            .map_err(at("auth.appRole.roleId"))?,
    };
    Ok(Login::AppRole {
        mount: path(&auth.path).map_err(at("auth.appRole.path"))?.unwrap_or_else(|| "approle".to_owned()),
        role_id,
        secret_id: scope.credential(&format!("{FIELD}.auth.appRole.secretRef"), &auth.secret_ref).await?,
    })
}

fn role_reference(auth: &AppRoleAuth) -> Option<&SecretKeyRef> {
    auth.role_ref.as_ref().filter(|_| auth.role_id.as_ref().is_none_or(|id| id.expose().is_empty()))
}

async fn kubernetes(auth: &VaultKubernetesAuth, scope: &Scope<'_>) -> Result<Login, Error> {
    let field = format!("{FIELD}.auth.kubernetes");
    let jwt = match (&auth.service_account_ref, &auth.secret_ref) {
        (Some(account), _) => {
            Jwt::Minted(scope.service_account(&format!("{field}.serviceAccountRef"), account)?)
        }
        (None, Some(reference)) => {
            Jwt::Stored(scope.credential(&format!("{field}.secretRef"), &or_key(reference, "token")).await?)
        }
        (None, None) if scope.kind == StoreKind::ClusterSecretStore => Jwt::Hub,
        (None, None) => {
            let cause =
                "needs serviceAccountRef or secretRef, as only a ClusterSecretStore may log in as the hub";
            return Err(Error::invalid(cause).within(field));
        }
    };
    let mount = path(&auth.mount_path).map_err(at("auth.kubernetes.mountPath"))?;
    Ok(Login::Kubernetes {
        mount: mount.unwrap_or_else(|| "kubernetes".to_owned()),
        role: auth.role.clone(),
        jwt,
    })
}

/// The `namespace` of each reference to a credential.
pub(crate) fn credential_namespaces(spec: &VaultProvider) -> Vec<&Option<String>> {
    let tls = spec.tls.cert_secret_ref.iter().chain(&spec.tls.key_secret_ref);
    tls.map(|key| &key.namespace).chain(login_namespaces(spec)).collect()
}

fn login_namespaces(spec: &VaultProvider) -> Vec<&Option<String>> {
    match spec.auth.login() {
        Ok(VaultLogin::Token(token)) => vec![&token.namespace],
        Ok(VaultLogin::AppRole(auth)) => {
            role_reference(auth).into_iter().chain([&auth.secret_ref]).map(|key| &key.namespace).collect()
        }
        Ok(VaultLogin::Kubernetes(auth)) => {
            let account = auth.service_account_ref.as_ref().map(|account| &account.namespace);
            account.or(auth.secret_ref.as_ref().map(|key| &key.namespace)).into_iter().collect()
        }
        Err(_) => Vec::new(),
    }
}

fn path(field: &Option<String>) -> Result<Option<String>, Error> {
    Ok(Some(segments(given(field).unwrap_or_default())?.join("/")).filter(|path| !path.is_empty()))
}

fn at(field: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.within(format_args!("{FIELD}.{field}"))
}
