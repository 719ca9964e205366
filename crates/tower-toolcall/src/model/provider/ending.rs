//! Whether a reply is whole, and which of its calls count.

use std::collections::HashSet;

use serde_json::Value;

use crate::{Error, ErrorKind, model::Finish, plan::ToolCall, util::text::quoted};

/// Translates the reason that a reply gives for its end. It knows the words of the common APIs, in upper or lower case.
///
/// # Errors
///
/// `TRANSIENT` for any other reason, such as `network_error`, since nothing says that the turn is whole.
pub fn finish_of(reason: &str) -> Result<Finish, Error> {
    // Gemini's copy of Chat Completions adds a detail, as in `content_filter: OTHER`.
    let word = reason.split(':').next().unwrap_or_default().trim().to_ascii_lowercase();
    Ok(match word.as_str() {
        "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "end" | "complete" | "completed"
        | "tool_calls" | "tool_call" | "tool_use" | "function_call" => Finish::Complete,
        "length"
        | "model_length"
        | "max_tokens"
        | "max_output_tokens"
        | "model_context_window_exceeded"
        | "pause_turn"
        | "continuation" => Finish::CutOff,
        "refusal" => Finish::Refused,
        "content_filter"
        | "content_filtered"
        | "guardrail_intervened"
        | "sensitive"
        | "safety"
        | "recitation"
        | "blocklist"
        | "prohibited_content"
        | "spii"
        | "model_armor"
        | "language"
        | "escalation" => Finish::Filtered,
        _ => {
            let error = Error::new(ErrorKind::Transient, "The model's reply ended without being complete.");
            return Err(error.with_source(format!("its reason is {}", quoted(reason))));
        }
    })
}

/// Returns the error for a reply that stopped before its end. It is a `NETWORK_ERROR`, which can be retried.
pub fn broke_off() -> Error {
    Error::new(ErrorKind::NetworkError, "The model's reply broke off before its end.")
}

/// Returns the `UPSTREAM_ERROR` for a reply that is not a turn. `how` ends the sentence "The model's reply …".
pub fn malformed(how: &str) -> Error {
    Error::new(ErrorKind::UpstreamError, format!("The model's reply {how}."))
}

/// Finds a call that one reply holds twice, so that it runs once.
///
/// ```
/// use tower_toolcall::{model::provider::SeenCalls, plan::ToolCall};
///
/// let (mut seen, call) = (SeenCalls::default(), ToolCall::new("call_1", "refund", r#"{"order": 7}"#));
/// assert!(seen.is_new(&call));
/// assert!(!seen.is_new(&call));
/// ```
#[derive(Debug, Default)]
pub struct SeenCalls(HashSet<[String; 3]>);

impl SeenCalls {
    /// Records `call`, and returns `false` if an earlier one had the same id, name and arguments. A call with no id is
    /// always new.
    pub fn is_new(&mut self, call: &ToolCall) -> bool {
        let spelt = || match serde_json::from_str::<Value>(&call.arguments) {
            Ok(value) => value.to_string(),
            Err(_) if call.arguments.trim().is_empty() => "{}".into(),
            Err(_) => call.arguments.clone(),
        };
        call.id.is_empty() || self.0.insert([call.id.clone(), call.name.clone(), spelt()])
    }
}
