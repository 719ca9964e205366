//! Serves [`tower_toolcall`] functions over the [Model Context Protocol], and uses the tools of other MCP servers.
//!
//! - A [`Server`] offers a registry to any MCP client. Each call goes through the registry's checks, layers and rules.
//! - A [`Client`] turns any server's tools into a registry, which you can wrap in layers and hand to an agent.
//!
//! This example does both, over HTTP on loopback:
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Tools, layer::RetryLayer, tool};
//!
//! /// Gives tomorrow's forecast.
//! #[tool(read_only)]
//! async fn forecast(city: String) -> String {
//!     format!("Rain in {city}.")
//! }
//!
//! # #[cfg(not(all(feature = "client", feature = "server")))] fn main() {}
//! # #[cfg(all(feature = "client", feature = "server"))]
//! #[tokio::main]
//! async fn main() -> Result<(), tower::BoxError> {
//!     use tower_toolcall_mcp::{Client, Server};
//!
//!     let server = Server::new(Tools::new().tool(forecast::tool())).named("weather", "1.0.0");
//!     let app: axum::Router = axum::Router::new().nest_service("/mcp", server.into_http());
//!     let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//!     let url = format!("http://{}/mcp", listener.local_addr()?);
//!     tokio::spawn(async move { axum::serve(listener, app).await });
//!
//!     let remote = Client::http(url).namespace("weather").trust_annotations().connect().await?;
//!     let tools = remote.tools.layer(RetryLayer::new());
//!     let reply = tools.invoke::<String>("weather-forecast", json!({"city": "Oslo"})).await?;
//!     assert_eq!(reply.data(), "Rain in Oslo.");
//!     Ok(())
//! }
//! ```
//!
//! # Serving
//!
//! [`Server::serve_stdio`] serves a client that starts your program, such as a desktop assistant. [`Server::into_http`]
//! gives a tower service, which accepts only loopback hosts until you call [`Server::allow_host`]. Authenticate with a
//! layer in front of it, and name the caller with [`Server::caller`]. A function that has images or documents to return
//! can give them as [`Content`].
//!
//! # Using a server's tools
//!
//! [`Client::stdio`] starts a server as a child process, and [`Client::http`] connects to one that is running. Either
//! reconnects when the server is lost. [`Client::connect`] gives the tools that the server has at that moment, and
//! [`Client::connect_live`] follows them as they change.
//!
//! A server may be wrong about what its tools do, so by default every tool counts as a write, and is not retried once
//! it has started. Use [`Client::trust_annotations`] to believe the server, or [`Client::effect`] to say so yourself.
//! Results are [untrusted](tower_toolcall::Tool::untrusted) either way.
//!
//! # Features
//!
//! | feature | adds |
//! |---|---|
//! | `server` (default) | [`Server`] |
//! | `client` (default) | [`Client`] |
//! | `opentelemetry` | One trace across a client and its server. See [`TraceContext`]. |
//!
//! Only MCP's tools are supported: there are no resources, prompts, sampling, elicitation, tasks or OAuth flow.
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

#[cfg(any(feature = "client", feature = "server"))]
use tower_toolcall::__private::lock;

/// The key in a request's `_meta` that holds the call's idempotency key.
#[cfg(any(feature = "server", feature = "client"))]
const IDEMPOTENCY_KEY: &str = "idempotencyKey";
