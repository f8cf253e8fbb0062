//! The temporary directory that holds one run's logs, keys and kubeconfigs.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Removed when its last clone is dropped, unless the thread is panicking or `KEYFLEET_KEEP_LOGS` is set.
#[derive(Clone)]
pub struct WorkDir(Arc<Inner>);

struct Inner {
    dir: TempDir,
    print_logs: bool,
}

impl WorkDir {
    /// Prints the end of each log when dropped, which `cargo test` shows only if the test failed.
    pub fn new() -> Result<Self> {
        Self::create(true)
    }

    /// Prints no logs when dropped.
    pub fn quiet() -> Result<Self> {
        Self::create(false)
    }

    fn create(print_logs: bool) -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("keyfleet-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
            .context("creating a temporary directory")?;
        Ok(Self(Arc::new(Inner { dir, print_logs })))
    }

    pub fn path(&self) -> &Path {
        self.0.dir.path()
    }

    /// Writes a file and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// The end of each log, with more of keyfleet's own than of the servers around it.
    pub fn log_tails(&self) -> String {
        log_tails(self.path())
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if self.print_logs {
            eprint!("{}", log_tails(self.dir.path()));
        }
        if std::thread::panicking() || std::env::var_os("KEYFLEET_KEEP_LOGS").is_some() {
            self.dir.disable_cleanup(true);
            eprintln!("The whole logs are in {}", self.dir.path().display());
        } else if self.print_logs {
            eprintln!("Set KEYFLEET_KEEP_LOGS=1 to keep the whole logs.");
        }
    }
}

fn log_tails(dir: &Path) -> String {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut logs: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    logs.retain(|name| name.ends_with(".log"));
    logs.sort();
    let section = |name: &String| {
        let lines = if name.starts_with("keyfleet-") { 50 } else { 3 };
        format!("--- end of {name}\n{}\n", tail(&dir.join(name), lines))
    };
    logs.iter().map(section).collect()
}

pub(crate) fn tail(log: &Path, count: usize) -> String {
    let bytes = fs::read(log).unwrap_or_else(|error| format!("(unreadable: {error})").into_bytes());
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
