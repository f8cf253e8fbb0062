//! Reads and renders for one cluster, and so for all that agree with it on what the render read.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use keyfleet_api::{
    Invalid, LOCAL_CLUSTER, ROTATE_ANNOTATION, Spec,
    external_secret::{CreationPolicy, DeletionPolicy, DriftPolicy, StoreRef},
    lookup::Found,
    placement::is_pattern,
    push_secret::{Push, TargetMergePolicy, UpdatePolicy},
    records::{Carried, Coverage},
};
use keyfleet_proto::v1::{
    Guard, MetadataPolicy, NamespaceSet, Object, ObjectRef, Ownership, ResourceRef, Restart,
};
use keyfleet_render::{
    Cluster, Inputs, Manifest, Rendering, Source, TemplateObjects, Usage,
    carry::{self, Irreplaceable},
};
use ring::digest::{SHA256, digest};
use serde_json::{json, value::RawValue};

use super::{
    Sources,
    carried::Renders,
    check_kind,
    pinning::Plan,
    revision::{Replies, Reply},
};
use crate::{
    fleet::{Delivery, Failure, Variant, namespace_set},
    hub::Hub,
};

const READS_AT_ONCE: usize = 16;

pub struct Resolved {
    pub variant: Variant,
    pub usage: Usage,
    /// What it was rendered from, by reference, if that is to be pinned.
    pub values: BTreeMap<String, Found>,
    /// A keyed hash of all that its templates see, and the time that they were given.
    pub dated: (String, Timestamp),
    /// A keyed hash of all that the render depends on, but for the cluster and the clock.
    inputs: String,
    /// What it was rendered from, as entries of [`Replies`]. Every resource has these, and a list is smaller.
    pub replies: Vec<(String, Reply)>,
    pub carried: Renders,
}

impl From<Variant> for Resolved {
    fn from(variant: Variant) -> Self {
        let (usage, values, dated, inputs, replies, carried) = Default::default();
        Self { variant, usage, values, dated, inputs, replies, carried }
    }
}

/// A manifest without what no pod sees.
pub fn data_of(manifest: &[u8]) -> Option<Vec<u8>> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(manifest).ok()?;
    fields.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "metadata" | "type" | "immutable"));
    serde_json::to_vec(&fields).ok()
}

fn guard(irreplaceable: Irreplaceable) -> Option<Box<Guard>> {
    let mut guard = Box::<Guard>::default();
    match irreplaceable {
        Irreplaceable::Nothing => return None,
        Irreplaceable::Keys(keys) => guard.keys.extend(keys),
        Irreplaceable::Everything => {}
    }
    Some(guard)
}

/// What the variants of one refresh share.
pub struct Attempt<'a> {
    pub hub: &'a Hub,
    pub key: &'a ResourceRef,
    inputs: Arc<Inputs>,
    templates: Arc<TemplateObjects>,
    sources: &'a Sources<'a>,
    plan: &'a Plan,
    /// The replies that stand in for stores.
    recorded: Option<&'a Replies>,
    /// What every delivery starts from.
    basis: Delivery,
    /// Keyed hashes of the parts of the resource that shape what templates give, and of all that matters.
    template_hash: String,
    resource_hash: String,
}

impl<'a> Attempt<'a> {
    pub fn new(
        spec: &serde_json::Value,
        inputs: Inputs,
        basis: Delivery,
        templates: TemplateObjects,
        sources: &'a Sources<'a>,
        plan: &'a Plan,
    ) -> Self {
        let (Sources { hub, key, .. }, Inputs { labels, annotations, given, .. }) = (sources, &inputs);
        let texts: Vec<_> = templates.values().collect();
        let hash = |parts: serde_json::Value| hub.hash("inputs", key, &[parts.to_string().as_bytes()]);
        // Of the spec as it was written: this hash is stored, and a later release may parse more fields.
        let template_hash = hash(json!([
            spec["target"]["template"]["data"],
            spec["target"]["template"]["templateFrom"],
            spec["template"]["data"],
            spec["template"]["templateFrom"],
            texts,
            given.generated,
            Vec::from_iter(given.secrets.iter().map(|secret| &secret.data)),
        ]));
        let resource_hash =
            hash(json!([spec, labels, annotations, given.secrets, basis.gives_up_origin, plan.overlay]));
        Self {
            hub,
            key,
            inputs: inputs.into(),
            templates: templates.into(),
            sources,
            plan,
            recorded: None,
            basis,
            template_hash,
            resource_hash,
        }
    }

    pub fn replaying(self, replies: &'a Replies) -> Self {
        Self { recorded: Some(replies), ..self }
    }

