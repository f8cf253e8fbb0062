//! keyfleet's own programs, built from this checkout.

use std::env;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tokio::sync::OnceCell;

/// Cargo sets these for the test it runs. Build scripts watch some, so passing them on causes rebuilds.
const SET_BY_CARGO: [&str; 7] = [
    "CARGO_BIN_",
    "CARGO_CRATE_",
    "CARGO_MANIFEST_",
    "CARGO_PKG_",
    "CARGO_PRIMARY_PACKAGE",
    "CARGO_TARGET_TMPDIR",
    "OUT_DIR",
];

/// The path of `keyfleet`, `keyfleet-hub` or `keyfleet-agent`.
///
/// The first call builds them all, unless `KEYFLEET_BIN_DIR` says where they are.
pub async fn program(name: &str) -> Result<PathBuf> {
    static BUILT: OnceCell<Result<Vec<PathBuf>>> = OnceCell::const_new();
    if let Some(dir) = env::var_os("KEYFLEET_BIN_DIR") {
        let path = std::path::absolute(dir)?.join(name);
        ensure!(path.exists(), "KEYFLEET_BIN_DIR is set, but {} is missing", path.display());
        return Ok(path);
    }
    let built = BUILT.get_or_init(build).await.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let path = built.iter().find(|path| path.ends_with(name));
    path.cloned().with_context(|| format!("the workspace has no program called {name}"))
}

/// The top of this checkout.
pub(crate) const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Cargo, in this checkout.
pub(crate) fn cargo() -> tokio::process::Command {
    let mut cargo = tokio::process::Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        if SET_BY_CARGO.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(CHECKOUT).kill_on_drop(true);
    cargo
}

async fn build() -> Result<Vec<PathBuf>> {
    // `--examples` turns on the features of dev-dependencies, so the libraries of `cargo test` are reused.
    let flavour = if cfg!(debug_assertions) { "--examples" } else { "--release" };
    let child = cargo()
        .args(["build", "--workspace", "--bins", flavour, "--message-format=json-render-diagnostics"])
        .stdout(Stdio::piped())
        .spawn()
        .context("starting cargo")?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "`cargo build` ended with {}", output.status);
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let messages = messages.collect::<Result<Vec<_>, _>>().context("reading cargo's messages")?;
    Ok(messages.iter().filter_map(|message| message["executable"].as_str()).map(PathBuf::from).collect())
}
