//! From a resource to what is published of it: reads, renders and pinned inputs.

mod carried;
mod generated;
mod given;
mod pinning;
mod recent;
mod revision;
mod sources;
mod variant;
mod variants;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use keyfleet_api::{Spec, external_secret::DeletionPolicy, push_secret::Push};
use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use keyfleet_render::Inputs;
use kube::{ResourceExt, api::DynamicObject};
use tokio::{sync::Notify, time::Instant};

use self::{
    carried::Carrying, generated::Generations, pinning::Pinning, variant::Attempt, variants::Variants,
};
pub use self::{
    given::owns_its_import,
    pinning::FORCE_SYNC_ANNOTATIONS,
    recent::RecentStores,
    revision::{Rendition, Revision},
    sources::{Sources, failure_reason},
};
use crate::{
    fleet::{Failure, Terms, Variant},
    hub::Hub,
    records,
};

/// The search for an open window is bounded, so one that finds none is repeated after this long.
const WINDOW_HORIZON: Duration = Duration::from_secs(86_400);
/// Under `Retain` the proofs serve only a later change of policy, and are not worth a large status.
const MAX_IDLE_PROOFS: usize = 100;

/// Resolves one resource, time after time.
pub struct Resolver<'a> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    pinning: Pinning<'a>,
    carrying: Carrying<'a>,
    generations: Generations,
    /// Of the last time. Keeping them keeps the stores' sessions, and spares renders that would be the same.
    sources: Option<Sources<'a>>,
    resolved: Variants,
    alarm: Arc<Notify>,
    is_dry: bool,
}

/// What came of one time.
pub struct Resolution {
    pub variants: Vec<Variant>,
    /// What a `PushSecret` sends to stores, with a keyed hash of its values.
    pub pushes: Option<(String, Result<Vec<Push>, Failure>)>,
    /// `None` if it fails everywhere. One without `rollout` has it too, as its next edit may add waves.
    pub revision: Option<Box<(Revision, Rendition)>>,
}

fn check_kind(hub: &Hub, kind: &str) -> Result<(), Failure> {
    if kind != "Secret" && !hub.allow_generic_targets {
        return Err(Failure::new(
            "GenericTargetsOff",
            format!("delivering a {kind} needs a hub with --allow-generic-targets"),
        ));
    }
    Ok(())
}

impl<'a> Resolver<'a> {
    pub fn new(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self {
            hub,
            key,
            pinning: Pinning::new(hub, key),
            carrying: Carrying::new(hub, key),
            generations: Generations::default(),
            sources: None,
            resolved: Variants::default(),
            alarm: Arc::default(),
            is_dry: false,
        }
    }

    /// One that stores nothing. A value that it would have to generate is made up.
    pub fn dry(hub: &'a Hub, key: &'a ResourceRef) -> Self {
        Self { is_dry: true, ..Self::new(hub, key) }
    }

    /// Resolves once a caller has said that a key which was read has changed.
    pub async fn noticed(&self) {
        self.alarm.notified().await;
    }

