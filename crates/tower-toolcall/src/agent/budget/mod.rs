//! What a run or a conversation may spend on models.

mod prices;

use std::{mem::discriminant, sync::Arc};

pub use self::prices::{Price, Prices};
use super::Stop;
use crate::conversation::{Progress, Spending};

/// A limit on what one run, or a whole conversation, spends on models. Give it to
/// [`Agent::budget`](super::Agent::budget).
///
/// It counts sub-agents, reviewers and summaries. It is worked out from the conversation, so a resumed run has only
/// what was left. It is checked before each request to a model, so the last request may pass it.
///
/// ```
/// use tower_toolcall::{Agent, agent::{Budget, Price, Prices}};
///
/// fn frugal(agent: Agent) -> Agent {
///     let prices = Prices::new().model("large", Price::per_million(3.0, 15.0).cached(0.3));
///     agent.budget(Budget::tokens(200_000)).budget(Budget::money(5.0, prices).per_conversation())
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Budget {
    amount: Amount,
    is_per_conversation: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Amount {
    Tokens(u64),
    Money(f64, Prices),
}

impl Budget {
    /// Allows each run this many tokens, read and written together. It then ends in [`Stop::TokenLimit`].
    pub fn tokens(tokens: u64) -> Self {
        Self { amount: Amount::Tokens(tokens), is_per_conversation: false }
    }

    /// Allows each run to spend this much, in the currency of `prices`. It then ends in [`Stop::CostLimit`].
    ///
    /// Once a model that has no price has used tokens, nobody knows what is left, so the run fails as `MISCONFIGURED`.
    ///
    /// # Panics
    ///
    /// If the amount is negative or not finite.
    #[track_caller]
    pub fn money(amount: f64, prices: Prices) -> Self {
        Self { amount: Amount::Money(prices::checked(amount), prices), is_per_conversation: false }
    }

    /// Makes the budget cover all runs of a conversation together, so that a new message does not renew it.
    pub fn per_conversation(mut self) -> Self {
        self.is_per_conversation = true;
        self
    }

    fn ensure_left(&self, spent: &Spending) -> Result<(), Stop> {
        match &self.amount {
            Amount::Tokens(tokens) if spent.total().total() >= *tokens => Err(Stop::TokenLimit),
            Amount::Money(amount, prices) if prices.cost(spent).map_err(Stop::Failed)? >= *amount => {
                Err(Stop::CostLimit)
            }
            _ => Ok(()),
        }
    }
}

/// The budgets of an agent: at most one for each unit and scope.
#[derive(Clone, Debug, Default)]
pub(super) struct Budgets(Arc<[Budget]>);

impl Budgets {
    pub(super) fn set(&mut self, budget: Budget) {
        let kind = |budget: &Budget| (discriminant(&budget.amount), budget.is_per_conversation);
        let replaced = kind(&budget);
        self.0 = self.0.iter().filter(|other| kind(other) != replaced).cloned().chain([budget]).collect();
    }

    pub(super) fn ensure_left(&self, progress: &Progress) -> Result<(), Stop> {
        self.0.iter().try_for_each(|budget| {
            budget.ensure_left(if budget.is_per_conversation { &progress.spent } else { &progress.run.spent })
        })
    }
}
