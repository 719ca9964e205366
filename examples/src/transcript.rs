use serde::de::DeserializeOwned;
use tower_toolcall::{
    agent::{Answer, Run, RunError},
    model::{Conversation, Entry},
};

/// Awaits a run and prints its transcript, whether or not it ends in an answer.
///
/// # Errors
///
/// The run's own, if it gives no answer.
pub async fn run_and_print<T: DeserializeOwned + 'static>(run: Run<T>) -> Result<Answer<T>, RunError> {
    let result = run.await;
    print_transcript(result.as_ref().map_or_else(RunError::conversation, Answer::conversation));
    result
}

fn print_transcript(conversation: &Conversation) {
    for entry in conversation.entries() {
        match entry {
            Entry::User(text) => print_entry("user", text),
            Entry::Feedback(text) => print_entry("told", text),
            Entry::Model(turn) => {
                print_entry("model", turn.text.trim());
                for call in &turn.calls {
                    print_entry("call", &format!("{} {}", call.name, call.arguments));
                }
            }
            Entry::Result(result) => print_entry("envelope", &result.envelope.to_string()),
            _ => {}
        }
    }
}

fn print_entry(mut label: &str, text: &str) {
    for line in text.lines() {
        // A model's text must not be able to drive the terminal.
        println!("  {:<9}{}", std::mem::take(&mut label), line.replace(char::is_control, " "));
    }
}
