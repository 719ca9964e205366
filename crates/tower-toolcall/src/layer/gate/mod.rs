//! Stops a write that is sent again without an idempotency key, and holds a call until a person approves it.
//!
//! It is for clients that you do not control, such as another program's agent.
//!
//! ```
//! use serde_json::json;
//! use tower::ServiceExt;
//! use tower_toolcall::{Call, Definition, Error, Tool, layer::GateLayer};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let gate = GateLayer::new().approval_when(|_, _| true);
//! let operator = gate.operator();
//! let definition = Definition::new("refund", "Pays an order back.", json!({"type": "object"}));
//! let refund = Tool::from_fn(definition, |_, _| async { Ok("refunded") }).layer(gate);
//!
//! let call = || Call::new(json!({"order": 7}).into()).with_caller("support");
//! let held = refund.clone().oneshot(call()).await.unwrap_err();
//! operator.approve(held.approval_id().unwrap(), "ada").await?;
//! assert_eq!(refund.oneshot(call()).await?.data(), "refunded");
//! # Ok(()) }
//! ```
//!
//! A `writes` call without a key is recorded before it starts. [The same call](crate::CallKey) from the same caller
//! is then treated like this, before any approval is looked at:
//!
//! | the first call | the same call again |
//! |---|---|
//! | is running | waits, and gets the first one's outcome |
//! | succeeded, but its caller had left, or the answer took over 5 s | gets [that result](crate::Reply::is_earlier), once, within 10 minutes |
//! | ended unknown, or its process died | is `OUTCOME_UNKNOWN`, until an [`Operator`] settles it |
//! | was answered promptly, or was refused | runs |

mod approval;
mod memory;
mod operator;
mod records;
mod request;
mod service;
mod store;
mod table;
mod write;

use std::sync::Arc;

use tower::Layer;

use self::table::Table;
pub use self::{
    memory::MemoryStore,
    operator::{Operator, Unknown, Waiting},
    service::Gate,
    store::{GateStore, List, Row},
};
pub use super::recorded::ResponseFuture;
use super::{IdempotencyLayer, IdempotencySettings, SettingsError};
use crate::{Arguments, CallContext};

type NeedsApproval = dyn Fn(&Arguments, &CallContext) -> bool + Send + Sync;

/// A layer that stops repeated writes, with or without an idempotency key, and holds calls for approval.
///
/// Give it to [`Tool::layer`](crate::Tool::layer) or [`Tools::layer`](crate::Tools::layer), outside the other layers.
/// Wrapped around a `Tool` from outside, it cannot know the function, and refuses every call as `MISCONFIGURED`. Clones
/// share the store.
///
/// For a call that has a key, it does the work of an [`IdempotencyLayer`], so an operator sees those writes too.
///
/// ```
/// use tower_toolcall::{Tools, layer::{GateLayer, RetryLayer}};
///
/// let gate = GateLayer::new().approval_when(|arguments, _| arguments.get("cents").is_some());
/// let operator = gate.operator();
/// let tools = Tools::new().layer(RetryLayer::new()).layer(gate);
/// ```
#[derive(Clone)]
#[must_use]
pub struct GateLayer {
    table: Table,
    /// Holds each write's record, renews its lease and stores its end. Its own store is not used.
    keeper: IdempotencyLayer,
    settings: IdempotencySettings,
    needs_approval: Option<Arc<NeedsApproval>>,
}

impl GateLayer {
    /// Makes a gate that asks for no approvals, and keeps its records in a new [`MemoryStore`].
    pub fn new() -> Self {
        Self {
            table: Table::new(MemoryStore::new()),
            keeper: IdempotencyLayer::new(),
            settings: IdempotencySettings::default(),
            needs_approval: None,
        }
    }

    /// Keeps the records in `store`.
    pub fn store(self, store: impl GateStore) -> Self {
        Self { table: Table::new(store), ..self }
    }

    /// Lets calls with no caller share one scope, for a program with one user.
    ///
    /// Without this they are refused if they need a record, as one user could get another's result or approval.
    pub fn allow_anonymous(mut self) -> Self {
        self.settings.allow_anonymous = true;
        Self { keeper: self.keeper.allow_anonymous(), ..self }
    }

    /// Sets where keys come from and how long records are kept, as for an [`IdempotencyLayer`].
    ///
    /// `keep_unknown`, `lease` and `store_timeout` also apply to writes without a key. The settings cannot undo an
    /// earlier [`allow_anonymous`](Self::allow_anonymous).
    ///
    /// # Errors
    ///
    /// If a duration other than `wait` is zero, `lease` is under 100 ms, or `key` has no valid pointer.
    pub fn keys(self, settings: &IdempotencySettings) -> Result<Self, SettingsError> {
        let allow_anonymous = settings.allow_anonymous || self.settings.allow_anonymous;
        let settings = IdempotencySettings { allow_anonymous, ..settings.clone() };
        Ok(Self { keeper: settings.apply_to(&self.keeper)?, settings, ..self })
    }

    /// Holds the calls that `needs_approval` picks until an [`Operator`] approves them. It replaces an earlier
    /// predicate.
    ///
    /// It gets the checked arguments [with their defaults](Arguments::with_defaults). If it panics, the call is held.
    pub fn approval_when(
        self,
        needs_approval: impl Fn(&Arguments, &CallContext) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { needs_approval: Some(Arc::new(needs_approval)), ..self }
    }

    /// Returns an [`Operator`] for this layer's store.
    pub fn operator(&self) -> Operator {
        Operator::of(self.table.clone())
    }
}

impl Default for GateLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for GateLayer {
    type Service = Gate<S>;

    fn layer(&self, inner: S) -> Gate<S> {
        Gate::new(inner, Arc::new(self.clone()))
    }
}

opaque_debug!(GateLayer);
