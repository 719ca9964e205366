//! Sends calls through the dispatcher, and records what they came to.

use std::sync::Arc;

use super::{Exit, Session, closing::held_back, recorder::Calls};
use crate::{
    Call, Error, ErrorKind, Event, Problem,
    agent::{Stop, parent::Parent},
    conversation::{Batch, Closing, Entry, Origin, Pending, Progress},
    plan::{
        Approval, Held, Keys, Outcome, Plan, Request, RunKeys, Setting, Status, StoredStep, Watch, cancelled, held_in,
        share_of,
    },
    util::{Timestamp, digest, random_id},
};

/// Calls that are checked and run together.
struct Work {
    origin: Origin,
    steps: Vec<StoredStep>,
    is_turn: bool,
    /// The ids of all the calls that the model listed with them.
    listed: Vec<String>,
}

impl Session {
    /// Runs what is left of the latest turn or plan.
    pub(super) async fn dispatch(&mut self, progress: &Progress, batch: &Batch) -> Result<(), Exit> {
        let to_come = if batch.is_plan { self.steps_to_run(batch).len() } else { 0 };
        if progress.run.used.calls + to_come > self.agent.limits.calls {
            self.close(progress, batch, Closing::CallLimit).await?;
            return Err(Stop::CallLimit.into());
        }
        let held_back = batch
            .open_steps()
            .filter(|_| !batch.is_plan)
            .filter_map(|step| Some(self.result(step, held_back(progress, batch, step, || self.is_read(step))?)));
        let held_back: Vec<_> = held_back.flat_map(|result| progress.ending(&Origin::Batch, result)).collect();
        if !held_back.is_empty() {
            return self.append(held_back).await;
        }
        let steps = batch.open_steps().map(|step| {
            let edit = progress.pending(&Origin::Batch, &step.id).and_then(|pending| pending.approval.edit());
            StoredStep { arguments: edit.unwrap_or_else(|| batch.arguments_of(step).into()), ..step.clone() }
        });
        let listed = batch.steps.iter().map(|step| step.id.clone()).collect();
        let work = Work { origin: Origin::Batch, steps: steps.collect(), is_turn: !batch.is_plan, listed };
        match self.send(progress, &work).await? {
            Ok(Some(outcome)) if batch.is_plan => self.conclude_now(batch, outcome.notes).await,
            Ok(_) => Ok(()),
            Err(refusal) if !held_in(&refusal).is_empty() => {
                self.wait_for(progress, batch, &work, held_in(&refusal)).await
            }
            Err(refusal) if batch.is_plan && refusal.kind() == ErrorKind::InvalidPlan => {
                self.append(self.plan_refused(batch, &refusal)).await
            }
            Err(refusal) => {
                self.refuse_all(progress, &work, &refusal).await?;
                if batch.is_plan { self.conclude_now(batch, Vec::new()).await } else { Ok(()) }
            }
        }
    }

    /// Runs a call that has waited since an earlier turn, by itself and after the usual checks.
    pub(super) async fn run_approved(&mut self, progress: &Progress, pending: &Pending) -> Result<(), Exit> {
        if self.journal.store().is_none() {
            let message = "This call did not run, as only a conversation in a store can start a call that has waited.";
            return self.refuse(progress, pending, Error::new(ErrorKind::NotRun, message)).await;
        }
        let (approval, id) = (&pending.approval, pending.call_id());
        let arguments = approval.edit().unwrap_or_else(|| approval.arguments.to_string());
        let steps = vec![StoredStep::new(id, &approval.function, &arguments)];
        let work =
            Work { origin: Origin::Approval(pending.request.id.clone()), steps, is_turn: true, listed: Vec::new() };
        let Err(refusal) = self.send(progress, &work).await? else { return Ok(()) };
        let Some(held) = held_in(&refusal).first() else { return self.refuse_all(progress, &work, &refusal).await };
        self.announce_wait(&work, held_in(&refusal));
        let held = Held { approval: Approval { id: approval.id.clone(), ..held.approval.clone() }, ..held.clone() };
        self.append(self.asking(Some(pending), &held)).await
    }

