//! Runs a write at most once for each key, and gives a repeat the first outcome.
//!
//! ```
//! use serde_json::json;
//! use tower::ServiceExt;
//! use tower_toolcall::{Call, Definition, Error, Tool, layer::IdempotencyLayer};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! let definition = Definition::new("order", "Places an order.", json!({"type": "object"}));
//! let order = Tool::from_fn(definition, |_, _| async { Ok(fastrand::u64(..)) }).layer(IdempotencyLayer::new());
//!
//! let call = || Call::new(json!({"item": "tea"}).into()).with_caller("acme/ada").with_idempotency_key("k1");
//! let first = order.clone().oneshot(call()).await?;
//! assert_eq!(order.oneshot(call()).await?, first);
//! # Ok(()) }
//! ```

mod admit;
mod backlog;
mod erased;
mod jobs;
mod keeper;
mod key;
mod memory;
pub(super) mod outcome;
mod record;
mod run;
mod service;
mod settings;
mod store;

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tower::Layer;

use self::{
    backlog::{Backlog, Change},
    erased::AnyStore,
    jobs::Jobs,
    key::Source,
    settings::SHORTEST_LEASE,
    store::storable,
};
pub use self::{
    memory::MemoryStore,
    service::Idempotency,
    settings::{IdempotencySettings, KeySource},
    store::{Claim, IdempotencyStore, Lease},
};
pub(super) use self::{
    record::{has_succeeded, misconfigured, store_failed},
    store::within,
};
pub use super::recorded::ResponseFuture;
use crate::{Arguments, Call, Error, Reply, util::random_id, write::Records};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

type Reconcile = dyn Fn(Call) -> BoxFuture<'static, Result<Settlement, Error>> + Send + Sync;

/// A layer that runs a write at most once for each idempotency key, and gives a repeat the first outcome.
///
/// Give it to [`Tool::layer`](crate::Tool::layer) or [`Tools::layer`](crate::Tools::layer). Wrapped around a `Tool`
/// from outside, it knows neither the function nor its checked arguments, and refuses a keyed call as `MISCONFIGURED`.
///
/// A key is scoped to the caller and the function. Reads, and calls with no key, pass through. A keyed write never goes
/// to a fallback outside this layer, which would write without a record. Clones share the store.
///
/// ```
/// use std::time::Duration;
///
/// use tower_toolcall::{Tool, layer::IdempotencyLayer};
///
/// fn once_per_order(charge: Tool) -> Tool {
///     let layer = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("order")?.to_string()));
///     charge.layer(layer.keep(Duration::from_secs(7 * 24 * 60 * 60)))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer {
    store: AnyStore,
    source: Source,
    allows_anonymous: bool,
    reconcile: Option<Arc<Reconcile>>,
    keep: Duration,
    keep_unknown: Duration,
    wait: Duration,
    lease: Duration,
    store_timeout: Duration,
    backlog: Arc<Backlog>,
    jobs: Arc<Jobs>,
    /// A gate logs an unknown write itself, under the id by which an operator settles it.
    logs_unknown: bool,
}

/// What became of a write whose outcome was unknown.
///
/// ```
/// use serde_json::Value;
/// use tower_toolcall::{Error, layer::idempotency::{IdempotencyLayer, Settlement}};
///
/// # async fn find_payment(_key: Option<&str>) -> Result<Option<Value>, Error> { Ok(None) }
/// let layer = IdempotencyLayer::new().reconcile(|call| async move {
///     // A payment that the bank does not list yet may still arrive.
///     Ok(find_payment(call.idempotency_key()).await?.map_or(Settlement::Unknown, Settlement::Happened))
/// });
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// The write took effect. Repeats get this result from now on.
    Happened(Value),
    /// The write did not take effect and no longer can, so the call may run again.
    DidNotHappen,
    /// The outcome is still not known.
    Unknown,
}

impl IdempotencyLayer {
    /// Makes a layer that uses each call's [own key](Call::with_idempotency_key), and a new [`MemoryStore`].
    pub fn new() -> Self {
        let IdempotencySettings { allow_anonymous, keep, keep_unknown, wait, lease, store_timeout, .. } =
            IdempotencySettings::default();
        Self {
            store: AnyStore::new(MemoryStore::new()),
            source: Source::Call,
            allows_anonymous: allow_anonymous,
            reconcile: None,
            keep,
            keep_unknown,
            wait,
            lease,
            store_timeout,
            backlog: Arc::default(),
            jobs: Arc::default(),
            logs_unknown: true,
        }
    }

    /// Keeps the records in `store`.
    ///
    /// If the store fails after a write, the process keeps trying to store the outcome for a day, and a shutdown waits
    /// for the first 30 s of that. It likewise takes back a claim that the store may have applied too late. This
    /// backlog holds at most 64 MiB or 4,096 calls, and outcomes displace the claims in it. When it is full, an outcome
    /// is tried for 30 s, and a late claim may leave its key unknown.
    pub fn store(self, store: impl IdempotencyStore) -> Self {
        Self { store: AnyStore::new(store), backlog: Arc::default(), jobs: Arc::default(), ..self }
    }

