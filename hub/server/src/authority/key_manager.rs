//! Keeps the stored keys as the user wants them: made, rotated, retired, or following a CA of their own.

use std::{future::ready, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use keyfleet_api::records::hub_keys::{FORCE_RETIRE, NAME, REFUSAL, REQUEST, RETIRE, ROTATE};
use keyfleet_control::persist;
use keyfleet_proto::MAX_LISTED;
use keyfleet_runtime::{
    in_time,
    watching::{keep_watching, watch},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::de::IgnoredAny;
use tokio::sync::Notify;

use super::{
    Authority,
    keys::{Ca, Keys, generate_ca, read_ca},
};
use crate::options::Options;

/// Names the clusters that have not shown a certificate of the CA in use.
type Behind<'a> = &'a (dyn Fn() -> Vec<String> + Sync);

pub struct KeyManager {
    secrets: Api<Secret>,
    /// The name of the Secret with the user's CA.
    supplied: Option<String>,
    agent_lifetime: Duration,
    /// `None` while the term starts.
    in_use: Option<Keys>,
}

impl KeyManager {
    pub async fn load(secrets: Api<Secret>, options: &Options) -> Result<(Self, Authority)> {
        let (supplied, agent_lifetime) = (options.ca_secret.clone(), options.agent_certificate_lifetime);
        let mut key_manager = Self { secrets, supplied, agent_lifetime, in_use: None };
        let keys = key_manager.settle(&Vec::new).await?;
        key_manager.in_use = Some(keys.clone());
        Ok((key_manager, Authority::open(keys)?))
    }

    /// Returns once other keys are stored than those in use.
    pub async fn changed(&self, behind: Behind<'_>) {
        let due = &Notify::new();
        let watches = [NAME].into_iter().chain(self.supplied.as_deref()).map(|name| {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            let open = move || ready(Ok(watch::<_, IgnoredAny>(&self.secrets, params.clone())));
            keep_watching("Secret", open, |_| due.notify_one())
        });
        let settling = async {
            loop {
                due.notified().await;
                match self.settle(behind).await {
                    Ok(keys) if Some(&keys) != self.in_use.as_ref() => return,
                    Ok(_) => {}
                    Err(error) => tracing::error!("{error:#}"),
                }
            }
        };
        tokio::select! {
            _ = join_all(watches) => {}
            () = settling => {}
        }
    }

    async fn settle(&self, behind: Behind<'_>) -> Result<Keys> {
        let stored =
            persist("reading or storing the hub's keys in its namespace", || self.revise(behind)).await;
        Keys::read(&stored).with_context(|| format!("Secret {NAME} can't be used; restore it from a backup"))
    }

    /// Gives what is stored afterwards. The write is conditional, so no two leaders make different CAs.
    async fn revise(&self, behind: Behind<'_>) -> Result<Secret> {
        let supplied = match &self.supplied {
            Some(name) => {
                let secret = in_time(self.secrets.get_opt(name)).await?.context("it does not exist");
                Some(secret.and_then(|secret| read_ca(&secret, "tls.crt", "tls.key")))
            }
            None => None,
        };
        let of_supplied =
            || format!("the CA in Secret {} can't be used", self.supplied.as_deref().unwrap_or_default());
        let Some(stored) = in_time(self.secrets.get_opt(NAME)).await? else {
            let keys = match (&self.in_use, supplied) {
                // New keys would lock out every agent.
                (Some(keys), _) => keys.clone(),
                (None, Some(ca)) => ca.and_then(Keys::with).with_context(of_supplied)?,
                (None, None) => Keys::generate()?,
            };
            let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
            let fresh = Secret { metadata, data: Some(keys.data()), ..Secret::default() };
            return Ok(in_time(self.secrets.create(&Default::default(), &fresh)).await?);
        };
        let Ok(before) = Keys::read(&stored) else { return Ok(stored) };
        let (mut revised, mut keys) = (stored, before.clone());
        let request = revised.annotations_mut().remove(REQUEST);
        if let Some(request) = &request {
            revised.annotations_mut().remove(REFUSAL);
            match self.grant(request, &keys, behind) {
                Ok(granted) => keys = granted,
                Err(error) => _ = revised.annotations_mut().insert(REFUSAL.to_owned(), format!("{error:#}")),
            }
        }
        match supplied.map(|ca| self.adopt(ca?, &keys)) {
            Some(Ok(adopted)) => keys = adopted,
            Some(Err(error)) => tracing::error!("{}, so the current one stays: {error:#}", of_supplied()),
            None => {}
        }
        if request.is_none() && keys == before {
            return Ok(revised);
        }
        revised.data = Some(keys.data());
        Ok(in_time(self.secrets.replace(NAME, &Default::default(), &revised)).await?)
    }

    fn grant(&self, request: &str, keys: &Keys, behind: Behind<'_>) -> Result<Keys> {
        match (request, &self.supplied) {
            (RETIRE, _) => ensure_all_moved(keys, self.in_use.as_ref(), &behind()).map(|()| keys.retired()),
            (FORCE_RETIRE, _) => Ok(keys.retired()),
            (ROTATE, None) => keys.succeeded_by(generate_ca()?, self.agent_lifetime),
            (ROTATE, Some(name)) => bail!("the CA comes from Secret {name}; put the next one there"),
            _ => Err(anyhow!("{REQUEST} must be {ROTATE}, {RETIRE} or {FORCE_RETIRE}")),
        }
    }

    fn adopt(&self, ca: Ca, keys: &Keys) -> Result<Keys> {
        if ca.0 == keys.ca { Ok(keys.clone()) } else { keys.succeeded_by(ca, self.agent_lifetime) }
    }
}

/// What a term knows of the agents holds only for its own CA, and a rotation is stored before that term ends.
fn ensure_all_moved(stored: &Keys, in_use: Option<&Keys>, behind: &[String]) -> Result<()> {
    if stored.former.is_empty() {
        return Ok(());
    }
    ensure!(in_use == Some(stored), "agents have had no time to connect with the current CA; try again");
    let named = behind[..behind.len().min(MAX_LISTED)].join(", ");
    ensure!(
        behind.is_empty(),
        "clusters may still rely on a former CA ({} in all: {named}); wait for their agents to connect, or pass --force",
        behind.len(),
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_term_of_the_current_ca_can_tell_that_all_agents_have_moved() {
        let first = Keys::generate().unwrap();
        let second = first.succeeded_by(generate_ca().unwrap(), Duration::ZERO).unwrap();
        let away = ["west".to_owned()];
        for in_use in [None, Some(&first)] {
            assert!(ensure_all_moved(&second, in_use, &[]).is_err());
        }
        assert!(ensure_all_moved(&second, Some(&second), &away).unwrap_err().to_string().contains("west"));
        ensure_all_moved(&second, Some(&second), &[]).unwrap();
        ensure_all_moved(&first, Some(&first), &away).unwrap();
    }
}
