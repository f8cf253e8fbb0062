//! Joins one watch for each allowed namespace into what looks like a watch of the whole cluster.

use std::{collections::BTreeSet, future::ready, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use super::{Cause, Refusal};
use crate::watching::{Event, Watch};

const RETRY_FORBIDDEN: Duration = Duration::from_secs(10);

pub fn watch_each<T: Send + 'static>(
    namespaces: &BTreeSet<String>,
    open: impl Fn(&str) -> Watch<T> + Clone + Send + 'static,
) -> Watch<T> {
    let parts = namespaces.iter().cloned().map(|name| {
        let open = open.clone();
        empty_while_forbidden(move || open(&name))
    });
    let mut unlisted = namespaces.len();
    let events = stream::select_all(parts).filter(move |event| {
        ready(match event {
            Ok(Event::ListStarted) => false,
            Ok(Event::ListEnded) => {
                unlisted = unlisted.saturating_sub(1);
                unlisted == 0
            }
            _ => true,
        })
    });
    stream::iter([Ok(Event::ListStarted)]).chain(events).boxed()
}

/// A namespace takes the agent's Role with it when it is deleted, and that must not stop the others.
fn empty_while_forbidden<T: Send + 'static>(open: impl Fn() -> Watch<T> + Send + 'static) -> Watch<T> {
    let start = async move {
        if let Some(watch) = unless_forbidden(open()).await {
            return watch;
        }
        let allowed_again = async move {
            loop {
                sleep(RETRY_FORBIDDEN).await;
                if unless_forbidden(open()).await.is_some() {
                    return Err(Refusal::new(Cause::Unavailable, "the rights in a namespace have changed"));
                }
            }
        };
        stream::iter([Ok(Event::ListEnded)]).chain(stream::once(allowed_again)).boxed()
    };
    stream::once(start).flatten().boxed()
}

async fn unless_forbidden<T: Send + 'static>(mut watch: Watch<T>) -> Option<Watch<T>> {
    let mut first = watch.next().await;
    if matches!(first, Some(Ok(Event::ListStarted))) {
        first = watch.next().await;
    }
    let is_forbidden = matches!(&first, Some(Err(refusal)) if refusal.cause == Cause::Forbidden);
    (!is_forbidden).then(|| stream::iter(first).chain(watch).boxed())
}