    /// `earlier` is what the cluster got last time.
    pub async fn resolve(&self, cluster: &Cluster, earlier: Option<&Arc<Resolved>>) -> Arc<Resolved> {
        let rendering = Rendering::new(self.inputs.clone(), cluster.clone());
        let (sources, usage) = self.run(rendering, Rendering::sources).await;
        let replies = match sources {
            Ok(sources) => self.read(sources, cluster).await,
            Err(invalid) => Err(Failure::new("RenderFailed", invalid)),
        };
        let mut replies = match replies {
            Ok(replies) => replies,
            Err(failure) => {
                let variant = Variant::new(&usage.cluster, cluster, Err(failure));
                return Arc::new(Resolved { usage, ..variant.into() });
            }
        };

        let hash = |parts: &[&[u8]]| self.hub.hash("inputs", self.key, parts);
        let found: Vec<_> = replies.iter().map(|(_, reply)| reply.found.clone()).collect();
        let seen = self.seen(&found);
        let mut parts = vec![seen.as_bytes(), self.resource_hash.as_bytes()];
        parts.extend(replies.iter().map(|(_, reply)| reply.reference.as_bytes()));
        let inputs = hash(&parts);
        let now = self.plan.issue_dates.get(&seen).copied().unwrap_or(self.plan.now);
        if let Some(earlier) = earlier
            .filter(|earlier| earlier.inputs == inputs && (!earlier.usage.clock || earlier.dated.1 == now))
        {
            return earlier.clone();
        }

        tracing::debug!(resource = %self.key, cluster = cluster.name, "rendering");
        crate::metrics::METRICS.renders.inc();
        let at_now = Arc::new(Inputs { now, ..Inputs::clone(&self.inputs) });
        let rendering = Rendering::new(at_now.clone(), cluster.clone());
        let (templates, guarded) =
            (self.templates.clone(), self.may_need_guard().then(|| (at_now, cluster.clone())));
        let render = move |rendering: &mut Rendering| {
            let irreplaceable =
                guarded.map(|(inputs, it)| carry::irreplaceable(&inputs, &it, &found, &templates));
            rendering.sources()?;
            Ok((rendering.render(found, &templates)?, irreplaceable.and_then(guard)))
        };
        let (rendered, usage) = self.run(rendering, render).await;
        let mut carried = Renders::new();
        let rendered =
            rendered.and_then(|(manifests, guard)| Ok((self.overlay(manifests, &mut carried)?, guard)));
        let references = |absent| {
            let chosen = replies.iter().filter(|(_, reply)| reply.found.is_nothing() == absent);
            chosen.map(|(_, reply)| reply.reference.clone()).collect::<std::collections::BTreeSet<_>>()
        };
        let (present, absent) = (references(false), references(true));
        let is_lacking = |(index, (_, reply)): (usize, &(_, Reply))| {
            matches!(reply.found, Found::Absent(_)) && !self.may_be_absent(index)
        };
        let reason = if replies.iter().enumerate().any(is_lacking) { "SourceAbsent" } else { "RenderFailed" };
        let outcome =
            rendered.map_err(|invalid| Failure::new(reason, invalid)).and_then(|(manifests, guard)| {
                let mut objects = self.objects(manifests);
                for object in &mut objects {
                    let takes_over =
                        !matches!(object.ownership(), Ownership::Unspecified | Ownership::IfAbsent);
                    object.guard = guard.clone().filter(|_| takes_over);
                }
                objects.iter().try_for_each(|object| check_kind(self.hub, &object.qualified_kind()))?;
                let mut delivery = Delivery { objects, ..self.basis.clone() };
                delivery.present.extend(present);
                // A Bundle's manifests say which objects it has, so no absence is a reason to doubt a removal.
                if !matches!(self.inputs.spec, Spec::Bundle(_)) {
                    delivery.absent.extend(absent);
                }
                delivery
                    .origins
                    .extend(replies.iter().flat_map(|(_, reply)| reply.origins.clone()).map(ObjectRef::from));
                Ok(delivery)
            });
        let pinned = replies.iter().filter(|(_, reply)| self.plan.pins(&reply.found));
        let values = pinned.map(|(_, reply)| (reply.reference.clone(), reply.found.clone())).collect();
        replies.shrink_to_fit();
        Arc::new(Resolved {
            variant: Variant::new(&usage.cluster, cluster, outcome),
            usage,
            values,
            dated: (seen, now),
            inputs,
            replies,
            carried,
        })
    }

    /// What a `PushSecret` sends to stores, whose templates see the management cluster, and a hash of it.
    pub async fn pushes(&self) -> (String, Result<Vec<Push>, Failure>) {
        let cluster = Cluster { name: LOCAL_CLUSTER.to_owned(), ..Cluster::default() };
        let now = self.plan.issue_dates.get(&self.seen(&[])).copied().unwrap_or(self.plan.now);
        let rendering = Rendering::new(Arc::new(Inputs { now, ..Inputs::clone(&self.inputs) }), cluster);
        let templates = self.templates.clone();
        let (pushes, _) = self.run(rendering, move |rendering| rendering.pushes(&templates)).await;
        (self.template_hash.clone(), pushes.map_err(|invalid| Failure::new("RenderFailed", invalid)))
    }

