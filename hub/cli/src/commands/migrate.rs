//! `keyfleet migrate`

mod advice;
mod stored;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ArgGroup;
use keyfleet_api::{
    Invalid,
    external_secret::{CreationPolicy, ExternalSecretSpec},
    parse_spec,
};
use serde_json::{Value, json};

use self::advice::Advice;
use crate::{
    eso,
    input::{self, Document},
    output::{self, objects::ObjectFormat},
    placement::PlacementFlags,
    session::Session,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("source").args(["files", "from_cluster"]).required(true))]
pub struct Args {
    /// A file, a folder, or - for standard input; repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    #[arg(conflicts_with = "all_namespaces")]
    files: Vec<PathBuf>,
    /// Read the resources from the kubeconfig's cluster
    #[arg(long)]
    from_cluster: bool,
    /// With --from-cluster, read every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    format: ObjectFormat,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let placement = args.placement.to_json()?;
    let mut documents = if args.from_cluster {
        let namespace = if args.all_namespaces { None } else { Some(session.namespace().await?) };
        stored::read(&session.management().await?.client, namespace).await?
    } else {
        input::read(&args.files)?
    };
    documents.retain(eso::owns);
    if documents.is_empty() {
        output::note("note: found no resources of External Secrets Operator");
    }

    let (mut objects, mut left_out) = (Vec::new(), 0);
    let mut advice = Advice::new(&session.options);
    for document in &documents {
        if !document.object["metadata"]["deletionTimestamp"].is_null() {
            output::note(format!("note: {} is being deleted, and is skipped", document.title()));
            continue;
        }
        match migrate(document, session.options.namespace.as_deref(), placement.as_ref(), &mut advice) {
            Ok(object) => objects.push(object),
            Err(faults) => {
                faults.iter().for_each(|fault| output::problem(&document.title(), fault));
                advice.left_out(document);
                left_out += 1;
            }
        }
    }
    args.format.print(&objects)?;
    advice.notes().iter().for_each(|note| output::note(format!("note: {note}")));
    ensure!(left_out == 0, "left out {left_out} of {}", output::count(documents.len(), "resource"));
    Ok(())
}

fn migrate(
    document: &Document,
    namespace: Option<&str>,
    placement: Option<&Value>,
    advice: &mut Advice,
) -> Result<Value, Vec<Invalid>> {
    let mut object = eso::convert(document)?;
    let namespaced = eso::Kind::named(document.kind()).is_some_and(|kind| kind.namespaced);
    if namespaced && let Some(namespace) = document.namespace().or(namespace) {
        object["metadata"]["namespace"] = json!(namespace);
    }
    if document.kind() == "ExternalSecret" {
        let spec = take_over(&mut object["spec"], placement).map_err(|fault| vec![fault])?;
        advice.external_secret(document, &spec);
    }
    Ok(object)
}

/// Lets the resource take over the target that ESO made, wherever it is placed.
fn take_over(spec: &mut Value, placement: Option<&Value>) -> Result<ExternalSecretSpec, Invalid> {
    let target = parse_spec::<ExternalSecretSpec>(spec)?.target;
    // serde also reads a list as a struct, which can't be indexed by name.
    if !spec.is_object() || spec["target"].is_array() {
        return Err(Invalid::new(if spec.is_object() { "spec.target" } else { "spec" }, "must be a map"));
    }
    if matches!(target.creation_policy, CreationPolicy::Owner | CreationPolicy::Orphan) {
        spec["target"]["adopt"] = json!(true);
    }
    if let Some(placement) = placement {
        spec["placement"] = placement.clone();
    }
    parse_spec(spec)
}
