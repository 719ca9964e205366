use std::{
    convert::Infallible,
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    time::Duration,
};

use bytes::{Buf, Bytes};
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tower::Service;

use super::{Handler, disconnect, keep_alive};
use crate::lock;

/// This much of each body is kept, as it may turn out to be a notification.
const LONGEST_NOTIFICATION: usize = 8 << 10;

type Inner = StreamableHttpService<Handler, NeverSessionManager>;

/// MCP's streamable HTTP transport, from [`Server::into_http`](super::Server::into_http). It answers on any path.
#[derive(Clone)]
pub struct HttpService {
    inner: Arc<Inner>,
    handler: Handler,
    body_timeout: Duration,
}

impl HttpService {
    pub(super) fn new(handler: Handler, hosts: Vec<String>, origins: Vec<String>, body_timeout: Duration) -> Self {
        // Without sessions nothing is kept between requests, so one caller cannot take up another's.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_allowed_hosts(hosts)
            .with_allowed_origins(origins);
        let shared = handler.clone();
        let inner = Arc::new(Inner::new(move || Ok(shared.clone()), Arc::default(), config));
        Self { inner, handler, body_timeout }
    }
}

impl<B> Service<Request<B>> for HttpService
where
    B: Body<Data: Send, Error: fmt::Display> + Send + 'static,
{
    type Response = Response<BoxBody<Bytes, Infallible>>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // rmcp checks the head, reads the body and drops it before anything runs. The body holds `reading`.
        let (reading, read) = oneshot::channel::<()>();
        let start = Arc::new(Mutex::new(Vec::new()));
        let request = request.map(|body| {
            let start = start.clone();
            body.map_frame(move |frame| {
                let _held = &reading;
                let (mut start, data) = (lock(&start), frame.data_ref().map_or(&[][..], Buf::chunk));
                let room = LONGEST_NOTIFICATION - start.len();
                start.extend_from_slice(&data[..data.len().min(room)]);
                frame
            })
        });
        let (Self { inner, handler, body_timeout }, extensions) = (self.clone(), request.extensions().clone());
        let mut response = disconnect::watch(request, |request| {
            Box::pin(async move {
                let response = inner.handle(request).await;
                if response.status() == StatusCode::ACCEPTED {
                    handler.notice(&lock(&start), extensions);
                }
                Ok(response)
            })
        });
        Box::pin(async move {
            let silence = async {
                let _dropped = timeout(body_timeout, read).await.ok()?;
                sleep(keep_alive::SILENCE).await;
                Some(())
            };
            tokio::select! {
                biased;
                response = &mut response => response,
                silence = silence => Ok(silence.map_or_else(too_slow, |()| keep_alive::stream(response))),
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
