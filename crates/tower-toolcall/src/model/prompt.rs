use std::sync::Arc;

use super::Conversation;
use crate::Definition;

/// All that a model is given for one turn. Clones are cheap.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// The system instructions.
    pub instructions: Option<Arc<str>>,
    /// What has been said.
    pub conversation: Conversation,
    /// The functions that it may call.
    pub tools: Arc<[Definition]>,
    /// The JSON Schema that an answer in words has to fit, if any. The instructions say so too.
    pub output: Option<Arc<serde_json::Value>>,
}

impl Prompt {
    /// A prompt with no instructions and no functions.
    pub fn new(conversation: impl Into<Conversation>) -> Self {
        Self { conversation: conversation.into(), ..Self::default() }
    }
}
