//! The traits and helpers with which you teach a [`Client`](super::Client) another provider's API.
//!
//! A [`Provider`] writes a prompt as a request, and its [`Decoder`] reads the reply. Neither does any I/O. The client
//! does the rest for every API alike: credentials, timeouts, server-sent events, limits on size, and telemetry.
//!
//! ```
//! use serde_json::{Value, json};
//! use tower_toolcall::{
//!     Error,
//!     model::{Client, Turn, provider::{self, Api, Decoder, Encoded, Payload, Provider, Request}},
//! };
//!
//! struct Oracle;
//!
//! impl Provider for Oracle {
//!     fn api(&self) -> Api {
//!         Api::new("oracle", "https://oracle.example/v1")
//!     }
//!
//!     fn url(&self, base: &str, _: &Request<'_>) -> String {
//!         format!("{base}/ask")
//!     }
//!
//!     fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
//!         let body = json!({"model": request.model, "question": request.prompt.instructions.as_deref()});
//!         Ok(Encoded::new(body, Answer::default()))
//!     }
//! }
//!
//! #[derive(Default)]
//! struct Answer(Turn);
//!
//! impl Decoder for Answer {
//!     fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error> {
//!         self.0.finish = provider::finish_of(reply.json["reason"].as_str().unwrap_or_default())?;
//!         self.0.text = reply.json["answer"].as_str().unwrap_or_default().into();
//!         Ok(())
//!     }
//!
//!     fn event(&mut self, _: &Payload<'_>) -> Result<bool, Error> {
//!         Err(provider::malformed("is a stream"))
//!     }
//!
//!     fn text(&self) -> &str {
//!         &self.0.text
//!     }
//!
//!     fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error> {
//!         if saw_end { Ok((self.0, Value::Null)) } else { Err(provider::broke_off()) }
//!     }
//! }
//!
//! let model = Client::new(Oracle, "delphi-1").api_key("the key");
//! ```

mod content;
mod ending;
pub(super) mod failure;
mod payload;
mod request;
pub(super) mod size_limit;
mod wait;

use http::{HeaderMap, StatusCode};
use serde_json::{Value, value::RawValue};

pub use self::{
    content::Content,
    ending::{SeenCalls, broke_off, finish_of, malformed},
    failure::{error_in_reply, error_of_status},
    payload::Payload,
    request::{Request, legal_arguments, legal_name},
    size_limit::SizeLimit,
};
use super::{Turn, Usage};
use crate::Error;

/// Writes the requests of one model API. Give it to [`Client::new`](super::Client::new) to get a model.
///
/// The [module's example](self) implements it.
pub trait Provider: Send + Sync + 'static {
    /// Returns the API's name, its default server, and how it takes a key.
    fn api(&self) -> Api;

    /// Returns the URL for `request`. `base` is the server's base URL, with no `/` at its end and no query.
    ///
    /// The result may have a query, to which the client adds that of the base URL.
    fn url(&self, base: &str, request: &Request<'_>) -> String;

    /// Writes the request's body, and makes the decoder for its reply.
    ///
    /// A message should always be written the same way, whatever follows it. Prompt caches depend on that.
    ///
    /// # Errors
    ///
    /// Return an error for a request that the server would refuse. Nothing is then sent, and the turn fails with it.
    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error>;

    /// Turns a reply whose status is not a success into an error. The default is [`error_of_status`].
    fn decode_error(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
        error_of_status(status, headers, body)
    }
}

/// Builds one turn from a whole reply, or from the events of a stream.
///
/// A reply is complete only when it says so. One that just stops, or gives a reason that is not known, is an error.
/// The client itself takes `<think>` text out of the turn, and fails a complete turn that holds nothing.
///
/// The [module's example](self) implements it.
pub trait Decoder: Send {
    /// Reads a reply that is one JSON value. A server may send one even though a stream was asked for.
    ///
    /// # Errors
    ///
    /// Return [`error_in_reply`] for a reply that holds an error, and [`malformed`] for one that is not a turn.
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error>;

    /// Reads the next event of a stream, and returns `true` if it is the last. Count what you keep in a [`SizeLimit`].
    ///
    /// # Errors
    ///
    /// The same as those of [`whole`](Self::whole). An error ends the stream, and fails the turn.
    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error>;

    /// Returns the turn's text so far, without its reasoning. What an event adds to it is streamed to the run's reader.
    fn text(&self) -> &str;

    /// Returns the tokens that the server has reported so far. They are counted even if the reply then fails.
    fn usage(&self) -> Usage {
        Usage::default()
    }

    /// Returns the turn, and any state that must be sent back with it in later requests, such as signed reasoning.
    ///
    /// The state is stored with the turn, and [`Request::state_of`] gives it to the same API, server and model only.
    /// `saw_end` is false for a stream that closed with neither a last event nor `[DONE]`.
    ///
    /// # Errors
    ///
    /// Return [`broke_off`] unless the reply said that it was complete, since the calls of a complete turn run.
    fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error>;
}

/// The facts about an API that are the same for every request: its name, its default server and how it takes a key.
///
/// ```
/// use tower_toolcall::model::provider::Api;
///
/// let api = Api::new("acme", "https://api.acme.example").env("ACME_BASE_URL", "ACME_API_KEY").key_header("x-api-key");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Api {
    pub(super) name: &'static str,
    pub(super) base_url: &'static str,
    pub(super) base_url_var: Option<&'static str>,
    pub(super) key_var: Option<&'static str>,
    pub(super) key_header: Option<&'static str>,
}

impl Api {
    /// Describes an API that takes its key as a bearer token. `name` is the `gen_ai.provider.name` of its spans and
    /// metrics.
    pub const fn new(name: &'static str, base_url: &'static str) -> Self {
        Self { name, base_url, base_url_var: None, key_var: None, key_header: None }
    }

    /// Names the environment variables that hold another base URL, and the key.
    pub const fn env(self, base_url: &'static str, key: &'static str) -> Self {
        Self { base_url_var: Some(base_url), key_var: Some(key), ..self }
    }

    /// Sends the key alone in this header, in place of `Authorization`.
    pub const fn key_header(self, name: &'static str) -> Self {
        Self { key_header: Some(name), ..self }
    }
}

/// A request's body and headers, and the decoder for its reply, as [`Provider::encode`] returns them.
///
/// The [module's example](self) has the rest of a provider.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::model::{Dialect, provider::{Decoder, Encoded, Request}};
///
/// fn encode(request: &Request<'_>, decoder: impl Decoder + 'static) -> Encoded {
///     let tools = Dialect::Responses.tools_as_text(&request.prompt.tools, false, None);
///     Encoded::new(json!({"model": request.model}), decoder).tools(tools).header("acme-version", "2")
/// }
/// ```
#[must_use]
pub struct Encoded {
    pub(super) body: Value,
    pub(super) tools: Option<Box<RawValue>>,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) decoder: Box<dyn Decoder>,
}

opaque_debug!(Encoded);

impl Encoded {
    /// Creates a `POST` of `body`, whose reply `decoder` reads.
    pub fn new(body: Value, decoder: impl Decoder + 'static) -> Self {
        Self { body, tools: None, headers: Vec::new(), decoder: Box::new(decoder) }
    }

    /// Gives the body a field `tools`, from [`Dialect::tools_as_text`](super::Dialect::tools_as_text). It is sent as it is.
    ///
    /// A field of that name in the body, or in the client's [extra fields](super::Client::extra_body), replaces it.
    pub fn tools(self, tools: Option<Box<RawValue>>) -> Self {
        Self { tools, ..self }
    }

    /// Adds a header. One that the user has set on the client replaces it.
    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
