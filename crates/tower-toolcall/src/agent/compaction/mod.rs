//! Decides when a conversation is too long and how to shorten it. It does no I/O: the session asks for the summary.
//!
//! Sizes are in [estimated](tokens) tokens. The *room* is how many of those the messages of a request may take.

mod choice;
mod summary;
mod writes;

pub(super) use self::{choice::Choice, summary::Material, writes::list_writes};
use crate::{
    conversation::{View, tokens},
    kit::Route,
    model::{Prompt, Turn},
};

/// An agent's settings.
#[derive(Clone, Debug, Default)]
pub(super) struct Compaction {
    pub(super) limit: Option<u64>,
    pub(super) summariser: Option<Route<Prompt, Turn>>,
}

/// The size of a request.
pub(super) struct Size {
    /// Its instructions, functions and schema, which compaction cannot shorten.
    pub(super) preamble: u64,
    pub(super) messages: u64,
    counted: Option<Counted>,
}

/// What a provider counted for an earlier request, which this one begins with.
struct Counted {
    tokens: u64,
    /// Our estimate of that request's messages.
    messages: u64,
    has_same_preamble: bool,
}

impl Size {
    /// `view` is where the prompt's conversation comes from, unless something else has shortened it.
    pub(super) fn of(prompt: &Prompt, view: Option<&mut View>) -> Self {
        let schema = prompt.output.as_ref().map(ToString::to_string);
        let texts = prompt.instructions.as_deref().into_iter().chain(schema.as_deref());
        let preamble = texts.map(tokens::of_text).chain(prompt.tools.iter().map(tokens::of_function)).sum();
        let Some(view) = view else {
            return Self { preamble, messages: prompt.conversation.iter().map(tokens::of_entry).sum(), counted: None };
        };
        let counted = view.count().map(|count| Counted {
            tokens: count.tokens,
            messages: view.tokens_before(count.entries),
            has_same_preamble: count.is_of_this_run,
        });
        Self { preamble, messages: view.tokens(), counted }
    }

    /// The room that `limit` leaves, if the request is over it.
    pub(super) fn room_if_over(&self, limit: u64) -> Option<u64> {
        let density = self.density();
        let scaled = |estimate: u64| estimate as f64 * density;
        let estimate = scaled(self.preamble + self.messages);
        let tokens = self.credible_count().map_or(estimate, |counted| {
            let tokens = counted.tokens as f64 + scaled(self.messages - counted.messages);
            // Another run's preamble may have been any size.
            if counted.has_same_preamble { tokens } else { estimate.clamp(tokens, tokens + scaled(self.preamble)) }
        });
        (tokens > limit as f64).then(|| ((limit as f64 / density) as u64).saturating_sub(self.preamble))
    }

    /// Some servers leave their cache out of the count, or have cut the request without saying so.
    fn credible_count(&self) -> Option<&Counted> {
        self.counted.as_ref().filter(|counted| counted.tokens >= (self.preamble + counted.messages) / 4)
    }

    /// How many tokens to allow for each that we estimate: a quarter more than the provider has counted, as what is new
    /// may be denser. At 3, each byte is a token.
    fn density(&self) -> f64 {
        let of = |counted: &Counted| counted.tokens as f64 / (self.preamble + counted.messages).max(1) as f64;
        (self.counted.as_ref().map_or(0.0, of) * 1.25).clamp(1.0, 3.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request of 1,000 tokens of preamble, 4,000 that were counted as `tokens`, and 1,000 that are new.
    fn counted_as(tokens: u64, has_same_preamble: bool) -> Size {
        Size { preamble: 1000, messages: 5000, counted: Some(Counted { tokens, messages: 4000, has_same_preamble }) }
    }

    #[test]
    fn the_providers_count_stands_for_what_it_counted() {
        assert_eq!([4000, 3999].map(|limit| counted_as(3000, true).room_if_over(limit)), [None, Some(2999)]);
    }

    #[test]
    fn a_new_run_may_have_a_longer_preamble() {
        assert_eq!([5000, 4999].map(|limit| counted_as(3000, false).room_if_over(limit)), [None, Some(3999)]);
    }

    #[test]
    fn a_count_above_the_estimate_raises_the_estimate_of_what_is_new() {
        assert_eq!([12_500, 12_499].map(|limit| counted_as(10_000, true).room_if_over(limit)), [None, Some(3999)]);
    }

    #[test]
    fn a_count_that_is_far_too_low_is_ignored() {
        assert_eq!([6000, 5999].map(|limit| counted_as(10, true).room_if_over(limit)), [None, Some(4999)]);
    }
}
