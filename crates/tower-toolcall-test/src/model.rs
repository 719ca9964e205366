use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::Service;
use tower_toolcall::{
    Call, Effect, Error, ErrorKind, Reply,
    model::{Prompt, Turn},
    plan::ToolCall,
};

use crate::lock;

/// A fake model that replies with the turns of a script, in order. Clones share the script and the prompts received.
///
/// A prompt past the end of the script fails with `INTERNAL`, and a message that says so.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Agent, Tools, model::Turn};
/// use tower_toolcall_test::ScriptedModel;
///
/// # #[tokio::main] async fn main() {
/// let model = ScriptedModel::new().call("invented", json!({})).react(|prompt| {
///     let result = prompt.conversation.results().last().unwrap();
///     Ok(Turn::text(result.envelope.result().unwrap_err().kind().code()))
/// });
/// let answer = Agent::new(model.clone(), Tools::new()).run("Try it.").await.unwrap();
///
/// assert_eq!(answer.text(), "UNKNOWN_FUNCTION");
/// assert_eq!(model.prompts().len(), 2);
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ScriptedModel(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    left: VecDeque<Line>,
    /// How many lines were ever added.
    length: usize,
    prompts: Vec<Prompt>,
    has_run_out: bool,
}

type Line = Box<dyn FnOnce(&Prompt) -> Result<Turn, Error> + Send>;

impl ScriptedModel {
    /// Creates a model with an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a model that says each of `texts` in a turn of its own.
    pub fn saying(texts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        texts.into_iter().map(|text| Turn::text(text.as_ref())).collect()
    }

    /// Adds a turn that answers in words.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.turn(Turn::text(text))
    }

    /// Adds a turn with one call. Its arguments are a JSON value, or text, which need not be JSON.
    pub fn call(self, name: &str, arguments: impl ToString) -> Self {
        self.calls([(name, arguments)])
    }

    /// Adds a turn with several calls. Each gets an id of its own.
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, impl ToString)>) -> Self {
        let turn = lock(&self.0).length + 1;
        let calls = calls.into_iter().zip(1..).map(|((name, arguments), number): (_, usize)| {
            ToolCall::new(format!("call_{turn}_{number}"), name, arguments.to_string())
        });
        self.turn(Turn::calls(calls))
    }

    /// Adds any turn, such as one that is cut off or has a cost.
    pub fn turn(self, turn: Turn) -> Self {
        self.react(|_| Ok(turn))
    }

    /// Adds a failure, given as an [`Error`] or an [`ErrorKind`].
    pub fn fail(self, error: impl Into<Error>) -> Self {
        let error = error.into();
        self.react(|_| Err(error))
    }

    /// Adds a turn that `reply` computes from the prompt, for example from the result of the last call.
    pub fn react(self, reply: impl FnOnce(&Prompt) -> Result<Turn, Error> + Send + 'static) -> Self {
        {
            let mut script = lock(&self.0);
            script.left.push_back(Box::new(reply));
            script.length += 1;
        }
        self
    }

    /// Returns every prompt that the model has received, oldest first.
    pub fn prompts(&self) -> Vec<Prompt> {
        lock(&self.0).prompts.clone()
    }

    /// Checks that the model was asked exactly as often as its script says.
    ///
    /// # Panics
    ///
    /// If turns are left, or if the script ran out, which a fallback or an expected error can hide.
    #[track_caller]
    pub fn assert_finished(&self) {
        let script = lock(&self.0);
        let (length, asked) = (script.length, script.prompts.len());
        assert!(!script.has_run_out, "the script ran out (turns: {length}, prompts: {asked})");
        assert!(script.left.is_empty(), "the script has turns left (turns: {length}, prompts: {asked})");
    }

    pub(crate) fn answer(&self, prompt: Prompt) -> Result<Turn, Error> {
        let mut script = lock(&self.0);
        script.prompts.push(prompt.clone());
        let Some(line) = script.left.pop_front() else {
            script.has_run_out = true;
            let message = format!("The model's script ran out: it has no turn for prompt {}.", script.prompts.len());
            return Err(Error::new(ErrorKind::Internal, message));
        };
        // The line may look at this model.
        drop(script);
        line(&prompt)
    }
}

impl FromIterator<Turn> for ScriptedModel {
    fn from_iter<I: IntoIterator<Item = Turn>>(turns: I) -> Self {
        turns.into_iter().fold(Self::new(), Self::turn)
    }
}

impl FromIterator<Result<Turn, Error>> for ScriptedModel {
    fn from_iter<I: IntoIterator<Item = Result<Turn, Error>>>(replies: I) -> Self {
        replies.into_iter().fold(Self::new(), |model, reply| model.react(|_| reply))
    }
}

impl Service<Call<Prompt>> for ScriptedModel {
    type Response = Reply<Turn>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply<Turn>, Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call<Prompt>) -> Self::Future {
        let (prompt, context) = call.with_effect(Effect::ReadOnly).into_parts();
        let turn = self.answer(prompt);
        Box::pin(async move {
            let turn = turn?;
            for word in turn.text.split_inclusive(' ') {
                context.stream_text(word).await;
            }
            Ok(Reply::new(turn))
        })
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let script = lock(&self.0);
        f.debug_struct("ScriptedModel").field("turns", &script.length).field("prompts", &script.prompts.len()).finish()
    }
}
