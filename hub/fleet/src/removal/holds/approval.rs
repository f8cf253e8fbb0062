//! The ways to approve a hold, and how far an approval reaches.

use keyfleet_proto::{Reason, v1::ResourceRef};

use crate::{
    names::{Key, Removal},
    state::{
        Fleet,
        hold_scope::HoldScope,
        holds::{Approvals, Approved, Hold},
        loss::{Loss, LossCause},
        resource::Resource,
    },
};

/// How many values of the annotation are remembered, so that reverting a commit approves nothing.
const REMEMBERED: usize = 16;

impl Resource {
    /// The approval that would cover a loss of this cause.
    fn approval_for(&self, cause: LossCause) -> Option<Approved> {
        match cause {
            LossCause::Absence => Some(Approved::Absence { revision: self.published()?.revision.clone() }),
            _ if cause.is_deletion() => Some(Approved::Deletion),
            _ => self
                .generation()
                .filter(|_| cause.may_be_edit())
                .map(|generation| Approved::Edit { generation }),
        }
    }

    pub(crate) fn has_approved(&self, cause: LossCause) -> bool {
        cause == LossCause::Command || (self.approved.is_some() && self.approved == self.approval_for(cause))
    }
}

impl Fleet {
    /// Takes what an object says, after the fleet was told of the object itself.
    pub fn set_approvals(&mut self, scope: &HoldScope, mut latest: Approvals) {
        let hash = latest.value.as_ref().map(|value| self.hash_approval(scope, value));
        let Some(known) = self.approvals_mut(scope) else { return };
        let is_first_sight = known.generation == 0;
        let earlier_generation = if is_first_sight { latest.observed_generation } else { known.generation };
        if !is_first_sight {
            (latest.seen, latest.observed_generation) =
                (std::mem::take(&mut known.seen), known.observed_generation);
        }
        let new = hash.filter(|hash| !latest.seen.contains(hash));
        // A value that an object is created with may be from long ago, and one that the hub finds several edits
        // later may have come with any of them.
        let approves = new.is_some() && earlier_generation > 0 && latest.generation <= earlier_generation + 1;
        let is_news = new.is_some();
        latest.seen.splice(..0, new);
        latest.seen.truncate(REMEMBERED);
        let (hold_id, generation) = (latest.hold_id.clone(), latest.generation);
        *known = latest;
        if approves {
            self.approve_edit(scope, generation);
        } else if hold_id.is_some_and(|id| self.holds.current.get(scope).is_some_and(|hold| hold.id == id)) {
            self.approve(scope);
        }
        match scope {
            HoldScope::Resource(key) if is_news => self.touch(key),
            HoldScope::Cluster(name) if is_news => {
                self.clusters.get(name).iter().for_each(|it| it.status_due.notify_one())
            }
            _ => {}
        }
    }

    fn hash_approval(&self, scope: &HoldScope, value: &str) -> String {
        format!(
            "{:.12}",
            self.hash_key.hex("approval", &scope.subject().unwrap_or_default(), &[value.as_bytes()])
        )
    }

    /// Whether an edit that came with this value of the annotation would be approved by it.
    pub fn would_approve(&mut self, scope: &HoldScope, value: Option<&String>) -> bool {
        let hash = value.map(|value| self.hash_approval(scope, value));
        hash.zip(self.approvals_mut(scope)).is_some_and(|(hash, known)| !known.seen.contains(&hash))
    }

    fn approvals_mut(&mut self, scope: &HoldScope) -> Option<&mut Approvals> {
        match scope {
            HoldScope::Resource(key) => Some(&mut self.resources.get_mut(key)?.object.as_mut()?.approvals),
            HoldScope::Cluster(name) => Some(&mut self.clusters.get_mut(name)?.approvals),
            _ => None,
        }
    }

    /// What the status of a `WorkloadCluster` is to remember.
    pub fn seen_approvals(&self, cluster: &str) -> Option<Vec<String>> {
        Some(self.clusters.get(cluster)?.approvals.seen.clone())
    }

    /// The edit may come with the approval, and so its losses may not be known or held yet.
    fn approve_edit(&mut self, scope: &HoldScope, generation: i64) {
        self.approve(scope);
        match scope {
            HoldScope::Resource(key) => {
                let resource = self.resources.get_mut(key).filter(|resource| resource.is_living());
                resource
                    .into_iter()
                    .for_each(|resource| resource.approved = Some(Approved::Edit { generation }));
                self.approve_losses(|(of, _), loss| {
                    of == key && loss.hold.is_none() && loss.finding.cause.may_be_edit()
                });
            }
            HoldScope::Cluster(name) => {
                self.clusters
                    .get_mut(name)
                    .into_iter()
                    .for_each(|cluster| cluster.labels_are_approved = true);
                self.approve_losses(|(_, of), loss| {
                    of == name && loss.hold.is_none() && loss.finding.cause.may_be_relabel()
                });
            }
            _ => {}
        }
    }

    /// Ends each hold that is named, or all if `ids` has the one that stands for them together.
    pub(crate) fn approve_ids(&mut self, ids: &[String]) {
        let all = self.joint_id(self.holds.current.values());
        let is_named = |id: &String| ids.contains(id) || ids.contains(&all);
        let named = self.holds.current.iter().filter(|(_, hold)| is_named(&hold.id));
        Vec::from_iter(named.map(|(scope, _)| scope.clone())).iter().for_each(|scope| self.approve(scope));
    }

    pub(crate) fn joint_id<'a>(&self, holds: impl Iterator<Item = &'a Hold>) -> String {
        match &Vec::from_iter(holds.map(|hold| hold.id.as_bytes()))[..] {
            [only] => String::from_utf8_lossy(only).into_owned(),
            ids => format!("{:.12}", self.hash_key.hex("holds", &ResourceRef::default(), ids)),
        }
    }

    fn approve(&mut self, scope: &HoldScope) {
        if !self.holds.has(scope) {
            return;
        }
        let approved = self.approve_losses(|_, loss| loss.hold.as_ref() == Some(scope));
        // What a cluster's hold had waited for says nothing of the same resource in other clusters.
        for (key, cause) in approved.into_iter().filter(|_| !matches!(scope, HoldScope::Cluster(_))) {
            if let Some(resource) = self.resources.get_mut(&key) {
                resource.approved = resource.approval_for(cause).or(resource.approved.take());
            }
        }
        if let HoldScope::Store(store) = scope {
            self.accept_instances(store);
        }
        self.end_hold(scope, Reason::RemovalApproved, "the removals were approved");
    }

    fn approve_losses(&mut self, chosen: impl Fn(&Removal, &Loss) -> bool) -> Vec<(Key, LossCause)> {
        let mut approved = Vec::new();
        for (removal, loss) in
            self.losses.all.iter_mut().filter(|(it, loss)| !loss.is_done && chosen(it, loss))
        {
            (loss.finding.is_approved, loss.hold) = (true, None);
            approved.push((removal.clone(), loss.finding.cause));
        }
        approved.iter().for_each(|((key, name), _)| self.decide(key, name));
        approved.into_iter().map(|((key, _), cause)| (key, cause)).collect()
    }
}
