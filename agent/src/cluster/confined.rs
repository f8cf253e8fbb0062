//! Joins one watch for each allowed namespace into what looks like a watch of the whole cluster.
//!
//! A namespace takes the agent's Role with it when it is deleted, and that must not stop the others. So one
//! that may not be listed is left out and named, unless none may.

use std::{collections::BTreeSet, mem, time::Duration};

use futures::{
    StreamExt,
    stream::{self, SelectAll},
};
use keyfleet_runtime::{
    Cause, Refusal,
    watching::{Event, Watch},
};
use tokio::time::sleep;

const RETRY_FORBIDDEN: Duration = Duration::from_secs(10);

pub fn watch_each<T: Send + 'static>(
    namespaces: &BTreeSet<String>,
    open: impl Fn(&str) -> Watch<T> + Clone + Send + 'static,
) -> Watch<T> {
    let unlisted = namespaces.iter().map(|name| (name.clone(), open(name))).collect();
    let joined = Joined { open, unlisted, listed: SelectAll::new(), any_allowed: false, has_listed: false };
    let events = stream::unfold(joined, |mut joined| async { Some((joined.next().await?, joined)) });
    stream::iter([Ok(Event::ListStarted)]).chain(events).boxed()
}

struct Joined<T, F> {
    open: F,
    unlisted: Vec<(String, Watch<T>)>,
    /// Not read until all are listed, since a change must not pass for an item of the listing.
    listed: SelectAll<Watch<T>>,
    any_allowed: bool,
    has_listed: bool,
}

impl<T: Send + 'static, F: Fn(&str) -> Watch<T> + Clone + Send + 'static> Joined<T, F> {
    async fn next(&mut self) -> Option<Result<Event<T>, Refusal>> {
        while let Some((_, watch)) = self.unlisted.last_mut() {
            let forbidden = match watch.next().await? {
                Ok(Event::ListStarted) => continue,
                Ok(Event::ListEnded) => None,
                Err(refusal) if refusal.cause == Cause::Forbidden => Some(refusal),
                other => return Some(other),
            };
            let (name, watch) = self.unlisted.pop()?;
            let Some(refusal) = forbidden else {
                self.any_allowed = true;
                self.listed.push(watch);
                continue;
            };
            if self.unlisted.is_empty() && !self.any_allowed {
                return Some(Err(refusal));
            }
            tracing::warn!(namespace = name, %refusal, "a namespace is not watched");
            self.listed.push(stream::once(until_allowed(self.open.clone(), name.clone())).boxed());
            return Some(Ok(Event::Withheld(name, refusal)));
        }
        if !mem::replace(&mut self.has_listed, true) {
            return Some(Ok(Event::ListEnded));
        }
        // As `Forbidden` it would be reported at once, for the targets in every namespace.
        Some(self.listed.next().await?.map_err(|refusal| match refusal.cause {
            Cause::Forbidden => Refusal::new(Cause::Unavailable, refusal.message),
            _ => refusal,
        }))
    }
}

/// Fails the joined watch, so that it starts again with this namespace.
async fn until_allowed<T>(open: impl Fn(&str) -> Watch<T>, name: String) -> Result<Event<T>, Refusal> {
    loop {
        sleep(RETRY_FORBIDDEN).await;
        let mut watch = open(&name);
        let (_started, first) = (watch.next().await.is_some(), watch.next().await);
        if matches!(first, Some(Ok(_))) {
            return Err(Refusal::new(Cause::Unavailable, format!("namespace {name} may be watched again")));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    /// Each watch plays a script of `start`, `end`, `forbidden`, `-item` and `item`. The last one repeats.
    fn joined(scripts: &[(&'static str, &[&'static str])]) -> impl stream::Stream<Item = String> + use<> {
        let names = scripts.iter().map(|(name, _)| name.to_string()).collect();
        let scripts = scripts.iter().map(|(name, turns)| (*name, turns.to_vec()));
        let scripts = Arc::new(Mutex::new(std::collections::HashMap::<_, _>::from_iter(scripts)));
        let open = move |name: &str| {
            let mut scripts = scripts.lock();
            let turns = scripts.get_mut(name).unwrap();
            let script = if turns.len() > 1 { turns.remove(0) } else { turns[0] };
            let events = script.split(' ').map(|word| match word {
                "start" => Ok(Event::ListStarted),
                "end" => Ok(Event::ListEnded),
                "forbidden" => Err(Refusal::new(Cause::Forbidden, "no")),
                item => Ok(item.strip_prefix('-').map_or(Event::Seen(item), Event::Left)),
            });
            stream::iter(events).chain(stream::pending()).boxed()
        };
        watch_each(&names, open).map(|event| match event {
            Ok(Event::ListStarted) => "start".to_owned(),
            Ok(Event::ListEnded) => "end".to_owned(),
            Ok(Event::Seen(item)) => item.to_owned(),
            Ok(Event::Withheld(name, _)) => format!("no-{name}"),
            Ok(Event::Left(item)) => format!("-{item}"),
            Err(refusal) => format!("{:?}", refusal.cause),
        })
    }

    /// All that it says within a minute, up to its first failure.
    async fn heard(scripts: &[(&'static str, &[&'static str])]) -> String {
        let words: Vec<_> = joined(scripts).take_until(sleep(Duration::from_secs(60))).collect().await;
        let failure = |word: &String| word.starts_with(char::is_uppercase);
        words.split_inclusive(failure).next().unwrap().join(" ")
    }

    #[tokio::test(start_paused = true)]
    async fn changes_wait_for_the_end_of_one_listing() {
        let heard = heard(&[("a", &["start a1 a2 end"]), ("b", &["start b1 end -b1"])]).await;
        assert_eq!(heard, "start b1 a1 a2 end -b1");
    }

    #[tokio::test(start_paused = true)]
    async fn lost_rights_in_one_namespace_are_no_failure_of_the_others() {
        let (fine, denied) = (("a", &["start a1 end"][..]), "start forbidden");
        assert_eq!(heard(&[fine, ("b", &[denied])]).await, "start no-b a1 end");
        assert_eq!(heard(&[fine, ("b", &["start end forbidden"])]).await, "start a1 end Unavailable");
        assert_eq!(
            heard(&[fine, ("b", &[denied, denied, "start end"])]).await,
            "start no-b a1 end Unavailable"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn no_rights_at_all_do_not_pass_for_an_empty_cluster() {
        assert_eq!(
            heard(&[("a", &["start forbidden"]), ("b", &["start forbidden"])]).await,
            "start no-b Forbidden"
        );
    }
}
