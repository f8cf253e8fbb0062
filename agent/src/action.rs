//! What the engine asks to have done to one object, and the requests that it takes.

use std::sync::Arc;

use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use serde_json::{Value, json};

use crate::{
    Cluster, Live, adoption,
    cluster::{Cause, Kind, Namespace, Refusal, Request},
    desired::Desired,
    fields, marks,
};

/// The object afterwards, or `None` if there is none.
pub type Outcome = Result<Option<Live>, Refusal>;

pub struct Action {
    pub(crate) at: ObjectRef,
    pub(crate) owner: ResourceRef,
    pub(crate) step: Step,
}

/// Each step that changes something holds the object that it was decided on, and fails on any other.
pub(crate) enum Step {
    Look(Kind),
    /// A dry run, to learn what the API server makes of the manifest.
    Rehearse(Arc<Desired>, Arc<Live>),
    Create(Arc<Desired>),
    Update(Arc<Desired>, Arc<Live>),
    /// With a namespace, only if that is still as the watch showed it.
    Delete(Arc<Live>, Option<Namespace>),
    Release(Arc<Live>),
}

impl Action {
    pub(crate) fn is_write(&self) -> bool {
        !matches!(self.step, Step::Look(_) | Step::Rehearse(..))
    }

    pub async fn perform(&self, cluster: &dyn Cluster) -> Outcome {
        let kind = match &self.step {
            Step::Look(kind) => kind,
            Step::Rehearse(desired, _) | Step::Create(desired) | Step::Update(desired, _) => &desired.kind,
            Step::Delete(live, _) | Step::Release(live) => &live.kind,
        };
        let target = Target { cluster, kind, at: &self.at, manager: marks::field_manager(&self.owner) };
        let reply = match &self.step {
            Step::Look(_) => target.send(Request::Get).await,
            Step::Rehearse(desired, live) => {
                target.apply(&mut target.content(desired, Some(live))?, live.preconditions(), true).await
            }
            Step::Create(desired) => target.create(target.content(desired, None)?).await,
            Step::Update(desired, live) if desired.mark.merged => target.merge(desired, live).await,
            Step::Update(desired, live) => target.update(desired, live).await,
            // The hub's new selector may have overtaken the label that was changed for it.
            Step::Delete(_, Some(seen)) if cluster.namespace(&seen.name).await? != *seen => {
                Err(Refusal::new(Cause::Changed, "the namespace keeps changing"))
            }
            Step::Delete(live, _) => target.delete(live).await,
            Step::Release(live) => target.patch(marks::release_patch(&self.owner, &live.marks), live).await,
        };
        match reply {
            Ok(Value::Null) => Ok(None),
            Ok(object) => Ok(Some(Live::new(kind, &object))),
            // To a create it is a refusal, or the create would be repeated without a pause.
            Err(Refusal { cause: Cause::NotFound, .. }) if !matches!(self.step, Step::Create(_)) => Ok(None),
            Err(Refusal { cause, message }) => Err(match &self.step {
                Step::Rehearse(desired, _) | Step::Create(desired) | Step::Update(desired, _) => {
                    Refusal::new(cause, desired.redact(message))
                }
                _ => Refusal::new(cause, message),
            }),
        }
    }
}

struct Target<'a> {
    cluster: &'a dyn Cluster,
    kind: &'a Kind,
    at: &'a ObjectRef,
    manager: String,
}

