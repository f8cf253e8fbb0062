//! A cluster: the API server in memory, behind a network that delays, fails and loses replies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use keyfleet_agent::{
    Agent, Cluster,
    cluster::{Kind, List, Namespace, Request, memory::Memory},
    marks::MANAGED,
};
use keyfleet_proto::v1::{ObjectRef, ResourceRef};
use keyfleet_runtime::{Refusal, watching::Watch};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Planted, link,
    truth::{NAMES, NAMESPACES, Name, name_of},
    world::{Service, World},
    writes::{self, Ledger},
};

pub struct Workload {
    pub world: Arc<World>,
    pub name: Name,
    pub memory: Memory,
    pub ledger: Mutex<Ledger>,
    /// When each object was last known to have a value.
    had: Mutex<BTreeMap<(ObjectRef, String), Instant>>,
    watches_end: Mutex<CancellationToken>,
}

/// What the checks need to know of an object.
#[derive(Debug, PartialEq)]
pub struct Look {
    pub uid: String,
    pub version: String,
    pub is_labelled: bool,
    pub owner: Option<Name>,
    pub mergers: BTreeSet<Name>,
    pub data: BTreeMap<String, String>,
}

impl Look {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let entries = |map: &Value| -> Vec<(String, String)> {
            map.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
        };
        let resource = |mark: &str| Some(name_of(&ResourceRef::parse(mark.split(' ').next()?)?.name));
        let metadata = &object["metadata"];
        let merged = entries(&metadata["annotations"]).into_iter();
        let merged = merged.filter(|(name, _)| name.starts_with("keyfleet.io/merged-"));
        Self {
            uid: text(&metadata["uid"]),
            version: text(&metadata["resourceVersion"]),
            is_labelled: metadata["labels"][MANAGED] == "true",
            owner: resource(&text(&metadata["annotations"]["keyfleet.io/owner"])),
            mergers: merged.filter_map(|(_, mark)| resource(&mark)).collect(),
            data: entries(&object["data"]).into_iter().collect(),
        }
    }

    /// The resources that an agent keeps it for.
    pub fn holders(&self) -> impl Iterator<Item = Name> {
        NAMES.into_iter().filter(|name| self.is_held_by(name))
    }

    pub fn is_held_by(&self, name: Name) -> bool {
        self.is_labelled && (self.owner == Some(name) || self.mergers.contains(name))
    }
}

impl Workload {
    pub fn new(world: &Arc<World>, name: Name) -> Self {
        let (memory, ledger, had, watches_end) = <(Memory, _, _, _)>::default();
        NAMESPACES.into_iter().for_each(|namespace| memory.set_namespace(namespace, false));
        Self { world: world.clone(), name, memory, ledger, had, watches_end }
    }

    /// The real agent, until it is dropped.
    pub async fn run_agent(self: &Arc<Self>, certificate: Option<u64>) {
        self.world.note(format_args!("{}: the agent starts", self.name));
        let agent = Agent::new("agent");
        tokio::select! {
            biased;
            () = agent.clone().run(self.clone(), 2, CancellationToken::new()) => {}
            never = link::keep_linked(self, &agent, certificate) => match never {},
        }
    }

    pub fn look(&self, at: &ObjectRef) -> Option<Look> {
        self.memory.get(&Kind::new("v1", &at.kind), at).as_ref().map(Look::of)
    }

    /// To be called before anyone changes the object.
    pub fn look_before_change(&self, at: &ObjectRef) -> Option<Look> {
        let look = self.look(at)?;
        self.had.lock().extend(look.data.values().map(|value| ((at.clone(), value.clone()), Instant::now())));
        Some(look)
    }

    pub fn last_had(&self, at: &ObjectRef, value: &str) -> Option<Instant> {
        self.look_before_change(at);
        self.had.lock().get(&(at.clone(), value.to_owned())).copied()
    }

    pub fn break_watches(&self) {
        std::mem::take(&mut *self.watches_end.lock()).cancel();
    }

    async fn call<T>(&self, serve: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.world.call(Service::ApiServer(self.name), serve).await.map_err(|_| Refusal::timed_out())?
    }

    fn lagging<T: Send + 'static>(&self, watch: Watch<T>) -> Watch<T> {
        let (world, ended) = (self.world.clone(), self.watches_end.lock().clone());
        let delay = move |event| {
            let world = world.clone();
            async move { (world.travel().await, event).1 }
        };
        watch.then(delay).take_until(ended.cancelled_owned()).boxed()
    }
}

fn at_once<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().unwrap()
}

#[async_trait]
impl Cluster for Workload {
    async fn request(&self, kind: &Kind, at: &ObjectRef, request: Request<'_>) -> Result<Value, Refusal> {
        let none = json!({});
        let request = match request {
            Request::Delete { .. } if self.world.has(Planted::DeleteHasNoPrecondition) => {
                Request::Delete { preconditions: &none }
            }
            request => request,
        };
        let serve = || {
            if matches!(request, Request::Get) {
                return at_once(self.memory.request(kind, at, request));
            }
            let before = self.look_before_change(at);
            let reply = at_once(self.memory.request(kind, at, request))?;
            let after = (!matches!(request, Request::Delete { .. })).then(|| Look::of(&reply));
            writes::check(self, at, request, before, after);
            Ok(reply)
        };
        self.call(serve).await
    }

    async fn watch(&self, kind: &Kind) -> Result<Watch<Value>, Refusal> {
        self.call(|| Ok(self.lagging(at_once(self.memory.watch(kind))?))).await
    }

    async fn watch_namespaces(&self) -> Result<Watch<Namespace>, Refusal> {
        self.call(|| Ok(self.lagging(at_once(self.memory.watch_namespaces())?))).await
    }

    async fn namespace(&self, name: &str) -> Result<Namespace, Refusal> {
        self.call(|| at_once(self.memory.namespace(name))).await
    }

    async fn load(&self, list: List) -> Result<String, Refusal> {
        self.call(|| at_once(self.memory.load(list))).await
    }

    async fn store(&self, list: List, text: String) -> Result<(), Refusal> {
        self.call(|| at_once(self.memory.store(list, text))).await
    }
}
