//! One step, from its inputs to its outcome.

use futures_util::FutureExt;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Instrument;

use super::{
    late,
    schedule::{FirstFailure, Schedule, not_run},
};
use crate::{
    Call, CallContext, Error, ErrorKind, Event, Problem, Reply, Source,
    plan::{
        CheckedPlan, CheckedStep, Keys, Recorded, Setting, Status, StepOutcome, Watch, budget::Budget, reference,
        rules::Refusal, watch::cancelled,
    },
    util::{Timestamp, text::quoted},
    write::WriteState,
};

/// A step whose inputs are ready.
pub(super) struct ReadyStep {
    step: CheckedStep,
    place: usize,
    /// How many writes of its function the plan has made.
    earlier_writes: usize,
    /// The part of the budget that is kept for its result.
    pub(super) set_aside: usize,
    /// The most degraded of its inputs.
    inputs: Source,
    /// Its arguments were not known when the rules were checked.
    is_newly_known: bool,
    refusal: Option<(Status, Error)>,
}

/// What a step leaves behind, beside its outcome.
#[derive(Default)]
struct Left {
    notes: Vec<Problem>,
    running: Option<TaskTrackerToken>,
    /// Its call, if its write has not ended.
    runs_on: Option<CallContext>,
}

impl ReadyStep {
    pub(super) fn prepare(
        step: &CheckedStep,
        place: usize,
        schedule: &Schedule<'_>,
        budget: &mut Budget,
        allows_degraded_writes: bool,
    ) -> Self {
        let mut ready = Self {
            step: step.clone(),
            place,
            earlier_writes: schedule.writes_of(step.function().name()),
            set_aside: 0,
            inputs: Source::Live,
            is_newly_known: step.template.is_some(),
            refusal: budget.ensure_left().err().map(|error| (Status::NotRun, error)),
        };
        let Some(template) = step.template.as_ref().filter(|_| ready.refusal.is_none()) else { return ready };
        (ready.step.marks, ready.step.reads) = (schedule.marks_of(step), schedule.reads_of(step));
        for id in &template.inputs {
            ready.inputs = ready.inputs.or_worse(schedule.reply_of(id).map_or(Source::Live, Reply::source));
            if ready.inputs != Source::Live && step.is_write() && !allows_degraded_writes {
                let message = format!("This write did not run, as the result of step {} is not live data.", quoted(id));
                return Self { refusal: Some((Status::NotRun, Error::new(ErrorKind::NotRun, message))), ..ready };
            }
        }
        let max_bytes = step.tool.binding().reading.max_bytes;
        let arguments = reference::resolve(&template.written, max_bytes, |id| schedule.reply_of(id).map(Reply::data))
            .map_err(|problem| Error::from(ErrorKind::InvalidArguments).with_problems([problem]))
            .and_then(|arguments| step.tool.check_as(&step.given.function, arguments));
        match arguments {
            Ok(arguments) => match budget.admit(&arguments) {
                Ok(set_aside) => {
                    (ready.step.arguments, ready.step.template, ready.set_aside) = (arguments, None, set_aside)
                }
                Err(error) => ready.refusal = Some((Status::NotRun, error)),
            },
            Err(error) => ready.refusal = Some((Status::Failed, error)),
        }
        ready
    }

    /// Gives the outcome, and the notes of lenient rules.
    pub(super) async fn run(
        self,
        plan: &CheckedPlan,
        context: &CallContext,
        watch: &Watch,
        failure: FirstFailure,
    ) -> (StepOutcome, Vec<Problem>) {
        let (place, mut left) = (self.place, Left::default());
        // `writes_finished` has to wait for the record of a write, too.
        let recording =
            (watch.recorder.is_some() && self.step.is_write()).then(|| self.step.tool.binding().running_writes.token());
        let mut outcome = self.start(plan, context, watch, &failure, &mut left).await;
        if outcome.step.has_untrusted_arguments() {
            outcome.envelope = outcome.envelope.untrusted();
        }
        if outcome.status != Status::Done {
            // Set here, so that a write which is polled next already sees it.
            failure.get_or_init(|| outcome.id().to_owned());
        }
        watch.end(place, &outcome);
        if let Some(recorder) = watch.recorder.as_ref().filter(|_| outcome.was_called) {
            recorder.end(&outcome).await;
            if let Some(call) = left.runs_on {
                let following = late::follow(recorder.clone(), outcome.clone(), call);
                tokio::spawn(following.map(move |()| drop((recording, left.running))).in_current_span());
            }
        }
        (outcome, left.notes)
    }