    /// Concludes the plan `batch`, if nothing else has become more urgent.
    pub(super) async fn conclude_now(&mut self, batch: &Batch, notes: Vec<Problem>) -> Result<(), Exit> {
        let progress = self.look();
        let is_ready = |now: &&Batch| {
            now.serial == batch.serial && !now.is_overtaken() && progress.unended_writes().next().is_none()
        };
        match progress.open_batch().filter(is_ready).filter(|batch| self.steps_to_run(batch).is_empty()) {
            Some(batch) if !self.halt.is_cancelled() => self.conclude(&progress, batch, notes).await,
            _ => Ok(()),
        }
    }

    /// Gives the refusal of the calls, or else their outcome if it is final.
    async fn send(&mut self, progress: &Progress, work: &Work) -> Result<Result<Option<Outcome>, Error>, Exit> {
        self.reconcile(&work.steps).await?;
        let history = self.journal.read(|state| state.history_for(&work.origin));
        if !history.decided.is_empty() && self.base.is_past_deadline() {
            // A run that can start nothing must not use up an approval.
            return Err(Stop::Failed(Error::too_late()).into());
        }
        let calls = Arc::new(Calls::new(self, progress, work.origin.clone()));
        let watch = Arc::new(Watch::new(calls.cancel.clone(), calls.clone()));
        let setting =
            Setting { history, is_turn: work.is_turn, keys: self.keys(progress, work), watch: Some(watch.clone()) };
        self.announce(work, |step| {
            let StoredStep { id, function, arguments, .. } = step.clone();
            Some(Event::CallRequested { id, name: function, arguments })
        });
        let plan = Plan { setting, ..Plan::new(work.steps.iter().cloned().map(Into::into)) };
        let dispatcher = self.offer.dispatcher_for(&work.origin);
        let own = self
            .context
            .extension::<Arc<Parent>>()
            .map(|own| Parent { calls: Some(calls.clone()), ..Parent::clone(own) });
        let plan = own.map(Arc::new).into_iter().fold(self.context.child(plan), Call::with_extension);
        let ran = {
            let mut running = std::pin::pin!(dispatcher.run(plan));
            match self.halt.run_until_cancelled(&mut running).await {
                Some(ran) => ran,
                None if watch.has_begun() => running.await,
                None => {
                    self.announce(work, |step| Some(refused(step, cancelled())));
                    return Err(Exit::Again);
                }
            }
        };
        let outcome = match ran {
            Ok(outcome) => outcome,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.announce(work, |step| match outcome.step(&step.id) {
            Some(ended) => (!ended.was_called).then(|| ended.finished(&step.id)),
            None => Some(refused(step, left_out())),
        });
        self.calls += outcome.steps().iter().filter(|step| work.is_turn || step.status() != Status::NotRun).count();
        // Checked again, a step that waits has its arguments, and a person can be asked.
        let is_final = !(outcome.awaits_approval() && outcome.steps().iter().any(|step| step.status() == Status::Done));
        calls.record(outcome.steps(), is_final).await.map_err(Stop::NotSaved)?;
        if let Some(failure) = calls.failure.get() {
            return Err(Stop::NotSaved(failure.clone()).into());
        }
        let progress = self.look();
        if !is_final || !calls.is_undisturbed(&progress) {
            return Ok(Ok(None));
        }
        let is_left_out = |step: &&StoredStep| calls.is_unstarted(&step.id) && outcome.step(&step.id).is_none();
        let steps = self.still_to_run(&progress, work).into_iter().filter(is_left_out);
        let entries = steps.flat_map(|step| self.unrun(&progress, work, step, left_out())).collect();
        self.append(entries).await?;
        Ok(Ok(Some(outcome)))
    }

    fn keys(&self, progress: &Progress, work: &Work) -> Keys {
        let Some(started) = &progress.run.started else { return Keys::default() };
        let given = self.base.idempotency_key();
        if given.is_none() && !started.is_id_given && self.journal.store().is_none() {
            return Keys::default();
        }
        // Its writes are numbered under the id that it started with, so another id could meet a key that is used.
        let run = started.id.as_str();
        let turns = self.journal.read(|state| state.turns()).to_string();
        let turn = digest([self.base.former_idempotency_key().unwrap_or(run), &turns]);
        // An id names a message only within its conversation, and a function may send its key to a shared upstream.
        let scoped = |id: &str| {
            let conversation = self.journal.store().map(|stored| &stored.id);
            conversation.map_or_else(|| id.into(), |it| digest([it.caller().as_str(), it.name(), id]))
        };
        Keys::OfRun(RunKeys {
            run: scoped(run),
            is_given: given.is_some() || started.is_id_given,
            of_reads: scoped(&turn),
            turn,
            listed: work.listed.clone(),
        })
    }

    /// Puts the calls that need it before a person.
    async fn wait_for(&mut self, progress: &Progress, batch: &Batch, work: &Work, held: &[Held]) -> Result<(), Exit> {
        let joins = held.iter().any(|call| call.joins_earlier);
        let new = held.iter().filter(|call| !call.joins_earlier && (call.stands_alone || !joins));
        let mut entries: Vec<_> =
            new.flat_map(|call| self.asking(progress.pending(&Origin::Batch, &call.approval.id), call)).collect();
        self.announce_wait(work, held);
        if joins {
            // The model has been told to expect the earlier call's outcome, so it goes on and can say so.
            let waits =
                |id: &str| held.iter().any(|call| call.approval.id == id && (call.joins_earlier || call.stands_alone));
            entries.extend(self.closing(progress, batch, Closing::Joined, waits));
        }
        self.append(entries).await
    }

    /// The entries that ask about `call`, anew if there is an `earlier` request for it.
    fn asking(&self, earlier: Option<&Pending>, call: &Held) -> Vec<Entry> {
        let request = Request {
            id: earlier.map_or_else(random_id, |earlier| earlier.request.id.clone()),
            expires_at: Timestamp::now().after(self.agent.approval_expiry),
            stands_alone: call.stands_alone,
            definition: Some(call.definition.clone()),
            twins: call.twins.clone(),
        };
        let asked = Entry::ApprovalAsked(Approval { request: Some(request), ..call.approval.clone() });
        earlier.and_then(Pending::edit_note).into_iter().chain([asked]).collect()
    }

    async fn refuse_all(&mut self, progress: &Progress, work: &Work, refusal: &Error) -> Result<(), Exit> {
        let mut entries = Vec::new();
        for step in self.still_to_run(progress, work) {
            let share = share_of(refusal, &step.id, |id| work.steps.iter().any(|other| other.id == id));
            let error = self.offer.tools().refused(&step.function, share);
            if work.is_turn {
                self.context.notify(|| refused(step, error.clone()));
            }
            entries.extend(self.unrun(progress, work, step, error));
        }
        self.calls += if work.is_turn { work.steps.len() } else { 0 };
        self.append(entries).await
    }

    fn still_to_run<'w>(&self, progress: &'w Progress, work: &'w Work) -> Vec<&'w StoredStep> {
        let plan = progress.open_batch().filter(|_| !work.is_turn);
        plan.map_or_else(|| work.steps.iter().collect(), |plan| self.steps_to_run(plan))
    }

    fn unrun(&self, progress: &Progress, work: &Work, step: &StoredStep, error: Error) -> Vec<Entry> {
        progress.ending(&work.origin, if work.is_turn { self.result(step, error) } else { self.skipped(step, error) })
    }

    fn announce_wait(&self, work: &Work, held: &[Held]) {
        for StoredStep { id, function, .. } in &work.steps {
            let call = held.iter().map(|call| &call.approval).find(|call| call.id == *id);
            // A plan's steps are announced as they start, and these have not.
            if let Some(call) = call.filter(|_| !work.is_turn) {
                self.context.notify(|| Event::CallRequested {
                    id: id.clone(),
                    name: function.clone(),
                    arguments: call.arguments.to_string(),
                });
            }
            if work.is_turn || call.is_some() {
                let (name, reason) =
                    (call.map_or(function, |call| &call.function), call.map(|call| call.reason.clone()));
                self.context.notify(|| Event::CallWaiting { id: id.clone(), name: name.clone(), reason });
            }
        }
    }

    /// Tells the run's reader of each call of a turn.
    fn announce(&self, work: &Work, event: impl Fn(&StoredStep) -> Option<Event>) {
        if work.is_turn && self.context.sink().is_some() {
            work.steps.iter().filter_map(event).for_each(|event| self.context.notify(|| event));
        }
    }
}

fn refused(step: &StoredStep, error: Error) -> Event {
    Event::CallRefused { id: step.id.clone(), name: step.function.clone(), error }
}

fn left_out() -> Error {
    Error::new(ErrorKind::NotRun, "This call did not run, as it was taken out of its turn.")
}
