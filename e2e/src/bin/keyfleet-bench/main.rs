//! Measures the built programs on real servers.

mod failover;

use anyhow::Result;
use clap::Parser;

/// Runs one benchmark on this machine, and prints its figures as a Markdown table.
#[derive(Parser)]
enum Benchmark {
    /// How long a leader that is killed or stopped takes to be replaced, with the default flags
    Failover {
        #[arg(long, default_value_t = 5)]
        rounds: usize,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Benchmark::parse() {
        Benchmark::Failover { rounds } => failover::run(rounds).await,
    }
}
