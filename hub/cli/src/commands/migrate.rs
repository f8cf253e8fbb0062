//! `keyfleet migrate`

mod advice;
mod cluster_external_secret;
mod cluster_generator;
mod conversion;
mod inventory;
mod namespaces;
mod reflector;
mod stored;

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, ensure};
use clap::ArgGroup;

use self::{advice::Advice, conversion::Conversion, inventory::Inventory};
use crate::{
    eso, input,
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
    documents.retain(|document| eso::owns(document) || reflector::may_copy(document));
    // What becomes of these depends on what became of their maker.
    documents.sort_by_key(|document| cluster_external_secret::maker(document).is_some());
    let resources =
        Vec::from_iter(documents.iter().filter(|it| eso::owns(it) || reflector::is_annotated(it)));
    if resources.is_empty() {
        output::note(
            "note: found no resources of External Secrets Operator, and no annotations of reflector",
        );
    }

    let inventory = Inventory::new(&documents, &session.options);
    let mut conversion = Conversion::new(&inventory, placement);
    let mut advice = Advice::new(&inventory);
    let (mut objects, mut copies, mut left_out) = (Vec::new(), BTreeSet::new(), 0);
    for document in &resources {
        if inventory::is_being_deleted(document) {
            output::note(format!("note: {} is being deleted, and is skipped", document.title()));
            continue;
        }
        match conversion.convert(document) {
            Ok(converted) => {
                advice.converted(document, &converted);
                // Resources of one namespace share a copy.
                objects
                    .extend(converted.generators.into_iter().filter(|copy| copies.insert(copy.to_string())));
                objects.extend(converted.objects);
            }
            Err(faults) => {
                faults.iter().for_each(|fault| output::problem(&document.title(), fault));
                advice.left_out(document);
                left_out += 1;
            }
        }
    }
    args.format.print(&objects)?;
    advice.notes().iter().for_each(|note| output::note(output::one_line(&format!("note: {note}"))));
    ensure!(left_out == 0, "left out {left_out} of {}", output::count(resources.len(), "resource"));
    Ok(())
}
