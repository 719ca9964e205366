use std::sync::Arc;

use super::{Conversation, FieldOrder};
use crate::Definition;

/// All that a model is given for one turn. Clones are cheap.
///
/// A layer around the model can change it for one turn:
///
/// ```
/// use tower_toolcall::model::{Effort, Prompt, ToolChoice};
///
/// let mut prompt = Prompt::new("Sum up what you found.");
/// prompt.tool_choice = ToolChoice::None;
/// prompt.settings.max_tokens = Some(500);
/// prompt.settings.effort = Some(Effort::Low);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// The system instructions.
    pub instructions: Option<Arc<str>>,
    /// What has been said.
    pub conversation: Conversation,
    /// The functions that it may call.
    pub tools: Arc<[Definition]>,
    /// Whether it should call one.
    pub tool_choice: ToolChoice,
    /// The JSON Schema that an answer in words has to fit, if any. The instructions say so too.
    pub output: Option<Arc<serde_json::Value>>,
    /// Settings for this turn, which come before the client's.
    pub settings: Settings,
    #[cfg_attr(not(feature = "client"), expect(dead_code))]
    pub(crate) output_order: FieldOrder,
}

impl Prompt {
    /// A prompt with no instructions and no functions.
    pub fn new(conversation: impl Into<Conversation>) -> Self {
        Self { conversation: conversation.into(), ..Self::default() }
    }
}

/// Whether a model should call a function in this turn.
///
/// It is a request and no guarantee: some servers ignore it, and a model that refuses to be forced is sent `Auto`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It answers in words. The functions stay listed, so the provider's cache still holds.
    None,
    /// It calls at least one function.
    Required,
    /// It calls this function.
    Function(String),
}

/// How a model is to write a turn. What is `None` is left to the client, and then to the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens that it may write, reasoning included.
    pub max_tokens: Option<u32>,
    /// The temperature of its sampling.
    pub temperature: Option<f64>,
    /// The share of probability that it samples from.
    pub top_p: Option<f64>,
    /// How much it reasons first.
    pub effort: Option<Effort>,
}

impl Settings {
    /// These settings, with those of `defaults` where these have none.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(defaults.max_tokens),
            temperature: self.temperature.or(defaults.temperature),
            top_p: self.top_p.or(defaults.top_p),
            effort: self.effort.or(defaults.effort),
        }
    }
}

/// How much a model reasons before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effort {
    /// Not at all, or as little as the API allows.
    None,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// A lot.
    High,
}

impl Effort {
    /// The name in lower case, as most APIs take it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}
