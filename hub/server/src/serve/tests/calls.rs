//! The services, called with no network between.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::join_all, stream};
use keyfleet_proto::v1::{PlanRequest, ResourceRef, fleet_client::FleetClient, fleet_server::FleetServer};
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, metadata::MetadataMap};

use super::hub::hub;
use crate::serve::{access::Access, fleet_api::FleetApi};

fn token() -> MetadataMap {
    let mut metadata = MetadataMap::new();
    metadata.insert("authorization", "Bearer token".parse().unwrap());
    metadata
}

#[tokio::test(start_paused = true)]
async fn a_token_is_trusted_for_10_s() {
    let (hub, client, mut requests) = hub();
    let access = Access::new(hub, client);
    for (pause, is_reviewed) in [(0, true), (9999, false), (1, true)] {
        sleep(Duration::from_millis(pause)).await;
        access.scope(&token(), None).await.unwrap();
        assert_eq!(std::iter::from_fn(|| requests.try_recv().ok()).count() > 0, is_reviewed);
    }
}

fn fleet_api() -> FleetClient<FleetServer<FleetApi>> {
    let (hub, client, _) = hub();
    FleetClient::new(FleetServer::new(FleetApi::new(hub.clone(), Arc::new(Access::new(hub, client)))))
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
    let api = fleet_api();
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
