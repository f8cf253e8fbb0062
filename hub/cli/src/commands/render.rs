//! `keyfleet render`

mod catalog;
mod given;
mod mask;
mod resource;
mod sources;
mod tokens;
mod written;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use keyfleet_api::{Invalid, Kind, LOCAL_CLUSTER, Spec, placement::Placement};
use keyfleet_render::Cluster;
use serde_json::Value;

pub use self::tokens::KubeconfigTokens;
use self::{catalog::Catalog, sources::Sources};
use crate::{
    eso,
    input::{self, Document},
    names,
    output::{self, objects::ObjectFormat},
    session::Session,
};

const RESOURCES_AT_ONCE: usize = 16;

#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, or - for standard input; repeatable
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Render what this cluster would get [default: everything, as for the management cluster]
    #[arg(long, value_name = "NAME", value_parser = names::object)]
    cluster: Option<String>,
    /// Print values instead of masking them
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    format: ObjectFormat,
}

/// What every resource of one run is rendered with.
struct Run<'a> {
    args: &'a Args,
    catalog: &'a Catalog,
    sources: Sources<'a>,
    cluster: Cluster,
}

enum Outcome {
    Objects(Vec<Value>),
    /// Why there is nothing to print, which is no failure.
    Skipped(String),
}

/// All that is wrong with one resource.
struct Faults(Vec<String>);

impl<E: std::error::Error> From<E> for Faults {
    fn from(error: E) -> Self {
        Self(vec![error.to_string()])
    }
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let namespace = session.options.namespace.as_deref().unwrap_or("default");
    let catalog = Catalog::new(input::read(&args.files)?, namespace);
    let resources = catalog.resources();
    ensure!(!resources.is_empty(), "the input has nothing to render, such as an ExternalSecret or a Bundle");
    let cluster = catalog.cluster(args.cluster.as_deref().unwrap_or(LOCAL_CLUSTER))?;
    let run = Run { args: &args, catalog: &catalog, sources: Sources::new(&catalog, session).await, cluster };

    let renders = resources.iter().map(|resource| run.render(resource));
    let outcomes: Vec<_> = stream::iter(renders).buffered(RESOURCES_AT_ONCE).collect().await;
    let (mut objects, mut failed) = (Vec::new(), 0);
    for (resource, outcome) in resources.iter().zip(outcomes) {
        match outcome {
            Ok(Outcome::Objects(rendered)) => objects.extend(rendered),
            Ok(Outcome::Skipped(why)) => output::note(format!("note: skipped {}: {why}", resource.title())),
            Err(Faults(faults)) => {
                faults.iter().for_each(|fault| output::problem(&resource.title(), fault));
                failed += 1;
            }
        }
    }
    args.format.print(&objects)?;
    ensure!(failed == 0, "{failed} of {} failed", output::count(resources.len(), "resource"));
    Ok(())
}

impl Run<'_> {
    async fn render(&self, resource: &Document) -> Result<Outcome, Faults> {
        let spec = match Kind::delivering().find(|kind| kind.name() == resource.kind()) {
            Some(kind) => catalog::spec_with(resource, |spec| Spec::parse(kind.name(), spec)),
            None => Err(eso::lacking(resource.kind())),
        };
        let spec = spec.map_err(|faults| Faults(faults.iter().map(Invalid::to_string).collect()))?;
        resource::render(self, resource, spec).await
    }

    /// What to report for a resource that the chosen cluster does not get.
    fn placed_elsewhere(&self, placement: Option<&Placement>) -> Option<Outcome> {
        let Cluster { name, labels, .. } = &self.cluster;
        let elsewhere = self.args.cluster.is_some() && !placement?.includes(name, labels);
        let why = format!("its placement does not include cluster {name}");
        elsewhere.then(|| Outcome::Skipped(why + &self.cluster_hint()))
    }

    /// To add to a message, if the cluster's missing details may be its cause.
    fn cluster_hint(&self) -> String {
        match self.args.cluster.as_deref() {
            None => "; it reads the cluster, which is `local` unless you pass --cluster".to_owned(),
            Some(name) if name != LOCAL_CLUSTER && !self.catalog.has_cluster(name) => {
                format!("; the input has no WorkloadCluster {name}, so it has no labels or variables")
            }
            Some(_) => String::new(),
        }
    }
}
