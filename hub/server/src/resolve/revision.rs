//! All that a resource was once rendered from, so that it can be rendered again for any cluster.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;
use keyfleet_api::{
    LOCAL_CLUSTER, Spec,
    lookup::Found,
    placement::{Labels, OnRemoval},
    rollout::Rollout,
    value::SecretData,
};
use keyfleet_proto::v1::{Object, ObjectRef};
use keyfleet_render::{Given, Inputs, TemplateKind, TemplateObjects};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Sources, Variants,
    carried::Overlay,
    check_kind,
    pinning::Plan,
    variant::{Attempt, data_of},
};
use crate::fleet::{Delivery, Failure, Terms, Variant};

/// By a keyed hash of the store's name and the lookup.
pub type Replies = BTreeMap<String, Reply>;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Reply {
    /// A keyed hash of the store's address and the lookup.
    pub reference: String,
    pub found: Found,
    pub origins: Vec<Origin>,
}

/// The kind, namespace and name of a Secret or ConfigMap of the management cluster.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Origin(String, String, String);

impl From<ObjectRef> for Origin {
    fn from(ObjectRef { kind, namespace, name, .. }: ObjectRef) -> Self {
        Self(kind, namespace, name)
    }
}

impl From<Origin> for ObjectRef {
    fn from(Origin(kind, namespace, name): Origin) -> Self {
        Self { group: String::new(), kind, namespace, name }
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Revision {
    spec: Value,
    labels: Labels,
    annotations: Labels,
    templates: Vec<((TemplateKind, String), SecretData)>,
    given: Given,
    replies: Replies,
    /// What `now` gave, if a template asked.
    clock: Option<Timestamp>,
    issue_dates: BTreeMap<String, Timestamp>,
    /// The rest is what every delivery starts from.
    present: Vec<String>,
    absent: Vec<String>,
    origins: Vec<Origin>,
    gives_up_origin: bool,
    #[serde(skip_serializing_if = "Overlay::is_empty")]
    pub(super) overlay: Overlay,
    /// The name of the resource, if it had another at the time. A target's name may follow from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub former_name: Option<String>,
}

/// What a revision gives for the clusters that there are.
#[derive(Clone, Default)]
pub struct Rendition {
    /// `None` if the spec can't be read.
    pub terms: Option<Terms>,
    pub(super) variants: Variants,
}

impl Revision {
    pub(super) fn new(spec: &Value, inputs: &Inputs, templates: &TemplateObjects, basis: &Delivery) -> Self {
        Self {
            spec: spec.clone(),
            labels: inputs.labels.clone(),
            annotations: inputs.annotations.clone(),
            templates: templates.clone().into_iter().collect(),
            given: inputs.given.clone(),
            present: basis.present.iter().cloned().collect(),
            absent: basis.absent.iter().cloned().collect(),
            origins: basis.origins.iter().cloned().map(Origin::from).collect(),
            gives_up_origin: basis.gives_up_origin,
            ..Self::default()
        }
    }

    /// Adds what the renders that worked have read.
    pub(super) fn record(&mut self, variants: &Variants) {
        for resolved in variants.iter().filter(|resolved| resolved.variant.outcome.is_ok()) {
            self.replies.extend(resolved.replies.clone());
            if resolved.usage.clock {
                self.clock = Some(resolved.dated.1);
            } else if resolved.usage.issue_date {
                self.issue_dates.extend([resolved.dated.clone()]);
            }
        }
    }

    /// Takes the replies that it lacks.
    pub fn complete_from(&mut self, other: &Self) {
        self.replies = other.replies.clone().into_iter().chain(std::mem::take(&mut self.replies)).collect();
    }

    /// Takes the dates of certificates that it lacks, so that a new cluster does not set the two apart.
    pub fn date_like(&mut self, other: &Self) {
        let own = std::mem::take(&mut self.issue_dates);
        self.issue_dates = other.issue_dates.clone().into_iter().chain(own).collect();
    }

    /// All that it took from elsewhere, by where that came from.
    pub fn inputs(&self) -> BTreeMap<String, Found> {
        let replies = self.replies.iter().map(|(key, reply)| (key.clone(), reply.found.clone()));
        let generated = self.given.generated.iter().enumerate().map(|(at, data)| (at.to_string(), data));
        let secrets = self.given.secrets.iter().map(|it| (format!("source {}", it.name), &it.data));
        let templates = self.templates.iter().map(|(name, data)| (format!("{name:?}"), data));
        let data = generated.chain(secrets).chain(templates);
        replies.chain(data.map(|(place, data)| (place, Found::Map(data.clone())))).collect()
    }

    pub fn has_spec_of(&self, other: &Self) -> bool {
        self.spec == other.spec
    }

    pub fn rollout(&self) -> Option<Rollout> {
        Rollout::deserialize(self.spec.get("rollout")?).ok()
    }

    /// Takes from the present spec what protects a cluster, and so must not wait for its wave or be undone.
    pub fn take_safeguards(&mut self, spec: &Value, terms: &Terms) {
        let Some(own) = self.spec.as_object_mut() else { return };
        own.remove("restart");
        own.extend(spec.get("restart").map(|restart| ("restart".to_owned(), restart.clone())));
        if terms.placement.on_removal == OnRemoval::Keep {
            let placement = own.entry("placement").or_insert_with(|| json!({"clusters": [LOCAL_CLUSTER]}));
            placement
                .as_object_mut()
                .and_then(|it| it.insert("onRemoval".to_owned(), json!(OnRemoval::Keep)));
        } else if spec["rollout"].is_null() {
            // Alone this changes no object, and so is no reason to keep waves that were removed.
            own.get_mut("placement").and_then(Value::as_object_mut).and_then(|it| it.remove("onRemoval"));
        }
    }

    /// A key that no cluster needed at the time is read now, and added. `earlier` spares renders.
    pub async fn render(&mut self, sources: &Sources<'_>, earlier: &Rendition) -> Rendition {
        let Sources { hub, key, .. } = sources;
        let spec = match Spec::parse(&key.kind, &self.spec) {
            Ok(spec) => spec,
            Err(invalid) => return Rendition::failed(None, Failure::new("InvalidSpec", invalid)),
        };
        let terms = Terms::of(&spec);
        if let Err(failure) = terms.kind.iter().try_for_each(|kind| check_kind(hub, kind)) {
            return Rendition::failed(Some(terms), failure);
        }
        let plan = Plan::replay(
            self.clock.unwrap_or_else(Timestamp::now),
            self.issue_dates.clone(),
            self.overlay.clone(),
        );
        let inputs = Inputs {
            name: self.former_name.as_ref().unwrap_or(&key.name).clone(),
            namespace: key.namespace.clone(),
            labels: self.labels.clone(),
            annotations: self.annotations.clone(),
            spec,
            given: self.given.clone(),
            seed: hub.seed(key),
            now: plan.now,
        };
        let basis = Delivery {
            objects: Vec::new(),
            present: self.present.iter().cloned().collect(),
            absent: self.absent.iter().cloned().collect(),
            origins: self.origins.iter().cloned().map(ObjectRef::from).collect(),
            gives_up_origin: self.gives_up_origin,
        };
        let templates = self.templates.iter().cloned().collect();
        let attempt =
            Attempt::new(&self.spec, inputs, basis, templates, sources, &plan).replaying(&self.replies);
        let variants = earlier.variants.renew(&attempt, &terms).await;
        self.record(&variants);
        Rendition { terms: Some(terms), variants }
    }
}

impl Rendition {
    fn failed(terms: Option<Terms>, failure: Failure) -> Self {
        let mut variants = Variants::default();
        variants.insert(Arc::new(Variant::everywhere(Err(failure)).into()));
        Self { terms, variants }
    }

    pub fn variants(&self) -> Vec<Variant> {
        let mut variants: Vec<_> = self.variants.iter().map(|resolved| resolved.variant.clone()).collect();
        variants.sort_by(Variant::compare);
        variants
    }

    pub fn has_failures(&self) -> bool {
        self.variants.iter().any(|resolved| resolved.variant.outcome.is_err())
    }

    /// Whether it reads its cluster and has none, so that nothing was read or rendered.
    pub fn is_empty(&self) -> bool {
        self.variants.is_empty()
    }

    pub fn reads_cluster(&self) -> bool {
        self.variants.read_cluster()
    }

    /// Whether it would change nothing in any cluster that has `other`. Where it fails, it changes nothing.
    pub fn changes_nothing_of(&self, other: &Self, sources: &Sources<'_>) -> bool {
        self.terms == other.terms && self.agrees_with(other, sources, |own, other| own == other)
    }

    /// The same, for the data of its objects alone.
    pub fn changes_no_data_of(&self, other: &Self, sources: &Sources<'_>) -> bool {
        let data = |object: &Object| (object.reference(""), data_of(&object.manifest));
        self.agrees_with(other, sources, |own, other| own.iter().map(data).eq(other.iter().map(data)))
    }

    fn agrees_with(
        &self,
        other: &Self,
        sources: &Sources<'_>,
        agree: impl Fn(&[Object], &[Object]) -> bool,
    ) -> bool {
        let Some(terms) = &self.terms else { return false };
        let mut clusters: Vec<_> = sources.hub.fleet().audience(sources.key, terms).collect();
        if clusters.is_empty() || !(self.reads_cluster() || other.reads_cluster()) {
            clusters = vec![Arc::default()];
        }
        // A cluster that only one of them is rendered for has nothing to compare.
        let pairs = clusters.iter().filter_map(|it| self.variants.of(it).zip(other.variants.of(it)));
        let mut seen = HashSet::new();
        pairs.filter(|(own, other)| seen.insert([own, other].map(|it| Arc::as_ptr(it)))).all(
            |(own, other)| match (&own.variant.outcome, &other.variant.outcome) {
                (Ok(own), Ok(other)) => agree(&own.objects, &other.objects),
                (own, _) => own.is_err(),
            },
        )
    }
}
