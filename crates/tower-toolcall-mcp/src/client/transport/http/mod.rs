//! Streamable HTTP. Each request is a POST that its caller's own task sends and reads, so none waits for another.

mod address;
mod body;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::stream;
use http::{
    HeaderValue, Method, StatusCode,
    header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE},
};
use reqwest::{Body, RequestBuilder, Response};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tower_toolcall::{CallContext, Error, ErrorKind};

pub(in crate::client) use self::address::Address;
use self::body::{Bookmark, EVENT_STREAM, Events};
use super::{DISCOVER, Departure, Request, STATELESS, Status, cancellation, headers, message::Message};
use crate::client::failure::{self, Failure, RpcError};

const SESSION_ID: &str = "mcp-session-id";
const PROTOCOL_VERSION: &str = "mcp-protocol-version";

/// Bounds on the messages that nobody waits for, such as cancellations. Those beyond them are dropped.
const MAX_ASIDES: usize = 128;
const ASIDE_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::client) struct Http {
    address: Address,
    status: watch::Sender<Status>,
    last_id: AtomicU64,
    version: OnceLock<String>,
    session: OnceLock<HeaderValue>,
    asides: Arc<Semaphore>,
}

impl Http {
    pub(super) fn new(address: Address, status: watch::Sender<Status>) -> Self {
        let (last_id, version, session) = Default::default();
        Self { address, status, last_id, version, session, asides: Arc::new(Semaphore::new(MAX_ASIDES)) }
    }

    pub(in crate::client) fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    /// Before 2026-07-28 a broken stream can be resumed, and so does not cancel its request.
    fn is_older(&self) -> bool {
        self.version.get().is_some_and(|version| version.as_str() < STATELESS)
    }

    pub(super) async fn begin(&self, version: &str, initialized: Option<Value>) -> Result<(), Failure> {
        self.version.get_or_init(|| version.to_owned());
        let Some(message) = initialized else { return Ok(()) };
        self.send(self.post().body(message.to_string()), &Departure::default()).await.map(drop)
    }

    pub(super) async fn request(&self, mut request: Request<'_>) -> Result<Value, Failure> {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let mut cancel = Cancel { http: self, id, departure: Some(request.departure.clone()) };
        let outcome = self.exchange(id, &mut request).await;
        cancel.departure = None;
        outcome
    }

    async fn exchange(&self, id: u64, request: &mut Request<'_>) -> Result<Value, Failure> {
        let mut response = self.send(self.post_of(id, request), &request.departure).await?;
        if let Some(session) = response.headers().get(SESSION_ID).filter(|_| request.method == "initialize") {
            self.session.get_or_init(|| session.clone());
        }
        if !body::is_event_stream(&response) {
            let outcome = self.receive(body::whole(response).await?, id, request.call).await;
            return outcome.unwrap_or_else(|| Err(failure::unreadable("it is no reply to the request").into()));
        }
        let mut bookmark = Bookmark::default();
        loop {
            let broken = match self.follow(response, &mut bookmark, id, request.call).await {
                Ok(outcome) => return outcome,
                Err(error) => error,
            };
            if !self.is_older() || bookmark.id.is_none() || broken.kind() != ErrorKind::NetworkError {
                return Err(broken.into());
            }
            tokio::time::sleep(bookmark.wait.unwrap_or(Duration::from_secs(1)).max(Duration::from_millis(10))).await;
            response = self.get(&bookmark).await.map_err(|_| broken)?;
        }
    }

    /// Reads the stream on which an older server says what belongs to no request, until it ends.
    pub(in crate::client) async fn listen(&self) -> Result<Value, Failure> {
        let mut bookmark = Bookmark::default();
        let response = self.get(&bookmark).await?;
        self.receive(vec![Message::Subscribed], 0, None).await;
        self.follow(response, &mut bookmark, 0, None).await?
    }

    /// Reads a stream up to the reply to request `id`. The outer error is the stream's own.
    async fn follow(
        &self,
        response: Response,
        bookmark: &mut Bookmark,
        id: u64,
        call: Option<&CallContext>,
    ) -> Result<Result<Value, Failure>, Error> {
        let mut events = Events::new(response);
        loop {
            let messages = events.next(bookmark).await?.ok_or(ErrorKind::NetworkError)?;
            if let Some(outcome) = self.receive(messages, id, call).await {
                return Ok(outcome);
            }
        }
    }

