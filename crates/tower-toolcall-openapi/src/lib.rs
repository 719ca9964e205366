//! Makes the operations of an OpenAPI document functions that a language model can call.
//!
//! ```no_run
//! use tower_toolcall_openapi::OpenApi;
//!
//! let tools = OpenApi::from_path("shop.yaml")?.base_url("https://shop.example.com").tools()?;
//! # Ok::<_, tower_toolcall_openapi::OpenApiError>(())
//! ```
//!
//! The result is an ordinary [`Tools`](tower_toolcall::Tools): arguments are checked and repaired before a request is
//! made, any layer wraps it, and a write that may have happened is never repeated. OpenAPI 3.0 and 3.1 and Swagger 2.0
//! are read, as JSON or YAML. [`OpenApi`] has the settings.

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
