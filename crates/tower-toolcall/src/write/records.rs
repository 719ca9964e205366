//! How the layers that keep records of writes make themselves known to those further out.
//!
//! A fallback must not take a write that has a key beneath it, even if an open circuit between the two keeps
//! the call from ever getting there. tower has no way to ask a service of unknown type what it holds, but a
//! stack is cloned through all of its layers. So one clone is made when the stack is built, and each
//! [`RecordKeepers`] in it answers. Only a layer that shares what it wraps, as tower's `Buffer` does, hides them.

use std::{cell::RefCell, sync::Arc};

use futures_util::future::BoxFuture;

use crate::Call;

/// The records of a layer that gives a repeated write its first outcome.
pub trait Records: Send + Sync + 'static {
    /// Whether a call can have a key here that it does not carry itself, such as one from its arguments.
    fn derives_keys(&self) -> bool;

    /// Whether `call`, which has reached its tool, has an outcome already. It runs nothing.
    fn has_outcome<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool>;
}

/// The [`Records`] in a stack. A service that keeps records has one of these among its fields.
#[derive(Default)]
pub struct RecordKeepers(Option<Arc<Keepers>>);

type Keepers = Vec<Arc<dyn Records>>;

thread_local! {
    /// Those that have answered, while a stack is being asked.
    static ANSWERS: RefCell<Option<Keepers>> = const { RefCell::new(None) };
}

impl RecordKeepers {
    /// Just these records.
    pub fn new(records: Arc<dyn Records>) -> Self {
        Self(Some(Arc::new(vec![records])))
    }

    /// All that are in `service`.
    pub fn within(service: &impl Clone) -> Self {
        let outer = ANSWERS.replace(Some(Vec::new()));
        drop(service.clone());
        Self(ANSWERS.replace(outer).filter(|answers| !answers.is_empty()).map(Arc::new))
    }

    /// Whether any of them [derives keys](Records::derives_keys).
    pub fn derive_keys(&self) -> bool {
        self.iter().any(|records| records.derives_keys())
    }

    /// Whether any of them [has an outcome](Records::has_outcome) for `call`.
    pub async fn have_outcome(&self, call: &Call) -> bool {
        for records in self.iter() {
            if records.has_outcome(call).await {
                return true;
            }
        }
        false
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Answers for a service that keeps these behind a pointer, where its clone does not reach them.
    #[inline]
    pub(crate) fn answer(&self) {
        if self.0.is_some() {
            ANSWERS.with_borrow_mut(|answers| answers.iter_mut().for_each(|all| all.extend(self.iter().cloned())));
        }
    }

    pub(crate) fn add(&mut self, more: &Self) {
        if !more.is_empty() {
            Arc::make_mut(self.0.get_or_insert_default()).extend(more.iter().cloned());
        }
    }

    fn iter(&self) -> impl Iterator<Item = &Arc<dyn Records>> {
        self.0.iter().flat_map(|all| all.iter())
    }
}

impl Clone for RecordKeepers {
    fn clone(&self) -> Self {
        self.answer();
        Self(self.0.clone())
    }
}

opaque_debug!(RecordKeepers);
