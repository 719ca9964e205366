use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Source, plan::ToolCall};

/// One reply of a model: text, calls, or both.
///
/// You build one when you write a model service of your own.
///
/// ```
/// use tower_toolcall::{model::{Finish, Turn, Usage}, plan::ToolCall};
///
/// let mut turn = Turn::calls([ToolCall::new("call_1", "forecast", r#"{"city": "Oslo"}"#)]);
/// turn.usage = Usage::new(120, 15);
/// assert_eq!(turn.finish, Finish::Complete);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Turn {
    /// What the model said.
    pub text: String,
    /// The calls that it asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// How the reply ended.
    pub finish: Finish,
    /// The tokens that it cost.
    pub usage: Usage,
    /// The name of the model that gave it, if its service says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) degraded: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Native>,
    /// Its model had read untrusted text. A conversation that has lost its start still knows that from this.
    #[serde(rename = "untrusted", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_untrusted: bool,
    /// It is a guarded planner's final answer, which later plans are not shown.
    #[serde(rename = "hidden", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_hidden: bool,
}

/// What a provider needs back as it sent it, such as signed reasoning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Native {
    /// A digest of the API, server and model that made it. No other is sent it.
    pub(crate) origin: String,
    #[serde(deserialize_with = "crate::json::deep_value")]
    pub(crate) state: Value,
}

impl Turn {
    /// A turn that answers in words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A turn that asks for calls.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }

    /// Whether the provider stopped it before it began, and so for something in its prompt.
    pub(crate) fn is_blocked(&self) -> bool {
        self.is_empty() && matches!(self.finish, Finish::Filtered | Finish::Refused)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.text.trim().is_empty()
    }
}

/// How a [`Turn`] ended. Only the calls of a complete turn are run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model said all that it meant to.
    #[default]
    Complete,
    /// It ran out of tokens.
    CutOff,
    /// It declined to answer.
    Refused,
    /// The provider's content filter stopped it.
    Filtered,
}

/// The tokens that a reply or a run used, as the provider counted them.
///
/// ```
/// use tower_toolcall::model::Usage;
///
/// let mut usage = Usage::new(1000, 50).with_cache(800, 0);
/// usage += Usage::new(200, 30).with_reasoning(10);
/// assert_eq!((usage.total(), usage.cached_tokens), (1280, 800));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that was read from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// The part of the input that was written to that cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl Usage {
    /// Usage from its two totals, with nothing cached and no reasoning.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Says how much of the input was read from a cache, and how much was written to it.
    #[must_use]
    pub fn with_cache(self, cached_tokens: u64, cache_write_tokens: u64) -> Self {
        Self { cached_tokens, cache_write_tokens, ..self }
    }

    /// Says how much of the output was reasoning.
    #[must_use]
    pub fn with_reasoning(self, reasoning_tokens: u64) -> Self {
        Self { reasoning_tokens, ..self }
    }

    /// Tokens read and written.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(more.reasoning_tokens);
    }
}
