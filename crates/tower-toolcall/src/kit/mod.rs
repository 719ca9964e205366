//! Building blocks for a layer of your own. The library's layers are made from the same ones.
//!
//! For a layer that fits in a closure, [`from_fn`](crate::layer::from_fn()) is simpler.
//!
//! ```
//! use std::task::{Context, Poll};
//!
//! use tower::{BoxError, Service};
//! use tower_toolcall::{Call, Error, Reply, ResponseFuture, kit::WhenReady};
//!
//! /// Logs each failure.
//! #[derive(Clone)]
//! struct Log<S>(S);
//!
//! impl<S> Service<Call> for Log<S>
//! where
//!     S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
//! {
//!     type Response = Reply;
//!     type Error = Error;
//!     type Future = ResponseFuture;
//!
//!     fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
//!         Poll::Ready(Ok(()))
//!     }
//!
//!     fn call(&mut self, call: Call) -> ResponseFuture {
//!         let context = call.context().clone();
//!         let reply = WhenReady::new(self.0.clone(), call);
//!         ResponseFuture::new(async move {
//!             reply.await.map_err(|error| context.pass_on(error)).inspect_err(|error| eprintln!("{error}"))
//!         })
//!     }
//! }
//! ```
//!
//! What a layer may do about a failed write is in [`write`](crate::write).

mod contained;
mod future;
mod ready;
mod relay;
mod route;
mod to_call_key;

pub(crate) use self::route::Erased;
pub use self::{
    contained::Contained,
    future::ResponseFuture,
    ready::{Readiness, WhenReady},
    relay::Relay,
    route::Route,
    to_call_key::ToCallKey,
};