    async fn start(
        self,
        plan: &CheckedPlan,
        context: &CallContext,
        watch: &Watch,
        failure: &FirstFailure,
        left: &mut Left,
    ) -> StepOutcome {
        let Self { mut step, place, earlier_writes, inputs, is_newly_known, refusal, .. } = self;
        if let Some((status, error)) = refusal {
            return StepOutcome::unstarted(step, status, error);
        }
        let Setting { history, is_turn, keys, .. } = &plan.proposal.sound.setting;
        if let Some(earlier) = plan.proposal.reused_by(&step) {
            let earlier = earlier.outcome(&step.tool);
            // A person may have edited that call, and the record has to say what ran.
            step.arguments = earlier.step.arguments.clone();
            return StepOutcome { step, is_reused: true, was_called: false, ..earlier };
        }
        let call = |step: &CheckedStep| plan.proposal.call_for(step, place, earlier_writes, context);
        if is_newly_known {
            match watch.cancel.run_until_cancelled(judge(plan, &step, context)).await {
                None => return StepOutcome::unstarted(step, Status::NotRun, cancelled()),
                Some(Ok(noted)) => left.notes = noted,
                Some(Err(Refusal { holds_for_repeats: false, .. })) if step.tool.has_record(call(&step)).await => {
                    step.is_repeat = true;
                }
                Some(Err(Refusal { error, .. })) => {
                    let waits = error.kind() == ErrorKind::ApprovalRequired;
                    return StepOutcome::unstarted(step, if waits { Status::NotRun } else { Status::Failed }, error);
                }
            }
        }
        let approver = plan.proposal.approver_of(&step, context);
        if approver.is_none()
            && !step.is_repeat
            && let Some(repeat) = history.repeat_by(&step)
        {
            let error = repeat.refusal();
            if error.kind() == ErrorKind::NotRun {
                return StepOutcome::unstarted(step, Status::NotRun, error);
            }
            return StepOutcome { is_reused: true, ..StepOutcome::unstarted(step, Status::Failed, error) };
        }
        if !step.is_repeat
            && let Err(error) = history.ensure_unlike_earlier_writes(&step, *is_turn)
        {
            return StepOutcome::unstarted(step, Status::NotRun, error);
        }
        if let Some(cause) = failure.get().filter(|_| step.is_write()) {
            return StepOutcome::unstarted(step, Status::NotRun, not_run(cause));
        }
        if watch.cancel.is_cancelled() {
            return StepOutcome::unstarted(step, Status::NotRun, cancelled());
        }
        if let Some(error) = history.wait_asked_of(&step) {
            return StepOutcome::unstarted(step, Status::Failed, error);
        }
        let call = approver.into_iter().fold(call(&step), Call::with_approval);
        // A step's id, such as "pay", recurs in every run, and a function may use a call's id as a key.
        let mut call = if *is_turn { call.with_id(step.id()) } else { call };
        call = plan.proposal.with_marks(&step, call);
        if step.is_write() {
            let recorded = match &watch.recorder {
                Some(recorder) => recorder.start(&step, &call).await,
                None => Ok(Recorded::default()),
            };
            match recorded {
                Ok(Recorded { consent, running }) => {
                    (call, left.running) = (consent.into_iter().fold(call, Call::with_consent), running)
                }
                Err(error) if error.kind() == ErrorKind::NotRun => {
                    return StepOutcome::unstarted(step, Status::NotRun, error);
                }
                Err(error) => return StepOutcome::unstarted(step, Status::Failed, error),
            }
            if !watch.begin_write(place, &step) {
                return StepOutcome::unstarted(step, Status::NotRun, cancelled());
            }
        }
        let own = call.context().clone();
        if !is_turn {
            let (name, arguments) = (step.given.function.clone(), &step.arguments);
            own.notify(|| Event::CallRequested { id: own.id().into(), name, arguments: arguments.to_string() });
        }
        let outcome = send(step, call, inputs, watch).await;
        if !matches!(keys, Keys::Same) {
            own.notify(|| outcome.finished(own.id()));
        }
        left.runs_on = Some(own).filter(|own| late::runs_on(own, outcome.envelope.result().err()));
        outcome
    }
}

