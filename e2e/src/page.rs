//! A running `keyfleet ui`.

use anyhow::{Context, Result};

use crate::{Command, Process, http};

pub struct Page {
    pub url: String,
    pub process: Process,
}

impl Page {
    /// `keyfleet` is the command with any global flags.
    pub async fn serve(name: &str, keyfleet: Command) -> Result<Self> {
        let process = Process::spawn(&format!("ui-{name}"), keyfleet.args(["ui"]))?;
        let address = || async {
            let log = process.log()?;
            Ok(log
                .lines()
                .find(|line| line.starts_with("http://"))
                .context("it has printed none")?
                .to_owned())
        };
        Ok(Self { url: process.wait_until("the page has an address", address).await?, process })
    }

    /// `query` starts with `?`, unless it is empty.
    pub async fn html(&self, query: &str) -> Result<String> {
        http::get_text(&http::loopback()?, &format!("{}{query}", self.url)).await
    }

    pub fn request(&self, method: ::http::Method) -> Result<reqwest::RequestBuilder> {
        Ok(http::loopback()?.request(method, &self.url))
    }
}