    /// What the last time read from.
    pub fn sources(&self) -> Option<&Sources<'a>> {
        self.sources.as_ref()
    }

    /// Whether a change of the clusters can change the result.
    pub fn reads_cluster(&self) -> bool {
        self.resolved.read_cluster()
    }

    /// Uses no read that began before `not_before`. `None` if a store, credential or template was edited
    /// meanwhile, so that it must be done again.
    pub async fn resolve(
        &mut self,
        object: &DynamicObject,
        spec: &Spec,
        terms: &Terms,
        not_before: Instant,
    ) -> Option<Resolution> {
        let mut sources = Sources::new(self.hub, self.key, not_before, self.alarm.clone());
        sources.follows_absence = spec.target().deletion_policy != DeletionPolicy::Retain;
        let outcome = tokio::select! {
            outcome = self.try_resolve(object, spec, terms, &sources) => outcome,
            () = sources.changed() => return None,
        };
        if !self.is_dry {
            self.hub.fleet().set_reads(self.key, &object.uid().unwrap_or_default(), sources.reads());
        }
        self.sources = Some(sources);
        Some(outcome.unwrap_or_else(|failure| Resolution {
            variants: vec![Variant::everywhere(Err(failure))],
            pushes: None,
            revision: None,
        }))
    }

    /// For a resource that no longer reads anything.
    pub fn rest(&mut self) {
        (self.sources, self.resolved) = Default::default();
    }

    async fn try_resolve(
        &mut self,
        object: &DynamicObject,
        spec: &Spec,
        terms: &Terms,
        sources: &Sources<'_>,
    ) -> Result<Resolution, Failure> {
        let Self { hub, key, .. } = *self;
        terms.kind.iter().try_for_each(|kind| check_kind(hub, kind))?;
        sources.depend_on(&records::dependency(key));
        records::identify(hub, key).await?;
        self.carrying.load().await?;
        let plan = self.pinning.plan(object, spec, &self.carrying, Timestamp::now()).await?;
        let generated = self.generations.values(sources, object, spec, &self.carrying, self.is_dry).await?;
        let (given, mut basis) = given::gather(sources, generated, object, spec).await?;
        if !self.is_dry {
            self.carrying.drop_generated().await?;
            if let Spec::TsigKey(spec) = spec
                && let Some(data) = given.secrets.first().and_then(|secret| secret.tsig_key(spec))
            {
                generated::keep_import(sources, object, data).await?;
            }
        }
        let templates = sources.templates(spec).await?;
        let origins = templates.keys().map(|(kind, name)| ObjectRef {
            group: String::new(),
            kind: format!("{kind:?}"),
            namespace: key.namespace.clone(),
            name: name.clone(),
        });
        // An origin is left out of the delivery, which would remove one that the resource made itself.
        basis.origins.extend(origins.filter(|template| !sources.is_own(template)));
        let mut annotations = object.annotations().clone();
        annotations.retain(|name, _| !FORCE_SYNC_ANNOTATIONS.contains(&name.as_str()));
        let inputs = Inputs {
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            labels: object.labels().clone(),
            annotations,
            spec: spec.clone(),
            given,
            seed: hub.seed(key),
            now: plan.now,
        };
        let written = &object.data["spec"];
        let mut revision = Revision::new(written, &inputs, &templates, &basis);
        let attempt = Attempt::new(written, inputs, basis, templates, sources, &plan);
        self.resolved = self.resolved.renew(&attempt, terms).await;
        let pushes = if matches!(spec, Spec::PushSecret(_)) { Some(attempt.pushes().await) } else { None };
        if !self.is_dry {
            let variants = self.resolved.iter().map(|resolved| &**resolved);
            self.pinning.keep(&plan, variants.clone(), pushes.as_ref().map(|(revision, _)| revision)).await?;
            self.carrying.keep(object, &plan.overlay, variants).await?;
        }

        let mut variants: Vec<_> = self.resolved.iter().map(|resolved| resolved.variant.clone()).collect();
        let mut deliveries: Vec<_> =
            variants.iter_mut().filter_map(|variant| variant.outcome.as_mut().ok()).collect();
        let proofs: BTreeSet<_> = deliveries.iter().flat_map(|delivery| &delivery.present).collect();
        if spec.target().deletion_policy == DeletionPolicy::Retain && proofs.len() > MAX_IDLE_PROOFS {
            deliveries.iter_mut().for_each(|delivery| delivery.present.clear());
        }
        let revision = (!deliveries.is_empty() || self.resolved.is_empty()).then(|| {
            revision.record(&self.resolved);
            revision.overlay = self.carrying.overlay(object, false);
            Box::new((revision, Rendition { terms: Some(terms.clone()), variants: self.resolved.clone() }))
        });
        Ok(Resolution { variants, pushes, revision })
    }

    /// When the next periodic refresh is due, and the earliest read that will do then.
    pub fn next_refresh(&self, spec: &Spec) -> Option<(Instant, Instant)> {
        let period = pinning::period(spec)?;
        let due = match self.pinning.last_refresh() {
            Some(last) => {
                let now = Timestamp::now();
                let wait = pinning::next_due(spec, last, now)
                    .map(|due| due.duration_since(now).try_into().unwrap_or_default());
                // It stays due for as long as there is no cluster to render for.
                Instant::now()
                    + wait.map_or(WINDOW_HORIZON, |wait: Duration| {
                        if wait.is_zero() && self.resolved.is_empty() { period } else { wait }
                    })
            }
            // Counting from the read, and taking a recent one of another resource, lets those that share a
            // key fall into step.
            None => self.sources.as_ref()?.oldest_read() + period,
        };
        let now = Timestamp::now();
        let rotation = self.generations.next_due(spec, now).filter(|rotation| *rotation > now);
        let due = rotation
            .map_or(due, |rotation| due.min(Instant::now() + rotation.duration_since(now).unsigned_abs()));
        Some((due, due.checked_sub(period / 2).unwrap_or(due)))
    }
}
