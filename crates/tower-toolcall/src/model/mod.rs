//! Language models as tower services, and clients for the providers' APIs.
//!
//! A model is any `Service<Call<Prompt>, Response = Reply<Turn>>`. It gets a [`Prompt`], which holds the conversation
//! and the functions on offer. It returns a [`Turn`], which holds text, calls or both. So a closure can be a model:
//!
//! ```
//! use tower_toolcall::{Agent, Call, Error, Reply, Tools, model::{Prompt, Turn}};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("Hello."))) });
//! assert_eq!(Agent::new(model, Tools::new()).run("Hi").await?.text(), "Hello.");
//! # Ok(()) }
//! ```
//!
//! For a real model, turn on a provider's feature and use `Client`:
//!
//! | feature | constructor |
//! |---|---|
//! | `openai` | `Client::responses`, and `Client::chat_completions` for the servers that copy that API |
//! | `anthropic` | `Client::anthropic` |
//! | `gemini` | `Client::gemini` |
//! | `client` | `Client::new`, with your own implementation of `provider::Provider` |
//!
//! The [layers](crate::layer) that wrap a function also wrap a model, which is how a client gets retries and failover.
//! If you call a provider with another library, [`Dialect`] writes your functions' definitions in the form that its API
//! takes.

mod billed;
mod dialect;
#[cfg(feature = "client")]
#[cfg_attr(not(all(feature = "openai", feature = "anthropic")), allow(dead_code, reason = "each API uses a part"))]
mod fields;
#[cfg(any(feature = "openai", feature = "anthropic"))]
#[cfg_attr(not(feature = "openai"), allow(dead_code, reason = "Anthropic's API uses a part"))]
mod fragments;
pub(crate) mod markup;
mod order;
mod profile;
mod prompt;
#[cfg(feature = "client")]
pub mod provider;

#[cfg(feature = "anthropic")]
mod anthropic;
#[cfg(feature = "openai")]
mod chat;
#[cfg(feature = "gemini")]
mod gemini;
#[cfg(feature = "openai")]
mod responses;

#[cfg(feature = "client")]
mod client;

#[cfg(feature = "client")]
pub use self::client::Client;
pub(crate) use self::{billed::FailedAttempts, order::FieldOrder};
pub use self::{
    dialect::Dialect,
    profile::{Platform, Profile},
    prompt::{Effort, Prompt, Settings, ToolChoice},
};
pub use crate::conversation::{Conversation, Entry, Finish, Message, Turn, Usage};
use crate::{Call, Reply};

/// A service that answers a [`Prompt`] with a [`Turn`].
///
/// You do not implement this trait: every such service has it. Use it as a short bound.
///
/// ```
/// use tower::Layer;
/// use tower_toolcall::{Agent, Tools, layer::RetryLayer, model::Model};
///
/// fn agent(model: impl Model, tools: Tools) -> Agent {
///     Agent::new(RetryLayer::new().layer(model), tools)
/// }
/// ```
pub trait Model:
    tower::Service<Call<Prompt>, Response = Reply<Turn>, Error: Into<tower::BoxError>, Future: Send>
    + Clone
    + Send
    + Sync
    + 'static
{
}

impl<S> Model for S where
    S: tower::Service<Call<Prompt>, Response = Reply<Turn>, Error: Into<tower::BoxError>, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static
{
}
