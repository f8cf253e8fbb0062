//! What the hub and the agent share as processes: common flags, logs, probes and signals.

use std::{
    net::SocketAddr,
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use clap::{Args, ValueEnum};
use http::StatusCode;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Args, Debug)]
pub struct ProcessOptions {
    /// The namespace in which this program keeps its own state
    #[arg(long, env = "KEYFLEET_NAMESPACE", default_value = "keyfleet-system")]
    pub namespace: String,
    /// Where to serve /healthz and /readyz
    #[arg(long, env = "KEYFLEET_HTTP_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080")]
    pub http_listen: SocketAddr,
    /// The most writes to targets that are under way at once
    #[arg(long, env = "KEYFLEET_CONCURRENCY", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    pub concurrency: u16,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "KEYFLEET_LOG_LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    #[arg(long, env = "KEYFLEET_LOG_FORMAT", value_enum, default_value_t = LogFormat::Json)]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl ProcessOptions {
    /// Sets up logs, probes and a Kubernetes client, then runs `program` until it fails or a signal comes.
    /// `program` sets its second argument once it is ready.
    pub async fn run<F>(&self, program: impl FnOnce(kube::Client, Arc<AtomicBool>) -> F) -> ExitCode
    where
        F: Future<Output = Result<std::convert::Infallible>>,
    {
        self.start_logging();
        let outcome: Result<()> = async {
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            let ready = Arc::new(AtomicBool::new(false));
            let probes = TcpListener::bind(self.http_listen).await;
            let probes = probes.with_context(|| format!("--http-listen {}", self.http_listen))?;
            tokio::spawn(axum::serve(probes, probe_routes(ready.clone())).into_future());
            tokio::select! {
                Err(error) = program(kubernetes_client().await?, ready) => Err(error),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        }
        .await;
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }

    fn start_logging(&self) {
        // Libraries stay silent at every level, because kube logs the bodies of replies.
        let ours = Targets::new().with_target("keyfleet", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let lines = match self.log_format {
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
            LogFormat::Text => lines.boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is our only provider")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

async fn kubernetes_client() -> Result<kube::Client> {
    // It fails only if a provider is installed already.
    crypto_provider().install_default().ok();
    let mut config =
        kube::Config::infer().await.context("no cluster found: set KUBECONFIG, or run in a pod")?;
    // Callers back off by themselves, and report while they do.
    config.default_retry = false;
    Ok(config.try_into()?)
}

fn probe_routes(ready: Arc<AtomicBool>) -> Router {
    let readyz = async move || match ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readyz))
}
