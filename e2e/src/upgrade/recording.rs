//! All that a release stored in a management cluster, in workload cluster `east` and in Vault, as files.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Overview;
use super::objects::{self, MANAGEMENT_KINDS, WORKLOAD_KINDS, portable, title};
use super::vault_secrets::{self, VaultSecret};
use crate::{Fleet, FleetBuilder, Port, Vault};

// Agents store the hub's address. Vault's is in push ledgers, and in the keyed hashes of pins and revisions.
const HUB_PORT: u16 = 19_443;
const VAULT_PORT: u16 = 19_200;

const SETTINGS: &str = "settings.json";
const OVERVIEW: &str = "overview.json";
const MANAGEMENT: &str = "management.jsonl";
const EAST: &str = "east.jsonl";
const VAULT: &str = "vault.jsonl";

/// A fleet with Vault, at the addresses that every recording has. Waits while another run has them.
pub async fn builder_with_fixed_ports() -> Result<FleetBuilder> {
    let (hub, vault) = (Port::reserve_number(HUB_PORT).await?, Port::reserve_number(VAULT_PORT).await?);
    Ok(Fleet::builder().vault().ports(hub, vault))
}

/// What the administrator chose.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub hub_values: Value,
    pub agent_values: Value,
    pub vault_token: String,
}

impl Settings {
    /// Makes `vault_token` valid for all of the engine `secret`.
    pub async fn admit_to(&self, vault: &Vault) -> Result<()> {
        let rights = r#"path "secret/*" { capabilities = ["create", "read", "update", "delete", "list"] }"#;
        vault.policy("keyfleet", rights).await?;
        vault
            .post("auth/token/create", json!({"id": self.vault_token, "policies": ["keyfleet"]}))
            .await
            .map(drop)
    }
}

pub struct Recording {
    settings: Settings,
    /// What the release's own command line showed.
    pub overview: Overview,
    management: Vec<DynamicObject>,
    east: Vec<DynamicObject>,
    vault: Vec<VaultSecret>,
}

impl Recording {
    /// The fleet must come from [`builder_with_fixed_ports`], and be at rest.
    pub async fn of(fleet: &Fleet, settings: Settings) -> Result<Self> {
        let list = async |cluster, kinds| {
            anyhow::Ok(Vec::from_iter(objects::list(cluster, kinds).await?.into_iter().map(portable)))
        };
        Ok(Self {
            settings,
            overview: Overview::read(&fleet.keyfleet_command()).await?,
            management: list(fleet.management(), MANAGEMENT_KINDS).await?,
            east: list(fleet.cluster("east")?, WORKLOAD_KINDS).await?,
            vault: vault_secrets::list(fleet.vault()?).await?,
        })
    }

    /// Starts new servers with this checkout's charts and the recorded state. Neither hub nor agent runs yet.
    pub async fn restore(&self) -> Result<Fleet> {
        let Settings { hub_values, agent_values, .. } = &self.settings;
        let builder = builder_with_fixed_ports().await?.hub_not_started().unjoined_cluster("east");
        let fleet = builder.hub_values(hub_values.clone()).agent_values(agent_values.clone()).start().await?;
        for (cluster, recorded) in
            [(fleet.management(), &self.management), (fleet.cluster("east")?, &self.east)]
        {
            for object in recorded {
                let describe = || format!("restoring {} in {}", title(object), cluster.name());
                objects::restore(cluster, object).await.with_context(describe)?;
            }
        }
        self.settings.admit_to(fleet.vault()?).await?;
        for secret in &self.vault {
            vault_secrets::restore(fleet.vault()?, secret).await?;
        }
        Ok(fleet)
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let files = [
            (SETTINGS, serde_json::to_string_pretty(&self.settings)? + "\n"),
            (OVERVIEW, serde_json::to_string_pretty(&self.overview)? + "\n"),
            (MANAGEMENT, lines(&self.management)?),
            (EAST, lines(&self.east)?),
            (VAULT, lines(&self.vault)?),
        ];
        fs::create_dir_all(dir)?;
        files.iter().try_for_each(|(name, text)| Ok(fs::write(dir.join(name), text)?))
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let read = |name| fs::read_to_string(dir.join(name)).with_context(|| format!("reading {name}"));
        Ok(Self {
            settings: serde_json::from_str(&read(SETTINGS)?)?,
            overview: serde_json::from_str(&read(OVERVIEW)?)?,
            management: parse_lines(&read(MANAGEMENT)?)?,
            east: parse_lines(&read(EAST)?)?,
            vault: parse_lines(&read(VAULT)?)?,
        })
    }
}

fn lines(items: &[impl Serialize]) -> Result<String> {
    items.iter().map(|item| Ok(serde_json::to_string(item)? + "\n")).collect()
}

fn parse_lines<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    text.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
}
