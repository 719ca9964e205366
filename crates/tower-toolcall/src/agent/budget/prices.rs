use std::{collections::HashMap, sync::Arc};

use crate::{
    Error, ErrorKind,
    conversation::{Conversation, Spending, State, Usage},
    util::text::quoted,
};

/// What one model charges for a million tokens, in any currency.
///
/// ```
/// use tower_toolcall::{agent::Price, model::Usage};
///
/// let price = Price::per_million(2.0, 10.0).cached(0.2).cache_write(2.5);
/// assert_eq!(price.of(Usage::new(500_000, 100_000)), 2.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Price {
    input: f64,
    output: f64,
    cached: f64,
    cache_write: f64,
}

impl Price {
    /// Creates a price from what a million input tokens and a million output tokens cost. Reasoning is output.
    ///
    /// Until they are set, cached tokens cost as much as other input, and tokens written to a cache a quarter more.
    ///
    /// # Panics
    ///
    /// If a price is negative or not finite.
    #[track_caller]
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input: checked(input), output: checked(output), cached: input, cache_write: input * 1.25 }
    }

    /// Sets the price of input that was read from the provider's cache.
    ///
    /// # Panics
    ///
    /// If the price is negative or not finite.
    #[track_caller]
    pub fn cached(self, price: f64) -> Self {
        Self { cached: checked(price), ..self }
    }

    /// Sets the price of input that was written to the provider's cache.
    ///
    /// # Panics
    ///
    /// If the price is negative or not finite.
    #[track_caller]
    pub fn cache_write(self, price: f64) -> Self {
        Self { cache_write: checked(price), ..self }
    }

    /// What `usage` costs.
    pub fn of(&self, usage: Usage) -> f64 {
        let plain = usage.input_tokens.saturating_sub(usage.cached_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (plain, self.input),
            (usage.cached_tokens, self.cached),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ];
        parts.into_iter().map(|(tokens, price)| tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// The [`Price`] of each model, by the name that its [turns](crate::model::Turn::model) have. Clones are cheap.
///
/// ```
/// use tower_toolcall::{Error, agent::{Answer, Price, Prices}};
///
/// fn cost_so_far(answer: &Answer) -> Result<f64, Error> {
///     let prices = Prices::new().model("large", Price::per_million(3.0, 15.0)).otherwise(Price::per_million(0.1, 0.4));
///     prices.of(answer.conversation())
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Prices {
    by_model: Arc<HashMap<String, Price>>,
    otherwise: Option<Price>,
}

impl Prices {
    /// Creates a list in which no model has a price.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the price of the model `name`. It also holds for that name with a date after it.
    pub fn model(mut self, name: impl Into<String>, price: Price) -> Self {
        Arc::make_mut(&mut self.by_model).insert(name.into(), price);
        self
    }

    /// Sets the price of any other model, and of one that does not give its name.
    pub fn otherwise(mut self, price: Price) -> Self {
        self.otherwise = Some(price);
        self
    }

    /// What a conversation has cost, with its sub-agents, reviewers and summaries.
    ///
    /// # Errors
    ///
    /// `MISCONFIGURED` if a model that has no price has used tokens.
    pub fn of(&self, conversation: &Conversation) -> Result<f64, Error> {
        self.cost(&State::of(conversation).progress().spent)
    }

    pub(super) fn cost(&self, spent: &Spending) -> Result<f64, Error> {
        spent.by_model().try_fold(0.0, |cost, (model, usage)| Ok(cost + self.price_of(model)?.of(usage)))
    }

    fn price_of(&self, model: Option<&str>) -> Result<&Price, Error> {
        let listed = model.and_then(|name| self.by_model.get(name).or_else(|| self.by_model.get(undated(name)?)));
        listed.or(self.otherwise.as_ref()).ok_or_else(|| {
            let message = match model {
                Some(name) => format!("The model {} has no price. Give it one with `Prices::model`.", quoted(name)),
                None => "A model that gives no name has no price. Give it one with `Prices::otherwise`.".into(),
            };
            Error::new(ErrorKind::Misconfigured, message)
        })
    }
}

/// `name` without the date at its end. Any other ending may be another model's, with another price.
fn undated(name: &str) -> Option<&str> {
    ["-0000-00-00", "-00000000", "@00000000"].into_iter().find_map(|shape| {
        let (model, date) = name.split_at_checked(name.len().checked_sub(shape.len())?)?;
        date.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(shape.bytes()).then_some(model)
    })
}

/// No cost ever reaches `NaN`, so a budget with one would hold nothing back.
#[track_caller]
pub(super) fn checked(money: f64) -> f64 {
    assert!(money.is_finite() && money >= 0.0, "a price or a budget is a finite amount from 0, and not {money}");
    money
}
