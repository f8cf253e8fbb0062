//! Takes the secrets of the engine `secret` out of one Vault, and puts them into another.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Vault;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VaultSecret {
    key: String,
    /// Oldest first. All are put back, so that the latest has the number that it had.
    versions: Vec<Value>,
    custom_metadata: Value,
}

/// Only those at the top of the engine.
pub(super) async fn list(vault: &Vault) -> Result<Vec<VaultSecret>> {
    let keys = vault.get("secret/metadata?list=true").await?["data"]["keys"].take();
    let mut secrets = Vec::new();
    for key in Vec::<String>::deserialize(keys)? {
        let mut metadata = vault.get(&format!("secret/metadata/{key}")).await?["data"].take();
        let mut versions = Vec::new();
        for number in 1..=metadata["current_version"].as_u64().context("Vault gave no current_version")? {
            versions.push(
                vault.get(&format!("secret/data/{key}?version={number}")).await?["data"]["data"].take(),
            );
        }
        secrets.push(VaultSecret { key, versions, custom_metadata: metadata["custom_metadata"].take() });
    }
    Ok(secrets)
}

pub(super) async fn restore(vault: &Vault, secret: &VaultSecret) -> Result<()> {
    let VaultSecret { key, versions, custom_metadata } = secret;
    for data in versions {
        vault.put("secret", key, data.clone()).await?;
    }
    if !custom_metadata.is_null() {
        vault.post(&format!("secret/metadata/{key}"), json!({"custom_metadata": custom_metadata})).await?;
    }
    Ok(())
}
