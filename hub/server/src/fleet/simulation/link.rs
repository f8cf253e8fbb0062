//! The way between the agent's real session and the fleet: a wire that can be cut or fall silent, and
//! stand-ins for the agent's `link` and the hub's `serve::session`.

use std::{collections::BTreeMap, convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures::StreamExt;
use keyfleet_agent::{Agent, session};
use keyfleet_api::LOCAL_CLUSTER;
use keyfleet_proto::{
    CHUNK_BYTES, Capabilities, SILENT_INTERVALS,
    v1::{Held, Report, Reports, SyncRequest, SyncResponse, Welcome, sync_request, sync_response},
};
use keyfleet_runtime::backoff::Backoff;
use prost::Message;
use tokio::{
    sync::mpsc::{Receiver, Sender, channel},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::{
    Planted, checks,
    hub::Term,
    truth::{Name, name_of},
    workload::Workload,
    world::{World, seconds},
};
use crate::fleet::{Ended, Greeting, SessionId};

const HEARTBEAT: Duration = seconds(15);
/// Each end gives up on a link that is silent for this long.
pub const PATIENCE: Duration = HEARTBEAT.saturating_mul(SILENT_INTERVALS);
const RECONNECT: Backoff = Backoff::millis(500, 15_000);

#[derive(Default)]
pub struct Wire {
    /// Both ends learn of it.
    pub cut: CancellationToken,
    /// From then on all is swallowed in that direction, also the end of the stream.
    pub silent_up: CancellationToken,
    pub silent_down: CancellationToken,
}

/// What has passed the hub's end of a stream.
pub struct Stream {
    id: SessionId,
    pub certificate: Option<u64>,
    /// The revision that the agent last said it holds, or was last sent.
    pub given: BTreeMap<Name, Vec<u8>>,
    pub reported: BTreeMap<Name, Report>,
}

fn carry<T: Send + 'static>(
    world: &Arc<World>,
    cut: &CancellationToken,
    silent: &CancellationToken,
) -> (Sender<T>, Receiver<T>) {
    let ((entrance, mut taken), (delivered, exit)) = (channel(1), channel(1));
    let (world, silent) = (world.clone(), silent.clone());
    tokio::spawn(cut.clone().run_until_cancelled_owned(async move {
        while let Some(message) = taken.recv().await {
            world.travel().await;
            if !silent.is_cancelled() {
                delivered.send(message).await.ok();
            }
        }
        if silent.is_cancelled() {
            delivered.closed().await;
        }
    }));
    (entrance, exit)
}

/// `certificate` is `None` for the hub's own agent.
pub async fn keep_linked(workload: &Arc<Workload>, agent: &Agent, certificate: Option<u64>) -> Infallible {
    let Workload { world, name, .. } = &**workload;
    let mut failures = 0;
    loop {
        let (began, leader) = (Instant::now(), world.state().leader.upgrade());
        if let Some(term) = leader {
            let wire = Arc::<Wire>::default();
            let (up, from_agent) = carry(world, &wire.cut, &wire.silent_up);
            let (down, from_hub) = carry(world, &wire.cut, &wire.silent_down);
            world.state().wires.insert(name, wire);
            term.spawn(serve(term.clone(), workload.clone(), certificate, from_agent, down));
            drop(term);
            let incoming =
                ReceiverStream::new(from_hub).inspect(|response| note_directives(workload, response));
            let end = session::run(agent, up, incoming, |_| {}).await;
            world.note(format_args!("{name}: the link ended: {}", end.message()));
            if end.code() == Code::Unauthenticated {
                agent.stand_down();
            }
        }
        if began.elapsed() > seconds(10) {
            failures = 0;
        }
        sleep(RECONNECT.jittered(failures)).await;
        failures += 1;
    }
}

fn note_directives(workload: &Workload, response: &Result<SyncResponse, Status>) {
    let Ok(SyncResponse { message: Some(sync_response::Message::Update(update)) }) = response else { return };
    for directive in update.directives.iter().filter(|directive| !directive.objects.is_empty()) {
        let name = name_of(&directive.resource.as_ref().unwrap().name);
        workload.ledger.lock().directed.push((name, Instant::now()));
    }
}

async fn serve(
    term: Arc<Term>,
    workload: Arc<Workload>,
    certificate: Option<u64>,
    mut incoming: Receiver<SyncRequest>,
    outgoing: Sender<Result<SyncResponse, Status>>,
) -> Option<()> {
    let (world, cluster) = (&term.world, workload.name);
    let mut held = Vec::new();
    while let sync_request::Message::Hello(hello) = timeout(PATIENCE, incoming.recv()).await.ok()??.message? {
        held.extend(hello.held);
        if !hello.more {
            break;
        }
    }
    let membership = match world.has(Planted::AgentIsTakenAtItsWord) && cluster != LOCAL_CLUSTER {
        true => world.truth().memberships.get(cluster).copied().or(certificate),
        false => certificate,
    };
    let given =
        held.iter().map(|held| (name_of(&held.resource.as_ref().unwrap().name), held.revision.clone()));
    let given = given.collect();
    let fulfilled = held.iter().filter(|held| held.fulfilled).cloned();
    let reports = fulfilled.map(|Held { resource, revision, .. }| Report {
        resource,
        revision,
        object_count: 1,
        ..Report::default()
    });
    let reports = Reports { reports: reports.collect(), ..Reports::default() };
    let membership = membership.map(|id| id.to_string());
    let greeting = Greeting {
        cluster: cluster.into(),
        membership,
        held,
        capabilities: Capabilities::ALL,
        ..Greeting::default()
    };
    let connected = term.with_fleet(|fleet| {
        let id = fleet.connect(greeting)?;
        let mut stream = Stream { id: id.clone(), certificate, given, reported: BTreeMap::new() };
        checks::reports(&workload, &mut stream, reports);
        term.view.lock().streams.insert(cluster, stream);
        Ok::<_, Ended>(id)
    });
    world.note(format_args!("hub: {cluster} connects with {certificate:?}, admitted: {}", connected.is_ok()));
    let Ok(id) = connected else {
        return outgoing.send(Err(Status::unauthenticated("the certificate is void"))).await.ok();
    };
    tokio::select! {
        biased;
        _ = speak(&term, cluster, &id, &outgoing) => {}
        _ = listen(&term, &workload, &id, &mut incoming) => {}
    }
    world.note(format_args!("hub: a stream of {cluster} ends"));
    term.with_fleet(|fleet| {
        let is_this =
            |name: &Name, stream: &Stream| *name == cluster && Arc::ptr_eq(&stream.id.wake, &id.wake);
        term.view.lock().streams.retain(|name, stream| !is_this(name, stream));
        if !world.has(Planted::LostLinkGoesUnnoticed) {
            fleet.disconnect(&id);
        }
    });
    None
}

async fn speak(
    term: &Term,
    cluster: Name,
    id: &SessionId,
    outgoing: &Sender<Result<SyncResponse, Status>>,
) -> Option<Infallible> {
    let response = |message| Ok(SyncResponse { message: Some(message) });
    let welcome = Welcome { heartbeat_interval: HEARTBEAT.try_into().ok(), ..Welcome::default() };
    outgoing.send(response(sync_response::Message::Welcome(welcome))).await.ok()?;
    loop {
        let Ok(permit) = outgoing.reserve().await else { return pending().await };
        let beat = Instant::now() + HEARTBEAT;
        let update = loop {
            let update = term.with_fleet(|fleet| {
                let update = fleet.next_update(id)?;
                if let Some(update) = &update {
                    checks::update(
                        &term.world,
                        cluster,
                        term.view.lock().streams.get_mut(cluster).unwrap(),
                        update,
                    );
                    // The real session relies on this, and asks again only when it is woken.
                    let is_all = update.encoded_len() >= CHUNK_BYTES || fleet.next_update(id)?.is_none();
                    assert!(is_all, "a short update to {cluster} left something out");
                }
                Ok::<_, Ended>(update)
            });
            match update.ok()? {
                Some(update) => break update,
                None if timeout_at(beat, id.wake.notified()).await.is_err() => {
                    break term.with_fleet(|fleet| fleet.heartbeat(id)).ok()?;
                }
                None => {}
            }
        };
        permit.send(response(sync_response::Message::Update(update)));
    }
}

async fn listen(
    term: &Term,
    workload: &Workload,
    id: &SessionId,
    incoming: &mut Receiver<SyncRequest>,
) -> Option<Infallible> {
    loop {
        let message = timeout(PATIENCE, incoming.recv()).await.ok()??.message?;
        let sync_request::Message::Reports(reports) = message else { return None };
        term.with_fleet(|fleet| {
            fleet.receive(id, reports.clone()).ok()?;
            checks::reports(workload, term.view.lock().streams.get_mut(workload.name)?, reports);
            Some(())
        })?;
    }
}
