use std::{
    convert::Infallible,
    future::ready,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderValue, Method, Request, Response, header::CACHE_CONTROL, request::Parts};
use http_body::{Body, SizeHint};
use http_body_util::Full;
use serde_json::{Value, json};
use tower::{BoxError, Service, ServiceExt};

use super::{
    request::Reader,
    response::{Failure, respond},
};
use crate::{
    Arguments, Call, Caller, Catalogue, Error, ErrorKind, Invocation, Reply, ResponseFuture, Tool, Tools,
    kit::Route,
    plan::{Dispatcher, Outcome, Plan},
};

/// No function's name has a slash.
const PLAN_PATH: &str = "plans/run";

/// A registry as an HTTP service, from [`Tools::into_http`], [`Catalogue::into_http`] or [`Dispatcher::into_http`].
///
/// | request | the envelope's data |
/// |---|---|
/// | `GET /` | the definitions that this caller may see |
/// | `POST /{name}`, with the arguments | the function's result |
/// | `POST /plans/run`, with a plan, if [`plans`](Self::plans) are on | the outcome of each step |
///
/// Every response is an [`Envelope`](crate::Envelope). A failure's [`Error`] is also among the
/// response's extensions, where a layer can log its source. The request's extensions become the call's.
///
/// It authenticates nobody: put it behind a layer that does. It is always ready, and clones are cheap.
///
/// ```
/// use tower_toolcall::{Tools, serve::HttpTools};
///
/// /// What the host's authentication layer adds to each request.
/// #[derive(Clone)]
/// struct User(String);
///
/// let service: HttpTools = Tools::new().into_http().caller(|user: &User| user.0.clone()).max_body_bytes(64 << 10);
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpTools(Arc<Endpoints>);

#[derive(Clone)]
struct Endpoints {
    dispatcher: Dispatcher,
    plans: Option<Route<Plan, Value>>,
    reader: Reader,
}

/// What a `POST` is for.
enum Target {
    Function(String),
    Plans(Route<Plan, Value>),
}

impl Tools {
    /// Serves the functions over HTTP.
    pub fn into_http(self) -> HttpTools {
        Dispatcher::new(self).into_http()
    }
}

impl Catalogue {
    /// Serves the functions over HTTP. Each request gets the functions that the catalogue has at that moment.
    pub fn into_http(self) -> HttpTools {
        Dispatcher::from(self).into_http()
    }
}

impl Dispatcher {
    /// Serves the functions over HTTP, and checks each call against the dispatcher's rules.
    pub fn into_http(self) -> HttpTools {
        HttpTools(Arc::new(Endpoints { dispatcher: self, plans: None, reader: Reader::new() }))
    }
}

impl HttpTools {
    /// Takes the [`Caller`] from the request's extension of type `E`. A request without one is left as it is.
    pub fn caller<E, C>(mut self, caller: impl Fn(&E) -> C + Send + Sync + 'static) -> Self
    where
        E: Send + Sync + 'static,
        C: Into<Caller>,
    {
        Arc::make_mut(&mut self.0).reader.identify =
            Some(Arc::new(move |extensions| Some(caller(extensions.get()?).into())));
        self
    }

    /// Takes plans at `POST /plans/run`, and gives them to `service`: a
    /// [`ValidatePlanLayer`](crate::plan::ValidatePlanLayer) around an [`Executor`](crate::plan::Executor).
    ///
    /// That layer's functions and rules are the ones that hold for a plan.
    pub fn plans<S>(mut self, service: S) -> Self
    where
        S: Service<Call<Plan>, Response = Reply<Outcome>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        let service = service.map_response(|reply: Reply<Outcome>| reply.map(|outcome| json!(outcome)));
        Arc::make_mut(&mut self.0).plans = Some(Route::new(service));
        self
    }

    /// Sets the size above which a body is refused. The default is 1 MiB.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).reader.max_body_bytes = bytes;
        self
    }

    /// Sets how long a whole body may take to arrive. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        Arc::make_mut(&mut self.0).reader.body_timeout = timeout;
        self
    }
}

impl Endpoints {
    fn manifest(&self, head: Parts) -> Result<Reply, Failure> {
        if head.method != Method::GET && head.method != Method::HEAD {
            return Err(Failure::wrong_method("GET, HEAD"));
        }
        let call = self.reader.call(head, ())?;
        let tools = self.dispatcher.offered();
        Ok(Reply::new(json!(Vec::from_iter(tools.iter_for(&call).map(Tool::definition)))))
    }

    /// All that needs only the head. It is done at once, so that the future is small and holds no headers.
    fn route(&self, head: Parts, size: SizeHint) -> Result<Call<Target>, Failure> {
        let path = head.uri.path().strip_prefix('/').unwrap_or(head.uri.path());
        let plans = self.plans.as_ref().filter(|_| path == PLAN_PATH);
        if plans.is_none() && path.contains('/') {
            return Err(Error::new(ErrorKind::NotFound, "There is nothing at this path.").into());
        }
        if head.method != Method::POST {
            return Err(Failure::wrong_method("POST"));
        }
        self.reader.admit(&head.headers, size)?;
        let target = plans.cloned().map_or_else(|| Target::Function(path.to_owned()), Target::Plans);
        Ok(self.reader.call(head, target)?)
    }

    fn send(&self, call: Call<Target>, text: String) -> Result<ResponseFuture, Error> {
        let (target, context) = call.into_parts();
        Ok(match target {
            Target::Plans(plans) => plans.send(Call::from_parts(text.parse()?, context)),
            Target::Function(name) => {
                let mut dispatcher = self.dispatcher.snapshot();
                dispatcher.offered().get_for(&name, &context)?;
                let invocation = Invocation::new(name, Arguments::from_text(text));
                dispatcher.call(Call::from_parts(invocation, context))
            }
        })
    }
}

impl<B> Service<Request<B>> for HttpTools
where
    B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (head, body) = request.into_parts();
        if matches!(head.uri.path(), "" | "/") {
            let mut response = respond(self.0.manifest(head));
            // It differs by caller, in ways that a cache cannot see.
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            return Box::pin(ready(Ok(response)));
        }
        let call = match self.0.route(head, body.size_hint()) {
            Ok(call) => call,
            Err(failure) => return Box::pin(ready(Ok(respond(Err(failure))))),
        };
        let endpoints = self.0.clone();
        let outcome = async move {
            let text = endpoints.reader.text(pin!(body)).await?;
            Ok(endpoints.send(call, text)?.await?)
        };
        Box::pin(outcome.map(|outcome| Ok(respond(outcome))))
    }
}

opaque_debug!(HttpTools);
