//! Models as services.
//!
//! A model is any `Service<Call<Prompt>, Response = Reply<Turn>>`, so the [layers](crate::layer)
//! that wrap a function wrap a model too.
//!
//! ```
//! use tower_toolcall::{Agent, Call, Error, Reply, Tools, model::{Prompt, Turn}};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("Hello."))) });
//! assert_eq!(Agent::new(model, Tools::new()).run("Hi").await?.text(), "Hello.");
//! # Ok(()) }
//! ```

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

/// Any service from a [`Prompt`] to a [`Turn`]. It is implemented for all of them.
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
