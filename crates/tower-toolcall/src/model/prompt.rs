use std::{fmt, sync::Arc};

use super::{Conversation, FieldOrder};
use crate::Definition;

/// Everything that a model is given for one turn. Clones are cheap.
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
    /// The conversation so far.
    pub conversation: Conversation,
    /// The functions that the model may call.
    pub tools: Arc<[Definition]>,
    /// Whether the model should call a function.
    pub tool_choice: ToolChoice,
    /// The JSON Schema that an answer in words has to fit, if any. The instructions say so too.
    pub output: Option<Arc<serde_json::Value>>,
    /// Settings for this turn, which override the client's.
    pub settings: Settings,
    #[cfg_attr(not(feature = "client"), expect(dead_code))]
    pub(crate) output_order: FieldOrder,
}

impl Prompt {
    /// Creates a prompt with no instructions and no functions.
    pub fn new(conversation: impl Into<Conversation>) -> Self {
        Self { conversation: conversation.into(), ..Self::default() }
    }
}

/// Whether a model should call a function in this turn.
///
/// It is a request and no guarantee: some servers ignore it, and a model that refuses to be forced is sent `Auto`.
///
/// ```
/// use tower_toolcall::model::{Prompt, ToolChoice};
///
/// let mut prompt = Prompt::new("Where is order 7?");
/// prompt.tool_choice = ToolChoice::Function("get_order".into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// The model answers in words. The functions stay listed, so the provider's prompt cache still holds.
    None,
    /// The model calls at least one function.
    Required,
    /// The model calls the function of this name.
    Function(String),
}

/// The settings for generating one turn. A field that is `None` is left to the client, and then to the provider.
///
/// ```
/// use tower_toolcall::model::{Effort, Settings};
///
/// let (mut for_this_turn, mut defaults) = (Settings::default(), Settings::default());
/// for_this_turn.effort = Some(Effort::Low);
/// (defaults.effort, defaults.max_tokens) = (Some(Effort::High), Some(500));
///
/// let settings = for_this_turn.or(defaults);
/// assert_eq!((settings.effort, settings.max_tokens), (Some(Effort::Low), Some(500)));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The most tokens that the model may write, reasoning included.
    pub max_tokens: Option<u32>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The threshold for nucleus sampling.
    pub top_p: Option<f64>,
    /// How much the model reasons before it answers.
    pub effort: Option<Effort>,
}

impl Settings {
    /// Returns these settings, with each `None` filled in from `defaults`.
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
///
/// ```
/// use tower_toolcall::model::Effort;
///
/// assert_eq!(Effort::Medium.to_string(), "medium");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// Returns the name in lower case, as most APIs take it.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
