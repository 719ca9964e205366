//! The call-by-call loop.

use futures_util::future::join;
use tokio::sync::mpsc;

use super::{
    Stop,
    correction::Correction,
    limits::Repeats,
    output::Output,
    session::{End, Session},
};
use crate::{
    Reply,
    model::{Entry, Prompt},
    plan::{Keys, ToolCall, ToolResult, Watch},
};

impl Session {
    /// Runs the calls that a pause held up, and goes on from there.
    pub(super) async fn go_on_with(&mut self, calls: Vec<ToolCall>, output: Option<&Output>) -> Result<End, Stop> {
        let any_denied = self.record.history.approvals().iter().any(|approval| approval.denial().is_some());
        let results = if calls.is_empty() { Vec::new() } else { self.run_calls(calls).await? };
        self.spend_approvals().await?;
        match self.ending_of(&results).filter(|_| !any_denied) {
            Some(reply) => self.answer_with(reply.clone(), output).await,
            None => self.call_by_call(output).await,
        }
    }

    pub(super) async fn call_by_call(&mut self, output: Option<&Output>) -> Result<End, Stop> {
        let setting = Prompt {
            instructions: self.instructions_with(&[output.map(Output::instructions)]),
            tools: self.agent.dispatcher.tools().manifest().into(),
            output: output.map(Output::schema),
            ..Prompt::default()
        };
        let (mut correction, mut repeats) = (Correction::new(output.map_or(0, Output::tries)), Repeats::default());
        loop {
            // The turn that was just added, or the answer of a run that is resumed after its end.
            if let Some(text) = self.last_words().map(|turn| turn.text.clone()) {
                self.show(&text);
                match self.cancel.run_until_cancelled(self.answer(text, output)).await.ok_or(Stop::Cancelled)? {
                    Ok(end) => return Ok(end),
                    Err(attempt) => correction.correct(self, attempt).await?,
                }
            }
            let turn = self.ask(&setting, true).await?;
            let calls = turn.calls.clone();
            if let Err(stop) = self.count_calls(calls.len()) {
                self.add_unrun(turn, "This call did not run, as the run has reached its limit on calls.").await?;
                return Err(stop);
            }
            // Saved before any of its calls starts.
            self.add(Entry::Model(turn)).await?;
            if calls.is_empty() {
                continue;
            }
            let results = self.run_calls(calls.clone()).await?;
            if let Some(reply) = self.ending_of(&results) {
                return self.answer_with(reply.clone(), output).await;
            }
            match repeats.count(&calls, &results, self.agent.dispatcher.tools()) {
                0 => {}
                count if count >= self.agent.limits.repeats => return Err(Stop::Repeating),
                count if count + 1 == self.agent.limits.repeats => {
                    self.add(Entry::Feedback(Repeats::WARNING.into())).await?
                }
                _ => {}
            }
        }
    }

    /// Runs a turn's calls and records their results. If the run is being saved, each is saved as it comes.
    async fn run_calls(&mut self, calls: Vec<ToolCall>) -> Result<Vec<ToolResult>, Stop> {
        let (ended, mut steps) = mpsc::unbounded_channel();
        let listed = self.record.conversation.entries().iter().rev().find_map(|entry| match entry {
            Entry::Model(turn) => Some(turn.calls.iter().map(|call| call.id.clone()).collect()),
            _ => None,
        });
        let ended = Some(ended).filter(|_| self.saver.is_set());
        let watch = Watch { cancel: self.cancel.clone(), ended };
        let keys = Keys::ByPlace(listed.unwrap_or_default());
        let (dispatcher, turn) = (&self.agent.dispatcher, self.dispatching(calls));
        let running = dispatcher.dispatch_watched(&mut self.record.history, turn, keys, watch);
        let saving = async {
            let mut saved = Ok(());
            while let Some(step) = steps.recv().await {
                let result = Entry::Result(dispatcher.result_of(step.id(), &step));
                saved = saved.and(self.saver.add(&mut self.record.conversation, result).await);
                if saved.is_err() {
                    self.cancel.cancel();
                }
            }
            saved
        };
        let ((results, waiting), mut saved) = join(running, saving).await;
        if !waiting.is_empty() {
            return Err(self.pause(&waiting, None));
        }
        let open = self.record.conversation.open_calls();
        for result in results.iter().filter(|result| open.iter().any(|call| call.id == result.id)) {
            saved = saved.and(self.add(Entry::Result(result.clone())).await);
        }
        saved.map(|()| results)
    }

    /// The result that ends the run. There is none if a call failed, as the answer would hide that.
    fn ending_of<'r>(&self, results: &'r [ToolResult]) -> Option<&'r Reply> {
        let ending = results.iter().find(|result| self.is_ended_by(&result.name))?;
        ending.envelope.result().ok().filter(|_| results.iter().all(|result| result.envelope.is_success()))
    }

    pub(super) fn is_ended_by(&self, function: &str) -> bool {
        self.agent.dispatcher.tools().get(function).is_some_and(|tool| tool.binding().ends_run)
    }
}
