//! Sends one request, and says whether it left.

use std::{
    collections::HashMap,
    error::Error as StdError,
    io, iter,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use tower::{BoxError, Service, ServiceExt};
use tower_toolcall::{__private::lock, Error, ErrorKind};

const MAX_CONNECT_TIME: Duration = Duration::from_secs(10);
/// A write on a connection that the server is just closing would have an unknown outcome. Servers keep one open for
/// longer than this.
const MAX_IDLE_BEFORE_A_WRITE: Duration = Duration::from_secs(1);

pub(super) type Body = UnsyncBoxBody<Bytes, Error>;

pub(super) struct Failure {
    pub(super) error: Error,
    /// The server may have acted on the request.
    pub(super) is_in_doubt: bool,
    pub(super) status: Option<StatusCode>,
}

impl Failure {
    pub(super) fn unsent(error: Error) -> Self {
        Self { error: error.nothing_written(), is_in_doubt: false, status: None }
    }

    /// A failure whose outcome is unknown, unless its causes show that no connection was made.
    fn of(error: BoxError) -> Self {
        let outermost: &(dyn StdError + 'static) = &*error;
        let never_left = iter::successors(Some(outermost), |cause| (*cause).source()).take(64).any(|cause| {
            cause.downcast_ref::<reqwest::Error>().is_some_and(|error| error.is_connect() || error.is_builder())
                || cause
                    .downcast_ref::<io::Error>()
                    .is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
                || cause.is::<tower::load_shed::error::Overloaded>()
        });
        let error = classified(error);
        if never_left { Self::unsent(error) } else { Self { error, is_in_doubt: true, status: None } }
    }
}

/// The URL is left out, as it may hold a key. A transport's error that the library does not know is still a transport's.
fn classified(error: BoxError) -> Error {
    match error.downcast::<reqwest::Error>() {
        Ok(error) => error.without_url().into(),
        Err(other) => match Error::from(other) {
            unknown if unknown.kind() == ErrorKind::Internal => {
                Error::from(ErrorKind::NetworkError).with_source(unknown)
            }
            known => known,
        },
    }
}

type Exchange = dyn Fn(Request<Bytes>) -> BoxFuture<'static, Result<Response<Body>, Failure>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Transport(Inner);

#[derive(Clone)]
enum Inner {
    /// reqwest sets these times for a whole client, so there is one for each pair in use, made when it is first needed.
    Reqwest(Arc<Mutex<HashMap<(Duration, bool), reqwest::Client>>>),
    Service(Arc<Exchange>),
}

impl Default for Transport {
    fn default() -> Self {
        Self(Inner::Reqwest(Arc::default()))
    }
}

impl Transport {
    pub(crate) fn new<S, B>(service: S) -> Self
    where
        S: Service<Request<Full<Bytes>>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self(Inner::Service(Arc::new(move |request| {
            let service = service.clone();
            Box::pin(async move {
                let mut service =
                    service.ready_oneshot().await.map_err(|error| Failure::unsent(classified(error.into())))?;
                let response = service.call(request.map(Full::new)).await.map_err(|error| Failure::of(error.into()))?;
                Ok(response.map(|body| body.map_err(|error| classified(error.into())).boxed_unsync()))
            })
        })))
    }

    pub(crate) fn needs_host(&self) -> bool {
        matches!(self.0, Inner::Reqwest(_))
    }

    /// `timeout` is the function's.
    pub(super) async fn send(
        &self,
        request: Request<Bytes>,
        timeout: Duration,
        writes: bool,
    ) -> Result<Response<Body>, Failure> {
        let clients = match &self.0 {
            Inner::Service(send) => return send(request).await,
            Inner::Reqwest(clients) => clients,
        };
        // Connecting has to give up first, or a request that never left would end with an unknown outcome.
        let settings = (MAX_CONNECT_TIME.min(timeout / 4 * 3), writes);
        let known = lock(clients).get(&settings).cloned();
        let client = match known {
            Some(client) => client,
            None => {
                let client = client(settings).map_err(|error| Failure::unsent(Error::internal(error)))?;
                lock(clients).entry(settings).or_insert(client).clone()
            }
        };
        let request = reqwest::Request::try_from(request).map_err(|error| Failure::of(error.into()))?;
        let response = client.execute(request).await.map_err(|error| Failure::of(error.into()))?;
        Ok(Response::from(response).map(|body| body.map_err(|error| classified(error.into())).boxed_unsync()))
    }
}

fn client((connect_time, writes): (Duration, bool)) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(connect_time)
        .user_agent(concat!("tower-toolcall/", env!("CARGO_PKG_VERSION")));
    if writes { builder.pool_idle_timeout(MAX_IDLE_BEFORE_A_WRITE) } else { builder }.build()
}
