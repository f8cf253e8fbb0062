//! Runs a released commit, to record what it stores or to upgrade from it.

mod population;
mod record;
mod steps;
mod upgrade;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use keyfleet_e2e::Release;

const LATEST_RELEASE: &str = "9526c2d";

/// Builds a released commit from this repository's history, and runs it on real API servers and Vault.
#[derive(Parser)]
struct Args {
    /// The commit or tag of the release
    #[arg(long, global = true, default_value = LATEST_RELEASE)]
    commit: String,
    /// A directory with that commit's keyfleet, keyfleet-hub and keyfleet-agent. Default: build them
    #[arg(long, global = true, value_name = "DIR")]
    programs: Option<PathBuf>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Write all that the release stores to a directory, as test data
    Record {
        /// Such as e2e/tests/data/releases/COMMIT
        dir: PathBuf,
    },
    /// Upgrade a live fleet from the release to this checkout, and leave one agent old
    Upgrade,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { commit, programs, task } = Args::parse();
    let run = async {
        let release = Release::of_commit(&commit, programs.as_deref()).await?;
        match task {
            Task::Record { dir } => record::run(&release, &dir).await,
            Task::Upgrade => upgrade::run(&release).await,
        }
    };
    // Dropping a fleet ends its processes and removes its files.
    tokio::select! {
        outcome = Box::pin(run) => outcome,
        _ = tokio::signal::ctrl_c() => bail!("interrupted"),
    }
}
