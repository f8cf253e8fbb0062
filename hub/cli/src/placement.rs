//! The flags that name clusters, such as those that give a printed resource its `placement`.

use std::str::FromStr;

use anyhow::{Result, ensure};
use keyfleet_api::placement::Labels;
use serde_json::{Value, json};

use crate::{error::Usage, names};

/// `CLUSTER[=WHERE]` on the command line.
#[derive(Clone)]
pub struct ClusterAt {
    pub cluster: String,
    /// A context or a path. Default: the cluster's name.
    pub place: String,
}

impl FromStr for ClusterAt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (cluster, place) = text.split_once('=').unwrap_or((text, text));
        if place.is_empty() {
            return Err("write something after the =");
        }
        Ok(Self { cluster: names::object(cluster)?, place: place.to_owned() })
    }
}

#[derive(clap::Args)]
pub struct PlacementFlags {
    /// Place the targets on this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME", value_parser = names::object, value_delimiter = ',')]
    clusters: Vec<String>,
    /// Place the targets on the clusters that have this label; repeatable, and all must match
    #[arg(long, value_name = "KEY=VALUE", value_parser = label, value_delimiter = ',')]
    cluster_selector: Vec<(String, String)>,
}

/// Refuses the other forms of kubectl's selectors, such as `env!=prod`, which would match nothing.
fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_word =
        |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte));
    let pair = text.split_once('=').filter(|(key, value)| !key.is_empty() && is_word(key) && is_word(value));
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("write one label as KEY=VALUE")
}

impl PlacementFlags {
    pub fn to_json(&self) -> Result<Option<Value>> {
        let labels: Labels = self.cluster_selector.iter().cloned().collect();
        let agree = self.cluster_selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        ensure!(agree, Usage("--cluster-selector gives one label two values"));
        let mut placement = json!({});
        if !self.clusters.is_empty() {
            placement["clusters"] = json!(self.clusters);
        }
        if !labels.is_empty() {
            placement["clusterSelector"] = json!({"matchLabels": labels});
        }
        Ok((placement != json!({})).then_some(placement))
    }
}
