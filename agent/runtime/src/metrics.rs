//! Declaring metrics.

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::{Metric, Registry},
};

/// Metrics that differ in one label.
pub type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// One counter for each outcome. They start at zero, so that the first increase is seen.
pub fn outcomes<const N: usize>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    outcomes: [&'static str; N],
) -> [Counter; N] {
    let family: Labelled<Counter> = register(registry, name, help);
    outcomes.map(|outcome| family.get_or_create_owned(&[("outcome", outcome)]))
}
