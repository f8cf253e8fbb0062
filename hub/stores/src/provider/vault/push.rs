//! Writing and deleting a KV secret.

use std::collections::BTreeMap;

use async_trait::async_trait;
use keyfleet_api::{
    external_secret::{RemoteRef, StoreKind},
    push_secret::Push,
    value::SecretData,
};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    Metadata, Vault,
    api::{Envelope, failure},
};
use crate::{
    Error, ErrorKind, Saved,
    error::Failure,
    json::{self, Style},
    provider::{Entry, KEYFLEET, MANAGED_BY, MANAGERS, Marker, Writer},
};

/// KV v1 has no metadata, so the marker is in this member of the data.
const V1_METADATA: &str = "custom_metadata";
/// From here on a float can't hold every whole number.
const FIRST_ROUNDED: f64 = (1u64 << 53) as f64;

type Document = BTreeMap<String, Box<RawValue>>;

struct KvEntry<'a> {
    vault: &'a Vault,
    path: &'a str,
    /// As Vault sent it, so that what we don't change goes back letter for letter.
    stored: Document,
    members: Option<SecretData>,
    marker: Marker,
    /// The latest, even if it is deleted. 0 if there is none.
    version: u64,
}

#[async_trait]
impl Writer for Vault {
    fn place(&self, push: &Push, _: StoreKind) -> Result<String, Error> {
        let reference = RemoteRef { key: push.remote.remote_key.clone(), ..RemoteRef::default() };
        let key = self.mount.locate(&reference);
        Ok(key.map_err(|error| error.within(format_args!("{}: remoteKey", push.field)))?.name)
    }

    async fn inspect<'a>(&'a self, place: &'a str) -> Result<Box<dyn Entry + 'a>, Failure> {
        Ok(Box::new(KvEntry::read(self, place).await?))
    }
}

impl Vault {
    /// KV v2 keeps numbers as floats, and so forgets how they were written.
    fn style(&self) -> Style {
        Style { escape_html: false, shorten_numbers: self.mount.is_versioned }
    }

    async fn change(&self, method: Method, path: &str, body: Option<&RawValue>) -> Result<Saved, Failure> {
        let (reply, token) = self.send(method, path, &[], body).await?;
        match (reply.status, Envelope::of(&reply)) {
            (StatusCode::NO_CONTENT, _) | (StatusCode::OK, Some(_)) => Ok(Saved::Done),
            (StatusCode::BAD_REQUEST, Some(envelope))
                if envelope.says("did not match the current version") =>
            {
                Ok(Saved::LostRace)
            }
            (StatusCode::FORBIDDEN, _) => Err(failure(&reply, &format!("changing {path}: "))),
            _ => Err(self.blame(&reply, &token).await),
        }
    }

    async fn post(&self, path: &str, body: &(impl Serialize + Sync)) -> Result<Saved, Failure> {
        self.change(Method::POST, path, Some(&to_raw_value(body).map_err(|_| not_kv())?)).await
    }
}

