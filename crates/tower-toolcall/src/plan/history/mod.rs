mod alike;
mod calls;
mod doubt;
mod record;
mod repeat;
mod terms;

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use self::calls::{Calls, Tally};
pub(super) use self::repeat::Likeness;
pub(crate) use self::{
    doubt::Doubt,
    record::{CallRecord, PastCall, read_arguments, write_arguments},
    terms::Terms,
};
use super::{Approval, CheckedStep, Outcome, rules::Scope};
use crate::{Arguments, CallKey, Envelope, Error, ErrorKind, util::Timestamp, write::WriteState};

/// The calls that have been made so far, for a loop of your own. Clones are cheap.
///
/// With it, rules count over all of them, so what is refused as one plan cannot pass in parts, and a write of unknown
/// outcome is not sent again. An [`Agent`](crate::Agent) works its history out from its conversation.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::plan::{Dispatcher, History, Rules, ToolCall};
/// use tower_toolcall::{Call, Definition, Tool, Tools};
///
/// # #[tokio::main] async fn main() {
/// let pay = Tool::from_fn(Definition::new("pay", "Pays.", json!({"type": "object"})), |_, _| async { Ok("paid") });
/// let dispatcher = Dispatcher::new(Tools::new().tool(pay)).rules(Rules::new().max_calls("pay", 1));
/// let turn = |id: &str| Call::new(vec![ToolCall::new(id, "pay", "{}")]);
///
/// let mut history = History::new().with_goal("Pay the rent.");
/// assert!(dispatcher.dispatch_in(&mut history, turn("call_1")).await[0].envelope.is_success());
/// assert!(!dispatcher.dispatch_in(&mut history, turn("call_2")).await[0].envelope.is_success());
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct History {
    goal: Option<Arc<str>>,
    calls: Arc<Calls>,
    /// What has ended while a running plan shares `calls`, which would otherwise be copied for each turn.
    unfiled: Vec<PastCall>,
    doubts: Arc<Vec<Doubt>>,
    /// Where the writes begin whose outcome a plan is given instead of running them again.
    reuse_start: usize,
    /// Where the steps of the plan that is running begin, none of which stands in for another.
    pub(crate) plan_start: Option<usize>,
    /// How many idempotency keys each function has used.
    pub(crate) used_keys: HashMap<String, usize>,
    /// What people decided about the calls that are being checked.
    pub(crate) decided: Vec<Approval>,
    /// The calls of earlier turns that still wait.
    pub(crate) waiting: Vec<Approval>,
    /// The writes whose success the model did not know of when it asked for the calls that are being checked.
    pub(crate) unheard: Vec<PastCall>,
    /// Where the model had read untrusted text, when it wrote the calls that are being checked.
    pub(crate) exposure: Option<Arc<str>>,
    /// Whether any call so far was passed an untrusted result.
    pub(super) has_untrusted_arguments: bool,
}

impl History {
    /// Creates the history of a run that has made no call yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says what the run is for, which a reviewing rule needs.
    #[must_use]
    pub fn with_goal(mut self, goal: impl Into<Arc<str>>) -> Self {
        self.goal = Some(goal.into());
        self
    }

    /// Records the outcome of a plan, for the plans that [follow](super::Plan::following) it.
    pub fn record(&mut self, outcome: &Outcome) {
        for step in outcome.steps() {
            if step.has_used_its_key() {
                *self.used_keys.entry(step.function().name().into()).or_default() += 1;
            }
            let terms = step.step.is_write().then(|| Terms::of(&step.step));
            self.add(PastCall { terms, ..PastCall::new(step.id(), step.envelope.clone(), step.record().into()) });
        }
        self.file();
    }

    /// Adds a call. Its doubt counts at once, and the rest once it is [filed](Self::file).
    pub(crate) fn add(&mut self, mut call: PastCall) {
        self.has_untrusted_arguments |= call.record.untrusted_from.is_some();
        if let Some((job, outcome)) = call.ended_job() {
            self.end_job(job, &outcome);
        }
        self.complete(&mut call);
        let CallRecord { write, write_state, is_reused, not_before, .. } = &*call.record;
        let started = write.as_ref().and_then(|write| self.doubt(write)).map(|doubt| doubt.may_run_until);
        self.clear_doubts(|doubt| Some(&doubt.id) == write.as_ref());
        if let Some(error) =
            call.error().filter(|error| error.is_open_ended() && write_state.is_in_doubt() && !is_reused)
        {
            let mut doubt = Doubt::of_past(&call);
            doubt.job = error.job_id().map(str::to_owned);
            doubt.may_run_until = not_before.or(started.filter(|_| doubt.job.is_some())).unwrap_or_default();
            self.add_doubt(doubt);
        }
        self.note_lost_result(&call);
        self.unfiled.push(call);
    }