/// Holds a step whose arguments have just become known to the rules, and gives the notes of lenient ones.
async fn judge(plan: &CheckedPlan, step: &CheckedStep, context: &CallContext) -> Result<Vec<Problem>, Refusal> {
    // The plan's steps may have read untrusted text, which says nothing of what the rules read.
    let rules = context.unmarked();
    let passed = plan.rules.judge_known_step(&plan.proposal, step, &rules).await.map_err(|refusal| Refusal {
        error: rules
            .carry_mark_of(refusal.error)
            .with_message("A rule refused the step once its arguments were known."),
        ..refusal
    })?;
    let marks: Vec<_> = passed.marks.iter().collect();
    let Some(held) = plan.proposal.hold(step, &marks, context).await else { return Ok(passed.notes) };
    let error = Error::from(ErrorKind::ApprovalRequired).with_problems([Problem::new(held.approval.reason)]);
    // The reason may be one that a rule on the whole plan gave.
    let error = if plan.proposal.shows_untrusted_values() { error.untrusted() } else { rules.carry_mark_of(error) };
    Err(Refusal { error, holds_for_repeats: false })
}

async fn send(step: CheckedStep, call: Call, inputs: Source, watch: &Watch) -> StepOutcome {
    let own = call.context().clone();
    if !step.arguments.repairs().is_empty() {
        own.notify(|| Event::CallRepaired { id: own.id().into(), repairs: step.arguments.repairs().to_vec() });
    }
    let mut reply = step.send(call);
    let result = match watch.cancel.run_until_cancelled(&mut reply).await {
        Some(result) => result,
        None if own.may_have_written() || (step.is_write() && watch.is_handing_over()) => reply.await,
        None => Err(cancelled()),
    };
    let result = result.map_err(|error| own.carry_mark_of(error)).map(|reply| {
        let source = reply.source().or_worse(inputs);
        reply.served_from(source)
    });
    let (status, at_least) = match &result {
        Ok(_) if step.is_write() => (Status::Done, WriteState::Written),
        Ok(_) => (Status::Done, WriteState::Unwritten),
        // A job may be a write that has yet to start.
        Err(error) if error.kind() == ErrorKind::OutcomeUnknown || (error.is_open_ended() && step.is_write()) => {
            (Status::Failed, WriteState::Unknown)
        }
        Err(_) => (Status::Failed, WriteState::Unwritten),
    };
    let asked = result.as_ref().err().and_then(Error::retry_after);
    let runs_on = late::runs_on(&own, result.as_ref().err()).then_some(step.tool.binding().timeout);
    let not_before = asked.max(runs_on).map(|wait| Timestamp::now().after(wait));
    let write_state = match own.write_state().max(at_least) {
        // A child was refused, and that hides what the idempotent function around it may have done.
        WriteState::Refused if own.may_have_written() => WriteState::Unknown,
        state => state,
    };
    StepOutcome { step, status, envelope: result.into(), was_called: true, not_before, write_state, is_reused: false }
}

impl StepOutcome {
    pub(in crate::plan) fn unstarted(step: CheckedStep, status: Status, error: Error) -> Self {
        Self {
            step,
            status,
            envelope: Err(error).into(),
            was_called: false,
            not_before: None,
            write_state: WriteState::Unwritten,
            is_reused: false,
        }
    }
}
