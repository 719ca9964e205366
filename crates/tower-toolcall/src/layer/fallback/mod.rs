//! Gives another answer when the inner service fails: a fixed value, a closure's result, or another service's reply.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::{Definition, Effect, Error, ErrorKind, Source, Tool, Tools, layer::FallbackLayer};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let definition = Definition::new("sky", "The sky now.", json!({"type": "object"})).with_effect(Effect::ReadOnly);
//! let down = Tool::from_fn(definition, |_, _| async { Err::<String, _>(ErrorKind::Transient.into()) });
//! let tools = Tools::new().tool(down.layer(FallbackLayer::json("unknown")));
//!
//! let reply = tools.invoke::<String>("sky", json!({})).await?;
//! assert_eq!((reply.data().as_str(), reply.source()), ("unknown", Source::Fallback));
//! # Ok(()) }
//! ```
//!
//! Stack several to make a chain. If all fail, the first error is reported, and
//! [`Error::fallback_errors`] has the rest.

mod alternative;
mod backup;
mod service;
mod settings;

use serde::Serialize;
use serde_json::Value;
use tower::{BoxError, Layer, Service};

use self::{alternative::Alternative, backup::Backup, settings::checked_json};
pub use self::{
    service::{Fallback, ResponseFuture},
    settings::FallbackSettings,
};
use super::Predicate;
use crate::{Arguments, Call, Error, Reply, util::or_panic};

/// A layer that answers in place of a service that has failed. Its reply is marked as a
/// [`Fallback`](crate::Source::Fallback).
///
/// It acts when no answer could be had: after an outage, a rate limit, a spent quota, an open circuit, an overload, a
/// misconfiguration or an internal error. A refusal such as `NOT_FOUND` is an answer, and is passed on.
///
/// ```
/// use tower::{ServiceBuilder, ServiceExt};
/// use tower_toolcall::{Call, Effect, Error, ErrorKind, Reply, layer::FallbackLayer};
///
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// let translate = ServiceBuilder::new()
///     .layer(FallbackLayer::value_with(|call: &Call<String>, _: &Error| Ok(call.input().clone())))
///     .service_fn(|_: Call<String>| async { Err::<Reply<String>, _>(Error::from(ErrorKind::Transient)) });
///
/// let call = Call::new("Takk".to_owned()).with_effect(Effect::ReadOnly);
/// assert_eq!(translate.oneshot(call).await?.data(), "Takk");
/// # Ok(()) }
/// ```
///
/// # Writes
///
/// - A value or a closure answers only a call that is known to be [read-only](crate::Effect::ReadOnly). Functions and
///   models declare their effect themselves. For any other service, use [`Call::with_effect`].
/// - [Another service](Self::service) takes a write only if the first wrote nothing. A call whose effect nobody has
///   declared counts as a write.
/// - A write that has an idempotency key beneath this layer is never handed on, as it would leave no record.
///
/// tower's `Buffer` hides the layers that it wraps, and so does any layer that keeps its inner service behind a shared
/// pointer. Outside one, this layer hands on no write until a call has got through, and has shown that no key comes
/// from its arguments. A plain service that takes [`Arguments`] looks the same from outside. It is recognised by its
/// first success, or by an error marked [`nothing_written`](Error::nothing_written) for a call that has
/// [`Call::with_effect`].
#[must_use]
pub struct FallbackLayer<T = Arguments, U = Value> {
    alternative: Alternative<T, U>,
    applies: Predicate,
}

impl<T> FallbackLayer<T> {
    /// Answers with `value` as JSON.
    ///
    /// # Panics
    ///
    /// If `value` cannot be written as JSON.
    #[track_caller]
    pub fn json(value: impl Serialize) -> Self {
        Self::value(or_panic(checked_json(&value)))
    }
}

impl FallbackLayer {
    /// Answers a function's call with what `answer` returns for the call and its error, as JSON.
    pub fn json_with<R: Serialize>(answer: impl Fn(&Call, &Error) -> Result<R, Error> + Send + Sync + 'static) -> Self {
        Self::value_with(move |call, error| {
            crate::json::to_value(&answer(call, error)?).map_err(|fault| fault.in_result())
        })
    }
}

impl<T, U> FallbackLayer<T, U> {
    /// Answers with `value`, for a reply of any type.
    pub fn value(value: U) -> Self
    where
        U: Clone + Send + Sync + 'static,
    {
        Self::value_with(move |_, _| Ok(value.clone()))
    }

    /// Answers with what `answer` returns for the call and its error, for a reply of any type.
    pub fn value_with(answer: impl Fn(&Call<T>, &Error) -> Result<U, Error> + Send + Sync + 'static) -> Self {
        Self::of(Alternative::Answer(std::sync::Arc::new(answer)))
    }

    /// Hands the call to another service, such as a second function or model, if nothing was written.
    pub fn service<S>(backup: S) -> Self
    where
        S: Service<Call<T>, Response = Reply<U>, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
        T: Send + 'static,
        U: Send + 'static,
    {
        Self::of(Alternative::Service(Backup::new(backup)))
    }

    /// Replaces the choice of errors to fall back from. A call that may have written still never falls back.
    pub fn when(mut self, applies: impl Fn(&Error) -> bool + Send + Sync + 'static) -> Self {
        self.applies = Predicate::new(applies);
        self
    }

    fn of(alternative: Alternative<T, U>) -> Self {
        Self { alternative, applies: Predicate::unavailable() }
    }
}

impl<S: Clone, T, U> Layer<S> for FallbackLayer<T, U> {
    type Service = Fallback<S, T, U>;

    fn layer(&self, inner: S) -> Self::Service {
        Fallback::new(inner, self.clone())
    }
}

impl<T, U> Clone for FallbackLayer<T, U> {
    fn clone(&self) -> Self {
        Self { alternative: self.alternative.clone(), applies: self.applies.clone() }
    }
}

opaque_debug!(FallbackLayer<T, U>);
