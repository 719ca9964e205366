//! The [Model Context Protocol] for [`tower_toolcall`].
//!
//! A [`Server`] offers a registry, with its checks, layers and rules, to any MCP client. A [`Client`]
//! makes any server's tools a registry.
//!
//! [Model Context Protocol]: https://modelcontextprotocol.io

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "client")]
mod client;
mod content;
#[cfg(feature = "server")]
mod server;
#[cfg(any(feature = "client", feature = "server"))]
mod trace;

#[cfg(feature = "client")]
pub use client::{Client, Listing, Live, Remote, Skipped, ToolError};
pub use content::Content;
#[cfg(feature = "server")]
pub use server::{HttpService, Server};
#[cfg(any(feature = "client", feature = "server"))]
pub use trace::TraceContext;

/// In a result's `_meta`, says that its first block is an [`Envelope`](tower_toolcall::Envelope).
#[cfg(any(feature = "client", feature = "server"))]
const ENVELOPE: &str = "tower-toolcall/envelope";

/// In a failed result's `_meta`, says that the call wrote nothing.
#[cfg(any(feature = "client", feature = "server"))]
const NOTHING_WRITTEN: &str = "tower-toolcall/nothingWritten";

/// The key in a request's `_meta` that holds the call's idempotency key.
#[cfg(any(feature = "server", feature = "client"))]
const IDEMPOTENCY_KEY: &str = "idempotencyKey";
