//! The flags that say when removals are held.

use std::time::Duration;

use clap::value_parser;
use keyfleet_api::duration::GoDuration;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct RemovalLimits {
    /// A removal waits until nothing more has come up for removal for this long
    #[arg(long = "removal-quiet", env = "KEYFLEET_REMOVAL_QUIET", value_name = "DURATION", default_value = "5s", value_parser = duration)]
    pub quiet: Duration,
    /// Losses within this time are counted together. A removal waits for quiet no longer than this
    #[arg(long = "removal-window", env = "KEYFLEET_REMOVAL_WINDOW", value_name = "DURATION", default_value = "1m", value_parser = duration)]
    pub window: Duration,
    /// A namespace, the fleet or a cluster is held when deletions or edits take more than this many of its resources within the window
    #[arg(
        long = "mass-removal-count",
        env = "KEYFLEET_MASS_REMOVAL_COUNT",
        value_name = "N",
        default_value = "20"
    )]
    pub count: usize,
    /// And only if that is more than this share of them
    #[arg(long = "mass-removal-percent", env = "KEYFLEET_MASS_REMOVAL_PERCENT", value_name = "PERCENT", default_value = "50", value_parser = value_parser!(u8).range(..=100))]
    pub percent: u8,
}

impl RemovalLimits {
    pub(super) fn is_over_share(&self, part: usize, all: usize) -> bool {
        part * 100 > all * usize::from(self.percent)
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    text.parse().map(|GoDuration(length)| length).map_err(|error| error.to_string())
}
