//! Asks the model, and decides whether its reply or a function's result ends the run.

use std::sync::Arc;

use super::{Exit, Session, planning::Reading};
use crate::{
    Call, Effect, Error, ErrorKind, Reply, Source,
    agent::{Attempt, Stop, answer::End, output::Output, planner::words},
    conversation::{Batch, Conversation, Entry, Finish, Progress, RunEnded, Spent, Subject, Turn},
    kit::Route,
    model::{
        FailedAttempts, Prompt,
        markup::{MarkupScreen, WrittenCalls, drop_reasoning},
    },
    plan::{ToolResult, make_ids_distinct},
    util::{Limit, Timed, Timestamp},
};

/// A small model that has only been told how to write plans goes on writing them.
const IN_WORDS: &str = "Once you have been shown the results that you need, send no more plans. Give your final answer \
    then: a reply to the user in plain sentences, with no JSON.";
const UNFINISHED: &str = "Your last reply was not complete. Reply again.";
const CALL_IN_TEXT: &str = "Your last reply wrote a function call as text, so it did not run, and nobody was shown it. \
    To call a function, send a real function call. To answer, write no call markup.";
const CALL_OUTSIDE_PLAN: &str = "Your last reply wrote a function call as text, so it did not run. Put it in a plan.";
const REPEATING: &str = "You have made these calls before, and got the same results. Repeating them again ends the run. \
    Do something else, or answer with what you have.";

impl Session {
    pub(super) async fn ask(&mut self, progress: &Progress) -> Result<(), Exit> {
        let allowed = self.output.as_ref().map_or(0, |output| output.attempts);
        if let Some(attempts) = Attempt::all_used(progress, Subject::Answer, allowed).filter(|_| self.output.is_some())
        {
            return Err(Stop::Invalid(attempts).into());
        }
        if let Some(entries) = self.handing_over(progress)? {
            return self.append(entries).await;
        }
        self.ensure_may_ask(progress)?;
        let prompt = self.prompt(progress);
        if self.compact(progress, &prompt).await? {
            return Ok(());
        }
        let (mut turn, withheld) = match self.request_what_is_taken(progress, prompt).await {
            Err(Exit::Stop(Stop::Failed(error))) if error.kind() == ErrorKind::ContextOverflow => {
                return self.compact_after(error, progress).await;
            }
            taken => taken?,
        };
        self.rooms.messages = None;
        let spent = Spent::on(&turn);
        if let Some(parent) = &self.parent {
            parent.spend(&spent).await;
        }
        self.journal
            .read(|state| make_ids_distinct(turn.calls.iter_mut().map(|call| &mut call.id), |id| state.has_call(id)));
        self.unwrap_calls(&mut turn);
        // An agent's model is shown everything, so whatever a rule or a layer has read may have reached it.
        let has_read_more = self.has_untrusted_input || (self.base.is_untrusted() && !self.hides_untrusted);
        turn.is_untrusted |= has_read_more || progress.trust.exposure.is_some();
        let mut needs_full_answer = false;
        let dropped = Entry::Spent(Spent { is_dropped_turn: true, is_untrusted: turn.is_untrusted, ..spent });
        let (entries, stop) = match turn.finish {
            Finish::Complete if turn.is_empty() => (vec![dropped.clone()], Some(Stop::Empty)),
            Finish::Complete => match self.read_as_planner(progress, &turn) {
                Reading::Simple => (vec![dropped.clone(), Entry::HandedOver], None),
                Reading::Answer if self.needs_full_answer(progress, &turn.text) => {
                    needs_full_answer = true;
                    (vec![dropped.clone()], None)
                }
                Reading::Answer => (vec![Entry::Model(turn)], None),
                Reading::Plan(more, stop) => {
                    ([with_calls_unrun(turn, "This call did not run. Put it in a plan."), more].concat(), stop)
                }
            },
            finish => (
                with_calls_unrun(turn, "This call did not run, as the reply that held it was not complete."),
                Some(stop_for(finish)),
            ),
        };
        match self.append(withheld.into_iter().chain(entries).collect()).await {
            // The reply was written without something that has happened since, so the model is asked again.
            Err(Exit::Again) => {
                self.last_turn.settle_text("");
                self.journal.append(|_| vec![dropped.clone()]).await.map_err(Stop::NotSaved)?;
                Ok(())
            }
            Ok(()) if needs_full_answer => self.answer_in_full().await,
            added => added.and(stop.map_or(Ok(()), |stop| Err(stop.into()))),
        }
    }

    fn ensure_may_ask(&self, progress: &Progress) -> Result<(), Stop> {
        if progress.run.used.turns >= self.agent.limits.turns {
            return Err(Stop::TurnLimit);
        }
        self.ensure_may_spend(progress)
    }

    pub(super) fn ensure_may_spend(&self, progress: &Progress) -> Result<(), Stop> {
        self.agent.budgets.ensure_left(progress)?;
        self.parent.iter().try_for_each(|parent| parent.ensure_budgets_left())?;
        if self.base.is_past_deadline() { Err(Stop::Failed(Error::too_late())) } else { Ok(()) }
    }

