//! `keyfleet bundle`

mod kustomize;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use keyfleet_api::GROUP;
use keyfleet_render::FluxReview;
use serde_json::json;

use crate::{
    input::{self, Booleans, kustomization},
    names,
    output::{self, objects::ObjectFormat},
    placement::PlacementFlags,
    session::Session,
};

/// Kustomize prints no object that has this annotation, unless it is `false`.
const LOCAL_CONFIG: &str = "config.kubernetes.io/local-config";
/// etcd's limit on one object.
const MAX_STORED_BYTES: usize = 3 << 19;
/// Client-side apply keeps a copy of the object in an annotation, and those have this limit.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Bundle
    #[arg(value_parser = names::object)]
    name: String,
    /// A file, a folder, or - for standard input; repeatable
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    format: ObjectFormat,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let placement = args.placement.to_json()?;
    let documents = input::read_with(&args.files, Booleans::Kustomize)?;
    kustomize::check(&args.files, &documents)?;
    let (mut manifests, mut refused, mut needs_flux_rules) = (Vec::new(), 0, false);
    for document in documents {
        let is_local =
            document.object["metadata"]["annotations"].get(LOCAL_CONFIG).is_some_and(|it| it != "false");
        if is_local || document.group() == kustomization::GROUP {
            output::note(format!("note: skipped {}: it is meant for Kustomize alone", document.title()));
            continue;
        }
        let review = FluxReview::of(&document.object);
        review.faults.iter().for_each(|fault| output::problem(&document.title(), fault));
        refused += usize::from(!review.faults.is_empty());
        needs_flux_rules |= review.needs_flux_rules;
        manifests.push(document.object);
    }
    ensure!(refused == 0, "refused {}", output::count(refused, "manifest"));
    ensure!(!manifests.is_empty(), "the input has no Kubernetes objects");

    let mut bundle = json!({
        "apiVersion": format!("{GROUP}/v1"), "kind": "Bundle", "metadata": {"name": args.name},
        "spec": {"manifests": manifests},
    });
    if needs_flux_rules {
        bundle["spec"]["substitution"] = json!("Flux");
    }
    if let Some(namespace) = &session.options.namespace {
        bundle["metadata"]["namespace"] = json!(namespace);
    }
    if let Some(placement) = placement {
        bundle["spec"]["placement"] = placement;
    }
    let size = bundle.to_string().len();
    ensure!(
        size <= MAX_STORED_BYTES,
        "the Bundle is over the 1.5 MiB that Kubernetes stores; split the input"
    );
    if size > MAX_ANNOTATION_BYTES {
        output::note("note: a Bundle of this size needs `kubectl apply --server-side`");
    }
    args.format.print(&[bundle])
}
