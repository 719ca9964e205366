mod body;
mod credentials;
mod error_lines;
mod exchange;
mod span;
mod transport;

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

use self::{credentials::Credential, transport::Transport};
use super::{
    Effort, Profile, Prompt, Settings, Turn,
    provider::{Api, Provider},
};
use crate::{
    Call, Effect, Error, ErrorKind, Reply, ResponseFuture,
    model::Usage,
    util::{Limit, Timed},
};

/// A model behind a provider's HTTP API. Clones are cheap and share their connections.
///
/// It makes one request for each turn, and never retries. Wrap it in layers for retries and failover:
///
/// ```
/// # #[cfg(all(feature = "openai", feature = "anthropic"))] {
/// use tower::ServiceBuilder;
/// use tower_toolcall::{layer::{FallbackLayer, RetryLayer}, model::Client};
///
/// let model = ServiceBuilder::new()
///     .layer(FallbackLayer::service(Client::anthropic("claude-sonnet-5-6")))
///     .layer(RetryLayer::new())
///     .service(Client::responses("gpt-6.2-sol"));
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client(Arc<Config>);

type Adjustment = dyn Fn(&mut Profile) + Send + Sync;

#[derive(Clone)]
struct Config {
    provider: Arc<dyn Provider>,
    api: Api,
    model: String,
    transport: Transport,
    base_url: String,
    credential: Credential,
    headers: HeaderMap,
    settings: Settings,
    adjustments: Vec<Arc<Adjustment>>,
    strict: Option<bool>,
    extra_body: Vec<Value>,
    streaming: Option<bool>,
    timeout: Duration,
    stall_timeout: Duration,
}

