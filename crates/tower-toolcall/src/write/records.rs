//! How the layers that keep records of writes make themselves known to those further out.
//!
//! A fallback must not take a write that has a key beneath it, even if an open circuit between the two keeps
//! the call from ever getting there. tower has no way to ask a service of unknown type what it holds, but a
//! stack is cloned through all of its layers. So one clone is made when the stack is built, and each
//! [`RecordKeepers`] in it answers.
//!
//! The function at the bottom answers too. If it is not heard, some layer shares what it wraps, as tower's `Buffer`
//! does. Only the calls that get through can then tell what is beneath.

use std::{
    cell::RefCell,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::SeqCst},
    },
};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::ledger::{Scope, raise};
use crate::{Call, CallContext, Effect, Error};

/// The records of a layer that gives a repeated write its first outcome, as the rest of the library sees them.
///
/// Implement it for an idempotency layer of your own. Fallbacks, approvals and plans then treat that layer as they
/// treat [`IdempotencyLayer`](crate::layer::IdempotencyLayer). To change only where records are kept, implement
/// [`IdempotencyStore`](crate::layer::idempotency::IdempotencyStore) instead.
///
/// ```
/// use std::{collections::HashSet, sync::Arc};
///
/// use futures_util::future::BoxFuture;
/// use serde_json::{Value, json};
/// use tower_toolcall::{Call, Error, write::{RecordKeepers, Records}};
///
/// /// The keys of the writes that have succeeded.
/// struct Finished(HashSet<String>);
///
/// impl Records for Finished {
///     fn derives_keys(&self) -> bool {
///         false
///     }
///
///     fn has_record<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
///         Box::pin(async move { call.idempotency_key().is_some_and(|key| self.0.contains(key)) })
///     }
///
///     fn has_used_key<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
///         self.has_record(call)
///     }
///
///     fn settle<'a>(&'a self, _: &'a Call, _: Option<&'a Value>) -> BoxFuture<'a, Result<(), Error>> {
///         Box::pin(async { Ok(()) }) // None of these outcomes is unknown.
///     }
/// }
///
/// # #[tokio::main] async fn main() {
/// // The layer's service keeps this in a field, and shows it to each call.
/// let keepers = RecordKeepers::new(Arc::new(Finished(HashSet::from(["k1".to_owned()]))));
/// let repeat: Call = Call::new(json!({}).into()).with_idempotency_key("k1");
/// keepers.show_to(&repeat);
/// assert!(keepers.have_record(&repeat).await && keepers.have_used_key(&repeat).await);
/// # }
/// ```
pub trait Records: Send + Sync + 'static {
    /// Whether a call can have a key here that it does not carry itself, such as one from its arguments.
    fn derives_keys(&self) -> bool;

    /// Whether `call` was made before, and so would not run again. Its outcome may be unknown, or yet to come.
    ///
    /// The call has reached its [`Tool`](crate::Tool), so its arguments are checked. This must not run it.
    fn has_record<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool>;

    /// Whether the key that `call` carries has any record, so that no write can start under it. This must not run it.
    ///
    /// It is asked of a plan's step whose arguments still hold references, so it must not depend on the arguments.
    fn has_used_key<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool>;

    /// Settles the record of `call`, if its outcome is unknown, with what a person found: the write's `result`, or
    /// `None` if it did not take effect.
    ///
    /// # Errors
    ///
    /// It must fail if the write may still be running, or if the store does not answer.
    fn settle<'a>(&'a self, call: &'a Call, result: Option<&'a Value>) -> BoxFuture<'a, Result<(), Error>>;
}

/// What is known of where keys are [derived](Records::derives_keys). Of two findings, the later in this list holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Derivation {
    /// Nothing is known.
    #[default]
    Unseen,
    /// One call got to its function, and met no layer that derives keys.
    NotOnItsWay,
    /// No call meets one.
    Nowhere,
    /// Some of a registry's writes are behind a layer that hides what it wraps.
    Hidden,
    /// Some layer derives keys.
    Somewhere,
}

/// What has been found so far.
#[derive(Debug, Default)]
pub(super) struct Derived(AtomicU8);

