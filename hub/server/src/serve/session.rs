//! The hub's side of one `Sync` stream, whatever carries it.

use std::{convert::Infallible, time::Duration};

use futures::{Stream, StreamExt};
use keyfleet_proto::{
    CHUNK_BYTES, Capabilities, PROTOCOL_VERSION, SILENT_INTERVALS,
    v1::{Report, Reports, SyncRequest, SyncResponse, Welcome, sync_request, sync_response},
};
use keyfleet_stores::Pace;
use prost::Message;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout, timeout_at},
};
use tonic::Status;

use crate::{
    fleet::{Ended, Greeting, SessionId},
    hub::Hub,
    metrics::METRICS,
};

const GREETING_DEADLINE: Duration = Duration::from_secs(60);
/// The most directives that an agent may say it holds.
const MAX_HELD: usize = 100_000;
const MAX_CLUSTER_KINDS: usize = 100;
/// An agent that says more is read more slowly. A message, a report and each KiB count as one.
const REPORTS_PER_SECOND: u32 = 5_000;
const REPORT_BURST: u32 = 20_000;

pub type Outgoing = mpsc::Sender<Result<SyncResponse, Status>>;

pub trait Incoming: Stream<Item = Result<SyncRequest, Status>> + Unpin {}
impl<S: Stream<Item = Result<SyncRequest, Status>> + Unpin> Incoming for S {}

impl From<Ended> for Status {
    fn from(_: Ended) -> Self {
        Self::aborted("the cluster was removed or enrolled anew, or another agent has connected for it")
    }
}

/// Disconnects, also when the session is cancelled.
struct Session<'a> {
    hub: &'a Hub,
    id: SessionId,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.hub.fleet().disconnect(&self.id);
    }
}

/// Runs until the stream fails. `greeting` says who the agent is, and the rest of it comes from the stream.
pub async fn run(
    hub: &Hub,
    mut greeting: Greeting,
    heartbeat: Duration,
    mut incoming: impl Incoming,
    outgoing: &Outgoing,
) -> Result<Infallible, Status> {
    let greeted = timeout(GREETING_DEADLINE, read_greeting(&mut incoming, &mut greeting)).await;
    greeted.map_err(|_| Status::deadline_exceeded("the agent did not finish its hello"))??;
    // Had another replica led before this hello, the agent might hold something newer than this one has.
    hub.tenure.confirm().await?;
    let welcome = Welcome {
        protocol_version: PROTOCOL_VERSION,
        capabilities: greeting.capabilities.names(),
        cluster: greeting.cluster.clone(),
        heartbeat_interval: heartbeat.try_into().ok(),
        renew: greeting.membership.is_some() && !greeting.certificate_is_current,
        hub_namespace: if greeting.is_beside_hub { hub.management.namespace.clone() } else { String::new() },
    };
    let session = Session { id: hub.fleet().connect(greeting)?, hub };
    tracing::info!(cluster = %session.id.cluster, "an agent connected");
    tokio::select! {
        failure = speak(&session, heartbeat, welcome, outgoing) => failure,
        failure = listen(&session, heartbeat * SILENT_INTERVALS, &mut incoming) => failure,
    }
}

async fn receive(incoming: &mut impl Incoming) -> Result<Option<sync_request::Message>, Status> {
    Ok(incoming.next().await.ok_or_else(|| Status::cancelled("the agent ended the stream"))??.message)
}

async fn read_greeting(incoming: &mut impl Incoming, greeting: &mut Greeting) -> Result<(), Status> {
    let mut parts = 0..MAX_HELD / 100;
    loop {
        parts.next().ok_or_else(|| Status::resource_exhausted("the hello has too many parts"))?;
        let Some(sync_request::Message::Hello(hello)) = receive(incoming).await? else {
            return Err(Status::invalid_argument("the stream must begin with a hello"));
        };
        if hello.protocol_version == 0 {
            return Err(Status::failed_precondition("the hello states no protocol version"));
        }
        if greeting.held.len() + hello.held.len() > MAX_HELD {
            return Err(Status::resource_exhausted(format!("a hello may list at most {MAX_HELD} resources")));
        }
        let plausible = hello.held.into_iter().filter(|held| {
            held.revision.len() <= 64
                && held.resource.as_ref().is_some_and(|resource| resource.is_well_formed())
        });
        greeting.held.extend(plausible);
        greeting.agent_version = hello.agent_version;
        greeting.capabilities = Capabilities::from_names(&hello.capabilities);
        greeting.cluster_kinds =
            hello.cluster_kinds.into_iter().filter(|kind| kind.len() < 320).take(MAX_CLUSTER_KINDS).collect();
        if !hello.more {
            return Ok(());
        }
    }
}

async fn speak(
    session: &Session<'_>,
    heartbeat: Duration,
    welcome: Welcome,
    outgoing: &Outgoing,
) -> Result<Infallible, Status> {
    let Session { hub, id } = session;
    // Room comes first, so that what is taken from the fleet is the latest.
    let room = async || match timeout(heartbeat * SILENT_INTERVALS * 4, outgoing.reserve()).await {
        Ok(permit) => permit.map_err(|_| Status::cancelled("the agent ended the stream")),
        Err(_) => Err(Status::deadline_exceeded("the agent does not read")),
    };
    room().await?.send(Ok(SyncResponse { message: Some(sync_response::Message::Welcome(welcome)) }));
    let mut beat = Instant::now() + heartbeat;
    loop {
        let permit = room().await?;
        let mut update = hub.fleet().next_update(id)?;
        if update.is_none() && Instant::now() >= beat {
            update = Some(hub.fleet().heartbeat(id)?);
        }
        let has_more = update.as_ref().is_some_and(|update| update.encoded_len() >= CHUNK_BYTES);
        if let Some(update) = update {
            hub.tenure.check()?;
            METRICS.directives.inc_by(update.directives.len() as u64);
            permit.send(Ok(SyncResponse { message: Some(sync_response::Message::Update(update)) }));
            beat = Instant::now() + heartbeat;
        }
        // Or else each message would wake the session once more, only to find room and nothing to send.
        if !has_more {
            timeout_at(beat, id.wake.notified()).await.ok();
        }
    }
}

async fn listen(
    session: &Session<'_>,
    patience: Duration,
    incoming: &mut impl Incoming,
) -> Result<Infallible, Status> {
    let mut pace = Pace::new(REPORTS_PER_SECOND, REPORT_BURST);
    loop {
        let message = timeout(patience, receive(incoming)).await;
        let message = message
            .map_err(|_| Status::deadline_exceeded(format!("the agent was silent for {patience:?}")))??;
        let mut cost = 1 + message.as_ref().map_or(0, |message| message.encoded_len() >> 10);
        if let Some(sync_request::Message::Reports(reports)) = message {
            cost += weight(&reports);
            METRICS.repairs.inc_by(reports.repairs.len() as u64);
            session.hub.fleet().receive(&session.id, reports)?;
        }
        let pause = pace.spend(cost);
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }
}

/// Each repair and each removal is logged, and so counts more.
fn weight(reports: &Reports) -> usize {
    let of_report = |report: &Report| 1 + (report.problems.len() + report.objects.len()) / 4;
    reports.reports.iter().map(of_report).sum::<usize>()
        + (reports.repairs.len() + reports.removals.len()) * 10
}
