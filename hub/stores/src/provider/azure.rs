//! The `azurekv` provider: Azure Key Vault.

mod assertion;
mod item;
mod login;
mod reading;
mod transport;

use std::sync::Arc;

use keyfleet_api::store::azure::AzureProvider;

use self::{
    login::{Bearer, Login},
    reading::KeyVault,
};
use super::{Provider, Settings};
use crate::{Error, Tokens, credentials::Scope, http::Endpoint};

const FIELD: &str = "spec.provider.azurekv";

#[derive(Hash)]
pub(crate) struct AzureSettings {
    vault: Endpoint,
    login: Login,
}

impl AzureSettings {
    pub async fn resolve(spec: &AzureProvider, scope: &Scope<'_>) -> Result<Self, Error> {
        let roots = scope.roots(FIELD, &spec.ca_bundle, &spec.ca_provider).await?;
        let vault = named_server("vaultUrl", &spec.vault_url, &roots, scope)?;
        Ok(Self { vault, login: Login::resolve(spec, &roots, scope).await? })
    }
}

/// One that the store names, and so one that the guard judges.
fn named_server(field: &str, url: &str, roots: &[Vec<u8>], scope: &Scope<'_>) -> Result<Endpoint, Error> {
    let endpoint = Endpoint::new(url, scope.guard.clone());
    let mut endpoint = endpoint.map_err(|error| error.within(format_args!("{FIELD}.{field}")))?;
    if !endpoint.address().starts_with("https://") {
        return Err(Error::invalid(format!("{FIELD}.{field}: the URL must start with https://")));
    }
    endpoint.roots = roots.to_vec();
    Ok(endpoint)
}

impl Settings for AzureSettings {
    fn address(&self) -> String {
        format!("azurekv {}", self.vault.address())
    }

    fn provider(self, tokens: &Arc<dyn Tokens>) -> Result<Box<dyn Provider>, Error> {
        Ok(Box::new(KeyVault::new(self.vault, Bearer::new(self.login, Arc::clone(tokens))?)?))
    }
}
