//! The loop itself.

use super::{Agent, Answer, RunError, Stop};
use crate::{
    Call, CallContext, Effect, Error, ErrorKind, Reply,
    model::{Conversation, Entry, Finish, Prompt, Usage},
    plan::{ToolResult, make_ids_distinct},
    util::{Limit, Timed},
};

pub(super) async fn run(agent: &Agent, call: Call<Conversation>) -> Result<Answer, RunError> {
    let (conversation, context) = call.into_parts();
    let prompt = Prompt {
        instructions: agent.instructions.clone(),
        conversation,
        tools: agent.dispatcher.tools().manifest().into(),
    };
    let mut turns = Turns { agent, context, prompt, usage: Usage::default() };
    let end = turns.until_answered().await;
    let (conversation, usage) = (turns.prompt.conversation, turns.usage);
    match end {
        Ok((text, result)) => Ok(Answer { text, result, conversation, usage }),
        Err(stop) => Err(RunError { stop, conversation, usage }),
    }
}

struct Turns<'a> {
    agent: &'a Agent,
    context: CallContext,
    prompt: Prompt,
    usage: Usage,
}

impl Turns<'_> {
    async fn until_answered(&mut self) -> Result<(String, Option<Reply>), Stop> {
        for _ in 0..self.agent.max_turns {
            if self.context.is_past_deadline() {
                return Err(Stop::Failed(Error::too_late()));
            }
            let asking = self.agent.model.send(self.context.child(self.prompt.clone()).with_effect(Effect::ReadOnly));
            let reply = Timed::new(asking, Limit::until(self.context.deadline())).await;
            let mut turn = reply.unwrap_or(Err(ErrorKind::Timeout.into())).map_err(Stop::Failed)?.into_data();
            self.usage += turn.usage;
            let stop = match turn.finish {
                Finish::Complete if turn.calls.is_empty() && turn.text.trim().is_empty() => return Err(Stop::Empty),
                Finish::Complete => None,
                Finish::CutOff => Some(Stop::CutOff),
                Finish::Refused => Some(Stop::Refused),
                Finish::Filtered => Some(Stop::Filtered),
            };
            let taken = self.prompt.conversation.calls().map(|call| call.id.clone()).collect();
            make_ids_distinct(turn.calls.iter_mut().map(|call| &mut call.id), taken);
            let (text, calls) = (turn.text.clone(), turn.calls.clone());
            self.prompt.conversation.push(Entry::Model(turn));
            if let Some(stop) = stop {
                let error =
                    Error::new(ErrorKind::NotRun, "This call did not run, as the reply that held it was not complete.");
                self.record(calls.iter().map(|call| ToolResult::failed(call, error.clone())));
                return Err(stop);
            }
            if calls.is_empty() {
                return Ok((text, None));
            }
            let results = self.agent.dispatcher.dispatch(self.context.child(calls)).await;
            let last = results.iter().find_map(|result| self.ends_run(result)).cloned();
            self.record(results);
            if let Some(reply) = last {
                return Ok((
                    reply.data().as_str().map_or_else(|| reply.data().to_string(), str::to_owned),
                    Some(reply),
                ));
            }
        }
        Err(Stop::TurnLimit)
    }

    fn ends_run<'r>(&self, result: &'r ToolResult) -> Option<&'r Reply> {
        let tool = self.agent.dispatcher.tools().get(&result.name)?;
        result.envelope.result().ok().filter(|_| tool.binding().ends_run)
    }

    fn record(&mut self, results: impl IntoIterator<Item = ToolResult>) {
        for result in results {
            self.prompt.conversation.push(Entry::Result(result));
        }
    }
}
