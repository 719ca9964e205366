//! Where a conversation has got to. It does not grow with the conversation, so it is cheap to copy.

use std::sync::Arc;

use super::{Batch, Closing, Pending, Spending, Trust};
use crate::{
    ErrorKind, Problem, Source,
    conversation::{CallEnded, Entry, Origin, ReplyRefused, RunEnded, RunStarted, Subject, Turn, Usage},
    message::UserMessage,
    plan::{Approval, Status, ToolResult},
    util::Log,
};

#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) run: Run,
    /// The latest turn that has calls, or the latest plan, until the model replies again.
    pub(crate) batch: Option<Batch>,
    pub(crate) approvals: Vec<Pending>,
    /// The user's latest message.
    pub(crate) request: Option<UserMessage>,
    /// The model's latest reply.
    pub(crate) reply: Option<Arc<Turn>>,
    pub(super) latest: Latest,
    /// Counts the entries that bear on what happens next. A step that was chosen before it changed is out of date.
    pub(crate) revision: u64,
    /// Counts messages, requests for approval, decisions and cancellations. No write starts that was checked before one
    /// of them.
    pub(crate) interventions: u64,
    /// Counts messages and cancellations. A sub-agent starts no write after one of them.
    pub(crate) interruptions: u64,
    pub(crate) messages: u64,
    pub(crate) trust: Trust,
    /// Over every run.
    pub(crate) spent: Spending,
}

#[derive(Clone, Default)]
pub(crate) struct Run {
    /// There is none until the run that takes up the latest message has been described.
    pub(crate) started: Option<Arc<RunStarted>>,
    pub(crate) offered: Option<Arc<[String]>>,
    pub(crate) ended: Option<RunEnded>,
    /// The model has been told something since the run ended.
    pub(super) has_news: bool,
    pub(super) is_cancelled: bool,
    pub(crate) is_handed_over: bool,
    /// The model has been told what became of some work, so its words can be an answer.
    pub(crate) has_results: bool,
    /// What the rules on results hold against its last plan.
    pub(crate) unmet: Vec<Problem>,
    pub(crate) spent: Spending,
    /// The most degraded of the model's replies.
    pub(crate) source: Source,
    pub(crate) used: Used,
}

/// What a run has used of its limits.
#[derive(Clone, Default)]
pub(crate) struct Used {
    pub(crate) turns: usize,
    pub(crate) calls: usize,
    pub(crate) plans: usize,
    /// How many times in a row it has failed and been left for recovery.
    pub(crate) retries: u32,
    refused_plans: Vec<(Arc<Turn>, ReplyRefused)>,
    refused_answers: Vec<(Arc<Turn>, ReplyRefused)>,
}

/// What nobody has yet responded to.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Latest {
    /// Something that the model was told.
    #[default]
    Told,
    Reply,
    Plan,
}

impl Run {
    pub(crate) fn is_under_way(&self) -> bool {
        self.started.is_some() && self.ended.is_none()
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.ended.as_ref().is_some_and(|ended| ended.stop.is_none())
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled
    }

    pub(crate) fn is_planning(&self) -> bool {
        !self.is_handed_over && self.started.as_ref().is_some_and(|started| started.is_planner)
    }
}

impl Used {
    /// The attempts at one valid plan, or at the typed answer.
    pub(crate) fn refused(&self, subject: Subject) -> &[(Arc<Turn>, ReplyRefused)] {
        if subject == Subject::Plan { &self.refused_plans } else { &self.refused_answers }
    }
}

impl Progress {
    pub(crate) fn open_batch(&self) -> Option<&Batch> {
        self.batch.as_ref().filter(|batch| batch.is_open())
    }

    /// The request that the call `id` from `origin` waits under.
    pub(crate) fn pending(&self, origin: &Origin, id: &str) -> Option<&Pending> {
        self.approvals.get(self.place_of(origin, id)?)
    }

    /// The serial of the turn or plan in which the model asked for the calls from `origin`.
    pub(super) fn serial_of(&self, origin: &Origin) -> u64 {
        let own = match origin {
            Origin::SubAgent => self.unended_writes().next().map_or(&Origin::Batch, |outer| &outer.origin),
            origin => origin,
        };
        let serial = match own {
            Origin::Approval(_) => self.pending(own, "").map(|pending| pending.batch),
            _ => self.batch.as_ref().map(|batch| batch.serial),
        };
        serial.unwrap_or(u64::MAX)
    }

    /// A sub-agent or a reviewer works while its parent waits for it, and must not put the parent's step out of date.
    pub(crate) fn is_revised_by(entry: &Entry) -> bool {
        match entry {
            Entry::WriteStarted(write) => write.origin != Origin::SubAgent,
            Entry::CallEnded(ended) => ended.origin != Origin::SubAgent,
            entry => !matches!(entry, Entry::Spent(_)),
        }
    }