impl Target<'_> {
    fn content(&self, desired: &Desired, live: Option<&Live>) -> Result<Value, Refusal> {
        let content = desired.content(self.at, live);
        content.ok_or_else(|| Refusal::new(Cause::Invalid, "the manifest is not a JSON object"))
    }

    async fn send(&self, request: Request<'_>) -> Result<Value, Refusal> {
        self.cluster.request(self.kind, self.at, request).await
    }

    /// The preconditions stay in `content`.
    async fn apply(
        &self,
        content: &mut Value,
        preconditions: Value,
        dry_run: bool,
    ) -> Result<Value, Refusal> {
        fields::overlay(&mut content["metadata"], preconditions);
        self.send(Request::Apply { manager: &self.manager, content, dry_run }).await
    }

    /// No stored object has version 1, and a create ignores the version. So this never overwrites.
    async fn create(&self, mut content: Value) -> Result<Value, Refusal> {
        self.apply(&mut content, json!({"resourceVersion": "1"}), false).await
    }

    async fn patch(&self, mut patch: Value, live: &Live) -> Result<Value, Refusal> {
        fields::overlay(&mut patch["metadata"], live.preconditions());
        self.send(Request::MergePatch { manager: &self.manager, patch: &patch }).await
    }

    /// Gives the object if finalizers hold it, or else null.
    async fn delete(&self, live: &Live) -> Result<Value, Refusal> {
        let reply = self.send(Request::Delete { preconditions: &live.preconditions() }).await?;
        Ok(if reply["metadata"]["finalizers"].is_array() { reply } else { Value::Null })
    }

    async fn update(&self, desired: &Desired, live: &Live) -> Result<Value, Refusal> {
        let mut content = self.content(desired, Some(live))?;
        let may_replace = !live.terminating && (self.kind.holds_keys() || desired.immutable);
        if may_replace && !self.kind.holds_keys() && self.changes_content(&content, live).await? {
            return self.replace(content, live).await;
        }
        let (result, latest) = match self.apply(&mut content, live.preconditions(), false).await {
            // Server-side apply leaves what others added.
            Ok(reply) => {
                let reply = self.dismiss_predecessor(desired, reply).await?;
                let mut patch = Value::Null;
                desired.extras(&content, &reply).iter().for_each(|path| path.set_null(&mut patch));
                adoption::remove_eso(&mut patch, &reply);
                if patch.is_null() {
                    return Ok(reply);
                }
                let latest = Live::new(self.kind, &reply);
                (self.patch(patch, &latest).await, Some(latest))
            }
            refused => (refused, None),
        };
        match result {
            Err(Refusal { cause: Cause::Immutable, .. }) if may_replace => {
                self.replace(self.content(desired, Some(live))?, latest.as_ref().unwrap_or(live)).await
            }
            Err(Refusal { cause: Cause::Immutable, .. }) if live.terminating => Err(Refusal::new(
                Cause::Immutable,
                "the object is being replaced, and finalizers hold the old one",
            )),
            result => result,
        }
    }

    /// An empty apply in the predecessor's name removes the fields that only it had set, and its hold on the rest.
    async fn dismiss_predecessor(&self, desired: &Desired, object: Value) -> Result<Value, Refusal> {
        let manager = desired.predecessor.as_deref().map(marks::field_manager);
        let Some(manager) = manager.filter(|manager| !fields::applied_by(&object, manager).is_empty()) else {
            return Ok(object);
        };
        let metadata = json!({"namespace": self.at.namespace, "name": self.at.name});
        let mut nothing =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name(), "metadata": metadata});
        Self { manager, ..*self }
            .apply(&mut nothing, Live::new(self.kind, &object).preconditions(), false)
            .await
    }

    async fn merge(&self, desired: &Desired, live: &Live) -> Result<Value, Refusal> {
        let mut content = self.content(desired, Some(live))?;
        let is_frozen = desired.immutable && live.holders().iter().any(|mark| mark.is_by(&desired.mark));
        if is_frozen && !self.kind.holds_keys() && self.changes_content(&content, live).await? {
            return Err(Refusal::new(
                Cause::Immutable,
                "the target is immutable, and one that is merged into is never replaced",
            ));
        }
        let dropped = fields::dropped(fields::applied_by(&live.content(), &self.manager), &content);
        let reply = self.apply(&mut content, live.preconditions(), false).await?;
        let reply = self.dismiss_predecessor(desired, reply).await?;
        let mut patch = Value::Null;
        desired.extras(&content, &reply).iter().for_each(|path| path.set_null(&mut patch));
        adoption::remove_abandoned(&mut patch, &reply, dropped);
        if patch.is_null() {
            return Ok(reply);
        }
        self.patch(patch, &Live::new(self.kind, &reply)).await
    }

    /// Only Secrets and ConfigMaps have a flag by which the API server would tell.
    async fn changes_content(&self, content: &Value, live: &Live) -> Result<bool, Refusal> {
        let body = |mut object: Value| {
            let members = object.as_object_mut()?;
            members.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
            Some(object)
        };
        match self.apply(&mut content.clone(), live.preconditions(), true).await {
            Ok(rehearsed) => Ok(body(rehearsed) != body(live.content())),
            Err(Refusal { cause: Cause::Immutable, .. }) => Ok(true),
            Err(refusal) => Err(refusal),
        }
    }

    async fn replace(&self, content: Value, live: &Live) -> Result<Value, Refusal> {
        match self.send(Request::TryCreate { content: &content }).await {
            // That the name is taken is the last thing checked.
            Ok(_) | Err(Refusal { cause: Cause::Changed, .. }) => {}
            Err(refusal) => return Err(refusal),
        }
        self.delete(live).await?;
        self.create(content).await
    }
}
