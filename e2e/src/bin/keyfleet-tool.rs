//! Runs a pinned program, fetching it first if need be.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use clap::Parser;
use keyfleet_e2e::Tool;

/// Runs one of the pinned programs that the tests use, fetching it first if need be.
#[derive(Parser)]
struct Args {
    tool: Tool,
    /// Passed on to the program.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Args { tool, args } = Args::parse();
    let program = tool.path().await?;
    let error = std::process::Command::new(&program).args(args).exec();
    Err(error).with_context(|| format!("starting {}", program.display()))
}
