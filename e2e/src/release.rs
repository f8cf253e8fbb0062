//! The charts and programs of an earlier commit, taken from this repository's history.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::process::Command;

use crate::Chart;
use crate::programs::{CHECKOUT, cargo};

const PROGRAMS: [&str; 3] = ["keyfleet", "keyfleet-agent", "keyfleet-hub"];

#[derive(Clone)]
pub struct Release {
    source: PathBuf,
    programs: PathBuf,
}

/// Where cargo puts this checkout's programs, and its intermediate files.
#[derive(Deserialize)]
struct Directories {
    target_directory: PathBuf,
    build_directory: PathBuf,
}

impl Release {
    /// Unpacks the commit into `target/releases`, and builds it there unless `programs` has its programs.
    pub async fn of_commit(commit: &str, programs: Option<&Path>) -> Result<Self> {
        let id = output(git().args(["rev-parse", "--verify", &format!("{commit}^{{commit}}")])).await;
        let id =
            id.with_context(|| format!("this checkout has no commit {commit}; is the clone shallow?"))?;
        let metadata = output(cargo().args(["metadata", "--no-deps", "--format-version=1"])).await?;
        let Directories { target_directory, build_directory } = serde_json::from_str(&metadata)?;
        let dir = target_directory.join("releases").join(id.trim());
        let source = dir.join("source");
        if !source.exists() {
            unpack(id.trim(), &dir, &source).await?;
        }
        let programs = match programs {
            Some(programs) => std::path::absolute(programs)?,
            None => build(&source, &dir, &build_directory).await?,
        };
        for name in PROGRAMS {
            ensure!(programs.join(name).exists(), "{} has no program {name}", programs.display());
        }
        Ok(Self { source, programs })
    }

    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    pub(crate) fn chart(&self, chart: Chart) -> PathBuf {
        self.source.join("charts").join(chart.name())
    }
}

/// `source` gets its name by one rename, so it is whole if it exists.
async fn unpack(commit: &str, dir: &Path, source: &Path) -> Result<()> {
    fs::create_dir_all(dir)?;
    let staging = tempfile::tempdir_in(dir)?;
    let (archive, unpacked) = (staging.path().join("source.tar"), staging.path().join("source"));
    output(git().args(["archive", "--prefix=source/", "--output"]).arg(&archive).arg(commit)).await?;
    output(Command::new("tar").arg("-xf").arg(&archive).current_dir(staging.path())).await?;
    Ok(fs::rename(unpacked, source)?)
}

/// Shares the builds of dependencies with this checkout, and returns the directory of the programs.
async fn build(source: &Path, dir: &Path, shared: &Path) -> Result<PathBuf> {
    // Cargo would give the release's own crates the same file names as this checkout's, and take one for the
    // other. The path of a workspace wrapper is part of those names, so one that does nothing keeps them apart.
    let wrapper = dir.join("rustc-wrapper");
    if !wrapper.exists() {
        fs::write(&wrapper, "#!/bin/sh\nexec \"$@\"\n")?;
        fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;
    }
    output(
        cargo()
            // With `--examples`, dependencies have the features that `cargo test` gives them.
            .args(["build", "--locked", "--workspace", "--examples"])
            .args(PROGRAMS.map(|name| format!("--bin={name}")))
            .current_dir(source)
            .env("RUSTC_WORKSPACE_WRAPPER", wrapper)
            .env("CARGO_TARGET_DIR", dir)
            .env("CARGO_BUILD_BUILD_DIR", shared),
    )
    .await?;
    Ok(dir.join("debug"))
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(CHECKOUT);
    git
}

/// Standard error goes to the user, who sees the progress of a build there.
async fn output(command: &mut Command) -> Result<String> {
    let name = command.as_std().get_program().display().to_string();
    let child = command.stdout(Stdio::piped()).spawn().with_context(|| format!("starting {name}"))?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{name} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
