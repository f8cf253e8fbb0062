//! Turns a resource and its values into an object. Nothing here does I/O.
//!
//! A [`Rendering`] says what to read for one cluster, and makes the object from the replies.

mod data;
mod decoding;
mod draft;
mod manifest;
mod metadata;
mod path;
mod rewrite;
mod runner;
mod sources;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use keyfleet_api::{
    Invalid,
    external_secret::{DeletionPolicy, ExternalSecretSpec},
    lookup::Found,
    placement::Labels,
};
pub use keyfleet_template::{Cluster, ClusterReads, Usage};

use crate::runner::Runner;
pub use crate::{
    manifest::Manifest,
    sources::Source,
    target::{TemplateKind, TemplateObjects, template_objects},
};

/// What is the same for every cluster.
#[derive(Clone)]
pub struct Inputs {
    pub name: String,
    pub namespace: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub spec: ExternalSecretSpec,
    /// Decides the random output of templates. It must be secret, and this resource's own.
    pub seed: [u8; 32],
    pub now: jiff::Timestamp,
}

/// One render for one cluster.
pub struct Rendering {
    inputs: Arc<Inputs>,
    runner: Runner,
}

impl Rendering {
    pub fn new(inputs: Arc<Inputs>, cluster: Cluster) -> Self {
        Self { runner: Runner::new(&inputs.seed, inputs.now, cluster), inputs }
    }

    /// What to read: `dataFrom` in order, then `data`.
    pub fn sources(&mut self) -> Result<Vec<Source>, Invalid> {
        sources::list(&self.inputs.spec, &mut self.runner)
    }

    /// Takes the replies in the order of [`Self::sources`]. `None` if the target should not exist.
    pub fn render(
        &mut self,
        replies: Vec<Found>,
        objects: &TemplateObjects,
    ) -> Result<Option<Manifest>, Invalid> {
        let spec = &self.inputs.spec;
        let data = data::assemble(spec, replies, &mut self.runner)?;
        match spec.target.deletion_policy {
            DeletionPolicy::Delete if data.is_empty() => Ok(None),
            DeletionPolicy::Retain if data.is_empty() => {
                Err(Invalid::new("spec", "the sources hold no keys"))
            }
            _ => target::render(&self.inputs, data, objects, &mut self.runner).map(Some),
        }
    }

    /// All that was read of the cluster and the clock so far, also after a failure.
    pub fn usage(&self) -> &Usage {
        self.runner.usage()
    }
}

/// A name as it stands in an error: short, and without control characters.
fn quoted(name: &str) -> String {
    match name.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    }
}