    /// After a cut, only a write's doubt may say how the write was started.
    fn complete(&self, call: &mut PastCall) {
        if let Some(doubt) = call.record.write.as_ref().and_then(|write| self.doubt(write)) {
            call.asked_as = call.asked_as.take().or_else(|| doubt.asked_as.clone());
            call.terms = call.terms.take().or_else(|| doubt.terms.clone());
        }
    }

    fn end_job(&mut self, job: &str, outcome: &Envelope) {
        let is_of_job = |doubt: &Doubt| doubt.job.as_deref() == Some(job);
        let (is_result_lost, next_job) = match outcome.result().err().map(|error| (error.kind(), error.job_id())) {
            Some((ErrorKind::OutcomeUnknown, _)) => return,
            Some((ErrorKind::ResultLost, _)) => (true, None),
            // Under two layers that make jobs, the outer one's job ends when the inner one's begins.
            Some((ErrorKind::InProgress, next_job)) => (false, next_job),
            _ => return self.clear_doubts(is_of_job),
        };
        for doubt in Arc::make_mut(&mut self.doubts).iter_mut().filter(|doubt| is_of_job(doubt)) {
            (doubt.is_result_lost, doubt.job) = (is_result_lost, next_job.map(str::to_owned));
        }
    }

    fn note_lost_result(&mut self, call: &PastCall) {
        if call.is_result_lost() && call.record.write_state >= WriteState::Written && !call.record.is_reused {
            self.add_doubt(Doubt { is_result_lost: true, ..Doubt::of_past(call) });
        }
    }

    pub(crate) fn file(&mut self) -> &mut Self {
        for call in self.unfiled.drain(..) {
            Arc::make_mut(&mut self.calls).push(call);
        }
        self
    }

    /// Gives a write that was in doubt its real outcome, and says what its call is now.
    pub(crate) fn settle(&mut self, id: &str, mut call: PastCall) -> PastCall {
        self.complete(&mut call);
        self.clear_doubts(|doubt| doubt.id == id);
        let Some(place) = self.file().calls.all.iter().rposition(|past| past.write_id() == id) else {
            self.add(call.clone());
            return call;
        };
        let settled = PastCall { envelope: call.envelope, record: call.record, ..self.calls.all[place].clone() };
        self.note_lost_result(&settled);
        Arc::make_mut(&mut self.calls).replace(place, settled.clone());
        settled
    }

