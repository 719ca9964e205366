//! Turns the operations of an OpenAPI document into functions that a language model can call.
//!
//! [`OpenApi`] reads OpenAPI 3.0 and 3.1 and Swagger 2.0, as JSON or YAML. It gives an ordinary
//! [`Tools`](tower_toolcall::Tools) registry, which you can wrap in layers and hand to an agent.
//!
//! ```no_run
//! use tower_toolcall::layer::RetryLayer;
//! use tower_toolcall_openapi::OpenApi;
//!
//! let tools = OpenApi::from_path("shop.yaml")?
//!     .base_url("https://shop.example.com")
//!     .header("Authorization", format!("Bearer {}", std::env::var("SHOP_KEY")?))
//!     .tools()?
//!     .layer(RetryLayer::new());
//! # Ok::<_, tower::BoxError>(())
//! ```
//!
//! # What an operation becomes
//!
//! A function is named after its `operationId`. Each parameter is an argument, and the request's body is the argument
//! `body`. Arguments are checked and repaired before any request is made.
//!
//! The HTTP method decides the function's [`Effect`](tower_toolcall::Effect), and so whether a failed call may be
//! retried. GET and HEAD are reads, PUT and DELETE are idempotent, and the rest are writes. Where the method misleads,
//! correct the effect with [`OpenApi::customize`]:
//!
//! ```
//! use tower_toolcall::Effect;
//! use tower_toolcall_openapi::OpenApi;
//!
//! const DOCUMENT: &str = "
//! openapi: 3.1.0
//! servers: [{url: 'https://shop.example.com'}]
//! paths:
//!   /refunds: {post: {operationId: createRefund}}
//!   /search: {post: {operationId: search}}
//! ";
//!
//! let api = OpenApi::from_text(DOCUMENT)?.namespace("shop").customize(|operation| {
//!     if operation.path() == "/search" {
//!         operation.set_effect(Effect::ReadOnly);
//!     }
//! });
//! let tools = api.tools()?;
//!
//! assert_eq!(tools.get("shop-createRefund").unwrap().definition().effect(), Effect::Writes);
//! assert_eq!(tools.get("shop-search").unwrap().definition().effect(), Effect::ReadOnly);
//! # Ok::<_, tower_toolcall_openapi::OpenApiError>(())
//! ```
//!
//! An operation that cannot be converted is left out, and the others still work. [`OpenApi::build`] lists each one as
//! [`Skipped`], with the reason.
//!
//! # Trust
//!
//! A response may hold other people's words, so every function is marked [untrusted](tower_toolcall::Tool::untrusted).
//! A read that takes arguments is also marked as [sending them out](tower_toolcall::Tool::sends_out). Under [the
//! guard](tower_toolcall::Agent::guard_untrusted), untrusted text therefore cannot choose what the API is sent without
//! an approval. If the API may safely be sent anything, use `tools.map(Tool::sends_nothing_out)`.
//!
//! The model never sees the headers and query parameters that you set. To keep another parameter from it, use
//! [`OpenApi::hide`].

mod error;
mod secrets;
mod text;

mod document;
mod schema;

mod address;
mod operation;
mod request;

mod call;

mod builder;

pub use builder::{Functions, OpenApi, Skipped};
pub use error::OpenApiError;
pub use operation::Operation;

/// The rules that the gateway also applies to its MCP sources. They are not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        request::keys::may_set,
        secrets::{SHORTEST_IN_A_RESULT, Scope, Secrets, is_a_word, spellings},
    };
}
