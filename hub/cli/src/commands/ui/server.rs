//! The page's few addresses. All only read.

use std::convert::Infallible;

use axum::{
    Router,
    extract::{RawQuery, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::{Next, from_fn},
    response::{
        Html, IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::get,
};
use futures::{StreamExt, future::ready, stream};
use keyfleet_proto::v1::WatchResponse;
use tokio::sync::{mpsc, oneshot};
use tonic::Streaming;

use super::query::Query;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub enum Ask {
    Page(Query, oneshot::Sender<String>),
    /// `None` while the hub can't be reached.
    Changes(oneshot::Sender<Option<Streaming<WatchResponse>>>),
}

type Asks = State<mpsc::Sender<Ask>>;

pub fn routes(asks: mpsc::Sender<Ask>) -> Router {
    let file = |media_type, text| get(move || ready(([(header::CONTENT_TYPE, media_type)], text)));
    Router::new()
        .route("/", get(page))
        .route("/changes", get(changes))
        .route("/fleet.css", file("text/css; charset=utf-8", include_str!("../../../page/fleet.css")))
        .route("/live.js", file("text/javascript; charset=utf-8", include_str!("../../../page/live.js")))
        .layer(from_fn(guard))
        .with_state(asks)
}

/// A site that points its own name at loopback could otherwise read the page.
async fn guard(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())) {
        return (StatusCode::FORBIDDEN, "open this page as 127.0.0.1 or localhost").into_response();
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn ask<T>(State(asks): Asks, ask: impl FnOnce(oneshot::Sender<T>) -> Ask) -> Option<T> {
    let (reply, answer) = oneshot::channel();
    asks.send(ask(reply)).await.ok()?;
    answer.await.ok()
}

async fn page(asks: Asks, RawQuery(query): RawQuery) -> Result<Html<String>, StatusCode> {
    let query = Query::parse(&query.unwrap_or_default());
    ask(asks, |reply| Ask::Page(query, reply)).await.map(Html).ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

/// An event for each change. It ends when the hub is lost, and the browser then asks again.
async fn changes(asks: Asks) -> impl IntoResponse {
    let watch = stream::iter(ask(asks, Ask::Changes).await.flatten()).flatten();
    let events = watch.take_while(|change| ready(change.is_ok())).map(|_| Event::default().data("changed"));
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}
