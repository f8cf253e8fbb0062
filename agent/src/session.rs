//! The agent's side of one `Sync` stream, whatever carries it.

use std::{convert::Infallible, time::Duration};

use futures::{Stream, StreamExt};
use keyfleet_proto::{
    PROTOCOL_VERSION, SILENT_INTERVALS,
    v1::{Hello, SyncRequest, SyncResponse, sync_request, sync_response},
};
use tokio::{sync::mpsc, time::timeout};
use tonic::Status;

use crate::{Agent, Engine};

/// Each entry has at most 700 bytes, so that a message stays well below the limit.
const HELD_PER_MESSAGE: usize = 1000;
const WELCOME_DEADLINE: Duration = Duration::from_secs(30);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(100);
const LONGEST_HEARTBEAT: Duration = Duration::from_secs(600);

/// Runs until the stream fails, and says why. Calls `caught_up` once the agent holds all that the hub has.
pub async fn run(
    agent: &Agent,
    outgoing: mpsc::Sender<SyncRequest>,
    incoming: impl Stream<Item = Result<SyncResponse, Status>> + Unpin,
    caught_up: impl FnMut(),
) -> Status {
    let _link = LinkGuard(agent);
    let Err(status) = exchange(agent, outgoing, incoming, caught_up).await;
    status
}

/// Tells the engine that the link is lost, also when the session is cancelled.
struct LinkGuard<'a>(&'a Agent);

impl Drop for LinkGuard<'_> {
    fn drop(&mut self) {
        self.0.update(Engine::link_lost);
    }
}

async fn exchange(
    agent: &Agent,
    outgoing: mpsc::Sender<SyncRequest>,
    mut incoming: impl Stream<Item = Result<SyncResponse, Status>> + Unpin,
    mut caught_up: impl FnMut(),
) -> Result<Infallible, Status> {
    // A failed send means that the stream has ended, and the receiving side tells why.
    let send = async |message| outgoing.send(SyncRequest { message: Some(message) }).await.is_ok();
    let greet = async {
        for hello in hellos(agent) {
            send(sync_request::Message::Hello(hello)).await;
        }
    };
    let (_, first) = tokio::join!(timeout(WELCOME_DEADLINE, greet), receive(&mut incoming, WELCOME_DEADLINE));
    let Some(sync_response::Message::Welcome(welcome)) = first? else {
        return Err(Status::internal("the hub did not begin with a welcome"));
    };
    let heartbeat = welcome.heartbeat_interval.and_then(|interval| Duration::try_from(interval).ok());
    let heartbeat = heartbeat.unwrap_or(LONGEST_HEARTBEAT).clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT);
    tracing::info!(cluster = welcome.cluster, "connected to the hub");

    let report = async {
        while send(sync_request::Message::Reports(
            timeout(heartbeat, agent.next_reports()).await.unwrap_or_default(),
        ))
        .await
        {}
        std::future::pending().await
    };
    let listen = async {
        loop {
            if let Some(sync_response::Message::Update(update)) =
                receive(&mut incoming, heartbeat * SILENT_INTERVALS).await?
            {
                let is_last = update.caught_up;
                agent.update(|engine| engine.receive(update));
                if is_last {
                    caught_up();
                }
            }
        }
    };
    tokio::select! {
        never = report => never,
        failure = listen => failure,
    }
}

fn hellos(agent: &Agent) -> Vec<Hello> {
    let hello = Hello {
        protocol_version: PROTOCOL_VERSION,
        agent_version: env!("CARGO_PKG_VERSION").to_owned(),
        ..Hello::default()
    };
    let held: Vec<_> = agent.update(|engine| engine.held().collect());
    let parts =
        held.chunks(HELD_PER_MESSAGE).map(|part| Hello { held: part.to_vec(), more: true, ..hello.clone() });
    parts.chain([hello.clone()]).collect()
}

/// Gives `None` for a message that only a later agent knows.
async fn receive(
    incoming: &mut (impl Stream<Item = Result<SyncResponse, Status>> + Unpin),
    patience: Duration,
) -> Result<Option<sync_response::Message>, Status> {
    let next = timeout(patience, incoming.next()).await;
    let next = next.map_err(|_| Status::deadline_exceeded(format!("the hub was silent for {patience:?}")))?;
    Ok(next.ok_or_else(|| Status::unavailable("the hub ended the stream"))??.message)
}