    /// Whether it may write to an object of others, and no one has said that the values there may be replaced.
    fn may_need_guard(&self) -> bool {
        let Inputs { spec, annotations, .. } = &*self.inputs;
        let target = spec.target();
        (target.adopt || target.creation_policy.merges() || matches!(spec, Spec::PushSecret(_)))
            && !annotations.contains_key(ROTATE_ANNOTATION)
    }

    /// Puts the carried keys in place of those that were rendered. Only an `ExternalSecret` has any.
    fn overlay(&self, manifests: Vec<Manifest>, renders: &mut Renders) -> Result<Vec<Manifest>, Invalid> {
        let overlay = &self.plan.overlay;
        if overlay.is_empty() {
            return Ok(manifests);
        }
        let lay_over = |manifest: Manifest| {
            let own = carry::values(&serde_json::from_slice(&manifest.json).unwrap_or_default());
            *renders = overlay.renders(&own, |parts| self.hub.hash("carried", self.key, parts));
            carry::with_values(manifest, &overlay.values(renders))
        };
        manifests.into_iter().map(lay_over).collect()
    }

    /// Whether a render can do without the reply at this position.
    fn may_be_absent(&self, position: usize) -> bool {
        match &self.inputs.spec {
            Spec::Bundle(spec) => {
                let mut from_stores = spec.substitute_from.iter().filter(|entry| entry.remote_ref.is_some());
                from_stores.nth(position).is_some_and(|entry| entry.optional)
            }
            spec => spec.target().deletion_policy != DeletionPolicy::Retain,
        }
    }

    /// A keyed hash of all that templates see.
    fn seen(&self, found: &[Found]) -> String {
        let found = json!(found).to_string();
        self.hub.hash("inputs", self.key, &[self.template_hash.as_bytes(), found.as_bytes()])
    }