    pub(in crate::conversation) fn apply(&mut self, entry: &Entry) {
        self.trust.apply(entry);
        if let Entry::Spent(spent) = entry {
            self.spend(spent.model.as_deref(), spent.usage);
            self.run.used.turns += usize::from(spent.is_dropped_turn);
        }
        if !Self::is_revised_by(entry) {
            return;
        }
        self.revision += 1;
        self.interventions += u64::from(matches!(
            entry,
            Entry::User(_) | Entry::ApprovalAsked(_) | Entry::Approval(_) | Entry::Cancelled
        ));
        self.interruptions += u64::from(matches!(entry, Entry::User(_) | Entry::Cancelled));
        match entry {
            Entry::User(message) => self.take_message(message),
            Entry::Feedback(_) | Entry::Summary(_) => {
                self.run.has_news = self.run.ended.is_some();
                if self.open_batch().is_none() {
                    self.latest = Latest::Told;
                }
            }
            Entry::RunStarted(started) => self.start_run(started),
            Entry::Model(turn) => self.take_reply(turn),
            Entry::PlanAccepted(plan) => self.begin_batch(Some(Batch::of_plan(self.revision, plan.steps.clone()))),
            Entry::ApprovalAsked(approval) => self.ask(approval),
            Entry::Approval(approval) => self.decide(approval),
            Entry::WriteStarted(write) => {
                if let Some(place) = self.place_of(&write.origin, &write.call) {
                    self.approvals[place].write = Some(write.clone());
                }
                self.batch.iter_mut().filter(|_| write.origin == Origin::Batch).for_each(|batch| batch.start(write));
            }
            Entry::Result(result) => self.end_call(&Origin::Batch, result),
            Entry::CallEnded(CallEnded { result, origin }) => {
                self.run.has_results = true;
                let has_run = result.record.as_ref().is_some_and(|record| record.status != Status::NotRun);
                self.run.used.calls += usize::from(has_run && *origin == Origin::Batch);
                self.end_call(origin, result);
            }
            Entry::PlanEnded(ended) => {
                let is_overtaken = self.open_batch().is_some_and(Batch::is_overtaken);
                self.latest = if is_overtaken { Latest::Told } else { Latest::Plan };
                self.conclude_plan();
                self.run.used.plans += usize::from(ended.counts);
                self.run.used.refused_plans.clear();
                self.run.has_results = true;
                ended.unmet.iter().for_each(|unmet| self.run.unmet = unmet.clone());
            }
            Entry::ReplyRefused(refused) => {
                self.conclude_plan();
                self.latest = Latest::Told;
                let Used { refused_plans, refused_answers, .. } = &mut self.run.used;
                let attempts = if refused.subject == Subject::Plan { refused_plans } else { refused_answers };
                attempts.push((self.reply.clone().unwrap_or_default(), refused.clone()));
            }
            Entry::HandedOver => self.run.is_handed_over = true,
            Entry::Cancelled => {
                (self.run.is_cancelled, self.run.ended) = (true, None);
                self.overtake(Closing::Cancelled);
                self.withdraw(|_| true, "This call was cancelled while it waited for approval.");
            }
            Entry::RunEnded(ended) => {
                (self.run.ended, self.run.has_news) = (Some(ended.clone()), false);
                self.run.used.retries += u32::from(ended.retry_at.is_some());
                if ended.is_at_limit {
                    self.run.used = Used::default();
                }
            }
            Entry::Settled(_) | Entry::Unsettled(_) | Entry::CutAway(_) | Entry::Spent(_) | Entry::Compacted(_) => {}
        }
    }

    fn spend(&mut self, model: Option<&str>, usage: Usage) {
        self.spent.add(model, usage);
        self.run.spent.add(model, usage);
    }

    fn take_message(&mut self, message: &UserMessage) {
        (self.request, self.latest, self.messages) = (Some(message.clone()), Latest::Told, self.messages + 1);
        (self.run.started, self.run.ended, self.run.is_cancelled) = (None, None, false);
        self.run.used = Used::default();
        self.overtake(Closing::Superseded);
        self.withdraw(|pending| pending.write.is_some(), "The user has written since this call started.");
        for pending in &mut self.approvals {
            pending.said.push(Entry::User(message.clone()));
            pending.send_back();
        }
    }

    fn start_run(&mut self, started: &RunStarted) {
        let offered = started.functions.clone().or(self.run.offered.take());
        if !started.continues {
            // A run that no message began is there to report on a call that had waited.
            self.run = Run { has_results: self.run.is_answered(), ..Run::default() };
        }
        (self.run.started, self.run.offered, self.run.ended) = (Some(Arc::new(started.clone())), offered, None);
    }

