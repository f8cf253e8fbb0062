//! From a resource to what is published of it: reads, renders and pinned inputs.

mod generated;
mod given;
mod pinning;
mod sources;
mod variant;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use keyfleet_api::{Spec, external_secret::DeletionPolicy, push_secret::Push};
use keyfleet_proto::v1::ResourceRef;
use keyfleet_render::{Cluster, ClusterReads, Inputs};
use kube::{ResourceExt, api::DynamicObject};
use tokio::{sync::Notify, time::Instant};

use self::{
    generated::Generations,
    pinning::Pinning,
    variant::{Attempt, Resolved},
};
pub use self::{
    given::owns_its_import,
    pinning::FORCE_SYNC_ANNOTATIONS,
    sources::{Sources, failure_reason},
};
use crate::{
    fleet::{Failure, Terms, Variant},
    hub::Hub,
};

/// The search for an open window is bounded, so one that finds none is repeated after this long.
const WINDOW_HORIZON: Duration = Duration::from_secs(86_400);
const VARIANTS_AT_ONCE: usize = 16;
/// Under `Retain` the proofs serve only a later change of policy, and are not worth a large status.
const MAX_IDLE_PROOFS: usize = 100;

/// Resolves one resource, time after time.
pub struct Resolver<'a> {
    hub: &'a Hub,
    key: &'a ResourceRef,
    pinning: Pinning,
    generations: Generations,
    /// Of the last time. Keeping them keeps the stores' sessions, and spares renders that would be the same.
    sources: Option<Sources<'a>>,
    resolved: Variants,
    alarm: Arc<Notify>,
}

/// What came of one time.
pub struct Resolution {
    pub variants: Vec<Variant>,
    /// What a `PushSecret` sends to stores, with a keyed hash of its values.
    pub pushes: Option<(String, Result<Vec<Push>, Failure>)>,
}

/// By what a render read of its cluster, and then by what it found there.
#[derive(Default)]
struct Variants(HashMap<ClusterReads, HashMap<Vec<u8>, Arc<Resolved>>>);

impl Variants {
    fn of(&self, cluster: &Cluster) -> Option<&Arc<Resolved>> {
        self.0.iter().find_map(|(reads, variants)| variants.get(&reads.fingerprint(cluster)))
    }

    fn insert(&mut self, resolved: Arc<Resolved>) {
        let Variant { reads, fingerprint, .. } = &resolved.variant;
        self.0.entry(reads.clone()).or_default().insert(fingerprint.clone(), resolved);
    }

    fn iter(&self) -> impl Iterator<Item = &Arc<Resolved>> + Clone {
        self.0.values().flat_map(HashMap::values)
    }

    /// One of each group of clusters that agree on all that renders are known to read.
    fn representatives(&self, clusters: &[Arc<Cluster>]) -> Vec<Arc<Cluster>> {
        let mut groups = HashSet::new();
        let group =
            |cluster: &Cluster| self.0.keys().map(|reads| reads.fingerprint(cluster)).collect::<Vec<_>>();
        clusters.iter().filter(|cluster| groups.insert(group(cluster))).cloned().collect()
    }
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
            pinning: Pinning::default(),
            generations: Generations::default(),
            sources: None,
            resolved: Variants::default(),
            alarm: Arc::default(),
        }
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
        !self.resolved.0.contains_key(&ClusterReads::default())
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
        let sources = Sources::new(self.hub, self.key, not_before, self.alarm.clone());
        let outcome = tokio::select! {
            outcome = self.try_resolve(object, spec, terms, &sources) => outcome,
            () = sources.changed() => return None,
        };
        self.sources = Some(sources);
        Some(outcome.unwrap_or_else(|failure| Resolution {
            variants: vec![Variant::everywhere(Err(failure))],
            pushes: None,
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
        let plan = self.pinning.plan(hub, key, object, spec, Timestamp::now()).await?;
        let (given, basis) = given::gather(sources, &mut self.generations, object, spec).await?;
        let inputs = Inputs {
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            labels: object.labels().clone(),
            annotations: object.annotations().clone(),
            spec: spec.clone(),
            given,
            seed: hub.hash_key.seed(key),
            now: plan.now,
        };
        let attempt =
            Attempt::new(&object.data["spec"], inputs, basis, sources.templates(spec).await?, sources, &plan);
        self.resolved = self.resolve_variants(&attempt, terms).await;
        let pushes = if matches!(spec, Spec::PushSecret(_)) { Some(attempt.pushes().await) } else { None };
        self.pinning.keep(hub, key, plan, self.resolved.iter().map(|resolved| &**resolved)).await?;

        let mut variants: Vec<_> = self.resolved.iter().map(|resolved| resolved.variant.clone()).collect();
        let mut deliveries: Vec<_> =
            variants.iter_mut().filter_map(|variant| variant.outcome.as_mut().ok()).collect();
        let proofs: BTreeSet<_> = deliveries.iter().flat_map(|delivery| &delivery.present).collect();
        if spec.target().deletion_policy == DeletionPolicy::Retain && proofs.len() > MAX_IDLE_PROOFS {
            deliveries.iter_mut().for_each(|delivery| delivery.present.clear());
        }
        Ok(Resolution { variants, pushes })
    }

    /// Renders for one cluster, and then for each that the renders so far do not serve.
    async fn resolve_variants(&self, attempt: &Attempt<'_>, terms: &Terms) -> Variants {
        let resolve = |cluster: Arc<Cluster>| async move {
            attempt.resolve(&cluster, self.resolved.of(&cluster)).await
        };
        let mut variants = Variants::default();
        let first = self.hub.fleet().audience(self.key, terms).next();
        let resolved = resolve(first.clone().unwrap_or_default()).await;
        if resolved.variant.reads.is_empty() {
            variants.insert(resolved);
            return variants;
        }
        if first.is_some() {
            variants.insert(resolved);
        }
        let mut unserved: Vec<_> = self.hub.fleet().audience(self.key, terms).collect();
        loop {
            unserved.retain(|cluster| variants.of(cluster).is_none());
            if unserved.is_empty() {
                return variants;
            }
            let renders: Vec<_> = variants.representatives(&unserved).into_iter().map(resolve).collect();
            let mut renders = stream::iter(renders).buffer_unordered(VARIANTS_AT_ONCE);
            while let Some(resolved) = renders.next().await {
                variants.insert(resolved);
            }
        }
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
                        if wait.is_zero() && self.resolved.0.is_empty() { period } else { wait }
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
