//! The Secrets that every contender must deliver, and a watch on them.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::Secret;
use keyfleet_e2e::Cluster;
use kube::{
    Api, ResourceExt,
    api::Patch,
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::observe::DEADLINE;

/// Lets a contender finish with one edit before the next, so that no repair waits for another.
const BETWEEN_EDITS: Duration = Duration::from_millis(50);

pub fn name(number: usize) -> String {
    format!("key-{number}")
}

/// 260 bytes in all.
pub fn fields(number: usize) -> BTreeMap<&'static str, String> {
    [("username", format!("{number:020}")), ("password", format!("{number:0240}"))].into()
}

pub struct Secrets {
    pub api: Api<Secret>,
    events: BoxStream<'static, watcher::Result<Event<Secret>>>,
}

impl Secrets {
    /// Returns once the listing has ended.
    pub async fn watch(cluster: &Cluster, namespace: &str) -> Result<Self> {
        Self::of(Api::namespaced(cluster.client(), namespace)).await
    }

    pub async fn of(api: Api<Secret>) -> Result<Self> {
        let mut events = watcher::watcher(api.clone(), Default::default()).boxed();
        while !matches!(events.try_next().await?, Some(Event::InitDone)) {}
        Ok(Self { api, events })
    }

    /// The number of the next Secret that changes, and whether it is right.
    pub async fn next(&mut self) -> Result<(usize, bool)> {
        loop {
            let event = timeout(DEADLINE, self.events.try_next()).await.context("no Secret changes")??;
            if let Some(Event::Apply(secret) | Event::InitApply(secret)) = event
                && let Some(number) = secret.name_any().strip_prefix("key-").and_then(|it| it.parse().ok())
            {
                let data = secret.data.unwrap_or_default();
                let has =
                    |(key, value): (&str, String)| data.get(key).is_some_and(|it| it.0 == value.as_bytes());
                return Ok((number, fields(number).into_iter().all(has)));
            }
        }
    }

    pub async fn until_all_are_right(&mut self, count: usize) -> Result<()> {
        let mut right = HashSet::new();
        while right.len() < count {
            if let (number, true) = self.next().await? {
                right.insert(number);
            }
        }
        Ok(())
    }

    /// From sending an edit until the watch shows the right value again.
    pub async fn time_repair(&mut self, number: usize) -> Result<Duration> {
        sleep(BETWEEN_EDITS).await;
        let (edit, start) = (Patch::Merge(json!({"data": {"password": "ZWRpdGVk"}})), Instant::now());
        self.api.patch(&name(number), &Default::default(), &edit).await?;
        while self.next().await? != (number, false) {}
        while self.next().await? != (number, true) {}
        Ok(start.elapsed())
    }
}
