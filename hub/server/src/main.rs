//! `keyfleet-hub`

use std::process::ExitCode;

use clap::Parser;
use keyfleet_hub::Options;

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.process.run(|client, ready| keyfleet_hub::run(&options, client, ready)).await
}
