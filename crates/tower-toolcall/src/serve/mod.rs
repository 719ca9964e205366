//! Serves functions, runs and conversations over HTTP, in axum, hyper or any other server that takes a tower service.
//!
//! | to serve | use |
//! |---|---|
//! | a registry, with one `POST` for each call | [`Tools::into_http`](crate::Tools::into_http) |
//! | a stored conversation, to a page that speaks the AI SDK's protocol or AG-UI | [`ChatUi`] |
//! | one run, as plain server-sent events | [`Run::into_sse`](crate::agent::Run::into_sse) |
//!
//! None of these authenticates anybody, so put them behind a layer that does.
//!
//! ```
//! use http::{Request, header::CONTENT_TYPE};
//! use http_body_util::BodyExt;
//! use serde_json::json;
//! use tower::ServiceExt;
//! use tower_toolcall::{Definition, Tool, Tools};
//!
//! # #[tokio::main] async fn main() -> Result<(), tower::BoxError> {
//! let definition = Definition::new("ping", "Pings.", json!({"type": "object"}));
//! let service = Tools::new().tool(Tool::from_fn(definition, |_, _| async { Ok("pong") })).into_http();
//!
//! let request = Request::post("/ping").header(CONTENT_TYPE, "application/json").body("{}".to_owned())?;
//! let body = service.oneshot(request).await?.into_body().collect().await?.to_bytes();
//! assert_eq!(body, r#"{"success":true,"data":"pong"}"#);
//! # Ok(()) }
//! ```

mod body;
mod key;
mod request;
mod response;
mod service;
mod sse;
mod summary;
mod ui;

pub use self::{
    body::SseBody,
    key::IdempotencyKey,
    service::HttpTools,
    sse::Sse,
    ui::{ChatResponse, ChatUi, Show},
};
