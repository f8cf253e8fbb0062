//! The order in which clusters get a change, and what an operator can ask of a change that is under way.

use std::{fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Invalid,
    duration::GoDuration,
    names::is_valid_name,
    placement::{Labels, Selector, includes_cluster, validate_clusters},
};

/// A new value of this annotation, a [`Request`], steers a resource's rollout.
pub const REQUEST_ANNOTATION: &str = "keyfleet.io/rollout";
/// The name of the wave of those clusters that no other matches.
pub const LAST_WAVE: &str = "(rest)";
const MAX_WAVES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Rollout {
    /// A cluster belongs to the first that matches it. Those left over go last.
    pub waves: Vec<Wave>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Wave {
    /// Default: its number, from 1.
    pub name: String,
    /// Clusters by name. Names and selector add up.
    pub clusters: Vec<String>,
    /// Clusters by the labels of their WorkloadCluster. Empty matches all but `local`.
    pub cluster_selector: Option<Selector>,
    /// How long the wave must stay well before the next one starts.
    pub soak: Option<GoDuration>,
    /// With more failed clusters than this, the rollout halts. Default: 0.
    pub max_failures: u32,
}

impl Wave {
    pub fn soak(&self) -> Duration {
        self.soak.map_or(Duration::ZERO, |soak| soak.0)
    }

    /// Whether it matches the cluster, which may belong to an earlier wave all the same.
    pub fn includes(&self, cluster: &str, labels: &Labels) -> bool {
        includes_cluster(&self.clusters, self.cluster_selector.as_ref(), cluster, labels)
    }

    pub fn has_clusters_of(&self, other: &Self) -> bool {
        (&self.clusters, &self.cluster_selector) == (&other.clusters, &other.cluster_selector)
    }
}

impl Rollout {
    /// With the last, which no one lists.
    pub fn wave_count(&self) -> usize {
        self.waves.len() + 1
    }

    /// The position of the cluster's wave.
    pub fn wave_of(&self, cluster: &str, labels: &Labels) -> usize {
        self.waves.iter().position(|wave| wave.includes(cluster, labels)).unwrap_or(self.waves.len())
    }

    pub fn wave_name(&self, position: usize) -> String {
        match self.waves.get(position) {
            Some(wave) if wave.name.is_empty() => (position + 1).to_string(),
            Some(wave) => wave.name.clone(),
            None => LAST_WAVE.to_owned(),
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        if !(1..=MAX_WAVES).contains(&self.waves.len()) {
            return Err(Invalid::new("spec.rollout.waves", format!("must have 1 to {MAX_WAVES} entries")));
        }
        for (position, wave) in self.waves.iter().enumerate() {
            let (field, name) = (format!("spec.rollout.waves[{position}]"), self.wave_name(position));
            if name.len() > 63 || !is_valid_name(&name.to_ascii_lowercase()) {
                return Err(Invalid::new(field + ".name", "may have up to 63 letters, digits, - and ."));
            }
            if (0..position).any(|earlier| self.wave_name(earlier) == name) {
                return Err(Invalid::new(field + ".name", "is that of an earlier wave"));
            }
            validate_clusters(&wave.clusters, wave.cluster_selector.as_ref(), &field)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Pause,
    Resume,
    Promote,
    PromoteAll,
    Undo,
}

impl Command {
    pub const ALL: [Self; 5] = [Self::Pause, Self::Resume, Self::Promote, Self::PromoteAll, Self::Undo];

    fn word(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Promote => "promote",
            Self::PromoteAll => "promote-all",
            Self::Undo => "undo",
        }
    }
}

/// Written `undo revision=7`, and then anything that sets it apart from the last request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub command: Command,
    /// The request is void unless this is still the newest revision.
    pub revision: Option<u32>,
}

impl Request {
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let word = words.next()?;
        let revision = words.next().and_then(|word| word.strip_prefix("revision="));
        Some(Self {
            command: Command::ALL.into_iter().find(|command| command.word() == word)?,
            revision: revision.map(str::parse).transpose().ok()?,
        })
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.command.word())?;
        self.revision.map_or(Ok(()), |revision| write!(f, " revision={revision}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::Spec;

    fn parse(waves: Value) -> Result<Rollout, Invalid> {
        Ok(Spec::parse("TSIGKey", &json!({"rollout": {"waves": waves}}))?.rollout().cloned().unwrap())
    }

    #[test]
    fn a_cluster_belongs_to_the_first_wave_that_matches() {
        let rollout = parse(json!([{"name": "canary", "clusters": ["a"]}, {"clusterSelector": {}}])).unwrap();
        let names = ["a", "b", "local"].map(|it| rollout.wave_name(rollout.wave_of(it, &Labels::new())));
        assert_eq!(names, ["canary", "2", LAST_WAVE]);
    }

    #[test]
    fn a_fault_is_named_by_its_field() {
        let wave = json!({"name": "a", "clusters": ["a"]});
        for (waves, field) in [
            (json!([]), "waves: must have"),
            (json!([{"name": "a"}]), "waves[0]: needs clusters"),
            (json!([wave, wave]), "waves[1].name"),
            (json!([{"name": "a b", "clusters": ["a"]}]), "waves[0].name"),
            (json!([{"clusters": ["a"], "soak": "1d"}]), "waves[0].soak"),
            (json!([{"clusters": ["a"], "maxFailures": -1}]), "waves[0].maxFailures"),
            (json!([{"clusters": ["a"], "soke": "1h"}]), "soke"),
        ] {
            let error = parse(waves).unwrap_err().to_string();
            assert!(error.contains(field), "{error}");
        }
    }

    #[test]
    fn a_request_reads_back_and_a_damaged_guard_voids_it() {
        for (command, revision) in Command::ALL.into_iter().zip([None, Some(7)].into_iter().cycle()) {
            let request = Request { command, revision };
            assert_eq!(Request::parse(&format!("{request} 2027-01-01")), Some(request));
        }
        assert_eq!(["", "redo", "promote revision=x"].map(Request::parse), [None; 3]);
    }
}
