//! `keyfleet rotate`

use anyhow::{Context, Result, ensure};
use keyfleet_api::{FORCE_SYNC_ANNOTATION, ROTATE_ANNOTATION, Spec};

use super::refresh::{Afterwards, ask};
use crate::{
    management::call,
    names::{self, ResourceName},
    selection::{Selection, api_for},
    session::Session,
};

#[derive(clap::Args)]
pub struct Args {
    /// Such as externalsecret/db or tsigkey/zone
    #[arg(value_name = "RESOURCE", required = true)]
    resources: Vec<ResourceName>,
    #[command(flatten)]
    afterwards: Afterwards,
}

/// Whether it has values that only this command replaces: generated ones, pinned ones whose record was lost, or
/// those of an object that it takes over.
fn has_kept_values(spec: &Spec) -> bool {
    let (refresh, target) = (spec.refresh(), spec.target());
    let pins = matches!(spec, Spec::ExternalSecret(_) | Spec::Bundle(_))
        && (refresh.period.is_none() || refresh.windows.is_some());
    !spec.generations().is_empty() || pins || target.adopt || target.creation_policy.merges()
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let selection = Selection::named(args.resources);
    let resources = selection.read(session).await?;
    for resource in resources.keys() {
        let name = names::full(resource);
        let object = call(api_for(session.management().await?, resource)?.get(&resource.name)).await?;
        let spec = Spec::parse(&resource.kind, &object.data["spec"])
            .with_context(|| format!("{name} is invalid"))?;
        ensure!(
            has_kept_values(&spec),
            "{name} has no generated value and keeps no other, so nothing was rotated"
        );
        ensure!(
            !matches!(&spec, Spec::PushSecret(push) if push.pushes_once()),
            "{name} has updatePolicy IfNotExists, under which its destinations keep the old value, so \
             nothing was rotated; set Replace first"
        );
    }
    // The hub reports the second when it has acted, which is what `wait` looks for.
    let annotations = [ROTATE_ANNOTATION, FORCE_SYNC_ANNOTATION];
    ask(session, "rotate", &annotations, resources.into_keys().collect()).await?;
    args.afterwards.run(session, &selection).await
}
