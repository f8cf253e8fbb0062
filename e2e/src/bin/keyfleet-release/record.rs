//! `keyfleet-release record`

use std::path::Path;

use anyhow::Result;
use keyfleet_e2e::Release;
use keyfleet_e2e::upgrade::{Recording, at_rest, builder_with_fixed_ports};

use crate::population::{LABELS, populate, settings};
use crate::steps::{held, kubectl, settles};

/// Three losses then start a hold. These are not recorded, so that only the stored hold can keep them held.
const LOW_LIMITS: [&str; 3] = ["--mass-removal-count=2", "--mass-removal-percent=1", "--removal-quiet=15s"];

pub async fn run(release: &Release, dir: &Path) -> Result<()> {
    let mut settings = settings();
    let builder = builder_with_fixed_ports().await?.release(release).cluster("east", &LABELS).quiet();
    let builder = builder.hub_values(settings.hub_values.clone()).agent_values(settings.agent_values.clone());
    let fleet = builder.hub_args(&LOW_LIMITS).start().await?;
    let record = async {
        populate(&fleet, &settings).await?;
        kubectl(fleet.management(), "label kfcluster/east tier-").await?;
        kubectl(fleet.management(), "delete kfes/deleted kfes/put-back -n apps").await?;
        held(&fleet.keyfleet_command(), &["deleted in east", "put-back in east", "web in east"]).await?;
        settles(&fleet, "web", "RemovalHeld").await?;
        at_rest(&fleet).await?;
        // An upgraded chart still mounts the token that the agent spent.
        settings.agent_values["joinToken"] = fleet.join_token("east")?.into();
        Recording::of(&fleet, settings).await?.save(dir)
    };
    record.await.inspect_err(|_| eprint!("{}", fleet.dir().log_tails()))?;
    println!("Recorded in {}.", dir.display());
    Ok(())
}