    async fn run<T: Send + 'static>(
        &self,
        mut rendering: Rendering,
        step: impl FnOnce(&mut Rendering) -> Result<T, Invalid> + Send + 'static,
    ) -> (Result<T, Invalid>, Usage) {
        let outcome =
            self.hub.compute(&self.key.namespace, move || (step(&mut rendering), rendering.usage().clone()));
        outcome.await.unwrap_or_else(|| (Err(Invalid::new("spec", "the renderer failed")), Usage::default()))
    }

    /// Gives each reply with its key among [`Replies`].
    async fn read(&self, sources: Vec<Source>, cluster: &Cluster) -> Result<Vec<(String, Reply)>, Failure> {
        let hash = |purpose, place: &str, lookup: &str| {
            self.hub.hash(purpose, self.key, &[place.as_bytes(), lookup.as_bytes()])
        };
        let read = |source: Source| async move {
            let (identity, StoreRef { kind, name }) = (source.lookup.identity(), &source.store);
            let key = hash("reply", &format!("{kind:?}/{name}"), &identity);
            if let Some(reply) = self.recorded.and_then(|replies| replies.get(&key)) {
                return Ok((key, reply.clone()));
            }
            let store = self.sources.open(&source.store).await?;
            let reference = hash("reference", store.address(), &identity);
            let carried = self.plan.carried.get(&Carried::reply_key(&source.store, &source.lookup));
            let found = match (carried, self.plan.values.get(&reference)) {
                (_, Some(pinned)) if self.plan.unpins.cover(&source, &store, pinned) => self
                    .plan
                    .unpins
                    .replace(&source, &store, pinned, self.sources.read(&source, &store).await?),
                (Some(carried), _) if carried.coverage == Coverage::Whole => carried.found.clone(),
                (Some(carried), _) => {
                    let present = self.sources.read(&source, &store).await?;
                    let given = (self.inputs.clone(), cluster.clone(), source.clone(), carried.clone());
                    let complete = move || carry::complete(&given.0, &given.1, &given.2, &given.3, present);
                    let found = self.hub.compute(&self.key.namespace, complete).await;
                    found.ok_or_else(|| Failure::new("RenderFailed", "the renderer failed"))?
                }
                (None, Some(pinned)) => pinned.clone(),
                (None, None) => self.sources.read(&source, &store).await?,
            };
            if self.plan.pins(&found) {
                self.sources.note_pinned(&source, &found);
            }
            let origins = self.sources.origins(&source, &found).into_iter().map(Into::into).collect();
            Ok((key, Reply { reference, found, origins }))
        };
        stream::iter(sources).map(read).buffered(READS_AT_ONCE).try_collect().await
    }

    /// One that follows the placement leaves out the namespaces that manifests of the same object name.
    fn objects(&self, manifests: Vec<Manifest>) -> Vec<Object> {
        let mut objects = Vec::with_capacity(manifests.len());
        let mut named = BTreeMap::<_, Vec<_>>::new();
        for manifest in manifests {
            let its_own = manifest.namespace.clone();
            let Some(object) = self.object(manifest) else { continue };
            named.entry(object.reference("")).or_default().extend(its_own.clone());
            objects.push((object, its_own.is_none()));
        }
        for (object, _) in objects.iter_mut().filter(|(_, is_placed)| *is_placed) {
            object.except_namespaces = named.remove(&object.reference("")).unwrap_or_default();
            object.namespaces.retain(|namespace| !object.except_namespaces.contains(namespace));
        }
        objects.into_iter().map(|(object, _)| object).collect()
    }

    fn object(&self, manifest: Manifest) -> Option<Object> {
        let target = self.inputs.spec.target();
        let only_creates = matches!(&self.inputs.spec, Spec::PushSecret(spec) if spec.update_policy == UpdatePolicy::IfNotExists);
        let metadata_policy = match manifest.metadata_policy {
            TargetMergePolicy::Merge => MetadataPolicy::Unspecified,
            TargetMergePolicy::Replace => MetadataPolicy::Replace,
            TargetMergePolicy::Ignore => MetadataPolicy::Ignore,
        };
        let adopt_annotations = match &self.inputs.spec {
            Spec::PushSecret(spec) => {
                spec.adopt_annotated.iter().map(|(name, value)| format!("{name}={value}")).collect()
            }
            _ => Vec::new(),
        };
        let ownership = match target.creation_policy {
            _ if only_creates => Ownership::IfAbsent,
            _ if !adopt_annotations.is_empty() => Ownership::Unspecified,
            _ if manifest.merges => Ownership::CreateOrMerge,
            CreationPolicy::Owner | CreationPolicy::Orphan if target.adopt => Ownership::Adopt,
            CreationPolicy::Owner | CreationPolicy::Orphan => Ownership::Unspecified,
            CreationPolicy::Merge => Ownership::Merge,
            CreationPolicy::CreateOrMerge => Ownership::CreateOrMerge,
            CreationPolicy::None => return None,
        };
        let restart = self.restart(&manifest).filter(|_| !only_creates);
        let (namespaces, fan_out) = self.destinations(manifest.namespace);
        Some(Object {
            restart,
            revision: self.hub.hash("object", self.key, &[&manifest.json]),
            api_version: manifest.api_version,
            kind: manifest.kind,
            name: manifest.name,
            manifest: manifest.json,
            namespaces,
            fan_out,
            computed_keys: manifest.computed_keys,
            report_only: target.drift_policy == DriftPolicy::Report,
            ownership: ownership.into(),
            adopt_annotations,
            immutable: target.immutable,
            metadata_policy: metadata_policy.into(),
            ..Object::default()
        })
    }

    /// A workload is left out, as a change of it rolls its pods anyway.
    fn restart(&self, manifest: &Manifest) -> Option<Box<Restart>> {
        let restart =
            self.inputs.spec.restart().filter(|it| it.is_on() && manifest.api_version != "apps/v1")?;
        let mut restart = Box::new(Restart {
            data_revision: self.hub.hash("data", self.key, &[&data_of(&manifest.json)?]),
            referencing: restart.referencing,
            workloads: restart.workloads.iter().map(|it| format!("{:?}/{}", it.kind, it.name)).collect(),
            ..Restart::default()
        });
        if manifest.api_version == "v1" && matches!(manifest.kind.as_str(), "Secret" | "ConfigMap") {
            restart.set_key_revisions(
                carry::values(&serde_json::from_slice(&manifest.json).ok()?).iter().map(|(name, value)| {
                    (
                        hex::encode(digest(&SHA256, name.as_bytes())),
                        self.hub.hash("key", self.key, &[name.as_bytes(), value.expose()]),
                    )
                }),
            );
        }
        Some(restart)
    }

    /// The namespaces that an object waits for, and those that it follows.
    fn destinations(&self, its_own: Option<String>) -> (Vec<String>, Option<NamespaceSet>) {
        let placement = self.inputs.spec.placement().filter(|_| its_own.is_none());
        let Some(placement) =
            placement.filter(|to| !to.namespaces.is_empty() || to.namespace_selector.is_some())
        else {
            return (vec![its_own.unwrap_or_else(|| self.key.namespace.clone())], None);
        };
        let (patterns, names): (Vec<_>, Vec<_>) =
            placement.namespaces.iter().cloned().partition(|name| is_pattern(name));
        let selector = placement.namespace_selector.as_ref();
        (names, (!patterns.is_empty() || selector.is_some()).then(|| namespace_set(&patterns, selector)))
    }
}
