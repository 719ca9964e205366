//! The tokens of attempts that failed. A layer that tries again drops their errors, so those cannot carry them.

use std::sync::{Arc, Mutex};

use super::{Prompt, Usage};
use crate::{Call, conversation::Spent, util::lock};

/// Travels with one request to a model, and collects what its failed attempts cost.
#[derive(Clone, Default)]
pub(crate) struct FailedAttempts(Arc<Mutex<Vec<Spent>>>);

impl FailedAttempts {
    pub(crate) fn take(&self) -> Vec<Spent> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Call<Prompt> {
    /// Reports the tokens of an attempt by `model` that failed but was billed, so that the run's usage and budgets
    /// count them.
    ///
    /// Call this in a model service of your own. The library's clients do it themselves.
    pub fn report_failed_attempt(&self, model: &str, usage: Usage) {
        let Some(FailedAttempts(attempts)) = self.extension() else { return };
        let spent = Spent::new(usage, Some(model.into()));
        lock(attempts).push(spent);
    }
}