    fn take_reply(&mut self, turn: &Turn) {
        // No run of ours asks the model again after its answer, so this turn is from elsewhere.
        if self.run.is_answered() {
            self.run.started = None;
        }
        self.spend(turn.model.as_deref(), turn.usage);
        let run = &mut self.run;
        (run.ended, run.has_news, run.used.retries) = (None, false, 0);
        run.source = run.source.or_worse(turn.degraded.unwrap_or_default());
        (run.used.turns, run.used.calls) = (run.used.turns + 1, run.used.calls + turn.calls.len());
        let batch = (!turn.calls.is_empty()).then(|| Batch::of_turn(self.revision, turn, run.started.is_some()));
        self.begin_batch(batch);
        (self.reply, self.latest) = (Some(Arc::new(turn.clone())), Latest::Reply);
        if !turn.text.trim().is_empty() {
            self.approvals.iter_mut().for_each(|pending| pending.said.push(Entry::Model(Turn::text(&turn.text))));
        }
    }

    fn begin_batch(&mut self, batch: Option<Batch>) {
        self.approvals.retain(|pending| !pending.holds_batch);
        self.batch = batch;
    }

    fn conclude_plan(&mut self) {
        if let Some(batch) = self.batch.as_mut().filter(|batch| batch.is_plan) {
            batch.is_concluded = true;
            self.approvals.retain(|pending| !pending.holds_batch);
        }
    }

    fn overtake(&mut self, why: Closing) {
        if let Some(batch) = self.batch.as_mut().filter(|batch| batch.is_open()) {
            batch.overtaken.get_or_insert(why);
        }
    }

    fn ask(&mut self, approval: &Approval) {
        let Some(request) = approval.request.clone() else { return };
        let twins = self.approvals.iter_mut().filter(|pending| request.twins.contains(&pending.request.id));
        for twin in twins.filter(|twin| !twin.approval.may_repeat) {
            twin.approval.note_twin();
            twin.send_back();
        }
        let batch = self.batch.as_mut().filter(|batch| batch.lacks_result(&approval.id));
        if let Some(pending) = self.approvals.iter_mut().find(|pending| pending.request.id == request.id) {
            if let (Some(batch), Some(edit), true) = (batch, pending.approval.edit(), pending.holds_batch) {
                batch.edits.insert(approval.id.clone(), edit);
            }
            (pending.approval, pending.request) = (approval.clone(), request);
            pending.send_back();
        } else if let Some(batch) = batch {
            batch.is_tracked = true;
            self.approvals.push(Pending {
                approval: approval.clone(),
                request,
                revision: 0,
                said: Log::from_iter(self.request.iter().cloned().map(Entry::User)),
                holds_batch: true,
                is_of_plan: batch.is_plan,
                batch: batch.serial,
                write: None,
                goal: self.request.clone(),
                withdrawal: None,
            });
        }
    }

    fn decide(&mut self, approval: &Approval) {
        let is_it = |pending: &&mut Pending| approval.request.as_ref().is_some_and(|it| it.id == pending.request.id);
        self.approvals
            .iter_mut()
            .filter(is_it)
            .for_each(|pending| pending.approval.decision = approval.decision.clone());
    }

    fn end_call(&mut self, origin: &Origin, result: &ToolResult) {
        if *origin == Origin::Batch && !self.batch.as_mut().is_some_and(|batch| batch.end(result)) {
            return;
        }
        let Some(place) = self.place_of(origin, &result.id) else { return };
        let waits = result.envelope.result().is_err_and(|error| error.kind() == ErrorKind::ApprovalRequired);
        if waits && result.record.is_none() && *origin == Origin::Batch {
            self.approvals[place].holds_batch = false;
            return;
        }
        let ended = self.approvals.remove(place);
        if ended.holds_batch {
            return;
        }
        // What is true of a turn or a plan stays true of the calls that went on waiting after it.
        let is_approved = ended.approval.decision.is_some() && ended.approval.denial().is_none();
        if !result.envelope.is_success() && (ended.is_of_plan || is_approved) {
            let why = "This call did not run, as another that was sent with it did not succeed.";
            self.withdraw(|pending| pending.batch == ended.batch, why);
        }
        // A message or a cancellation that came while it ran comes first.
        if result.record.is_some() && is_approved && ended.withdrawal.is_none() && self.open_batch().is_none() {
            (self.batch, self.latest) =
                (Some(Batch::of_late_call(self.revision, result, ended.is_of_plan)), Latest::Plan);
        }
    }

    fn withdraw(&mut self, picks: impl Fn(&Pending) -> bool, why: &'static str) {
        self.approvals.iter_mut().filter(|pending| picks(pending)).for_each(|pending| pending.withdrawal = Some(why));
    }

    fn place_of(&self, origin: &Origin, id: &str) -> Option<usize> {
        self.approvals.iter().position(|pending| match origin {
            Origin::Batch => pending.holds_batch && pending.approval.id == id,
            Origin::Approval(request) => pending.request.id == *request,
            Origin::SubAgent => false,
        })
    }
}
