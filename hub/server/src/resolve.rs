//! Reads the sources of an `ExternalSecret` and renders it.

use std::collections::{BTreeSet, HashMap, hash_map::Entry};

use futures::{StreamExt, stream};
use keyfleet_api::external_secret::{ExternalSecretSpec, StoreKind, StoreRef};
use keyfleet_proto::v1::{Object, ResourceRef};
use keyfleet_render::{Found, Lookup, Manifest, Origin, Source};
use keyfleet_stores::{Error, ErrorKind, Read, Store};
use kube::{ResourceExt, api::DynamicObject};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    fleet::{Delivery, Failure},
    hub::Hub,
    references::Reader,
};

const READS_AT_ONCE: usize = 16;

/// One attempt. Keeping it keeps the stores' sessions and the references alive.
pub struct Resolver<'a> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    pub reader: Reader<'a>,
    pub stores: HashMap<StoreRef, Store>,
    /// When the oldest of the reads that it used began.
    pub oldest_read: Instant,
    /// When a store that is backing off takes calls again.
    pub retry_at: Option<Instant>,
}

pub fn failure_reason(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::Absent => "SourceAbsent",
        ErrorKind::Denied => "StoreDenied",
        ErrorKind::Throttled => "StoreThrottled",
        ErrorKind::Unavailable => "StoreUnavailable",
        ErrorKind::Invalid => "InvalidReference",
    }
}

impl<'a> Resolver<'a> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self {
            hub,
            key,
            reader: hub.catalog.reader(),
            stores: HashMap::new(),
            oldest_read: Instant::now(),
            retry_at: None,
        }
    }

    /// Uses no read that began before `not_before`.
    pub async fn resolve(
        &mut self,
        object: &DynamicObject,
        spec: &ExternalSecretSpec,
        not_before: Instant,
    ) -> Result<Delivery, Failure> {
        let sources = keyfleet_render::sources(spec);
        let mut stores = Vec::new();
        for source in &sources {
            stores.push(self.open(source.store).await?);
        }
        let reads: Vec<_> =
            sources.iter().zip(&stores).map(|(source, store)| read(source, store, not_before)).collect();
        let reads: Vec<_> = stream::iter(reads).buffered(READS_AT_ONCE).collect().await;

        let (mut present, mut absent, mut replies) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for ((source, store), Read { outcome, started }) in sources.iter().zip(&stores).zip(reads) {
            self.oldest_read = self.oldest_read.min(started);
            let reference = json!(source.lookup.reference()).to_string();
            let hash = self.hub.hash_key.hex(
                "reference",
                self.key,
                &[store.address().as_bytes(), reference.as_bytes()],
            );
            match outcome {
                Ok(found) => {
                    present.insert(hash);
                    replies.push(found);
                }
                Err(error) if error.kind == ErrorKind::Absent => {
                    absent.insert(hash);
                    replies.push(Found::Absent(error.message));
                }
                Err(error) => {
                    self.retry_at = error.retry_at;
                    return Err(Failure::new(failure_reason(&error), format!("{}: {error}", source.field)));
                }
            }
        }

        let reason = if absent.is_empty() { "RenderFailed" } else { "SourceAbsent" };
        let origin =
            Origin { name: &self.key.name, labels: object.labels(), annotations: object.annotations() };
        let manifest = keyfleet_render::assemble(spec, sources.iter().zip(replies))
            .and_then(|data| keyfleet_render::render(origin, spec, &data))
            .map_err(|invalid| Failure::new(reason, invalid))?;
        let objects = manifest.into_iter().map(|manifest| self.object(manifest, spec)).collect();
        Ok(Delivery { objects, present, absent })
    }

    async fn open(&mut self, reference: &StoreRef) -> Result<Store, Failure> {
        let vacancy = match self.stores.entry(reference.clone()) {
            Entry::Occupied(open) => return Ok(open.get().clone()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let namespace =
            if reference.kind == StoreKind::SecretStore { self.key.namespace.as_str() } else { "" };
        let key = ResourceRef::new(format!("{:?}", reference.kind), namespace, &reference.name);
        let failure = |reason, why: &dyn std::fmt::Display| {
            Failure::new(reason, format!("{} {}: {why}", key.kind, key.name))
        };
        let parsed = self.reader.store(&key).ok_or_else(|| failure("StoreNotFound", &"it does not exist"))?;
        let spec = (*parsed).as_ref().map_err(|invalid| failure("InvalidStore", invalid))?;
        let store = self.hub.stores.open(reference.kind, Some(&self.key.namespace), spec, &self.reader).await;
        let reason = |error: &Error| {
            if error.kind == ErrorKind::Invalid { "InvalidStore" } else { failure_reason(error) }
        };
        Ok(vacancy.insert(store.map_err(|error| failure(reason(&error), &error))?).clone())
    }

    fn object(&self, manifest: Manifest, spec: &ExternalSecretSpec) -> Object {
        Object {
            revision: self.hub.hash_key.hex("object", self.key, &[&manifest.json]),
            api_version: manifest.api_version,
            kind: manifest.kind,
            name: manifest.name,
            manifest: manifest.json,
            namespaces: vec![self.key.namespace.clone()],
            report_only: spec.target.drift_policy == keyfleet_api::external_secret::DriftPolicy::Report,
        }
    }
}

async fn read(source: &Source<'_>, store: &Store, not_before: Instant) -> Read<Found> {
    match source.lookup {
        Lookup::Value { reference, .. } => {
            let Read { outcome, started } = store.value(reference, not_before).await;
            Read { outcome: outcome.map(Found::Value), started }
        }
        Lookup::Extract(reference) => {
            let Read { outcome, started } = store.extract(reference, not_before).await;
            Read { outcome: outcome.map(Found::Map), started }
        }
    }
}
