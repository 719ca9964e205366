use std::sync::Arc;

use crate::conversation::Usage;

/// The tokens that each model has used. Clones are cheap.
#[derive(Clone, Default)]
pub(crate) struct Spending(Arc<Vec<(Option<String>, Usage)>>);

impl Spending {
    pub(super) fn add(&mut self, model: Option<&str>, usage: Usage) {
        if usage.total() == 0 {
            return;
        }
        let all = Arc::make_mut(&mut self.0);
        match all.iter_mut().find(|(name, _)| name.as_deref() == model) {
            Some((_, used)) => *used += usage,
            None => all.push((model.map(str::to_owned), usage)),
        }
    }

    pub(crate) fn by_model(&self) -> impl Iterator<Item = (Option<&str>, Usage)> {
        self.0.iter().map(|(model, usage)| (model.as_deref(), *usage))
    }

    pub(crate) fn total(&self) -> Usage {
        let mut total = Usage::default();
        self.by_model().for_each(|(_, usage)| total += usage);
        total
    }
}