    /// The one place where a model is called.
    pub(super) async fn send_to(&self, model: &Route<Prompt, Turn>, call: Call<Prompt>) -> Result<Turn, Exit> {
        let failed = FailedAttempts::default();
        let reply = model.send(call.with_extension(failed.clone()));
        let reply = self.unless_halted(Timed::new(reply, Limit::until(self.base.deadline()))).await;
        for spent in failed.take() {
            self.spend(spent).await?;
        }
        let reply = reply?.unwrap_or(Err(ErrorKind::Timeout.into())).map_err(Stop::Failed)?;
        let degraded = Some(reply.source()).filter(|source| *source != Source::Live);
        let mut turn = Turn { degraded, is_untrusted: reply.is_untrusted(), is_hidden: false, ..reply.into_data() };
        drop_reasoning(&mut turn.text);
        Ok(turn)
    }

    /// Asks for a reply that is no turn. Its text is not for the reader, and its tokens count whatever becomes of it.
    pub(super) async fn request_aside(&self, model: &Route<Prompt, Turn>, prompt: Prompt) -> Result<Turn, Exit> {
        self.ensure_may_spend(&self.journal.progress())?;
        let (prompt, mut context) = self.base.child(prompt).with_effect(Effect::ReadOnly).into_parts();
        context.set_sink(None);
        let turn = self.send_to(model, Call::from_parts(prompt, context)).await?;
        self.spend(Spent::on(&turn)).await.map(|()| turn)
    }

    /// A planner's text may be a plan, so it is not shown as it comes.
    pub(super) async fn request(&mut self, progress: &Progress, prompt: Prompt) -> Result<Turn, Exit> {
        self.turns += 1;
        let (prompt, plain) = self.base.child(prompt).with_effect(Effect::ReadOnly).into_parts();
        let (mut shown, is_shown) = (plain.clone(), !progress.run.is_planning());
        shown.set_sink(plain.sink().map(|sink| sink.for_turn().screened(MarkupScreen::new(prompt.tools.clone()))));
        let call = Call::from_parts(prompt, if is_shown { shown.clone() } else { plain });
        let turn = self.send_to(&self.agent.model, call).await;
        let text = turn.as_ref().ok().filter(|_| is_shown && shown.wants_text()).map_or("", |turn| &turn.text);
        shown.settle_text(&text[..self.call_markup_in(text).unwrap_or(text.len())]);
        self.last_turn = shown;
        turn
    }

    /// Where the model wrote a call in its text, if it did. A typed answer's JSON is data, whatever it looks like.
    pub(super) fn call_markup_in(&self, text: &str) -> Option<usize> {
        let is_data = self.output.is_some() && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        WrittenCalls::find(text, &self.offer.manifest).filter(|_| !is_data).map(|markup| markup.start)
    }

    pub(super) fn prompt(&self, progress: &Progress) -> Prompt {
        self.prompt_of(progress, self.journal.read(|state| state.shown().clone()))
    }

    pub(super) fn prompt_of(&self, progress: &Progress, shown: Conversation) -> Prompt {
        let conversation = self.agent.shorten.as_ref().map_or_else(|| shown.clone(), |shorten| shorten.0(&shown));
        let how_to_plan = self
            .planning(progress)
            .map(|planning| words::instructions(&self.offer.manifest, self.agent.search.as_ref(), planning.needs_plan));
        let how_to_answer = self.output.as_ref().map(Output::instructions).or(how_to_plan.as_ref().map(|_| IN_WORDS));
        let guard = self.hides_untrusted.then(|| words::guard(&self.offer.manifest, self.offer.tools()));
        let more: Vec<_> = how_to_plan.as_deref().into_iter().chain(guard.as_deref()).chain(how_to_answer).collect();
        let instructions = match &more[..] {
            [] => self.instructions.clone(),
            more => {
                Some(Arc::from([Vec::from_iter(self.instructions.as_deref()), more.to_vec()].concat().join("\n\n")))
            }
        };
        if how_to_plan.is_some() {
            return Prompt { instructions, conversation, ..Prompt::default() };
        }
        Prompt {
            instructions,
            conversation,
            tools: self.offer.manifest.clone(),
            output: self.output.as_ref().map(Output::schema),
            output_order: self.output.as_ref().map(|output| output.order.clone()).unwrap_or_default(),
            ..Prompt::default()
        }
    }

