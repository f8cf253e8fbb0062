//! Request counts from the API server's own metrics.
//!
//! They cover every client, including the test and the server itself, so compare two readings.
//! The core group and "no subresource" are both `""`.

use anyhow::Result;

use super::Cluster;
use crate::Metrics;

const WRITE_VERBS: [&str; 6] = ["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"];

impl Cluster {
    pub async fn metrics(&self) -> Result<Metrics> {
        self.get_text("/metrics").await.map(Metrics)
    }

    /// Attempts to write, including dry runs, refused ones and those that changed nothing.
    pub async fn writes(&self, group: &str, resource: &str, subresource: &str) -> Result<u64> {
        self.requests(&WRITE_VERBS, group, resource, subresource).await
    }

    /// Gets and lists.
    pub async fn reads(&self, group: &str, resource: &str, subresource: &str) -> Result<u64> {
        self.requests(&["GET", "LIST"], group, resource, subresource).await
    }

    /// Attempts to write an Event, through either of the two APIs.
    pub async fn event_writes(&self) -> Result<u64> {
        Ok(self.writes("", "events", "").await? + self.writes("events.k8s.io", "events", "").await?)
    }

    /// Watches that are open now. The server holds some of its own.
    pub async fn watches(&self, group: &str, resource: &str) -> Result<u64> {
        let labels = [("verb", "WATCH"), ("group", group), ("resource", resource)];
        Ok(self.metrics().await?.sum("apiserver_longrunning_requests", &labels)? as u64)
    }

    async fn requests(&self, verbs: &[&str], group: &str, resource: &str, subresource: &str) -> Result<u64> {
        let metrics = self.metrics().await?;
        let count = |verb: &&str| {
            let labels =
                [("verb", *verb), ("group", group), ("resource", resource), ("subresource", subresource)];
            Ok(metrics.sum("apiserver_request_total", &labels)? as u64)
        };
        verbs.iter().map(count).sum()
    }
}