    async fn receive(
        &self,
        messages: Vec<Message>,
        id: u64,
        call: Option<&CallContext>,
    ) -> Option<Result<Value, Failure>> {
        for message in messages {
            match (message, call) {
                (Message::Reply(of, outcome), _) if of.is_none_or(|of| of == id) => return Some(outcome),
                (Message::Progress(of, progress), Some(call)) if of == id => call.report_progress(progress).await,
                (Message::Reply(..) | Message::Progress(..), _) => {}
                (Message::ListChanged, _) => self.status.send_modify(|status| status.changes += 1),
                (Message::Subscribed, _) => self.status.send_modify(Status::note_subscription),
                (Message::Asked(answer), _) => self.send_aside(self.post().body(answer.to_string())),
            }
        }
        None
    }

    fn start(&self, method: Method) -> RequestBuilder {
        let version = self.version.get().map(|version| (PROTOCOL_VERSION, headers::value(version)));
        let headers = version.into_iter().chain(self.session.get().map(|session| (SESSION_ID, session.clone())));
        let headers = headers.map(|(name, value)| (http::HeaderName::from_static(name), value));
        self.address.request(method).headers(headers.collect())
    }

    fn post(&self) -> RequestBuilder {
        let headers = [(ACCEPT, "application/json, text/event-stream"), (CONTENT_TYPE, "application/json")];
        self.start(Method::POST)
            .headers(headers.map(|(name, value)| (name, headers::value(value))).into_iter().collect())
    }

    fn post_of(&self, id: u64, request: &mut Request<'_>) -> RequestBuilder {
        let mut routing = std::mem::take(&mut request.headers);
        if request.method == DISCOVER {
            routing.insert(PROTOCOL_VERSION, headers::value(STATELESS));
        }
        routing.insert("mcp-method", headers::value(request.method));
        if let Some(name) = request.params["name"].as_str() {
            routing.insert("mcp-name", headers::value(name));
        }
        let (text, departure) = (request.encode(id), request.departure.clone());
        request.params.take();
        routing.insert(CONTENT_LENGTH, text.len().into());
        // A body is read only once there is a connection to write it to.
        let body = stream::once(async move { departure.leave().then_some(text).ok_or("the request was withdrawn") });
        self.post().headers(routing).body(Body::wrap_stream(body))
    }

    async fn get(&self, bookmark: &Bookmark) -> Result<Response, Failure> {
        let get = bookmark.id.iter().fold(self.start(Method::GET), |get, id| get.header("last-event-id", id));
        let response = self.send(get.header(ACCEPT, EVENT_STREAM), &Departure::default()).await?;
        Ok(Some(response).filter(body::is_event_stream).ok_or_else(|| failure::unreadable("it is no stream"))?)
    }

    /// Gives a response whose status is a success.
    async fn send(&self, request: RequestBuilder, departure: &Departure) -> Result<Response, Failure> {
        let response = request.send().await.map_err(failure::of_http)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let error = failure::of_status(&response);
        if status == StatusCode::NOT_FOUND && self.has_session() {
            return Err(self.forgotten(departure, error));
        }
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
            return Err(error.into());
        }
        let is_bad_request = status == StatusCode::BAD_REQUEST;
        // Once a conversation has begun without a session, such words can only be a tool's own.
        let may_be_forgotten = is_bad_request && (self.has_session() || self.version.get().is_none());
        Err(match body::whole(response).await.unwrap_or_default().pop() {
            Some(Message::Reply(_, Err(Failure::Rpc(rpc)))) if may_be_forgotten && rpc.is_about_session() => {
                self.forgotten(departure, error)
            }
            Some(Message::Reply(_, Err(Failure::Rpc(rpc)))) => {
                RpcError { is_outage: error.kind().is_outage(), is_bad_request, ..rpc }.into()
            }
            _ => error.into(),
        })
    }

    /// The server does not know the session, so it did not look at the request.
    fn forgotten(&self, departure: &Departure, error: Error) -> Failure {
        departure.come_back();
        if self.version.get().is_some() {
            self.status.send_modify(|status| status.is_over = true);
        }
        Error::new(ErrorKind::NetworkError, "The MCP server has ended the session.").with_source(error).into()
    }

    fn send_aside(&self, request: RequestBuilder) {
        if let (Ok(room), Ok(runtime)) =
            (self.asides.clone().try_acquire_owned(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                let _ = request.timeout(ASIDE_TIMEOUT).send().await;
                drop(room);
            });
        }
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        if self.has_session() {
            self.send_aside(self.start(Method::DELETE));
        }
    }
}

/// Cancels a request that is dropped before it has ended.
struct Cancel<'a> {
    http: &'a Http,
    id: u64,
    departure: Option<Departure>,
}

impl Drop for Cancel<'_> {
    fn drop(&mut self) {
        if self.departure.as_ref().is_some_and(|departure| !departure.withdraw()) && self.http.is_older() {
            self.http.send_aside(self.http.post().body(cancellation(self.id).to_string()));
        }
    }
}
