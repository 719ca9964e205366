//! The paths that `serve` answers.

mod access;
pub mod connections;

use std::{convert::Infallible, future::ready, sync::Arc};

use axum::{
    Json, Router, body::Body, extract::Request, middleware::map_request_with_state, response::Response, routing::get,
};
use futures_util::StreamExt;
use http::header::CONTENT_TYPE;
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tower::{Service, ServiceExt, service_fn};
use tower_toolcall::Caller;

use crate::{console::Console, gateway::Gateway};

/// `own_caller` makes the calls while there are no callers. `stopping` ends the responses that never end by themselves.
pub fn router(
    gateway: &Gateway,
    console: &Console,
    own_caller: &str,
    metrics: PrometheusHandle,
    stopping: CancellationToken,
) -> Router {
    // axum clones a route's state for each request.
    let gateway = Arc::new(gateway.clone());
    let metrics = move || ready(([(CONTENT_TYPE, "text/plain; version=0.0.4")], metrics.render()));
    let health = {
        let gateway = gateway.clone();
        move || ready(Json(health(&gateway)))
    };
    Router::new()
        .route_service("/mcp", mcp(gateway.clone(), stopping.clone()))
        .route_service("/mcp/", mcp(gateway.clone(), stopping))
        .nest_service("/tools", gateway.catalogue.clone().into_http())
        .route("/metrics", get(metrics))
        .route_layer(map_request_with_state((gateway.clone(), Caller::from(own_caller)), access::identify))
        .route("/health", get(health))
        .merge(console.router())
        .layer(map_request_with_state(gateway.clone(), access::refuse_foreign))
}

/// Anybody may ask, so it names nothing. It is a 200 while a source is down, since the others are served.
fn health(gateway: &Gateway) -> Value {
    let is_whole = gateway.status.borrow().sources.values().all(|source| source.is_served());
    json!({"status": if is_whole { "ok" } else { "degraded" }})
}

fn mcp(
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
) -> impl Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync {
    // Both are made now, as a reload may turn `search` on or off.
    let [listing, searching] =
        [false, true].map(|search| gateway.mcp_server(search).allow_any_host_and_origin().into_http());
    let shared = Arc::new((gateway, listing, searching, stopping));
    service_fn(move |request: Request| {
        let (gateway, listing, searching, stopping) = &*shared;
        let server = if gateway.status.borrow().config.search { searching } else { listing };
        let is_endless = request.headers().get("mcp-method").is_some_and(|method| method == "subscriptions/listen");
        let stopped = is_endless.then(|| stopping.clone().cancelled_owned());
        let response = server.clone().oneshot(request);
        async move {
            Ok(response.await?.map(|body| match stopped {
                Some(stopped) => Body::from_stream(Body::new(body).into_data_stream().take_until(stopped)),
                None => Body::new(body),
            }))
        }
    })
}
