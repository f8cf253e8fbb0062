//! Opens stores with no hub and no cluster.

use keyfleet_e2e::StandIn;

use super::*;

/// What a store finds around it. Every Secret and ConfigMap holds `values`.
#[derive(Clone, Default)]
pub struct Rig {
    variables: Vec<(&'static str, String)>,
    values: SecretData,
    /// Of every Secret and ServiceAccount.
    marks: Labels,
}

pub fn given(key: &str) -> Value {
    json!({"name": "given", "key": key})
}

pub fn ca_bundle(server: &StandIn) -> Option<String> {
    server.ca.as_ref().map(|ca| BASE64_STANDARD.encode(&ca.pem))
}

/// With no signature.
pub fn jwt(subject: &str, audiences: &[String]) -> String {
    let claims = json!({"sub": subject, "aud": audiences}).to_string();
    format!("e30.{}.", base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(claims))
}

impl Rig {
    pub fn new(variables: Vec<(&'static str, String)>) -> Self {
        Self { variables, ..Self::default() }
    }

    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.values.insert(key.to_owned(), value.to_string().into());
        self
    }

    /// Changes the value `secret`, and keeps a key file one.
    pub fn with_another_secret(self) -> Result<Self> {
        let secret = str::from_utf8(self.values["secret"].expose())?;
        let other = secret.strip_prefix('{').map_or(format!("{secret}2"), |rest| format!("{{ {rest}"));
        Ok(self.with("secret", other))
    }

    /// Adds a label and an annotation.
    pub fn marked(mut self, name: &str, value: &str) -> Self {
        self.marks.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn pool(&self, policy: AddressPolicy) -> Stores {
        let variables = self.variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone()));
        Stores::new(policy, Arc::new(Self::default()), variables.collect())
    }

    /// A SecretStore that shares nothing.
    pub async fn open(&self, provider: &Value) -> Result<Store> {
        self.open_in(&self.pool(AddressPolicy::Unrestricted), StoreKind::SecretStore, provider).await
    }

    pub async fn open_in(&self, stores: &Stores, kind: StoreKind, provider: &Value) -> Result<Store> {
        let spec = keyfleet_api::parse_spec(&json!({"provider": provider}))?;
        Ok(stores.open(kind, "store", Some("apps"), &spec, self).await?)
    }

    pub async fn refusal(&self, provider: &Value) -> Result<String> {
        Ok(self.open(provider).await.err().context("the store should be refused")?.to_string())
    }
}

#[async_trait]
impl References for Rig {
    async fn secret(&self, _: &str, _: &str) -> Result<Option<SecretData>, Error> {
        Ok(Some(self.values.clone()))
    }

    async fn config_map(&self, _: &str, _: &str) -> Result<Option<SecretData>, Error> {
        Ok(Some(self.values.clone()))
    }

    async fn secret_labels(&self, _: &str, _: &str) -> Result<Option<Labels>, Error> {
        Ok(Some(self.marks.clone()))
    }

    async fn service_account_annotations(&self, _: &str, _: &str) -> Result<Option<Labels>, Error> {
        Ok(Some(self.marks.clone()))
    }
}

#[async_trait]
impl Tokens for Rig {
    async fn service_account_token(
        &self,
        namespace: &str,
        name: &str,
        audiences: &[String],
        _: Duration,
    ) -> Result<SecretValue, Error> {
        Ok(jwt(&format!("{namespace}:{name}"), audiences).into())
    }

    async fn own_token(&self) -> Result<SecretValue, Error> {
        Ok(jwt("hub", &[]).into())
    }

    fn is_hub(&self) -> bool {
        true
    }

    fn own_api_server(&self) -> Option<ApiServer> {
        None
    }
}
