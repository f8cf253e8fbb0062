//! The agent's metrics. No label takes its value from a user.

use std::sync::LazyLock;

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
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

pub(crate) struct Metrics {
    registry: Registry,
    pub connected: Gauge,
    pub objects: Gauge,
    pub certificate_expiry: Gauge,
    pub writes: Counter,
    pub failed_writes: Counter,
    pub repairs: Counter,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut registry = Registry::with_prefix("keyfleet_agent");
    let all = &mut registry;
    let [writes, failed_writes] = outcomes(all, "writes", "Writes to targets", ["ok", "failed"]);
    Metrics {
        connected: register(all, "connected", "1 while the agent has a stream to the hub"),
        objects: register(all, "objects", "Objects that the agent looks after"),
        certificate_expiry: register(
            all,
            "certificate_expiry_timestamp_seconds",
            "When the agent's certificate expires",
        ),
        repairs: register(all, "repairs", "Repairs of drift that were reported to the hub"),
        writes,
        failed_writes,
        registry,
    }
});

pub fn registry() -> &'static Registry {
    &METRICS.registry
}
