//! The one loop of an agent and a planner: it asks the conversation what comes next, does that, and adds what happened.
//!
//! The loop keeps nothing that a later process would need. Each step is chosen from one revision of the conversation,
//! and its entries are added only if that is still the latest. Otherwise the next step is chosen anew.

mod answering;
mod closing;
mod compacting;
mod consent;
mod dispatch;
mod lease;
mod offer;
mod opening;
mod planning;
mod reconcile;
mod recorder;
mod refusal;
mod reply;

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub(super) use self::recorder::Calls;
use self::{compacting::Rooms, offer::Offer};
use super::{
    Agent, Answer, RunError, Stop,
    answer::{End, Record},
    output::Output,
    parent::Parent,
    service::{Role, Setup},
    span,
};
use crate::{
    Call, CallContext, ErrorKind,
    conversation::{Closing, Conversation, Entry, Journal, Next, Progress, RunEnded},
    event::Sink,
    message::UserMessage,
    plan::ResultLimits,
    util::Timestamp,
};

pub(super) struct Session {
    agent: Agent,
    instructions: Option<Arc<str>>,
    output: Option<Output>,
    journal: Arc<Journal>,
    parent: Option<Arc<Parent>>,
    /// The run's own context, for the model.
    base: CallContext,
    /// The context for functions and rules, through which a run inside them finds this one.
    context: CallContext,
    /// The call for the latest turn, which knows what the reader has been shown of it.
    last_turn: CallContext,
    /// Ends the run.
    cancel: CancellationToken,
    /// Ends the current step: the run is cancelled, or this process is to leave it.
    halt: CancellationToken,
    offer: Offer,
    rooms: Rooms,
    /// The revision of the conversation that the current step was chosen from.
    revision: u64,
    /// The batch that the conversation had when it was handed in. Another process may have it too.
    inherited: Option<u64>,
    has_message: bool,
    is_id_unique: bool,
    /// The number of the message that it answers.
    message: u64,
    has_layers: bool,
    role: Role,
    /// It takes the run over from another agent, and has yet to say so.
    stands_in: bool,
    /// It is a guarded planner's, whose model is not shown untrusted text.
    hides_untrusted: bool,
    /// The function that runs it may have put untrusted text into its message.
    has_untrusted_input: bool,
    turns: usize,
    calls: usize,
}

