//! Printing a report once, or again whenever it changes.

use std::{
    io::{IsTerminal, stdout},
    time::Duration,
};

use anyhow::Result;
use futures::FutureExt;
use jiff::Timestamp;
use keyfleet_proto::v1::Filter;
use tokio::time::sleep;

use crate::{
    error::Transient,
    fleet::Fleet,
    output::{self, Format, FormatFlag, Report, json},
};

/// Changes that come faster than this are shown together.
const REDRAW_PAUSE: Duration = Duration::from_millis(250);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct View {
    #[command(flatten)]
    pub output: FormatFlag,
    /// Keep running, and print again on every change
    #[arg(short, long)]
    watch: bool,
}

impl View {
    pub async fn show<R: Report + PartialEq>(
        &self,
        mut fleet: Fleet<'_>,
        filter: &Filter,
        fetch: impl AsyncFn(&mut Fleet<'_>) -> Result<R>,
    ) -> Result<()> {
        if !self.watch {
            return fetch(&mut fleet).await?.print(self.output.format);
        }
        let mut screen = Screen { format: self.output.format, shown: None, complaint: None };
        loop {
            match follow(&mut fleet, filter, &fetch, &mut screen).await {
                Ok(Ended::ReaderLeft) => return Ok(()),
                Ok(Ended::StreamClosed) => {}
                Err(error) if error.is::<Transient>() => screen.complain(format!("{error:#}")),
                Err(error) => return Err(error),
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }
}

enum Ended {
    ReaderLeft,
    /// For whatever reason, such as the token's expiry. If it lasts, the next call reports it.
    StreamClosed,
}

async fn follow<R: Report + PartialEq>(
    fleet: &mut Fleet<'_>,
    filter: &Filter,
    fetch: &impl AsyncFn(&mut Fleet<'_>) -> Result<R>,
    screen: &mut Screen<R>,
) -> Result<Ended> {
    let mut changes = fleet.watch(filter).await?;
    loop {
        if !screen.draw(fetch(fleet).await?)? {
            return Ok(Ended::ReaderLeft);
        }
        let Ok(Some(_)) = changes.message().await else { return Ok(Ended::StreamClosed) };
        sleep(REDRAW_PAUSE).await;
        while let Some(change) = changes.message().now_or_never() {
            let Ok(Some(_)) = change else { return Ok(Ended::StreamClosed) };
        }
    }
}

struct Screen<R> {
    format: Format,
    shown: Option<R>,
    complaint: Option<String>,
}

impl<R: Report + PartialEq> Screen<R> {
    /// False if the reader has left.
    fn draw(&mut self, report: R) -> Result<bool> {
        // After a complaint even the same report is news: it says that the hub is back.
        if self.complaint.take().is_none() && self.shown.as_ref() == Some(&report) {
            return Ok(true);
        }
        let text = || output::lines(&report.text(Timestamp::now()));
        let frame = match self.format {
            Format::Json => json::escape(&report.json()?.to_string()) + "\n",
            Format::Table if stdout().is_terminal() => format!("{CLEAR_SCREEN}{}", text()),
            Format::Table => text() + "\n",
        };
        self.shown = Some(report);
        output::write(&frame)
    }

    fn complain(&mut self, complaint: String) {
        if self.complaint.as_ref() != Some(&complaint) {
            output::note(format!("Still trying: {complaint}"));
            self.complaint = Some(complaint);
        }
    }
}