impl Derived {
    pub(super) fn add(&self, finding: Derivation) {
        raise(&self.0, finding as u8);
    }

    #[inline]
    pub(super) fn get(&self) -> Derivation {
        use Derivation::*;
        [Unseen, NotOnItsWay, Nowhere, Hidden, Somewhere][usize::from(self.0.load(SeqCst))]
    }
}

impl CallContext {
    /// Tells the layers that the call has come through. What a backup finds says nothing of the first service.
    pub(crate) fn note_derivation(&self, finding: Derivation) {
        for ledger in self.ledgers() {
            ledger.derived.add(finding);
            if ledger.scope != Scope::Attempt {
                return;
            }
        }
    }
}

/// Makes the [`Records`] in a stack known to the layers further out. That trait has an example.
///
/// A service that keeps records has one of these as a field, clones it when the service is cloned, and
/// [shows it](Self::show_to) to each call.
#[derive(Default)]
pub struct RecordKeepers {
    all: Option<Arc<Vec<Arc<dyn Records>>>>,
    pub(super) derivation: Derivation,
}

thread_local! {
    /// Those that have answered, while a stack is being asked.
    static ANSWERS: RefCell<Option<RecordKeepers>> = const { RefCell::new(None) };
}

impl RecordKeepers {
    /// Wraps the records of one layer.
    pub fn new(records: Arc<dyn Records>) -> Self {
        let derivation = if records.derives_keys() { Derivation::Somewhere } else { Derivation::Unseen };
        Self { all: Some(Arc::new(vec![records])), derivation }
    }

    /// The bottom of a stack, beneath which there are none.
    pub(crate) fn of_function() -> Self {
        Self { all: None, derivation: Derivation::Nowhere }
    }

    /// Collects the records of every layer in `service`, which it finds by cloning the service once.
    pub fn within(service: &impl Clone) -> Self {
        let outer = ANSWERS.replace(Some(Self::default()));
        drop(service.clone());
        ANSWERS.replace(outer).unwrap_or_default()
    }

    /// Makes these records known to the layers that `call` has come through, even if a `Buffer` is in between.
    pub fn show_to(&self, call: &CallContext) {
        if matches!(self.derivation, Derivation::Nowhere | Derivation::Somewhere) {
            call.note_derivation(self.derivation);
        }
    }

    /// Whether any of the layers [has a record](Records::has_record) for `call`.
    pub async fn have_record(&self, call: &Call) -> bool {
        for records in self.iter() {
            if records.has_record(call).await {
                return true;
            }
        }
        false
    }

    /// Whether any of the layers [has used the key](Records::has_used_key) of `call`.
    pub async fn have_used_key(&self, call: &Call) -> bool {
        for records in self.iter() {
            if records.has_used_key(call).await {
                return true;
            }
        }
        false
    }

    pub(crate) async fn settle(&self, call: &Call, result: Option<&Value>) -> Result<(), Error> {
        for records in self.iter() {
            records.settle(call, result).await?;
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_none()
    }

    /// Answers for a service that keeps these behind a pointer, where its clone does not reach them.
    #[inline]
    pub(crate) fn answer(&self) {
        // A service may be cloned while its thread ends.
        let _ = ANSWERS.try_with(|answers| answers.borrow_mut().iter_mut().for_each(|answers| answers.merge(self)));
    }

    /// Adds those of one more function of a registry.
    pub(crate) fn add(&mut self, more: &Self, effect: Effect) {
        self.merge(more);
        if more.derivation == Derivation::Unseen {
            let finding = if effect == Effect::ReadOnly { Derivation::Nowhere } else { Derivation::Hidden };
            self.derivation = self.derivation.max(finding);
        }
    }

    fn merge(&mut self, more: &Self) {
        self.derivation = self.derivation.max(more.derivation);
        if !more.is_empty() {
            Arc::make_mut(self.all.get_or_insert_default()).extend(more.iter().cloned());
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Arc<dyn Records>> {
        self.all.iter().flat_map(|all| all.iter())
    }
}

impl Clone for RecordKeepers {
    fn clone(&self) -> Self {
        self.answer();
        Self { all: self.all.clone(), derivation: self.derivation }
    }
}

opaque_debug!(RecordKeepers);
