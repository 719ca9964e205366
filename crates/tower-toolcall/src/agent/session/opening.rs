//! How a run begins.

use super::{Exit, Session};
use crate::{
    CallContext, Error,
    agent::{
        Agent, Stop,
        planner::intent::{names_a_function, read},
    },
    conversation::{Closing, Conversation, Entry, Finish, Progress, RunStarted, State},
    plan::{History, ToolCall},
    util::random_id,
};

impl Agent {
    pub(in crate::agent) fn describe_run(&self, context: &CallContext) -> RunStarted {
        RunStarted {
            caller: context.caller().cloned(),
            agent: self.name.clone(),
            functions: None,
            id: context.idempotency_key().map_or_else(random_id, str::to_owned),
            is_id_given: context.idempotency_key().is_some(),
            is_planner: self.planning.is_some(),
            continues: false,
        }
    }

    /// The entries that put the writes of a plan in doubt, if format version 1 saved that plan and not its results.
    pub(in crate::agent) fn interrupted_plan(&self, state: &State, has_message: bool) -> Vec<Entry> {
        const TOLD: &str = "That plan was interrupted, and its results are not known. Any of its writes may have taken \
            effect: check whether it did, or tell the user, before you send one again.";
        let is_note = |entry: &&Entry| matches!(entry, Entry::Approval(_) | Entry::Unsettled(_));
        let notes: Vec<_> = state.conversation().iter().rev().take_while(is_note).collect();
        let Some(Entry::Model(turn)) = state.conversation().iter().rev().nth(notes.len()) else { return Vec::new() };
        // An agent's answer may look like a plan, but then nothing was recorded about its steps.
        let may_be_plan = self.planning.is_some() || !has_message || !notes.is_empty();
        let is_unrecorded =
            state.progress().run.started.is_none() && turn.calls.is_empty() && turn.finish == Finish::Complete;
        let plan = (may_be_plan && is_unrecorded).then(|| read(&turn.text).ok()).flatten();
        let Some(plan) = plan.filter(|plan| names_a_function(plan, &self.dispatcher.registry())) else {
            return Vec::new();
        };
        let edit_of = |id: &str| {
            notes.iter().find_map(|entry| {
                if let Entry::Approval(call) = entry { call.edit().filter(|_| call.id == id) } else { None }
            })
        };
        let steps = plan.steps().iter().map(|step| {
            let arguments = edit_of(step.id()).unwrap_or_else(|| step.arguments().to_string());
            Entry::Unsettled(ToolCall::new(step.id(), step.function(), arguments))
        });
        steps.chain([Entry::Feedback(TOLD.into())]).collect()
    }
}

impl Session {
    /// Gives the number of the message that the run answers.
    pub(super) async fn open(&mut self, earlier: &Conversation, mut new: Vec<Entry>) -> Result<u64, Stop> {
        // Whoever resumes the run will not know where its message came from.
        for entry in new.iter_mut().filter(|_| self.has_untrusted_input) {
            if let Entry::User(message) = entry {
                *message = message.clone().untrusted();
            }
        }
        if self.journal.store().is_some() {
            return self.open_stored(new).await;
        }
        let may_call = self.offer.names().next().is_some() || self.agent.dispatcher.catalogue().is_some();
        let parent = self.parent.as_ref().filter(|_| may_call);
        let history = parent.map_or_else(History::new, |parent| parent.history());
        let interrupted_plan = self.journal.read(|state| {
            *state = State::after(history, earlier);
            self.agent.interrupted_plan(state, !new.is_empty())
        });
        self.inherited = self.look().open_batch().map(|batch| batch.serial);
        let opening = async {
            self.append(interrupted_plan).await?;
            if !new.is_empty() {
                // The results of the last turn come before the message, as no other process is adding entries.
                self.wind_up(Closing::Superseded).await?;
            }
            self.append(new).await
        };
        if let Err(Exit::Stop(stop)) = opening.await { Err(stop) } else { Ok(self.look().messages) }
    }

    /// Adds the message at once, whoever is working on the conversation, so that no earlier write starts after it.
    async fn open_stored(&mut self, new: Vec<Entry>) -> Result<u64, Stop> {
        self.journal.catch_up().await.map_err(Stop::NotSaved)?;
        let Some(Entry::User(message)) = new.first() else {
            let exists = self.journal.read(|state| state.conversation().len() > 0);
            return if exists {
                Ok(self.look().messages)
            } else {
                Err(Stop::Failed(Error::not_found("There is no such conversation.")))
            };
        };
        let mut number = 0;
        let adding = self.journal.append(|state| {
            let progress = state.progress();
            number = progress.messages;
            let is_waiting = progress.approvals.iter().any(|pending| pending.holds_batch);
            let run =
                RunStarted { continues: progress.run.is_under_way() && !is_waiting, ..self.run_started(progress) };
            let is_resent =
                if self.is_id_unique { state.has_message_id(&run.id) } else { state.has_message(&run.id, message) };
            if run.is_id_given && is_resent {
                return Vec::new();
            }
            number += 1;
            new.iter().cloned().chain([Entry::RunStarted(run)]).collect()
        });
        adding.await.map_err(Stop::NotSaved)?;
        Ok(number)
    }

    pub(super) async fn start(&mut self, progress: &Progress) -> Result<(), Exit> {
        let mut run = self.run_started(progress);
        if let Some(RunStarted { id, is_id_given, agent, is_planner, .. }) = progress.run.started.as_deref().cloned() {
            if !progress.run.is_answered() {
                run = RunStarted { id, is_id_given, continues: true, ..run };
            }
            if !self.stands_in {
                (run.agent, run.is_planner) = (agent, is_planner);
            }
        }
        self.append(vec![Entry::RunStarted(run)]).await?;
        self.stands_in = false;
        Ok(())
    }

    fn run_started(&self, progress: &Progress) -> RunStarted {
        let is_as_before = progress.run.offered.as_ref().is_some_and(|before| self.offer.names().eq(before.iter()));
        let functions = (!is_as_before).then(|| self.offer.names().map(str::to_owned).collect());
        RunStarted { functions, ..self.agent.describe_run(&self.base) }
    }
}
