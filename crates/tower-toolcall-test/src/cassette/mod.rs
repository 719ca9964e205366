//! Records a model's HTTP traffic in a file, and plays it back.

mod difference;
mod file;
mod pieces;
mod playback;
mod recording;
mod secrets;
mod varying;

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use self::{playback::Playback, recording::Recording, secrets::Secrets};
use crate::lock;

type Request = http::Request<Full<Bytes>>;
type Response = http::Response<UnsyncBoxBody<Bytes, BoxError>>;

/// A file of a model's HTTP traffic, which is recorded once and played back in tests. Clones share it.
///
/// It is an HTTP service for `Client::http_service`. Playback needs no key and no network, and
/// checks each request against the recorded one. The file is plain text, and holds no keys.
///
/// ```no_run
/// # #[cfg(not(feature = "client"))] fn main() {}
/// # #[cfg(feature = "client")] #[tokio::main] async fn main() {
/// use tower_toolcall::{Agent, Tools, model::Client};
/// use tower_toolcall_test::Cassette;
///
/// let path = "tests/cassettes/greeting.txt";
/// let is_recording = std::env::var_os("RECORD").is_some();
/// let cassette = if is_recording { Cassette::record(path) } else { Cassette::replay(path).unwrap() };
///
/// let model = Client::responses("gpt-6.2-sol").http_service(cassette.clone());
/// let answer = Agent::new(model, Tools::new()).run("Say hello.").await;
///
/// cassette.finish();
/// assert!(answer.unwrap().text().contains("Hello"));
/// # }
/// ```
#[derive(Clone)]
pub struct Cassette {
    path: PathBuf,
    mode: Mode,
    secrets: Arc<Mutex<Secrets>>,
}

#[derive(Clone)]
enum Mode {
    Record(Recording, BoxCloneSyncService<Request, Response, BoxError>),
    Replay(Arc<Mutex<Playback>>),
}

impl Cassette {
    /// Sends each request to its server, and keeps the traffic for [`finish`](Self::finish) to write to `path`.
    ///
    /// # Panics
    ///
    /// If TLS cannot be set up.
    pub fn record(path: impl AsRef<Path>) -> Self {
        // A redirect would carry the key to another host.
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let client = client.build().expect("an HTTP client can be built");
        let send = |request: Request| reqwest::Request::try_from(request.map(reqwest::Body::wrap));
        Self::record_through(
            path,
            tower::service_fn(move |request| {
                let (client, request) = (client.clone(), send(request));
                async move { client.execute(request?).await.map(http::Response::from) }
            }),
        )
    }

    /// Records as [`record`](Self::record) does, but sends the requests through an HTTP service of your own.
    pub fn record_through<S, B>(path: impl AsRef<Path>, service: S) -> Self
    where
        S: Service<http::Request<Full<Bytes>>, Response = http::Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let boxed = |response: http::Response<B>| response.map(|body| body.map_err(Into::into).boxed_unsync());
        let service = BoxCloneSyncService::new(service.map_response(boxed).map_err(Into::into));
        Self::new(path.as_ref(), Mode::Record(Recording::default(), service))
    }

    /// Answers each request from the file at `path`, and sends nothing.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not a cassette. The message names the file and the line.
    pub fn replay(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let unreadable =
            |kind, why: String| io::Error::new(kind, format!("the cassette {} cannot be read: {why}", path.display()));
        let text = fs::read_to_string(path).map_err(|error| unreadable(error.kind(), error.to_string()))?;
        let exchanges = file::read(&text).map_err(|why| unreadable(io::ErrorKind::InvalidData, why))?;
        Ok(Self::new(path, Mode::Replay(Arc::new(Mutex::new(Playback::new(exchanges))))))
    }

    fn new(path: &Path, mode: Mode) -> Self {
        Self { path: path.into(), mode, secrets: Arc::default() }
    }

    /// Keeps `text` out of the file. In playback, any text may stand in its place in a request.
    ///
    /// It is for a secret in a prompt or a result, and for what changes from run to run, such as today's date.
    #[must_use]
    pub fn redact(self, text: impl AsRef<str>) -> Self {
        lock(&self.secrets).add(text.as_ref());
        self
    }

    /// Writes a recording to its file, or checks that a playback went as recorded. Call it at the end of the test.
    ///
    /// # Panics
    ///
    /// In playback, if a request was not the recorded one, even where a fallback hid that, or if exchanges are
    /// left unused. In recording, if the file cannot be written.
    #[track_caller]
    pub fn finish(&self) {
        let outcome = match &self.mode {
            Mode::Record(recording, _) => self.save(recording).map_err(|why| format!("It cannot be written: {why}")),
            Mode::Replay(playback) => lock(playback).verdict(),
        };
        if let Err(why) = outcome {
            panic!("{}", self.named(&why));
        }
    }

    fn save(&self, recording: &Recording) -> Result<(), BoxError> {
        let text = file::write(&recording.exchanges(&lock(&self.secrets))?);
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::write(&self.path, text)?)
    }

    fn named(&self, why: &str) -> String {
        format!("Cassette {}: {why}", self.path.display())
    }

    async fn exchange(self, request: Request) -> Result<Response, BoxError> {
        let (head, body) = request.into_parts();
        let bytes = body.collect().await?.to_bytes();
        let asked = file::Request::new(&head, &bytes);
        lock(&self.secrets).learn_request(&head, &asked.body);
        match &self.mode {
            Mode::Record(recording, service) => {
                let take = recording.start(asked);
                let response = service.clone().oneshot(Request::from_parts(head, bytes.into())).await?;
                lock(&self.secrets).learn_response(response.headers());
                Ok(take.copy(response))
            }
            Mode::Replay(playback) => {
                let (asked, ids) = asked.as_stored(&lock(&self.secrets));
                let reply = lock(playback).answer(&asked);
                // Neither retried nor taken for the network's doing.
                let refused =
                    |why: String| tower_toolcall::Error::new(tower_toolcall::ErrorKind::Internal, self.named(&why));
                playback::respond(reply.map_err(refused)?, &ids)
            }
        }
    }
}

impl Service<Request> for Cassette {
    type Response = Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Box::pin(self.clone().exchange(request))
    }
}

impl fmt::Debug for Cassette {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_recording = matches!(self.mode, Mode::Record(..));
        f.debug_struct("Cassette").field("path", &self.path).field("is_recording", &is_recording).finish()
    }
}
