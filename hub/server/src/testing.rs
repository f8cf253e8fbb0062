//! A hub for unit tests.

use std::{convert::Infallible, sync::Arc, time::Duration};

use keyfleet_runtime::Now;
use keyfleet_stores::{AddressPolicy, Stores, Variables};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{
    fleet::{Fleet, RemovalLimits},
    hashing::HashKey,
    hub::Hub,
    leadership::Tenure,
    management::Management,
    tokens::ClusterTokens,
};

/// Its API server passes on the body of each request, answers with it, and lets every caller do everything.
pub fn hub() -> (Arc<Hub>, UnboundedReceiver<Value>) {
    let (bodies, received) = unbounded_channel();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let bodies = bodies.clone();
        async move {
            let mut body: Value =
                serde_json::from_slice(&request.into_body().collect_bytes().await.unwrap()).unwrap();
            bodies.send(body.clone()).ok();
            if body["kind"].as_str().is_some_and(|kind| kind.ends_with("Review")) {
                body["status"] =
                    json!({"allowed": true, "authenticated": true, "audiences": ["keyfleet"], "user": {}});
            }
            Ok::<_, Infallible>(http::Response::new(Body::from(body.to_string().into_bytes())))
        }
    });
    let (client, config) = (kube::Client::new(service, "hub"), kube::Config::new(http::Uri::default()));
    let (key, long) = (HashKey::new(b"key"), Duration::from_secs(60));
    let limits = RemovalLimits { quiet: long, window: long, count: 20, percent: 50 };
    let tokens = Arc::new(ClusterTokens::new(client.clone(), config.clone()));
    let hub = Hub::new(
        Tenure::unlimited(),
        Management::new(client, &config, "hub"),
        Stores::new(AddressPolicy::Public, tokens, Variables::default()),
        key.clone(),
        Fleet::new("hub", key, long, limits, Now::read()),
        Default::default(),
        false,
    );
    hub.listed.send_replace(true);
    (Arc::new(hub), received)
}
