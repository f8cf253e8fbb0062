//! A cluster in memory that costs little, as the simulated ones share the hub's cores. It has one namespace and
//! one writer, and takes only what delivering needs.

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use futures::{StreamExt, channel::mpsc, stream};
use keyfleet_agent::{
    Cluster,
    cluster::{Cause, Kind, Namespace, Refusal, Request},
    watching::{Event, Watch},
};
use keyfleet_e2e::NAMESPACE;
use keyfleet_proto::v1::ObjectRef;
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Default)]
pub struct LeanCluster(Mutex<State>);

#[derive(Default)]
struct State {
    version: u64,
    /// As text, by name.
    secrets: HashMap<String, Box<str>>,
    watcher: Option<mpsc::UnboundedSender<Value>>,
}

fn listing<T: Send + 'static>(
    items: Vec<T>,
    later: impl futures::Stream<Item = T> + Send + 'static,
) -> Watch<T> {
    let listed =
        [Event::ListStarted].into_iter().chain(items.into_iter().map(Event::Seen)).chain([Event::ListEnded]);
    stream::iter(listed).chain(later.map(Event::Seen)).map(Ok).boxed()
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// In the form of `managedFields`.
fn fields_of(value: &Value) -> Value {
    let members = value.as_object().into_iter().flatten();
    let members = members.filter(|(name, _)| {
        !["apiVersion", "kind", "name", "namespace", "resourceVersion", "uid"].contains(&name.as_str())
    });
    members.map(|(name, member)| (format!("f:{name}"), fields_of(member))).collect()
}

fn the_namespace() -> Namespace {
    Namespace { name: NAMESPACE.to_owned(), ..Namespace::default() }
}

#[async_trait]
impl Cluster for LeanCluster {
    async fn request(&self, _: &Kind, at: &ObjectRef, request: Request<'_>) -> Result<Value, Refusal> {
        let mut state = self.0.lock();
        match request {
            Request::Get => {
                let missing = || Refusal::new(Cause::NotFound, "the object does not exist");
                state.secrets.get(&at.name).map(|text| parse(text)).ok_or_else(missing)
            }
            Request::Apply { manager, content, dry_run: false } => {
                state.version += 1;
                let mut secret = content.clone();
                let metadata = &mut secret["metadata"];
                metadata["uid"] = at.name.clone().into();
                metadata["resourceVersion"] = (state.version + 1).to_string().into();
                let mut entry = json!({"manager": manager, "operation": "Apply"});
                entry["fieldsV1"] = fields_of(content);
                metadata["managedFields"] = vec![entry].into();
                state.secrets.insert(at.name.clone(), secret.to_string().into());
                state.watcher.iter().for_each(|watcher| drop(watcher.unbounded_send(secret.clone())));
                Ok(secret)
            }
            _ => Err(Refusal::new(Cause::Unavailable, "the simulated cluster takes no such request")),
        }
    }

    async fn watch(&self, _: &Kind) -> Result<Watch<Value>, Refusal> {
        let (mut state, (watcher, changes)) = (self.0.lock(), mpsc::unbounded());
        state.watcher = Some(watcher);
        Ok(listing(state.secrets.values().map(|text| parse(text)).collect(), changes))
    }

    async fn watch_namespaces(&self) -> Result<Watch<Namespace>, Refusal> {
        Ok(listing(vec![the_namespace()], stream::pending()))
    }

    async fn namespace(&self, _: &str) -> Result<Namespace, Refusal> {
        Ok(the_namespace())
    }

    async fn load_kinds(&self) -> Result<BTreeSet<Kind>, Refusal> {
        Ok(BTreeSet::new())
    }

    async fn store_kinds(&self, _: &BTreeSet<Kind>) -> Result<(), Refusal> {
        Ok(())
    }
}
