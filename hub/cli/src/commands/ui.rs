//! `keyfleet ui`: a page that is rendered here from the Fleet API, so the browser never has the token.

mod page;
mod picture;
mod query;
mod server;

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use keyfleet_proto::v1::Filter;
use tokio::{net::TcpListener, sync::mpsc};

use self::{picture::Picture, server::Ask};
use crate::{fleet::Fleet, output, session::Session};

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub async fn run(args: Args, session: &Session) -> Result<()> {
    let everything =
        Filter { namespace: session.options.namespace.clone().unwrap_or_default(), ..Filter::default() };
    let mut fleet = Fleet::new(session);
    fleet.summary(&everything).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.with_context(|| format!("listening on --port {}", args.port))?;
    output::print(format!("http://{}/", listener.local_addr()?))?;
    output::note("Open that address in a browser. Ctrl-C ends it.");

    // One at a time, so that many tabs cost the hub no more than one that is busy.
    let (sender, mut asks) = mpsc::channel(1);
    let answer = async {
        while let Some(ask) = asks.recv().await {
            match ask {
                Ask::Page(query, reply) if !reply.is_closed() => {
                    let picture = Picture::take(&mut fleet, &everything, &query).await;
                    reply.send(page::render(&query, picture)).ok();
                }
                Ask::Page(..) => {}
                Ask::Changes(reply) => _ = reply.send(fleet.watch(&everything).await.ok()),
            }
        }
    };
    tokio::select! {
        served = axum::serve(listener, server::routes(sender)).into_future() => served.context("serving the page"),
        () = answer => Ok(()),
    }
}
