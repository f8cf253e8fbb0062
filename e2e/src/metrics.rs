//! A server's own account of its work.

use anyhow::{Context, Result};

/// One scrape in the Prometheus text format.
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series called `name` that have all these labels; 0 if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Result<f64> {
        let wanted: Vec<_> = labels.iter().map(|(label, value)| format!(",{label}={value:?}")).collect();
        let mut sum = 0.0;
        for line in self.0.lines() {
            let Some(sample) = line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' '])) else {
                continue;
            };
            let (series, value) = sample.rsplit_once(' ').with_context(|| format!("no value in {line}"))?;
            let series = series.replacen('{', ",", 1);
            if wanted.iter().all(|label| series.contains(label)) {
                sum += value.parse::<f64>().with_context(|| format!("bad value in {line}"))?;
            }
        }
        Ok(sum)
    }
}
