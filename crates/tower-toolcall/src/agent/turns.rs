//! The call-by-call loop.

use super::{
    Stop,
    correction::Correction,
    output::Output,
    session::{End, Session},
};
use crate::{
    Reply,
    model::{Entry, Prompt},
    plan::ToolResult,
};

impl Session {
    pub(super) async fn call_by_call(&mut self, output: Option<&Output>) -> Result<End, Stop> {
        let setting = Prompt {
            instructions: self.instructions_with(&[output.map(Output::instructions)]),
            tools: self.agent.dispatcher.tools().manifest().into(),
            output: output.map(Output::schema),
            ..Prompt::default()
        };
        let mut correction = Correction::new(output.map_or(0, Output::tries));
        loop {
            let turn = self.ask(&setting).await?;
            let (text, calls) = (turn.text.clone(), turn.calls.clone());
            self.add(Entry::Model(turn)).await?;
            if calls.is_empty() {
                match self.answer(text, output).await {
                    Ok(end) => return Ok(end),
                    Err(attempt) => correction.correct(self, attempt).await?,
                }
                continue;
            }
            let turn = self.context.child(calls);
            let results = self.agent.dispatcher.dispatch_in(&mut self.record.history, turn).await;
            let last = results.iter().find_map(|result| self.ends_run(result)).cloned();
            for result in results {
                self.add(Entry::Result(result)).await?;
            }
            if let Some(reply) = last {
                return self.answer_with(reply, output).await;
            }
        }
    }

    fn ends_run<'r>(&self, result: &'r ToolResult) -> Option<&'r Reply> {
        result.envelope.result().ok().filter(|_| self.is_ended_by(&result.name))
    }

    pub(super) fn is_ended_by(&self, function: &str) -> bool {
        self.agent.dispatcher.tools().get(function).is_some_and(|tool| tool.binding().ends_run)
    }
}
