//! Gives the last live answer, with its age, when the inner service fails.
//!
//! ```
//! use std::{sync::atomic::{AtomicBool, Ordering}, time::Duration};
//!
//! use serde_json::json;
//! use tower_toolcall::{Definition, Effect, Error, ErrorKind, Source, Tool, Tools, layer::StaleLayer};
//!
//! static IS_DOWN: AtomicBool = AtomicBool::new(false);
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let definition = Definition::new("sky", "The sky now.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
//! let sky = Tool::from_fn(definition, |_, _| async {
//!     if IS_DOWN.load(Ordering::SeqCst) { Err(Error::from(ErrorKind::Transient)) } else { Ok("clear") }
//! });
//! let tools = Tools::new().tool(sky.layer(StaleLayer::across_callers(Duration::from_secs(600))));
//!
//! tools.invoke::<String>("sky", json!({})).await?;
//! IS_DOWN.store(true, Ordering::SeqCst);
//! let reply = tools.invoke::<String>("sky", json!({})).await?;
//! assert!(reply.data() == "clear" && matches!(reply.source(), Source::Stale { .. }));
//! # Ok(()) }
//! ```
//!
//! It is not a cache: every call goes to the inner service first.

mod service;
mod settings;
mod store;

use std::{marker::PhantomData, sync::Arc, time::Duration};

use serde_json::Value;
use tower::Layer;

use self::store::{Policy, Store};
pub use self::{
    service::{ResponseFuture, Stale},
    settings::StaleSettings,
};
use super::Predicate;
use crate::{Arguments, Error};

/// A layer that answers a failed read with the last live answer to [the same call](crate::CallKey).
///
/// It keeps the live replies of [read-only](crate::Effect::ReadOnly) calls, and acts on the same errors as
/// [`FallbackLayer`](super::FallbackLayer). `NOT_FOUND` and `DENIED` remove the answer that was kept. Each wrapped
/// service keeps answers of its own.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tools, layer::StaleLayer};
///
/// let tools = Tools::new().layer(StaleLayer::per_caller(Duration::from_secs(600)).capacity(10_000));
/// ```
#[must_use]
pub struct StaleLayer<T = Arguments, U = Value> {
    policy: Policy,
    types: PhantomData<fn(T) -> U>,
}

impl<T, U> StaleLayer<T, U> {
    /// Keeps answers for up to `max_age`, and gives them to any caller. Use it only for data that anyone may see.
    pub fn across_callers(max_age: Duration) -> Self {
        Self::with(&StaleSettings { per_caller: false, ..StaleSettings::new(max_age) })
    }

    /// Keeps each caller's answers apart, for up to `max_age`. A call with no caller gets none.
    pub fn per_caller(max_age: Duration) -> Self {
        Self::with(&StaleSettings::new(max_age))
    }

    fn with(settings: &StaleSettings) -> Self {
        let StaleSettings { max_age, per_caller, capacity, max_bytes, .. } = *settings;
        let applies = Predicate::of_kinds(settings.when.as_deref()).unwrap_or_else(Predicate::unavailable);
        Self { policy: Policy { max_age, per_caller, capacity, max_bytes, applies }, types: PhantomData }
    }

    /// Sets how many answers are kept. The default is 1,024.
    pub fn capacity(mut self, answers: usize) -> Self {
        self.policy.capacity = answers;
        self
    }

    /// Sets how much memory the answers may take. The default is 64 MiB.
    ///
    /// Each is kept as JSON text. One that is larger than an eighth of this is not kept.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.policy.max_bytes = bytes;
        self
    }

    /// Replaces the choice of errors after which a stale answer is given.
    pub fn when(mut self, applies: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.policy.applies = Predicate::new(applies);
        self
    }
}

impl<S, T, U> Layer<S> for StaleLayer<T, U> {
    type Service = Stale<S, T, U>;

    fn layer(&self, inner: S) -> Self::Service {
        Stale { inner, store: Arc::new(Store::new(self.policy.clone())), types: PhantomData }
    }
}

impl<T, U> Clone for StaleLayer<T, U> {
    fn clone(&self) -> Self {
        Self { policy: self.policy.clone(), types: PhantomData }
    }
}

opaque_debug!(StaleLayer<T, U>);
