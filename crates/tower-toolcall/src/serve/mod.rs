//! Functions and runs over HTTP, for axum, hyper or any other server that takes a tower service.
//!
//! [`Tools::into_http`](crate::Tools::into_http) serves a registry, and
//! [`Run::into_sse`](crate::agent::Run::into_sse) streams a run.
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

mod key;
mod request;
mod response;
mod service;
mod sse;

pub use self::{
    key::IdempotencyKey,
    service::HttpTools,
    sse::{Sse, SseBody},
};
