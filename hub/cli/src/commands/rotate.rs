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

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let selection = Selection::named(args.resources);
    let resources = selection.read(session).await?;
    for resource in resources.keys() {
        let name = names::full(resource);
        let object = call(api_for(session.management().await?, resource)?.get(&resource.name)).await?;
        let spec = Spec::parse(&resource.kind, &object.data["spec"])
            .with_context(|| format!("{name} is invalid"))?;
        ensure!(!spec.generations().is_empty(), "{name} has no generated value, so nothing was rotated");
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
