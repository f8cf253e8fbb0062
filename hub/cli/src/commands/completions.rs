//! `keyfleet completions`

use anyhow::Result;
use clap_complete::Shell;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics on a failed write, so it does not get the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::definition(), "keyfleet", &mut script);
    output::write(&String::from_utf8(script)?).map(drop)
}
