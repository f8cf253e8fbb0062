//! The Jobs that have been started. One that has ended may be deleted, as after `ttlSecondsAfterFinished`, and must
//! not then run again.

use std::{collections::BTreeMap, mem};

use keyfleet_proto::v1::{Object, ObjectRef, ResourceRef};
use keyfleet_runtime::Refusal;

use super::{Engine, kinds::Readiness};
use crate::{Cluster, Live, cluster::List, marks::Mark};

/// The revision that each Job of each resource was last started with. It is empty while the Job's absence would mean
/// that the run was cut short.
type Started = BTreeMap<ResourceRef, BTreeMap<(String, String), String>>;

#[derive(Default)]
pub struct Jobs {
    started: Started,
    /// An agent that delivers no Job never reads the list.
    is_wanted: bool,
    is_loaded: bool,
    is_dirty: bool,
    refusal: Option<Refusal>,
}

/// What the list in the cluster needs.
pub enum JobChore {
    Load,
    Store(String),
}

fn place(at: &ObjectRef) -> (String, String) {
    (at.namespace.clone(), at.name.clone())
}

impl Jobs {
    pub fn are_known(&self) -> Readiness<'_> {
        self.is_loaded.then_some(()).ok_or(self.refusal.as_ref())
    }

    pub fn has_started(&self, mark: &Mark, at: &ObjectRef) -> bool {
        self.started.get(&mark.owner).and_then(|jobs| jobs.get(&place(at))) == Some(&mark.revision)
    }

    fn set(&mut self, owner: &ResourceRef, at: &ObjectRef, revision: &str) {
        let earlier = self.started.entry(owner.clone()).or_default().insert(place(at), revision.to_owned());
        self.is_dirty |= earlier.as_deref() != Some(revision);
        self.is_wanted = true;
    }

    /// Kubernetes deletes a Job with a time to live once it has ended, which may be while the agent is away.
    pub fn seen(&mut self, live: &Live, agent: &str) {
        for mark in live.holders().iter().filter(|mark| live.kind.is_job() && mark.agent == agent) {
            let may_go = live.has_ended || !live.content()["spec"]["ttlSecondsAfterFinished"].is_null();
            self.set(&mark.owner, &live.at, if may_go { &mark.revision } else { "" });
        }
    }

    /// A Job that is deleted before its end has not run.
    pub fn left(&mut self, live: &Live) {
        for mark in live.marks.iter().filter(|_| live.kind.is_job() && !live.has_ended) {
            if self.has_started(mark, &live.at) {
                self.set(&mark.owner, &live.at, "");
            }
        }
    }

    /// A namespace that is made anew gets its Jobs again.
    pub fn namespace_left(&mut self, name: &str) {
        for jobs in self.started.values_mut() {
            self.is_dirty |= jobs.extract_if(.., |(namespace, _), _| namespace == name).count() > 0;
        }
    }

    /// Forgets the Jobs that a resource no longer has.
    pub fn follow(&mut self, owner: &ResourceRef, objects: &[Object]) {
        let is_job = |object: &&Object| (object.group(), object.kind.as_str()) == ("batch", "Job");
        let names = Vec::from_iter(objects.iter().filter(is_job).map(|object| &object.name));
        self.is_wanted |= !names.is_empty();
        if let Some(jobs) = self.started.get_mut(owner) {
            self.is_dirty |= jobs.extract_if(.., |(_, name), _| !names.contains(&name)).count() > 0;
        }
    }
}

impl Engine {
    pub fn has_job_chore(&self) -> bool {
        self.jobs.is_wanted && (!self.jobs.is_loaded || (self.jobs.is_dirty && !self.paused))
    }

    /// Its outcome must be given to [`finish_job_chore`](Self::finish_job_chore).
    pub fn start_job_chore(&mut self) -> Option<JobChore> {
        if !self.has_job_chore() || !self.jobs.is_loaded {
            return self.has_job_chore().then_some(JobChore::Load);
        }
        self.jobs.is_dirty = false;
        self.jobs.started.retain(|_, jobs| !jobs.is_empty());
        let lines = self.jobs.started.iter().flat_map(|(owner, jobs)| {
            jobs.iter()
                .map(move |((namespace, name), revision)| format!("{owner} {namespace} {name} {revision}\n"))
        });
        Some(JobChore::Store(lines.collect()))
    }

    /// Takes the text that the cluster has now, or why it could not be read or stored.
    pub fn finish_job_chore(&mut self, outcome: Result<String, Refusal>) {
        let jobs = &mut self.jobs;
        let was_loaded = jobs.is_loaded;
        match outcome {
            Ok(text) if !mem::replace(&mut jobs.is_loaded, true) => {
                let seen = mem::take(&mut jobs.started);
                for line in text.lines() {
                    if let [owner, namespace, name, revision] = *Vec::from_iter(line.split(' '))
                        && let Some(owner) = ResourceRef::parse(owner)
                    {
                        jobs.started
                            .entry(owner)
                            .or_default()
                            .insert((namespace.into(), name.into()), revision.into());
                    }
                }
                let stored = jobs.started.clone();
                seen.into_iter()
                    .for_each(|(owner, seen)| jobs.started.entry(owner).or_default().extend(seen));
                jobs.is_dirty = jobs.started != stored;
            }
            Ok(_) => {}
            Err(refusal) => (jobs.is_dirty, jobs.refusal) = (true, Some(refusal)),
        }
        if !was_loaded {
            self.enqueue_all();
        }
    }
}

impl JobChore {
    pub async fn perform(self, cluster: &dyn Cluster) -> Result<String, Refusal> {
        match self {
            Self::Load => cluster.load(List::Jobs).await,
            Self::Store(text) => cluster.store(List::Jobs, text.clone()).await.map(|()| text),
        }
    }
}
