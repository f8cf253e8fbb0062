//! Steady rotation and reconnects, with one real agent among simulated ones.

use std::time::{Duration, Instant};

use anyhow::Result;
use keyfleet_e2e::Fleet;
use tokio::time::{MissedTickBehavior, interval};

use crate::{
    observe::mebibytes,
    report::{Report, Table, progress, quantile},
    scale::fleet::Simulated,
};

const CLUSTERS: usize = 200;
const RESOURCES: usize = 50;
const BETWEEN_ROTATIONS: Duration = Duration::from_millis(250);
const ROTATIONS_PER_RECONNECT: usize = 40;
/// The allocator's own ups and downs.
const NOISE: f64 = 1.05;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,
}

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    progress("starting");
    let simulated = Simulated::start(Fleet::builder().cluster("real", &[]).link_proxies(), CLUSTERS).await?;
    simulated.deliver(RESOURCES).await?;
    let fleet = &simulated.fleet;
    let programs = [fleet.hub().process(), fleet.agent("real")?.process()];
    let (start, mut ticks, mut samples) =
        (Instant::now(), interval(BETWEEN_ROTATIONS), [Vec::new(), Vec::new()]);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut rotations = 0;
    while start.elapsed() < Duration::from_secs(options.minutes * 60) {
        ticks.tick().await;
        simulated.rotate(rotations % RESOURCES).await?;
        rotations += 1;
        for (program, samples) in programs.iter().zip(&mut samples) {
            samples.push(mebibytes(program)?);
        }
        if rotations % ROTATIONS_PER_RECONNECT == 0 {
            progress(format!("{rotations} rotations; MiB: {:.1?}", samples.each_ref().map(|all| all.last())));
            simulated.reconnect()?;
            fleet.link_proxy("real")?.cut();
        }
    }

    let title =
        format!("{rotations} rotations and {} reconnects of all agents", rotations / ROTATIONS_PER_RECONNECT);
    let mut table = Table::new(title, ["First third", "Second third", "Last third"]);
    for (program, samples) in ["Hub", "Agent"].into_iter().zip(samples) {
        let third =
            |number: usize| quantile(&samples[number * rotations / 3..(number + 1) * rotations / 3], 0.5);
        table.row(&format!("{program} memory, median"), "MiB", [0, 1, 2].map(|number| Some(third(number))));
        // The first third warms up.
        table.target(&format!("{program} memory: last third over second"), third(2) / third(1), NOISE);
    }
    report.add(table);
    Ok(())
}
