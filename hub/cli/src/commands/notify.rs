//! `keyfleet notify`

use anyhow::Result;
use keyfleet_api::external_secret::StoreKind;
use keyfleet_proto::v1::ResourceRef;

use crate::{
    fleet::Fleet,
    output::{self, count},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// NAME or secretstore/NAME, or clustersecretstore/NAME
    #[arg(value_parser = store)]
    store: (StoreKind, String),
    /// The key, as resources write it in remoteRef.key
    key: String,
}

fn store(text: &str) -> Result<(StoreKind, String), &'static str> {
    let (kind, name) = text.split_once('/').unwrap_or(("secretstore", text));
    match kind.to_lowercase().as_str() {
        _ if name.is_empty() => Err("the store's name is missing"),
        "secretstore" | "secretstores" | "kfss" => Ok((StoreKind::SecretStore, name.to_owned())),
        "clustersecretstore" | "clustersecretstores" | "kfcss" => {
            Ok((StoreKind::ClusterSecretStore, name.to_owned()))
        }
        _ => Err("the kind must be secretstore or clustersecretstore"),
    }
}

pub async fn run(Args { store: (kind, name), key }: Args, session: &Session) -> Result<()> {
    let namespace = if kind == StoreKind::SecretStore { session.namespace().await? } else { "" };
    let store = ResourceRef::new(format!("{kind:?}"), namespace, name);
    match Fleet::with_account(session, "keyfleet-notifier").refresh_key(store, key).await? {
        0 => output::print("No resource follows that key."),
        readers => output::print(format!("The hub reads again for {}.", count(readers as usize, "resource"))),
    }
}
