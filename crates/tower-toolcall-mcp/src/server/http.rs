use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use tokio::{sync::oneshot, time::timeout};
use tower::Service;

use super::{Handler, disconnect};

type Inner = StreamableHttpService<Handler, NeverSessionManager>;

/// MCP's streamable HTTP transport, from [`Server::into_http`](super::Server::into_http). It answers on any path.
#[derive(Clone)]
pub struct HttpService {
    inner: Inner,
    body_timeout: Duration,
}

impl HttpService {
    pub(super) fn new(handler: Handler, hosts: Vec<String>, origins: Vec<String>, body_timeout: Duration) -> Self {
        // Without sessions nothing is kept between requests, so one caller cannot take up another's.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_allowed_hosts(hosts)
            .with_allowed_origins(origins);
        Self { inner: Inner::new(move || Ok(handler.clone()), Arc::default(), config), body_timeout }
    }
}

impl<B> Service<Request<B>> for HttpService
where
    B: Body<Data: Send, Error: fmt::Display> + Send + 'static,
{
    type Response = Response<BoxBody<Bytes, Infallible>>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Service::<Request<B>>::poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // rmcp checks the head, reads the body and drops it before anything runs. The body holds `reading`.
        let (reading, read) = oneshot::channel::<()>();
        let request = request.map(|body| {
            body.map_frame(move |frame| {
                let _held = &reading;
                frame
            })
        });
        let (response, body_timeout) =
            (disconnect::watch(request, |request| self.inner.call(request)), self.body_timeout);
        Box::pin(async move {
            tokio::select! {
                biased;
                response = response => response,
                Err(_) = timeout(body_timeout, read) => Ok(too_slow()),
            }
        })
    }
}

fn too_slow() -> Response<BoxBody<Bytes, Infallible>> {
    let mut response = Response::new(Full::from("The body took too long to arrive, so nothing ran.").boxed());
    *response.status_mut() = StatusCode::REQUEST_TIMEOUT;
    response
}

impl fmt::Debug for HttpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpService").finish_non_exhaustive()
    }
}

/// To rmcp, an origin without a port is one with any port.
#[track_caller]
pub(super) fn with_port(origin: &str) -> String {
    let origin = origin.trim_end_matches('/');
    let (authority, port) = match origin.split_once("://") {
        Some(("http", authority)) => (authority, 80),
        Some(("https", authority)) => (authority, 443),
        _ => panic!("{origin:?} is not an origin: write it as `https://app.example.com`"),
    };
    if authority.contains(':') && !authority.ends_with(']') { origin.to_owned() } else { format!("{origin}:{port}") }
}
