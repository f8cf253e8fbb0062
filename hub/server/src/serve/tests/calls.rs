//! The services, called with no network between.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, future::join_all, stream};
use keyfleet_api::LOCAL_CLUSTER;
use keyfleet_proto::v1::{
    Held, Hello, PlanRequest, Report, Reports, ResourceRef, SyncRequest, fleet_client::FleetClient,
    fleet_server::FleetServer, sync_request::Message,
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tonic::{Code, Request, Status, metadata::MetadataMap};

use crate::{
    fleet::Greeting,
    hub::Hub,
    serve::{access::Access, fleet_api::FleetApi, session},
    testing::hub,
};

const HEARTBEAT: Duration = Duration::from_secs(15);

/// Runs the session of an agent that reads nothing. Gives how it ends, and after how long.
async fn session(messages: impl Stream<Item = Message>) -> (Status, Duration) {
    let ((outgoing, _unread), began) = (mpsc::channel(1), Instant::now());
    let greeting = Greeting { cluster: LOCAL_CLUSTER.into(), ..Greeting::default() };
    let incoming = Box::pin(messages.map(|message| Ok(SyncRequest { message: Some(message) })));
    let Err(status) = session::run(&hub().0, greeting, HEARTBEAT, incoming, &outgoing).await;
    (status, began.elapsed())
}

fn hello(held: usize) -> Message {
    let resource = Some(ResourceRef::new("Bundle", "a", "a"));
    Message::Hello(Hello {
        protocol_version: 1,
        held: vec![Held { resource, ..Held::default() }; held],
        ..Hello::default()
    })
}

#[tokio::test(start_paused = true)]
async fn an_agent_may_say_that_it_holds_100_000_resources() {
    for (held, code) in [(100_000, Code::Cancelled), (100_001, Code::ResourceExhausted)] {
        assert_eq!(session(stream::iter([hello(held)])).await.0.code(), code);
    }
}

#[tokio::test(start_paused = true)]
async fn past_20_000_reports_an_agent_is_read_at_5000_a_second() {
    for (count, milliseconds) in [(20_000, 0), (20_005, 1), (25_000, 1000)] {
        // The message counts as one too.
        let reports = Message::Reports(Reports { reports: vec![Report::default(); 4], ..Reports::default() });
        let messages = [hello(0)].into_iter().chain(std::iter::repeat_n(reports, count / 5));
        assert_eq!(session(stream::iter(messages)).await.1.as_millis(), milliseconds);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_does_not_read_is_disconnected_after_12_heartbeats() {
    let heartbeats =
        stream::repeat(()).then(|()| sleep(HEARTBEAT).map(|()| Message::Reports(Reports::default())));
    let (status, lasted) = session(stream::iter([hello(0)]).chain(heartbeats)).await;
    assert_eq!((status.message(), lasted), ("the agent does not read", 12 * HEARTBEAT));
}

fn token() -> MetadataMap {
    let mut metadata = MetadataMap::new();
    metadata.insert("authorization", "Bearer token".parse().unwrap());
    metadata
}

#[tokio::test(start_paused = true)]
async fn a_token_is_trusted_for_10_s() {
    let (hub, mut requests) = hub();
    let access = Access::new(hub);
    for (pause, is_reviewed) in [(0, true), (9999, false), (1, true)] {
        sleep(Duration::from_millis(pause)).await;
        access.scope(&token(), None).await.unwrap();
        assert_eq!(std::iter::from_fn(|| requests.try_recv().ok()).count() > 0, is_reviewed);
    }
}

fn fleet_api(hub: Arc<Hub>) -> FleetClient<FleetServer<FleetApi>> {
    FleetClient::new(FleetServer::new(FleetApi::new(hub.clone(), Arc::new(Access::new(hub)))))
}

/// Plans a resource of this size, whose last part comes after `delay`. Gives the code and the time that it took.
async fn plan(
    mut api: FleetClient<FleetServer<FleetApi>>,
    namespace: &str,
    size: usize,
    delay: u64,
) -> (Code, u128) {
    let first =
        PlanRequest { resource: Some(ResourceRef::new("Bundle", namespace, "a")), part: b"{}".into() };
    let rest = PlanRequest { resource: None, part: vec![b' '; size - 2] };
    let parts = stream::iter([first]).chain(sleep(Duration::from_millis(delay)).map(|()| rest).into_stream());
    let began = Instant::now();
    let reply = api.plan(Request::from_parts(token(), Default::default(), parts)).await;
    (reply.map_or_else(|status| status.code(), |_| Code::Ok), began.elapsed().as_millis())
}

#[tokio::test(start_paused = true)]
async fn a_plan_may_take_1_5_mib_and_15_s_and_a_namespace_has_two_at_a_time() {
    let api = fleet_api(hub().0);
    for (size, delay, outcome) in [
        (3 << 19, 14_999, (Code::Ok, 14_999)),
        ((3 << 19) + 1, 0, (Code::InvalidArgument, 0)),
        (2, 15_001, (Code::DeadlineExceeded, 15_000)),
    ] {
        assert_eq!(plan(api.clone(), "a", size, delay).await, outcome);
    }
    let plans = [("a", 5000), ("a", 5000), ("b", 5000), ("a", 0), ("b", 0)];
    let plans = plans.map(|(namespace, delay)| {
        let api = api.clone();
        sleep(Duration::from_millis((delay == 0).into())).then(move |()| plan(api, namespace, 2, delay))
    });
    assert_eq!(join_all(plans).await[3..], [(Code::Ok, 4999), (Code::Ok, 0)]);
}

#[tokio::test]
async fn a_namespace_renders_four_resources_at_once() {
    let (hub, (started, mut starts)) = (hub().0, mpsc::unbounded_channel());
    let render = |namespace: &'static str| {
        let (hub, started) = (hub.clone(), started.clone());
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        tokio::spawn(async move {
            hub.compute(namespace, move || (started.send(namespace), finished.recv())).await
        });
        finish
    };
    let mut running = Vec::from(["a"; 5].map(render));
    for _ in 0..4 {
        assert_eq!(starts.recv().await, Some("a"));
    }
    running.push(render("b"));
    assert_eq!(starts.recv().await, Some("b"));
    running.remove(0);
    assert_eq!(timeout(HEARTBEAT, starts.recv()).await, Ok(Some("a")));
}
