//! What a [`Client`](super::Client) needs to know of an API, so that you can add one.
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
pub(super) mod room;
mod wait;

use http::{HeaderMap, StatusCode};
use serde_json::{Value, value::RawValue};

pub use self::{
    content::Content,
    ending::{SeenCalls, broke_off, finish_of, malformed},
    failure::{error_in_reply, error_of_status},
    payload::Payload,
    request::{Request, legal_arguments, legal_name},
    room::Room,
};
use super::{Turn, Usage};
use crate::Error;

/// One API for models. [`Client::new`](super::Client::new) makes a service of it.
pub trait Provider: Send + Sync + 'static {
    /// The API's name, its usual server, and how it takes a key.
    fn api(&self) -> Api;

    /// Where `request` goes. `base` is the server's base URL, with no `/` at its end and no query.
    ///
    /// The result may have a query, to which the client adds that of the base URL.
    fn url(&self, base: &str, request: &Request<'_>) -> String;

    /// Writes the request, or refuses one that the server would refuse.
    ///
    /// A message should always be written the same way, whatever follows it. Prompt caches depend on that.
    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error>;

    /// The error of a reply whose status is not a success. The default is [`error_of_status`].
    fn decode_error(&self, status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
        error_of_status(status, headers, body)
    }
}

/// Puts one turn together, from a whole reply or from the events of a stream.
///
/// A reply is complete only when it says so. One that just stops, or gives a reason that is not known, is an error.
/// The client itself takes `<think>` text out of the turn, and fails a complete turn that holds nothing.
pub trait Decoder: Send {
    /// Reads a reply that is one JSON value. It may come though a stream was asked for.
    fn whole(&mut self, reply: &Payload<'_>) -> Result<(), Error>;

    /// Reads the next event of a stream, and gives `true` if it is the last. Count what you keep in a [`Room`].
    fn event(&mut self, event: &Payload<'_>) -> Result<bool, Error>;

    /// The turn's text so far, without its reasoning. What an event adds to it is streamed to the run's reader.
    fn text(&self) -> &str;

    /// The tokens that the server has reported so far. They are counted even if the reply then fails.
    fn usage(&self) -> Usage {
        Usage::default()
    }

    /// Gives the turn, and the state that has to go back with it, such as signed reasoning.
    ///
    /// The state is stored with the turn, and [`Request::state_of`] gives it to the same API, server and model only.
    /// `saw_end` is false for a stream that closed with neither a last event nor `[DONE]`.
    fn finish(self: Box<Self>, saw_end: bool) -> Result<(Turn, Value), Error>;
}

/// What is the same for every request to an API.
///
/// ```
/// use tower_toolcall::model::provider::Api;
///
/// let api = Api::new("acme", "https://api.acme.example").env("ACME_BASE_URL", "ACME_API_KEY").key_header("x-api-key");
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Api {
    pub(super) name: &'static str,
    pub(super) base_url: &'static str,
    pub(super) base_url_var: Option<&'static str>,
    pub(super) key_var: Option<&'static str>,
    pub(super) key_header: Option<&'static str>,
}

impl Api {
    /// An API that takes its key as a bearer token. `name` is the `gen_ai.provider.name` of its spans and metrics.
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

/// A request's body and headers, and the decoder for its reply.
#[must_use]
pub struct Encoded {
    pub(super) body: Value,
    pub(super) tools: Option<Box<RawValue>>,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) decoder: Box<dyn Decoder>,
}

opaque_debug!(Encoded);

impl Encoded {
    /// A `POST` of `body`, whose reply `decoder` reads.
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
