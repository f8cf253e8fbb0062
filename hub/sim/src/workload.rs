//! A cluster: the API server in memory, behind a network that delays, fails and loses replies.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt};
use keyfleet_agent::{
    Cluster,
    cluster::{Kind, List, Namespace, Request, memory::Memory},
};
use keyfleet_proto::v1::ObjectRef;
use keyfleet_runtime::{Refusal, watching::Watch};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    look::Look,
    planted::Planted,
    truth::{NAMESPACES, Name},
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

impl Workload {
    pub fn new(world: &Arc<World>, name: Name) -> Self {
        let (memory, ledger, had, watches_end) = <(Memory, _, _, _)>::default();
        NAMESPACES.into_iter().for_each(|namespace| memory.set_namespace(namespace, false));
        Self { world: world.clone(), name, memory, ledger, had, watches_end }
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