    /// Takes the key from the checked arguments. The call's own key is used only where `key` returns `None`.
    ///
    /// `key` gets the arguments [with their defaults](Arguments::with_defaults), which are the same for every spelling
    /// of a call. Make the key from the parameters that identify the write. For all of them, use
    /// [`keyed_by_arguments`](Self::keyed_by_arguments) or the arguments' `to_string()`, which a new optional parameter
    /// does not change. A digest of `as_value()`, or of a whole nested object, does change, as those hold the defaults.
    ///
    /// A property whose default is unknown is left out, unless `key` then returns `None`. `key` is also shown the
    /// arguments without their defaults, only to look for a record that an earlier release made.
    pub fn key_from(self, key: impl Fn(&Arguments) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { source: Source::Arguments(Arc::new(key)), ..self }
    }

    /// Takes all of the arguments as the key, so that [the same call](crate::CallKey) is made once.
    pub fn keyed_by_arguments(self) -> Self {
        Self { source: Source::AllArguments, ..self }
    }

    /// Lets calls with no caller share one scope, for a program with one user.
    ///
    /// Without this they are refused if they have a key, as one user could get another's result.
    pub fn allow_anonymous(self) -> Self {
        Self { allows_anonymous: true, ..self }
    }

    /// Asks `hook` what became of a write whose outcome is unknown, when it is sent again.
    ///
    /// The hook gets the arguments and the [key](crate::CallContext::idempotency_key) that the function
    /// got, and runs for one caller at a time under the function's timeout. If it fails, nothing changes.
    pub fn reconcile<F, Fut>(self, hook: F) -> Self
    where
        F: Fn(Call) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Settlement, Error>> + Send + 'static,
    {
        Self { reconcile: Some(Arc::new(move |call| hook(call).boxed())), ..self }
    }

    /// Sets how long an outcome is kept. The default is 24 hours.
    pub fn keep(self, keep: Duration) -> Self {
        Self { keep: storable(keep), ..self }
    }

    /// Sets how long an unknown outcome blocks its key. The default is 30 days, and it is never less than
    /// [`keep`](Self::keep).
    pub fn keep_unknown(self, keep: Duration) -> Self {
        Self { keep_unknown: storable(keep), ..self }
    }

    /// Sets how long a repeat waits for the first call to end. The default is 10 seconds.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Sets how long a call may go without reaching the store, and still start an attempt. The default is 15 seconds,
    /// and the least is 100 ms.
    ///
    /// A running call renews its lease after each third of this time. It counts as dead once it has been silent for the
    /// lease plus the function's timeout.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: storable(lease).max(SHORTEST_LEASE), ..self }
    }

    /// Sets how long a call waits for one answer of the store. The default is 2 seconds.
    pub fn store_timeout(self, timeout: Duration) -> Self {
        Self { store_timeout: timeout, ..self }
    }

    /// Returns the scoped key of this call to `function`, as the function sees it and [`settle`](Self::settle) takes
    /// it.
    ///
    /// For a key from the arguments, give arguments that have been through [`Tool::check`](crate::Tool::check).
    pub fn key_of(&self, function: &str, call: &Call) -> Option<String> {
        self.source.key(call).map(|key| key.scoped(function, call))
    }

    /// Settles the unknown outcome of the write with this [scoped key](Self::key_of).
    ///
    /// Returns whether there was one to settle. A write that has an outcome, or may still be running, is left alone.
    ///
    /// # Errors
    ///
    /// `OVERLOADED` if the store fails. The settlement may have been recorded all the same.
    pub async fn settle(&self, key: &str, settlement: Settlement) -> Result<bool, Error> {
        let owner = random_id();
        let settling = async {
            let lease = self.lease_of(&owner, self.lease);
            if !within(self.store_timeout, self.store.take_over(key, lease)).await? {
                return Ok(false);
            }
            let change = match settlement {
                Settlement::Happened(result) => Change::Finish(outcome::write(Ok(Reply::new(result)))),
                Settlement::DidNotHappen => Change::Release,
                Settlement::Unknown => Change::Abandon,
            };
            within(self.store_timeout, change.apply(self, key, &owner)).await
        };
        settling.await.map_err(|cause| Error::unrecorded(cause).with_message("The store did not answer."))
    }

    /// The same layer on one call's view of its store. Unlike [`store`](Self::store), it keeps the backlog and the
    /// jobs.
    pub(super) fn through(&self, view: impl IdempotencyStore) -> Self {
        Self { store: AnyStore::new(view), logs_unknown: false, ..self.clone() }
    }

    pub(super) fn into_records(self) -> impl Records {
        record::Kept(Arc::new(self))
    }

    fn lease_of<'a>(&self, owner: &'a str, duration: Duration) -> Lease<'a> {
        Lease { owner, duration, keep: storable(self.keep_unknown.max(self.keep) + duration) }
    }
}

impl Default for IdempotencyLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency::new(inner, Arc::new(self.clone()))
    }
}

opaque_debug!(IdempotencyLayer);