    /// Begins a run. Its plans are given the outcomes of the writes since `reuse_start`, if that is earlier.
    pub(crate) fn begin_run(&mut self, reuse_start: Option<usize>) {
        if self.file().calls.run_start < self.calls.all.len() {
            Arc::make_mut(&mut self.calls).begin_run();
        }
        self.reuse_start = reuse_start.unwrap_or(self.calls.run_start);
        if self.doubts.iter().any(|doubt| doubt.is_recent) {
            Arc::make_mut(&mut self.doubts).iter_mut().for_each(|doubt| doubt.is_recent = false);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.calls.all.len() + self.unfiled.len()
    }

    pub(crate) fn reuse_start(&self) -> usize {
        self.reuse_start
    }

    pub(crate) fn of_run(&self) -> impl Iterator<Item = &PastCall> {
        self.calls.within(Scope::Run).iter().chain(&self.unfiled).filter(|call| !call.is_nested)
    }

    pub(crate) fn doubts(&self) -> &[Doubt] {
        &self.doubts
    }

    pub(crate) fn doubt(&self, id: &str) -> Option<&Doubt> {
        self.doubts.iter().find(|doubt| doubt.id == id)
    }

    /// The call that left the write `id` in doubt, if it has ended.
    pub(crate) fn call_of(&self, id: &str) -> Option<&PastCall> {
        self.calls.all.iter().chain(&self.unfiled).rfind(|call| call.write_id() == id)
    }

    /// After a cut, a write may have both its own entries and the one that the cut left. They make one doubt.
    pub(crate) fn add_doubt(&mut self, doubt: Doubt) {
        let doubts = Arc::make_mut(&mut self.doubts);
        match doubts.iter_mut().find(|it| it.id == doubt.id && it.key == doubt.key) {
            Some(earlier) => *earlier = Doubt { asked_as: earlier.asked_as.take().or(doubt.asked_as), ..doubt },
            None => doubts.push(doubt),
        }
    }

    /// Says that the write `id` may be running until `time`.
    pub(crate) fn prolong_doubt(&mut self, id: &str, time: Option<Timestamp>) {
        for doubt in Arc::make_mut(&mut self.doubts).iter_mut().filter(|doubt| doubt.id == id) {
            doubt.may_run_until = doubt.may_run_until.max(time.unwrap_or_default());
        }
    }

    /// Says that a call which a person approved has succeeded, so that the same call is no longer held back.
    pub(crate) fn release(&mut self, function: &str, arguments: &Arguments) {
        let doubts = Arc::make_mut(&mut self.doubts).iter_mut().filter(|doubt| doubt.is_of(function));
        doubts.for_each(|doubt| doubt.released_for.push(arguments.clone()));
    }

    fn clear_doubts(&mut self, is_settled: impl Fn(&Doubt) -> bool) {
        if self.doubts.iter().any(&is_settled) {
            Arc::make_mut(&mut self.doubts).retain(|doubt| !is_settled(doubt));
        }
    }

    pub(crate) fn goal(&self) -> Option<&str> {
        self.goal.as_deref()
    }

    /// The step of this run that is done and has this id.
    pub(crate) fn done(&self, id: &str) -> Option<&PastCall> {
        self.calls.done.get(id).map(|place| &self.calls.all[*place])
    }

    pub(super) fn all_done(&self) -> impl Iterator<Item = &PastCall> {
        self.calls.done.values().map(|place| &self.calls.all[*place])
    }

    /// What the call with this key has given, each time that it succeeded.
    pub(super) fn results_of(&self, key: CallKey) -> impl Iterator<Item = &Value> {
        let calls = self.calls.all.iter().filter(move |call| call.record.key == key);
        calls.filter_map(|call| Some(call.envelope.result().ok()?.data()))
    }

    pub(super) fn has_done(&self, function: &str) -> bool {
        self.calls.functions_done.contains(function)
    }

    pub(super) fn standing(&self, scope: Scope) -> impl Iterator<Item = &PastCall> {
        self.calls.within(scope).iter().filter(|call| call.stands())
    }

    pub(super) fn tally(&self, scope: Scope) -> &Tally {
        self.calls.tally(scope)
    }

    /// The error that the same call last ended in, if the wait that it asked for is not over.
    pub(super) fn wait_asked_of(&self, step: &CheckedStep) -> Option<Error> {
        let waits = Some(&self.calls.waits).filter(|waits| !waits.is_empty())?;
        let last = &self.calls.all[*waits.get(&step.key())?];
        let left = Some(last.record.not_before?.since(Timestamp::now())).filter(|left| !left.is_zero())?;
        let message = format!("{} It was not sent again, as the wait is not over.", last.error()?.message());
        Some(last.error()?.clone().with_retry_after(left).with_message(message))
    }

    /// A write that `step` would repeat without the model knowing that it has succeeded.
    pub(super) fn unheard_write_repeated_by(&self, step: &CheckedStep) -> Option<&PastCall> {
        let is_same = |earlier: &PastCall, key| earlier.record.key == key || earlier.was_asked_as(&step.tool, &key);
        self.unheard.iter().rfind(|earlier| step.is_known() && is_same(earlier, step.key()))
    }

    /// Whether `step` is a call that a person has edited before, and that may have taken effect as edited.
    pub(super) fn was_edited(&self, step: &CheckedStep) -> bool {
        let mut edited = self.calls.all.iter().filter(|earlier| earlier.asked_as.is_some() && earlier.stands());
        step.is_known() && edited.any(|earlier| earlier.was_asked_as(&step.tool, &step.key()))
    }

    /// An earlier write that `step` would repeat.
    pub(super) fn write_repeated_by(&self, step: &CheckedStep) -> Option<&PastCall> {
        let writes = Some(&self.calls.writes).filter(|writes| !writes.is_empty())?;
        let reach = self.reuse_start..self.plan_start.unwrap_or(usize::MAX);
        let earlier = &self.calls.all[*writes.get(&step.key())?.iter().rfind(|place| reach.contains(place))?];
        // An idempotent write that failed is safe to send again.
        let is_repeatable = earlier.error().is_some() && earlier.record.write_state.allows_retry();
        let is_exempt = step.tool.binding().model_may_repeat && !earlier.is_unrepeatable();
        Some(earlier).filter(|_| !is_repeatable && !is_exempt)
    }
}