impl Client {
    /// Creates a client for OpenAI's Chat Completions API, or for a server that copies it.
    ///
    /// It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn chat_completions(model: impl Into<String>) -> Self {
        Self::new(super::chat::ChatCompletions, model)
    }

    /// Creates a client for OpenAI's Responses API. It asks the server to store nothing.
    ///
    /// It reads `OPENAI_BASE_URL` and `OPENAI_API_KEY`.
    #[cfg(feature = "openai")]
    pub fn responses(model: impl Into<String>) -> Self {
        Self::new(super::responses::Responses, model)
    }

    /// Creates a client for Anthropic's Messages API.
    ///
    /// It reads `ANTHROPIC_BASE_URL` and `ANTHROPIC_API_KEY`.
    #[cfg(feature = "anthropic")]
    pub fn anthropic(model: impl Into<String>) -> Self {
        Self::new(super::anthropic::Anthropic, model)
    }

    /// Creates a client for Google's Gemini API, which Vertex AI serves too.
    ///
    /// It reads `GOOGLE_GEMINI_BASE_URL` and `GEMINI_API_KEY`.
    #[cfg(feature = "gemini")]
    pub fn gemini(model: impl Into<String>) -> Self {
        Self::new(super::gemini::Gemini, model)
    }

    /// Creates a client for an API that you have added as a [`Provider`]. It reads the environment variables that the
    /// provider's [`Api`] names.
    pub fn new(provider: impl Provider, model: impl Into<String>) -> Self {
        let var = |name: Option<&str>| env::var(name?).ok().filter(|value| !value.is_empty());
        let api = provider.api();
        Self(Arc::new(Config {
            provider: Arc::new(provider),
            api,
            model: model.into(),
            transport: Transport::reqwest(None),
            base_url: var(api.base_url_var).unwrap_or_else(|| api.base_url.into()),
            credential: var(api.key_var).map_or(Credential::None, Credential::FromEnv),
            headers: HeaderMap::new(),
            settings: Settings::default(),
            adjustments: Vec::new(),
            strict: None,
            extra_body: Vec::new(),
            streaming: None,
            timeout: Duration::from_secs(600),
            stall_timeout: Duration::from_secs(120),
        }))
    }

    /// Sets the server's base URL, such as `http://127.0.0.1:8080/v1`. A query in it is sent with every request.
    ///
    /// A key from the environment is not sent to a different server, so give this server's key with
    /// [`api_key`](Self::api_key). If the URL is not usable, each turn fails as `MISCONFIGURED`.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        let url = url.into();
        self.with(|config| {
            let before = config.endpoint();
            config.base_url = url;
            if matches!(config.credential, Credential::FromEnv(_)) && config.endpoint() != before {
                config.credential = Credential::None;
            }
        })
    }

    /// Sets the API key, in place of the one from the environment. It is kept out of `Debug` output, logs and errors.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.with(|config| config.credential = Credential::Key(key.into()))
    }

    /// Asks `source` for a bearer token before each request, and sends that in place of a key.
    ///
    /// It is for tokens that expire, such as Azure's, Bedrock's and Vertex's. The source should keep a token until then,
    /// as the clouds' own libraries do. If it fails with anything but an [`Error`], the turn fails as `TRANSIENT`.
    ///
    /// ```
    /// # #[cfg(feature = "anthropic")] {
    /// # async fn access_token() -> std::io::Result<String> { Ok(String::new()) }
    /// use tower_toolcall::model::Client;
    ///
    /// let vertex = Client::anthropic("claude-sonnet-5-6")
    ///     .base_url("https://aiplatform.googleapis.com/v1/projects/acme/locations/global/publishers/anthropic")
    ///     .bearer_token(access_token);
    /// # }
    /// ```
    pub fn bearer_token<F, E>(self, source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        self.with(|config| config.credential = Credential::source(source))
    }

    /// Changes the [`Profile`] that was chosen from the host and the model's name.
    pub fn profile(self, change: impl Fn(&mut Profile) + Send + Sync + 'static) -> Self {
        self.with(|config| config.adjustments.push(Arc::new(change)))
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
        self.with(|config| drop(config.headers.insert(name, value)))
    }

    /// Sets the most tokens in one turn. Anthropic needs a number, and gets 8,192 by default.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.with(|config| config.settings.max_tokens = Some(tokens))
    }

    /// Sets the temperature. Anthropic's API no longer has one, and is not sent it.
    pub fn temperature(self, temperature: f64) -> Self {
        self.with(|config| config.settings.temperature = Some(temperature))
    }

    /// Sets the threshold for nucleus sampling. Anthropic's API no longer has it, and is not sent it.
    pub fn top_p(self, top_p: f64) -> Self {
        self.with(|config| config.settings.top_p = Some(top_p))
    }

    /// Sets how much the model reasons before it answers.
    pub fn effort(self, effort: Effort) -> Self {
        self.with(|config| config.settings.effort = Some(effort))
    }

    /// Merges `fields` into the body of every request. Objects merge, `null` removes a field, and a list replaces the
    /// one that is there.
    ///
    /// # Panics
    ///
    /// If `fields` is not an object.
    #[track_caller]
    pub fn extra_body(self, fields: Value) -> Self {
        assert!(fields.is_object(), "extra body fields are a JSON object, such as {{\"seed\": 7}}");
        self.with(|config| config.extra_body.push(fields))
    }

    /// Turns the provider's strict mode and structured output on or off. They make the model keep to a schema as it
    /// writes.
    ///
    /// By default they are on wherever a schema allows, except for Claude, which refuses some schemas as too complex.
    /// Turn them off for a server that refuses them. Calls are checked either way.
    pub fn strict(self, strict: bool) -> Self {
        self.with(|config| config.strict = Some(strict))
    }

    /// Sets whether to ask for a streamed reply. By default the client asks for one when the run is read as a stream.
    pub fn streaming(self, streaming: bool) -> Self {
        self.with(|config| config.streaming = Some(streaming))
    }

    /// Sets how long one reply may take. The default is 10 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.timeout = timeout)
    }

    /// Sets how long a stream may be silent. The default is 2 minutes.
    pub fn stall_timeout(self, timeout: Duration) -> Self {
        self.with(|config| config.stall_timeout = timeout)
    }

    /// Sends requests with your own reqwest client. Turn its redirects off, as they may carry a key to another host.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.with(|config| config.transport = Transport::reqwest(Some(client)))
    }

    /// Sends requests through any HTTP service, such as hyper's client in tower-http's layers.
    pub fn http_service<S, B>(self, service: S) -> Self
    where
        S: Service<http::Request<Full<Bytes>>, Response = http::Response<B>> + Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        S::Future: Send,
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        self.with(|config| config.transport = Transport::new(service))
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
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
        let (config, call) = (self.0.clone(), call.with_effect(Effect::ReadOnly));
        ResponseFuture::new(async move {
            let limit = Limit { wait: config.timeout, deadline: call.deadline() };
            let operation = span::start(config.api.name, &config.model);
            let mut billed = Usage::default();
            let exchange = config.exchange(&call, &operation.span, &mut billed).instrument(operation.span.clone());
            let turn = Timed::new(exchange, limit).await.unwrap_or_else(|| Err(ErrorKind::Timeout.into()));
            if turn.is_err() && billed.total() > 0 {
                call.report_failed_attempt(&config.model, billed);
            }
            span::end(operation, &turn, billed);
            turn.map(Reply::new)
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { api, model, .. } = &*self.0;
        f.debug_struct("Client").field("provider", &api.name).field("model", model).finish_non_exhaustive()
    }
}
