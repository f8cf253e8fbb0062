//! `keyfleet-hub`

use std::process::ExitCode;

use clap::Parser;
use keyfleet_hub::{Options, metrics};

/// This thread renews the Lease and accepts connections. A leader's work has threads of its own.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.process.run(metrics::registry, async |process| keyfleet_hub::run(&options, process).await).await
}
