//! Resolves the spec of a `vault` store.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use keyfleet_api::store::{
    reference::SecretKeyRef,
    vault::{
        AppRoleAuth, JwtAuth, KvVersion, MintedJwt, PasswordAuth, VaultKubernetesAuth, VaultLogin,
        VaultProvider,
    },
};
use reqwest::header::{HeaderMap, HeaderValue};

use super::{
    Vault,
    api::Api,
    mount::Mount,
    session::{Jwt, Login, Session},
};
use crate::{
    Error, Tokens,
    credentials::{Credential, JWT_LIFETIME, Scope, given, identity},
    http::{Endpoint, Redirects, header_name, segments, sensitive_header},
    provider::{Provider, Settings},
};

const FIELD: &str = "spec.provider.vault";
const NAMESPACE_HEADER: &str = "x-vault-namespace";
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
        if let (Some(chain), Some(key)) = (&spec.tls.cert_secret_ref, &spec.tls.key_secret_ref) {
            let (chain, key) = (("tls.certSecretRef", chain), ("tls.keySecretRef", key));
            endpoint.identity = Some(client_certificate(chain, key, scope).await?);
        }
        endpoint.redirects = Redirects::ToLeader;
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
            VaultLogin::Ldap(auth) => password(auth, "ldap", scope).await?,
            VaultLogin::UserPass(auth) => password(auth, "userPass", scope).await?,
            VaultLogin::Jwt(auth) => jwt(auth, scope).await?,
            VaultLogin::Cert(auth) => {
                let chain = ("auth.cert.clientCert", &auth.client_cert);
                let key = ("auth.cert.secretRef", &auth.secret_ref);
                endpoint.identity = Some(client_certificate(chain, key, scope).await?);
                Login::Cert {
                    mount: mount(&auth.path, "cert", "auth.cert.path")?,
                    role: auth.vault_role.clone(),
                }
            }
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
            let name = header_name(name).map_err(at(&field))?;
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
        Ok(Box::new(Vault {
            api: Api { client, headers, index },
            mount: self.mount,
            session,
            instances: Default::default(),
        }))
    }
}

/// Each reference comes with its field.
async fn client_certificate(
    chain: (&str, &SecretKeyRef),
    key: (&str, &SecretKeyRef),
    scope: &Scope<'_>,
) -> Result<Credential, Error> {
    let chain = scope.credential(&format!("{FIELD}.{}", chain.0), &or_key(chain.1, "tls.crt")).await?;
    let key = scope.credential(&format!("{FIELD}.{}", key.0), &or_key(key.1, "tls.key")).await?;
    identity(chain.expose().as_bytes(), key.expose().as_bytes())
}

fn or_key(reference: &SecretKeyRef, default: &str) -> SecretKeyRef {
    let key = if reference.key.is_empty() { default } else { &reference.key };
    SecretKeyRef { key: key.to_owned(), ..reference.clone() }
}

async fn app_role(auth: &AppRoleAuth, scope: &Scope<'_>) -> Result<Login, Error> {
    let role_id = match auth.role_reference() {
        Some(reference) => scope.credential(&format!("{FIELD}.auth.appRole.roleRef"), reference).await?,
        None => Credential::new(auth.role_id.as_ref().map_or("", |id| id.expose()).as_bytes())
            .map_err(at("auth.appRole.roleId"))?,
    };
    Ok(Login::AppRole {
        mount: mount(&auth.path, "approle", "auth.appRole.path")?,
        role_id,
        secret_id: scope.credential(&format!("{FIELD}.auth.appRole.secretRef"), &auth.secret_ref).await?,
    })
}

async fn kubernetes(auth: &VaultKubernetesAuth, scope: &Scope<'_>) -> Result<Login, Error> {
    let field = format!("{FIELD}.auth.kubernetes");
    let jwt = match (&auth.service_account_ref, &auth.secret_ref) {
        (Some(account), _) => {
            Jwt::Minted(scope.service_account(&format!("{field}.serviceAccountRef"), account)?, JWT_LIFETIME)
        }
        (None, Some(reference)) => {
            Jwt::Stored(scope.credential(&format!("{field}.secretRef"), &or_key(reference, "token")).await?)
        }
        (None, None) => Jwt::Hub,
    };
    let mount = mount(&auth.mount_path, "kubernetes", "auth.kubernetes.mountPath")?;
    Ok(Login::Jwt { mount, role: auth.role.clone(), jwt })
}

async fn jwt(auth: &JwtAuth, scope: &Scope<'_>) -> Result<Login, Error> {
    let field = format!("{FIELD}.auth.jwt");
    let jwt = match (&auth.secret_ref, &auth.kubernetes_service_account_token) {
        (Some(reference), _) => {
            Jwt::Stored(scope.credential(&format!("{field}.secretRef"), reference).await?)
        }
        (None, Some(MintedJwt { service_account_ref, audiences, expiration_seconds })) => {
            let field = format!("{field}.kubernetesServiceAccountToken.serviceAccountRef");
            let mut account = scope.service_account(&field, service_account_ref)?;
            account.audiences.extend(audiences.clone().unwrap_or_else(|| vec!["vault".to_owned()]));
            let seconds = expiration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or_default();
            Jwt::Minted(account, Duration::from_secs(seconds).max(JWT_LIFETIME))
        }
        (None, None) => {
            return Err(Error::invalid("needs secretRef or kubernetesServiceAccountToken").within(field));
        }
    };
    Ok(Login::Jwt { mount: mount(&auth.path, "jwt", "auth.jwt.path")?, role: auth.role.clone(), jwt })
}

async fn password(auth: &PasswordAuth, method: &str, scope: &Scope<'_>) -> Result<Login, Error> {
    // It becomes part of the URL.
    if segments(&auth.username).ok().is_none_or(|parts| parts != [&auth.username]) {
        return Err(at(&format!("auth.{method}.username"))(Error::invalid("must be a name without `/`")));
    }
    Ok(Login::Password {
        mount: mount(&auth.path, &method.to_lowercase(), &format!("auth.{method}.path"))?,
        username: auth.username.clone(),
        password: scope.credential(&format!("{FIELD}.auth.{method}.secretRef"), &auth.secret_ref).await?,
    })
}

fn mount(given: &Option<String>, usual: &str, field: &str) -> Result<String, Error> {
    Ok(path(given).map_err(at(field))?.unwrap_or_else(|| usual.to_owned()))
}

fn path(field: &Option<String>) -> Result<Option<String>, Error> {
    Ok(Some(segments(given(field).unwrap_or_default())?.join("/")).filter(|path| !path.is_empty()))
}

fn at(field: &str) -> impl FnOnce(Error) -> Error {
    move |error| error.within(format_args!("{FIELD}.{field}"))
}