    /// Acts on words of the model that ask for no call.
    pub(super) async fn consider(&mut self, progress: &Progress, turn: &Turn) -> Result<(), Exit> {
        if turn.finish != Finish::Complete {
            // A provider takes a conversation that ends in the model's words for a reply to go on with, or refuses it.
            return self.append(vec![Entry::Feedback(UNFINISHED.into())]).await;
        }
        if let Reading::Plan(entries, stop) = self.read_as_planner(progress, turn) {
            self.append(entries).await?;
            return stop.map_or(Ok(()), |stop| Err(stop.into()));
        }
        if !turn.is_hidden && self.call_markup_in(&turn.text).is_some() {
            self.last_turn.settle_text("");
            let told = if self.planning(progress).is_some() { CALL_OUTSIDE_PLAN } else { CALL_IN_TEXT };
            return self.append(vec![Entry::Feedback(told.into())]).await;
        }
        if !progress.run.unmet.is_empty() {
            return Err(Stop::Unmet(progress.run.unmet.clone()).into());
        }
        self.answer_in_words(&turn.text).await
    }

    /// Acts on the results of a turn or a plan.
    pub(super) async fn review(&mut self, progress: &Progress, batch: &Batch) -> Result<(), Exit> {
        let (unmet, limit) = (&progress.run.unmet, self.agent.limits.repeats);
        if !unmet.is_empty()
            && self.planning(progress).is_some_and(|planning| progress.run.used.plans >= planning.max_plans)
        {
            return Err(Stop::Unmet(unmet.clone()).into());
        }
        if let Some(reply) = self.ending_of(batch).filter(|_| unmet.is_empty()) {
            return self.answer_with(reply.clone()).await;
        }
        match if batch.is_plan { 0 } else { self.journal.read(|state| state.repeats_in_a_row()) } {
            0 => self.ask(progress).await,
            count if count >= limit => Err(Stop::Repeating.into()),
            count if count + 1 == limit => self.append(vec![Entry::Feedback(REPEATING.into())]).await,
            _ => self.ask(progress).await,
        }
    }

    /// Gives the answer of a run that has ended, with no request to the model.
    pub(super) async fn repeat_answer(&mut self, progress: &Progress, ended: &RunEnded) -> Result<(), Exit> {
        if !self.has_message && progress.undecided(Timestamp::now()).next().is_some() {
            return Err(Stop::Waiting.into());
        }
        match ended.result.as_ref().and_then(|result| result.result().ok()) {
            // Its mark is not stored with it.
            Some(reply) if progress.trust.has_untrusted => self.answer_with(reply.clone().untrusted()).await,
            Some(reply) => self.answer_with(reply.clone()).await,
            None => self.answer_in_words(progress.reply.as_ref().map_or("", |turn| &turn.text)).await,
        }
    }

    /// The result that ends the run. There is none if a call failed, as the answer would hide that.
    fn ending_of<'b>(&self, batch: &'b Batch) -> Option<&'b Reply> {
        let ends_run = |name: &str| self.offer.tools().get(name).is_some_and(|tool| tool.binding().ends_run);
        let (_, ending) = batch.results().find(|(_, result)| ends_run(&result.name))?;
        ending.envelope.result().ok().filter(|_| batch.results().all(|(_, result)| result.envelope.is_success()))
    }

    async fn answer_in_words(&mut self, text: &str) -> Result<(), Exit> {
        match self.judge(text.to_owned()).await? {
            Ok(end) => {
                self.last_turn.settle_text(text);
                Err(Exit::Answer(end.into()))
            }
            Err(attempt) => {
                self.last_turn.settle_text("");
                let told = match (self.must_hide_findings(), self.base.is_untrusted()) {
                    (true, _) => Attempt::into_stock_entries,
                    (false, true) => Attempt::into_untrusted_entries,
                    (false, false) => Attempt::into_entries,
                };
                self.append(told(attempt, Subject::Answer)).await
            }
        }
    }

    /// A function's result is the answer as it is: the model cannot be asked to correct it.
    async fn answer_with(&self, reply: Reply) -> Result<(), Exit> {
        let text = reply.data().as_str().filter(|_| self.output.is_none());
        let end = self.judge(text.map_or_else(|| reply.data().to_string(), str::to_owned)).await?;
        Err(Exit::Answer(End { result: Some(reply), ..end.map_err(|attempt| Stop::Invalid(vec![attempt]))? }.into()))
    }

    pub(super) async fn judge(&self, text: String) -> Result<Result<End, Attempt>, Exit> {
        let json = match &self.output {
            Some(output) => {
                self.unless_halted(output.judge(&text, &self.context, self.agent.dispatcher.rule_timeout())).await?
            }
            None => Ok(serde_json::Value::Null),
        };
        Ok(json.map(|json| End { text, result: None, json }))
    }
}

/// For a reply that is not complete.
pub(super) fn stop_for(finish: Finish) -> Stop {
    match finish {
        Finish::Refused => Stop::Refused,
        Finish::Filtered => Stop::Filtered,
        _ => Stop::CutOff,
    }
}

/// A turn, and the results that say `why` none of its calls ran.
fn with_calls_unrun(turn: Turn, why: &'static str) -> Vec<Entry> {
    let unrun =
        turn.calls.iter().map(|call| Entry::Result(ToolResult::failed(call, Error::new(ErrorKind::NotRun, why))));
    let unrun: Vec<_> = unrun.collect();
    [Entry::Model(turn)].into_iter().chain(unrun).collect()
}
