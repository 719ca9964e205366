//! Makes a read once, however many ask for it while it is in flight.
//!
//! ```
//! use tower::ServiceExt;
//! use tower_toolcall::{Arguments, Call, Definition, Effect, Tool, layer::CoalesceLayer};
//!
//! # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
//! let definition = Definition::new("roll", "A random number.", serde_json::json!({"type": "object"}));
//! let roll = Tool::from_fn(definition.with_effect(Effect::ReadOnly), |_, _| async {
//!     tokio::task::yield_now().await;
//!     Ok(fastrand::u32(..))
//! });
//! let roll = roll.layer(CoalesceLayer::per_caller());
//!
//! let ask = || roll.clone().oneshot(Call::new(Arguments::from_text("{}")).with_caller("ada"));
//! let (first, second) = tokio::try_join!(ask(), ask())?;
//! assert_eq!(first, second);
//! # Ok(()) }
//! ```
//!
//! It is no cache: nothing is kept once the read has ended.

mod flight;
mod service;
mod settings;
mod table;
mod waiters;

use std::{marker::PhantomData, sync::Arc};

use serde_json::Value;
use tower::Layer;

pub use self::{service::Coalesce, settings::CoalesceSettings, waiters::awaited_until};

/// A layer that lets a read join [the same call](crate::CallKey) if that is in flight, and share its result.
///
/// Give it to [`Tool::layer`](crate::Tool::layer) or [`Tools::layer`](crate::Tools::layer), as it joins only calls that
/// are already known to be [read-only](crate::Effect::ReadOnly).
///
/// - The read goes on for as long as anybody waits for it. Each call keeps its own deadline, and the read has none.
/// - A read that begins after a write of its caller, to any function, never joins one that began before.
/// - A read that streams or begins a write is its first caller's alone, and the others make their own.
/// - So is a read in which a sub-agent ends without an answer, as the cause may be the first caller's budget, guard or
///   rate limit. The tokens of a sub-agent that is shared count only in the first caller's run.
/// - A nested call of a shared read never joins a read that may itself be waiting for one, so reads cannot deadlock.
/// - The first call's [`Events`](crate::Events) stay open until the shared read ends, so stop reading them when you
///   have the outcome.
///
/// ```
/// use tower_toolcall::{Tools, layer::{CoalesceLayer, RetryLayer}};
///
/// // Outside the retries, so that equal reads share one set of attempts.
/// let tools = Tools::new().layer(RetryLayer::new()).layer(CoalesceLayer::per_caller());
/// ```
#[must_use]
pub struct CoalesceLayer<U = Value> {
    per_caller: bool,
    types: PhantomData<fn() -> U>,
}

impl<U> CoalesceLayer<U> {
    /// Lets a read join only a read of the same caller. A call with no caller joins none.
    pub fn per_caller() -> Self {
        Self { per_caller: true, types: PhantomData }
    }

    /// Lets a read join that of any caller, for data that anyone may see. The function sees the first caller.
    pub fn across_callers() -> Self {
        Self { per_caller: false, types: PhantomData }
    }
}

impl<S, U> Layer<S> for CoalesceLayer<U> {
    type Service = Coalesce<S, U>;

    fn layer(&self, inner: S) -> Coalesce<S, U> {
        Coalesce { inner, per_caller: self.per_caller, flights: Arc::default() }
    }
}

impl<U> Clone for CoalesceLayer<U> {
    fn clone(&self) -> Self {
        Self { per_caller: self.per_caller, types: PhantomData }
    }
}

opaque_debug!(CoalesceLayer<U>);