impl<'a> KvEntry<'a> {
    async fn read(vault: &'a Vault, path: &'a str) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Latest {
            data: Option<Document>,
            metadata: Value,
        }
        let (reply, token) = vault.get(path, &[]).await?;
        let (stored, custom, version) = match (reply.status, Envelope::of(&reply)) {
            (StatusCode::OK, Some(Envelope { data: Some(data), .. })) if !vault.mount.is_versioned => {
                let stored: Document = serde_json::from_str(data.get()).map_err(|_| not_kv())?;
                let custom = stored.get(V1_METADATA).and_then(|raw| serde_json::from_str(raw.get()).ok());
                (Some(stored), Some(custom.unwrap_or_default()), 0)
            }
            (StatusCode::OK | StatusCode::NOT_FOUND, Some(Envelope { data: Some(data), .. }))
                if vault.mount.is_versioned =>
            {
                let Latest { data, mut metadata } = serde_json::from_str(data.get()).map_err(|_| not_kv())?;
                let version = metadata["version"].as_u64().ok_or_else(not_kv)?;
                (data, Some(metadata["custom_metadata"].take()), version)
            }
            (StatusCode::NOT_FOUND, Some(envelope))
                if envelope.data.is_none() && envelope.gives_no_reason() =>
            {
                vault.confirm_mount(path).await?;
                (None, None, 0)
            }
            _ => return Err(vault.blame(&reply, &token).await),
        };
        // A deleted version counts too, as deleting the secret later would destroy its history.
        let marker = custom.map_or(Marker::None, |custom| match custom[MANAGED_BY].as_str() {
            Some(manager) if MANAGERS.contains(&manager) => Marker::Ours,
            _ => Marker::Foreign,
        });
        let members = |stored: &Document| {
            let data = stored.iter().filter(|(name, _)| vault.mount.is_versioned || *name != V1_METADATA);
            data.map(|(name, raw)| Ok((name.clone(), vault.style().compact(raw.get())?.into()))).collect()
        };
        let members = stored.as_ref().map(members).transpose().map_err(Failure::Request)?;
        Ok(Self { vault, path, stored: stored.unwrap_or_default(), members, marker, version })
    }

    /// For the writes that Vault can't make conditional.
    async fn is_outdated(&self) -> Result<bool, Failure> {
        let now = Self::read(self.vault, self.path).await?;
        Ok((&now.members, now.marker, now.version) != (&self.members, self.marker, self.version))
    }

    /// Comes before the first version, so that no crash leaves a secret of ours unmarked.
    async fn mark(&self) -> Result<Saved, Failure> {
        let mut custom = match self.vault.get_metadata::<Metadata>(self.path, &[]).await {
            Ok(metadata) if metadata.current_version != 0 => return Ok(Saved::LostRace),
            Ok(metadata) => metadata.custom_metadata.unwrap_or_default(),
            Err(Failure::Request(error)) if error.kind == ErrorKind::Absent => BTreeMap::new(),
            Err(Failure::Request(error)) => {
                return Err(Failure::Request(error.within("reading its metadata")));
            }
            Err(failure) => return Err(failure),
        };
        match custom.insert(MANAGED_BY.to_owned(), KEYFLEET.to_owned()) {
            Some(manager) if MANAGERS.contains(&manager.as_str()) => Ok(Saved::Done),
            Some(_) => Err(Failure::request(ErrorKind::Conflict, "its managed-by names another manager")),
            None => {
                let path = self.vault.mount.metadata_path(self.path);
                self.vault.post(&path, &json!({"custom_metadata": custom})).await
            }
        }
    }

    fn document(&self, members: &SecretData) -> Result<Document, serde_json::Error> {
        let mut document = Document::new();
        for (name, value) in members {
            let is_same = self.members.as_ref().and_then(|before| before.get(name)) == Some(value);
            let kept = self.stored.get(name).filter(|_| is_same).cloned();
            document.insert(name.clone(), kept.map_or_else(|| serde_json::from_slice(value.expose()), Ok)?);
        }
        if !self.vault.mount.is_versioned {
            let marker = to_raw_value(&json!({MANAGED_BY: KEYFLEET}))?;
            document.insert(V1_METADATA.to_owned(), self.stored.get(V1_METADATA).cloned().unwrap_or(marker));
        }
        Ok(document)
    }

    fn lay_over(&self, push: &Push, members: &mut SecretData) -> Result<(), Error> {
        let (value, style, property) = (push.value()?, self.vault.style(), &push.remote.property);
        let invalid = |cause: &str| Error::invalid(format!("{}: {cause}", push.field));
        let text = str::from_utf8(value.expose()).map_err(|_| {
            invalid("the value is not UTF-8, so Vault can't hold it; encode it in a template")
        })?;
        if property.is_empty() {
            *members = json::members(text.as_bytes(), |member| style.compact(member))
                .map_err(|error| invalid(&format!("without a property: {error}")))?;
            let is_rounded =
                |member: &[u8]| serde_json::from_slice(member).map_or(true, |it| has_huge_number(&it));
            if self.vault.mount.is_versioned && members.values().any(|member| is_rounded(member.expose())) {
                return Err(invalid("KV v2 would round a number of 2^53 or more; make it a string"));
            }
        } else {
            members.insert(property.clone(), style.quote(text).into());
        }
        if !self.vault.mount.is_versioned && members.contains_key(V1_METADATA) {
            return Err(invalid("in KV v1 the member custom_metadata is taken by the ownership marker"));
        }
        Ok(())
    }
}

#[async_trait]
impl Entry for KvEntry<'_> {
    fn members(&self) -> Option<&SecretData> {
        self.members.as_ref()
    }

    fn marker(&self) -> Marker {
        self.marker
    }

    fn write(&mut self, pushes: &[&Push], members: &mut SecretData) -> Result<bool, Error> {
        let mut pushes = pushes.to_vec();
        pushes.sort_by_key(|push| !push.remote.property.is_empty());
        pushes.into_iter().try_for_each(|push| self.lay_over(push, members)).map(|()| false)
    }

    async fn save(&self, members: Option<&SecretData>) -> Result<Saved, Failure> {
        #[derive(Serialize)]
        struct NewVersion {
            data: Document,
            options: Value,
        }
        let Self { vault, path, .. } = *self;
        match members.map(|members| self.document(members)).transpose().map_err(|_| not_kv())? {
            Some(data) if vault.mount.is_versioned => {
                if self.marker == Marker::None && self.mark().await? == Saved::LostRace {
                    return Ok(Saved::LostRace);
                }
                vault.post(path, &NewVersion { data, options: json!({"cas": self.version}) }).await
            }
            _ if self.is_outdated().await? => Ok(Saved::LostRace),
            Some(data) => vault.post(path, &data).await,
            None => vault.change(Method::DELETE, &vault.mount.metadata_path(path), None).await,
        }
    }

    async fn identity(&self) -> Result<Option<String>, Failure> {
        let (reply, mount) = self.vault.describe_mount(self.path).await?;
        let id = mount["uuid"].as_str().ok_or_else(|| failure(&reply, "identifying the mount: "))?;
        Ok(Some(format!("{id} {}", self.path)))
    }
}

fn not_kv() -> Failure {
    Failure::request(ErrorKind::Invalid, "the reply is not that of a KV engine of the store's version")
}

fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(members) => members.values().any(has_huge_number),
        _ => value.as_f64().is_some_and(|number| number.abs() >= FIRST_ROUNDED),
    }
}
