//! Which holds a call of `keyfleet approve` is about.

use std::str::FromStr;

use anyhow::Result;
use keyfleet_api::Kind;
use keyfleet_proto::v1::{Filter, HoldScope, RemovalHold, ResourceRef, Summary};

use crate::{names, selection, session::Session};

/// `KIND/NAME`, of anything that can have a hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    scope: HoldScope,
    kind: &'static str,
    name: String,
}

impl Subject {
    pub fn cluster(name: String) -> Self {
        Self { scope: HoldScope::Cluster, kind: "WorkloadCluster", name }
    }
}

impl FromStr for Subject {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (word, name) =
            text.split_once('/').ok_or("write KIND/NAME, such as externalsecret/db or cluster/east")?;
        let word = word.to_ascii_lowercase();
        let (scope, kind) = match word.trim_end_matches(".keyfleet.io") {
            "cluster" | "clusters" | "workloadcluster" | "workloadclusters" | "kfcluster" => {
                (HoldScope::Cluster, "WorkloadCluster")
            }
            "namespace" | "namespaces" | "ns" => (HoldScope::Namespace, "Namespace"),
            "secretstore" | "secretstores" | "kfss" => (HoldScope::Store, "SecretStore"),
            "clustersecretstore" | "clustersecretstores" | "kfcss" => {
                (HoldScope::Store, "ClusterSecretStore")
            }
            _ => {
                let unknown = "the kind must be one that delivers, cluster, namespace, secretstore or clustersecretstore";
                (HoldScope::Resource, Kind::find_delivering(&word).ok_or(unknown)?.name())
            }
        };
        Ok(Self { scope, kind, name: names::object(name)? })
    }
}

pub enum Choice {
    All,
    /// The holds of a namespace, and of its resources and stores.
    Within(String),
    One(HoldScope, ResourceRef),
}

impl Choice {
    pub async fn new(subject: Option<Subject>, session: &Session) -> Result<Self> {
        let Some(Subject { scope, kind, name }) = subject else {
            return Ok(session.options.namespace.clone().map_or(Self::All, Self::Within));
        };
        let is_namespaced = scope == HoldScope::Resource || kind == "SecretStore";
        let namespace = if is_namespaced { session.namespace().await? } else { "" };
        Ok(Self::One(scope, ResourceRef::new(kind, namespace, name)))
    }

    /// One that the chosen holds pass.
    pub fn filter(&self) -> Filter {
        match self {
            Self::All => Filter::default(),
            Self::Within(namespace) => Filter { namespace: namespace.clone(), ..Filter::default() },
            Self::One(HoldScope::Resource, resource) => selection::only(resource.clone()),
            Self::One(HoldScope::Cluster, cluster) => {
                Filter { cluster: cluster.name.clone(), ..Filter::default() }
            }
            Self::One(HoldScope::Namespace, it) => Filter { namespace: it.name.clone(), ..Filter::default() },
            Self::One(_, store) => Filter { namespace: store.namespace.clone(), ..Filter::default() },
        }
    }

    /// A hub lists only so many holds. Beyond that, the one that stands for all takes their place.
    pub fn among(&self, summary: &Summary) -> Vec<RemovalHold> {
        let is_chosen = |hold: &&RemovalHold| match (self, &hold.subject) {
            (Self::All, _) => true,
            (Self::Within(namespace), Some(subject)) if hold.scope() == HoldScope::Namespace => {
                subject.name == *namespace
            }
            (Self::Within(namespace), Some(subject)) => subject.namespace == *namespace,
            (Self::One(_, chosen), subject) => subject.as_ref() == Some(chosen),
            (Self::Within(_), None) => false,
        };
        match self {
            Self::All if summary.hold_count as usize > summary.holds.len() => {
                Vec::from_iter(summary.removal_hold.clone())
            }
            _ => summary.holds.iter().filter(is_chosen).cloned().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_is_named_as_in_kubectl() {
        for (text, scope, kind) in [
            ("kfes/db", HoldScope::Resource, "ExternalSecret"),
            ("WorkloadCluster/db", HoldScope::Cluster, "WorkloadCluster"),
            ("ns/db", HoldScope::Namespace, "Namespace"),
            ("clustersecretstores.keyfleet.io/db", HoldScope::Store, "ClusterSecretStore"),
        ] {
            assert_eq!(text.parse(), Ok(Subject { scope, kind, name: "db".into() }));
        }
        assert!(["db", "secret/db", "cluster/a/b"].iter().all(|text| text.parse::<Subject>().is_err()));
    }
}
