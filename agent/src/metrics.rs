//! The agent's metrics. No label takes its value from a user.

use std::sync::LazyLock;

use keyfleet_runtime::{
    health,
    metrics::{outcomes, register},
};
use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Registry,
};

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
    health::register_metrics(all);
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
