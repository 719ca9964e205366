mod exchange;
pub(super) mod failure;
pub(super) mod room;
mod secrets;
mod span;
mod transport;
pub(super) mod wire;

use std::{
    env, fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body_util::Full;
use serde_json::Value;
use tower::{BoxError, Service};
use tracing::Instrument;

use self::{
    transport::Transport,
    wire::{Api, Options},
};
use super::{Prompt, Turn};
use crate::{
    Call, Effect, Error, ErrorKind, Reply, ResponseFuture,
    util::{Limit, Timed},
};

/// A model behind a provider's HTTP API. Clones are cheap and share their connections.
///
/// It makes one request for each call. Wrap it in layers for more:
///
/// ```
/// # #[cfg(all(feature = "openai", feature = "anthropic"))] {
/// use tower::ServiceBuilder;
/// use tower_toolcall::{layer::{FallbackLayer, RetryLayer}, model::Client};
///
/// let model = ServiceBuilder::new()
///     .layer(FallbackLayer::service(Client::anthropic("claude-sonnet-4-5")))
///     .layer(RetryLayer::new())
///     .service(Client::responses("gpt-5"));
/// # }
/// ```
#[derive(Clone)]
pub struct Client(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    api: &'static Api,
    transport: Transport,
    base_url: String,
    key: Option<String>,
    key_is_from_env: bool,
    headers: HeaderMap,
    options: Options,
    extra: Vec<Value>,
    streaming: Option<bool>,
    timeout: Duration,
    stall_timeout: Duration,
}

impl Settings {
    fn key(&self) -> Option<&str> {
        self.key.as_deref().map(str::trim).filter(|key| !key.is_empty())
    }
}

impl Client {
    /// A client for OpenAI's Chat Completions, or a server that copies it.
    ///
    /// It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn chat_completions(model: impl Into<String>) -> Self {
        Self::new(&super::chat::API, model.into())
    }

    /// A client for OpenAI's Responses API. It asks the server to store nothing.
    ///
    /// It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn responses(model: impl Into<String>) -> Self {
        Self::new(&super::responses::API, model.into())
    }

    /// A client for Anthropic's Messages API.
    ///
    /// It reads `ANTHROPIC_BASE_URL` and `ANTHROPIC_API_KEY`.
    #[cfg(feature = "anthropic")]
    pub fn anthropic(model: impl Into<String>) -> Self {
        Self::new(&super::anthropic::API, model.into())
    }

    fn new(api: &'static Api, model: String) -> Self {
        let var = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self(Arc::new(Settings {
            api,
            transport: Transport::reqwest(None),
            base_url: var(api.base_url_var).unwrap_or_else(|| api.base_url.into()),
            key: var(api.key_var),
            key_is_from_env: true,
            headers: HeaderMap::new(),
            options: Options { model, max_tokens: None, temperature: None, top_p: None, strict: true },
            extra: Vec::new(),
            streaming: None,
            timeout: Duration::from_secs(600),
            stall_timeout: Duration::from_secs(120),
        }))
    }

    /// Sets the server, such as `http://127.0.0.1:8080/v1`. A query is kept.
    ///
    /// The key in the environment is for the server in the environment, so another is not sent it.
    /// Give this one's with [`api_key`](Self::api_key).
    pub fn base_url(self, url: impl Into<String>) -> Self {
        let url = url.into();
        self.with(|settings| {
            let endpoint = |settings: &Settings| {
                settings.url().ok().map(|url| (url.scheme().cloned(), url.authority().cloned(), url.path().to_owned()))
            };
            let before = endpoint(settings);
            settings.base_url = url;
            if settings.key_is_from_env && endpoint(settings) != before {
                settings.key = None;
            }
        })
    }

    /// Sets the key.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.with(|settings| (settings.key, settings.key_is_from_env) = (Some(key.into()), false))
    }

    /// Sets a header on every request. Its value is kept out of logs and errors, as a key is.
    ///
    /// # Panics
    ///
    /// If the name or the value is not legal in a header.
    #[track_caller]
    pub fn header(self, name: &str, value: &str) -> Self {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim())) else {
            panic!("the header {name:?} has a character in its name or its value that no header can have");
        };
        value.set_sensitive(true);
        self.with(|settings| drop(settings.headers.insert(name, value)))
    }

    /// Sets the most tokens in one turn. Anthropic needs a number, and gets 8,192 by default.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.with(|settings| settings.options.max_tokens = Some(tokens))
    }

    /// Sets the temperature. Anthropic's API no longer has one, and is not sent it.
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|settings| settings.options.temperature = Some(temperature))
    }

    /// Sets nucleus sampling. Anthropic's API no longer has it, and is not sent it.
    pub fn top_p(self, top_p: f64) -> Self {
        self.with(|settings| settings.options.top_p = Some(top_p))
    }

    /// Merges fields into the body of every request. Objects merge, and `null` removes a field.
    ///
    /// # Panics
    ///
    /// If `fields` is not an object.
    #[track_caller]
    pub fn extra_body(self, fields: Value) -> Self {
        assert!(fields.is_object(), "extra body fields are a JSON object, such as {{\"seed\": 7}}");
        self.with(|settings| settings.extra.push(fields))
    }

    /// Turns the provider's strict mode and structured output on or off. They are on wherever a schema allows.
    pub fn strict(self, strict: bool) -> Self {
        self.with(|settings| settings.options.strict = strict)
    }

    /// Always or never asks for a stream. By default it does when the run is read as one.
    pub fn streaming(self, streaming: bool) -> Self {
        self.with(|settings| settings.streaming = Some(streaming))
    }

    /// Sets how long one reply may take. The default is 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = timeout)
    }

    /// Sets how long a stream may be silent. The default is 2 minutes.
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.stall_timeout = timeout)
    }

    /// Sends requests with your own reqwest client. Turn its redirects off, as they may carry a key to another host.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.with(|settings| settings.transport = Transport::reqwest(Some(client)))
    }

    /// Sends requests through any HTTP service, such as hyper's client in tower-http's layers.
    pub fn http_service<S, B>(self, service: S) -> Self
    where
        S: Service<http::Request<Full<Bytes>>, Response = http::Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        self.with(|settings| settings.transport = Transport::new(service))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Service<Call<Prompt>> for Client {
    type Response = Reply<Turn>;
    type Error = Error;
    type Future = ResponseFuture<Turn>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Prompt>) -> Self::Future {
        let (settings, call) = (self.0.clone(), call.with_effect(Effect::ReadOnly));
        ResponseFuture::new(async move {
            // An earlier attempt, or another provider, may have streamed part of this turn.
            call.settle_text("");
            let limit = Limit { wait: settings.timeout, deadline: call.deadline() };
            let operation = span::start(settings.api.provider, &settings.options.model);
            let exchange = settings.exchange(&call, &operation.span).instrument(operation.span.clone());
            let turn = Timed::new(exchange, limit).await.unwrap_or_else(|| Err(ErrorKind::Timeout.into()));
            span::end(operation, &turn);
            turn.map(Reply::new).map_err(|error| settings.without_secrets(error))
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { api, options, .. } = &*self.0;
        f.debug_struct("Client").field("provider", &api.provider).field("model", &options.model).finish_non_exhaustive()
    }
}