/// Why a step ends the loop, or ends early.
enum Exit {
    /// The conversation has changed, or the step was halted.
    Again,
    Answer(Box<End>),
    Stop(Stop),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl Session {
    /// Makes one attempt at the run of `setup`. `call` has the earlier conversation, and `new` what the run adds to it.
    pub(super) async fn run(setup: Setup, call: Call<Conversation>, new: Vec<Entry>) -> Result<Answer, RunError> {
        let (earlier, context) = call.into_parts();
        let mut opened = setup.attempts.opened.lock().await;
        let context = context.begin_attempt().map_err(|error| setup.stopped(Stop::Failed(error), &earlier))?;
        let mut session = Self::new(setup.clone(), context);
        let _stored_run = setup.journal.store().map(|_| setup.agent.shutdown.stored_runs.token());
        let operation = span::start(session.agent.name.as_deref());
        let ended = async {
            session.message = match *opened {
                Some(message) => message,
                None => *opened.insert(session.open(&earlier, new).await?),
            };
            session.drive_under_lease().await
        };
        let ended = ended.instrument(operation.span.clone()).await;
        if matches!(ended, Err(Stop::NotSaved(_))) && session.journal.store().is_none() {
            // Nothing more is saved, but the transcript in the error can still be made whole.
            while session.wind_up(Closing::Interrupted).await.is_err() {}
        }
        span::end(operation, session.turns, session.calls, ended.as_ref().err());
        let functions = session.offer.with_model_step(session.agent.dispatcher.registry());
        let record = session.journal.read(|state| Record::of(state, &functions));
        if record.is_untrusted {
            session.base.declare_untrusted();
        }
        match ended {
            Ok(end) => Ok(Answer { end, value: super::Untyped, record }),
            Err(stop) => {
                // The cause may be the budget, guard or rate limit of whoever called this agent.
                session.base.keep_outcome_private();
                Err(RunError::new(stop, record))
            }
        }
    }

    /// Stores the run's message ahead of its attempts.
    pub(super) async fn open_in_store(
        setup: Setup,
        context: CallContext,
        message: Option<UserMessage>,
    ) -> Result<(), Stop> {
        let mut opened = setup.attempts.opened.lock().await;
        let new = Vec::from_iter(message.map(Entry::User));
        *opened = Some(Self::new(setup.clone(), context).open(&Conversation::new(), new).await?);
        Ok(())
    }

    fn new(setup: Setup, mut base: CallContext) -> Self {
        let Setup { mut agent, instructions, output, journal, cancel, role, stands_in, has_layers, attempts, .. } =
            setup;
        base.set_sink(base.sink().and_then(Sink::for_run));
        let parent = base.extension::<Arc<Parent>>().cloned();
        if base.is_guarded() {
            agent = agent.guard_untrusted();
        }
        let own =
            Parent { journal: journal.clone(), budgets: agent.budgets.clone(), outer: parent.clone(), calls: None };
        let (mut context, mut last_turn) = (base.clone(), base.clone());
        context.extensions_mut().insert(Arc::new(own));
        if agent.dispatcher.is_guarded() {
            context.set_guarded();
        }
        last_turn.set_sink(base.sink().map(Sink::for_turn));
        Self {
            offer: Offer::new(&agent, &base),
            rooms: Rooms::default(),
            instructions: instructions.or_else(|| agent.instructions.clone()),
            halt: cancel.child_token(),
            has_message: attempts.has_message,
            is_id_unique: attempts.is_id_unique,
            message: 0,
            has_layers,
            hides_untrusted: agent.is_guarded_planner(),
            has_untrusted_input: base.has_untrusted_input(),
            revision: 0,
            inherited: None,
            turns: 0,
            calls: 0,
            agent,
            output,
            journal,
            parent,
            base,
            context,
            last_turn,
            cancel,
            role,
            stands_in,
        }
    }

    async fn drive(&mut self) -> Result<End, Stop> {
        loop {
            let progress = self.look();
            let ended = match self.step(&progress).await {
                Ok(()) | Err(Exit::Again) => continue,
                Err(Exit::Answer(end)) => Ok(*end),
                Err(Exit::Stop(stop)) => Err(stop),
            };
            match self.end(&ended).await {
                Err(Exit::Stop(stop)) => return Err(stop),
                // A message may have come at the last moment.
                Err(_) => self.last_turn.settle_text(""),
                Ok(()) => return ended,
            }
        }
    }

    async fn step(&mut self, progress: &Progress) -> Result<(), Exit> {
        // A loop whose steps never wait must not keep its thread.
        tokio::task::coop::consume_budget().await;
        if self.cancel.is_cancelled() {
            return self.stop_for_cancellation().await;
        }
        if self.halt.is_cancelled() || (self.role == Role::Closer && !progress.run.is_cancelled()) {
            return Err(Stop::Interrupted.into());
        }
        // A run that goes call by call shows its model everything, whoever takes it up.
        self.hides_untrusted =
            self.agent.is_guarded_planner() && (progress.run.started.is_none() || progress.run.is_planning());
        self.update_offer(progress);
        match progress.next(Timestamp::now()) {
            Next::Recover(write) => self.recover(progress, write).await,
            Next::Close(batch, why) => self.close(progress, batch, why).await,
            Next::Refused(pending, error) => self.refuse(progress, pending, error).await,
            Next::Wait => Err(Stop::Waiting.into()),
            Next::Cancelled => Err(Stop::Cancelled.into()),
            Next::Answered(ended) => self.repeat_answer(progress, ended).await,
            // The sender of a later message has its extensions, its settings and a reader for the answer.
            _ if self.is_overtaken(progress) => Err(Stop::Interrupted.into()),
            Next::Start => self.start(progress).await,
            _ if progress.run.is_planning() && self.agent.planning.is_none() => self.take_from_planner(progress).await,
            Next::Dispatch(batch) if self.inherited == Some(batch.serial) => {
                self.close(progress, batch, Closing::Interrupted).await
            }
            Next::Dispatch(batch) => self.dispatch(progress, batch).await,
            Next::Approved(pending) => self.run_approved(progress, pending).await,
            Next::Conclude(batch) => self.conclude(progress, batch, Vec::new()).await,
            Next::Consider(turn) => self.consider(progress, turn).await,
            Next::Review(_) | Next::Ask if self.has_gained(progress) => self.offer_gained(progress).await,
            Next::Review(batch) => self.review(progress, batch).await,
            Next::Ask => self.ask(progress).await,
        }
    }

    /// Records how the run ended, unless it can still go on by itself.
    async fn end(&mut self, ended: &Result<End, Stop>) -> Result<(), Exit> {
        let progress = self.journal.progress();
        // Nobody is there to try a resumed run again, and the layer that would try another may die first.
        let is_left_to_recovery = self.journal.store().is_some() && (!self.has_message || self.has_layers);
        let entry = match ended {
            Ok(_) if progress.run.is_answered() => None,
            Ok(End { result, .. }) => {
                Some(RunEnded { result: result.clone().map(|reply| Ok(reply).into()), ..RunEnded::default() })
            }
            Err(Stop::Waiting | Stop::Interrupted | Stop::NotSaved(_)) => None,
            Err(_) if self.is_overtaken(&progress) && self.cancel.is_cancelled() => None,
            Err(_) if progress.run.ended.is_some() || progress.open_batch().is_some() => None,
            Err(stop) => {
                let wait = retry_wait(stop, progress.run.used.retries).filter(|_| is_left_to_recovery);
                let layers_first = if self.has_layers { self.agent.lease } else { Duration::ZERO };
                let retry_at = wait.map(|wait| Timestamp::now().after(wait).after(layers_first));
                Some(RunEnded {
                    stop: Some(stop.code().into()),
                    is_at_limit: stop.is_at_limit(),
                    result: None,
                    retry_at,
                })
            }
        };
        self.append(Vec::from_iter(entry.map(Entry::RunEnded))).await
    }

    fn result_limits(&self) -> ResultLimits {
        ResultLimits { hides_untrusted: self.hides_untrusted, ..self.agent.dispatcher.result_limits }
    }

    /// Whether what a rule finds in results or in an answer may quote untrusted text that the model is kept from.
    fn must_hide_findings(&self) -> bool {
        let trust = &self.journal.progress().trust;
        if self.hides_untrusted {
            trust.has_untrusted || self.base.is_untrusted()
        } else {
            trust.has_hidden && trust.is_at_stake()
        }
    }

    fn is_overtaken(&self, progress: &Progress) -> bool {
        self.journal.store().is_some() && progress.messages != self.message
    }

    /// The latest progress, from which the next step is chosen.
    fn look(&mut self) -> Arc<Progress> {
        let progress = self.journal.progress();
        self.revision = progress.revision;
        progress
    }

    /// Adds the entries of the current step, if nothing has happened since that was chosen.
    async fn append(&mut self, entries: Vec<Entry>) -> Result<(), Exit> {
        if entries.is_empty() {
            return Ok(());
        }
        let (chosen_at, added) = (self.revision, entries.iter().filter(|entry| Progress::is_revised_by(entry)).count());
        let adding = self
            .journal
            .append(|state| if state.progress().revision == chosen_at { entries.clone() } else { Vec::new() });
        if !adding.await.map_err(Stop::NotSaved)? {
            return Err(Exit::Again);
        }
        self.revision += added as u64;
        Ok(())
    }

    /// Waits for `work`, unless the step is halted first.
    async fn unless_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Exit> {
        self.halt.run_until_cancelled(work).await.ok_or(Exit::Again)
    }
}

/// How long recovery waits before its next attempt at a run, if one could get past `stop`. It gives up after 11 hours.
fn retry_wait(stop: &Stop, retries: u32) -> Option<Duration> {
    const FIRST_WAIT: Duration = Duration::from_secs(5);
    const MAX_RETRIES: u32 = 13;
    let Stop::Failed(error) = stop else { return None };
    let may_pass = error.is_retryable() || error.kind() == ErrorKind::Misconfigured;
    (may_pass && retries < MAX_RETRIES)
        .then(|| error.retry_after().unwrap_or_default().max(FIRST_WAIT * 2_u32.pow(retries)))
}
