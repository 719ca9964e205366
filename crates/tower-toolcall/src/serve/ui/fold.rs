//! Works out a [`Transcript`] from a conversation's entries.
//!
//! A stream cannot take back what it has sent of a stored step, so more entries only ever add to a reply. There is one
//! exception: a call that still waits when the user writes again moves to the new reply, where its outcome will be
//! told.

use std::{
    collections::{HashMap, HashSet},
    mem::take,
};

use super::{
    ChatUi, Show,
    transcript::{CallState, Exchange, Phase, Piece, ShownCall, Step, Transcript},
};
use crate::{
    Envelope, Error, ErrorKind, Tools,
    agent::{Chat, Stop},
    conversation::{CallEnded, Conversation, Entry, Origin, RunEnded, RunStarted, Turn, Waiting},
    message::{Attachment, Part, UserMessage},
    model::{Finish, markup::WrittenCalls},
    plan::{Approval, StoredStep, ToolResult},
};

struct Fold<'a> {
    ui: &'a ChatUi,
    chat: &'a Chat,
    functions: &'a Tools,
    transcript: Transcript,
    /// The place of the entry that is being read.
    place: usize,
    message_ids: HashSet<&'a str>,
    /// The run that took up the latest message.
    run: Option<&'a RunStarted>,
    /// The functions that the latest run was offered. What is imported may not say.
    offered: Option<&'a [String]>,
    is_handed_over: bool,
    /// The model's latest words, until it is known that they are for the user: they may be a plan, or be sent back.
    unjudged: Option<&'a str>,
    /// Those words may be a plan, whichever agent has the run by now.
    may_be_plan: bool,
    /// The steps of the latest plan. Each is shown once something has happened to it, as the plan may be refused.
    plan: &'a [StoredStep],
    plan_needs_step: bool,
    /// The calls of the latest turn or plan that have no result, by the model's id.
    batch: HashMap<&'a str, usize>,
    by_request: HashMap<&'a str, usize>,
    by_write: HashMap<&'a str, usize>,
    /// The calls that have left an earlier reply. They join the latest at its end, where a page looks for questions.
    carried: Vec<usize>,
}

impl Transcript {
    pub(super) fn of(conversation: &Conversation, waiting: Vec<Waiting>, ui: &ChatUi, chat: &Chat) -> Self {
        let functions = chat.functions();
        let mut fold = Fold {
            ui,
            chat,
            functions: &functions,
            transcript: Self::default(),
            place: 0,
            message_ids: HashSet::new(),
            run: None,
            offered: None,
            is_handed_over: false,
            unjudged: None,
            may_be_plan: false,
            plan: &[],
            plan_needs_step: false,
            batch: HashMap::new(),
            by_request: HashMap::new(),
            by_write: HashMap::new(),
            carried: Vec::new(),
        };
        for entry in conversation.iter() {
            fold.read(entry);
            fold.place += 1;
        }
        for waiting in waiting {
            let Some(&call) = fold.by_request.get(waiting.ticket.request.as_str()) else { continue };
            let may_decide = ui.approver_of(&waiting).is_some();
            fold.transcript.calls[call].state =
                if may_decide { CallState::Asking(waiting.into()) } else { CallState::Waiting };
        }
        fold.transcript.with_attachments_within(ui.max_attachment_bytes)
    }

    /// Keeps the newest attachments that fit in `room`, and describes the others. A result describes its own.
    fn with_attachments_within(mut self, mut room: usize) -> Self {
        let mut fits = |file: &Attachment| room.checked_sub(file.bytes().len()).map(|left| room = left).is_some();
        for exchange in self.exchanges.iter_mut().rev() {
            for &place in exchange.steps.iter().flat_map(|step| &step.calls).rev() {
                let call = &mut self.calls[place];
                if let (CallState::Ended(envelope, _), Show::Everything) = (&call.state, call.show) {
                    call.files = envelope.attachments().into_iter().filter(&mut fits).collect();
                }
            }
            for piece in &mut exchange.message {
                if let Piece::File(file) = piece
                    && !fits(file)
                {
                    *piece = Piece::Text(format!("[{file}]"));
                }
            }
        }
        self
    }
}

impl<'a> Fold<'a> {
    fn read(&mut self, entry: &'a Entry) {
        match entry {
            Entry::User(message) => self.take_message(message),
            Entry::RunStarted(run) => self.start_run(run),
            Entry::HandedOver => (self.is_handed_over, self.unjudged) = (true, None),
            Entry::Model(turn) => self.take_turn(turn),
            Entry::PlanAccepted(plan) => (self.plan, self.plan_needs_step, self.unjudged) = (&plan.steps, true, None),
            Entry::ReplyRefused(_) | Entry::PlanEnded(_) => self.end_plan(),
            Entry::ApprovalAsked(approval) => self.ask(approval),
            Entry::Approval(approval) => {
                if let Some(&call) = approval.request.as_ref().and_then(|it| self.by_request.get(it.id.as_str())) {
                    self.transcript.calls[call].is_approved = approval.denial().is_none();
                }
            }
            Entry::WriteStarted(write) => {
                if let Some(call) = self.find(&write.origin, &write.call) {
                    self.by_write.insert(&write.id, call);
                    self.transcript.calls[call].arguments = write.arguments.to_string();
                    self.bring_back(|carried| carried == call);
                }
            }
            Entry::Result(result) => self.take_result(&Origin::Batch, result),
            Entry::CallEnded(CallEnded { result, origin }) => self.take_result(origin, result),
            Entry::Settled(settled) => {
                if let Some(&call) = self.by_write.get(settled.write.as_str()) {
                    self.end_call(call, settled.result.envelope.clone());
                }
            }
            Entry::RunEnded(ended) => self.end_run(ended),
            // These are for the model or the host. Feedback and summaries reach a model as the user's, but are not.
            Entry::Feedback(_)
            | Entry::Summary(_)
            | Entry::Compacted(_)
            | Entry::Unsettled(_)
            | Entry::CutAway(_)
            | Entry::Spent(_)
            | Entry::Cancelled => {}
        }
    }

    fn take_message(&mut self, message: &UserMessage) {
        self.keep_words();
        let Transcript { exchanges, calls, .. } = &mut self.transcript;
        let mut still_waits = |place: &mut usize| {
            let call = &calls[*place];
            call.request.is_some()
                && matches!(call.state, CallState::Open)
                && !self.by_write.values().any(|started| started == place)
        };
        for step in exchanges.last_mut().into_iter().flat_map(|exchange| &mut exchange.steps) {
            self.carried.extend(step.calls.extract_if(.., &mut still_waits));
        }
        let pieces = message.parts().map(|part| match part {
            Part::Text(text) => Piece::Text(text.into()),
            Part::Attachment(file) => Piece::File(file.clone()),
        });
        self.begin_exchange(pieces.collect());
        self.run = None;
    }

    fn begin_exchange(&mut self, message: Vec<Piece>) {
        // A page must not come up with this id by counting, or its new message would be taken for a repeat.
        let id = format!("stored-entry-{}", self.place);
        self.transcript.exchanges.push(Exchange { id, message, ..Exchange::default() });
    }

    fn start_run(&mut self, run: &'a RunStarted) {
        // A page's id for its message is the id of the run that took it up.
        if self.run.is_none() && run.is_id_given && self.message_ids.insert(&run.id) {
            self.exchange().id = run.id.clone();
        }
        self.exchange().ended = None;
        self.is_handed_over &= run.continues;
        self.offered = run.functions.as_deref().or(self.offered);
        self.run = Some(run);
    }

    fn take_turn(&mut self, turn: &'a Turn) {
        (self.unjudged, self.plan) = (None, &[]);
        self.batch.clear();
        self.may_be_plan = match self.run {
            Some(run) => run.is_planner && !self.is_handed_over,
            // It was imported, and no entry says what it is.
            None => turn.text.contains('{') && self.chat.reads_as_plan(&turn.text),
        };
        let text = if turn.finish == Finish::Filtered { "" } else { &turn.text };
        if turn.calls.is_empty() {
            self.unjudged = Some(text);
            if self.run.is_none() {
                // It is from elsewhere, so no run will judge it.
                self.keep_words();
                self.exchange().ended = Some(Phase::Done);
            }
            return;
        }
        let text = if self.may_be_plan { "" } else { self.without_markup(text) };
        self.begin_step(text);
        for call in &turn.calls {
            let (function, arguments) = call.unwrapped();
            self.add_call(&call.id, function, arguments);
        }
    }

    fn ask(&mut self, approval: &'a Approval) {
        let Some(request) = &approval.request else { return };
        let earlier = self.by_request.get(request.id.as_str()).copied();
        let Some(place) = earlier.or_else(|| self.find(&Origin::Batch, &approval.id)) else { return };
        self.by_request.insert(&request.id, place);
        let call = &mut self.transcript.calls[place];
        (call.request, call.arguments) = (Some(request.id.clone()), approval.arguments.to_string());
        self.bring_back(|_| true);
    }

    fn take_result(&mut self, origin: &Origin, result: &'a ToolResult) {
        // A step that was given an earlier write's outcome would look like a second write.
        let is_reused = result.envelope.is_success() && result.record.as_ref().is_some_and(|record| record.is_reused);
        if is_reused && *origin == Origin::Batch && !self.batch.contains_key(result.id.as_str()) {
            return;
        }
        let Some(place) = self.find(origin, &result.id) else { return };
        if *origin == Origin::Batch {
            self.batch.remove(result.id.as_str());
        }
        let call = &mut self.transcript.calls[place];
        let says_it_waits = result.envelope.result().is_err_and(|error| error.kind() == ErrorKind::ApprovalRequired);
        match &result.record {
            None if says_it_waits && call.request.is_some() && *origin == Origin::Batch => return,
            Some(record) if record.was_called => call.arguments = record.arguments.to_string(),
            _ => {}
        }
        self.end_call(place, result.envelope.clone());
    }

    fn end_call(&mut self, call: usize, envelope: Envelope) {
        self.bring_back(|carried| carried == call);
        self.transcript.calls[call].state = CallState::Ended(envelope, self.place);
    }

    /// A plan that is refused after a person was asked leaves that step without a result.
    fn end_plan(&mut self) {
        self.unjudged = None;
        for step in take(&mut self.plan) {
            if let Some(call) = self.batch.remove(step.id.as_str()) {
                let error = Error::new(ErrorKind::NotRun, "This call did not run, as its plan was given up.");
                self.end_call(call, Err(error).into());
            }
        }
    }

    fn end_run(&mut self, ended: &RunEnded) {
        // What a planner says is for the user only if it is the answer.
        if !self.may_be_plan || (ended.stop.is_none() && ended.result.is_none()) {
            self.show_words();
        }
        self.bring_back(|_| true);
        self.exchange().ended = Some(match &ended.stop {
            None => Phase::Done,
            Some(code) if code == Stop::Cancelled.code() => Phase::Cancelled,
            Some(code) => Phase::Failed(code.clone()),
        });
    }

    /// The call `id` from `origin`. What a sub-agent does is part of the call that runs it.
    fn find(&mut self, origin: &Origin, id: &str) -> Option<usize> {
        match origin {
            Origin::SubAgent => None,
            Origin::Approval(request) => self.by_request.get(request.as_str()).copied(),
            Origin::Batch => self.batch.get(id).copied().or_else(|| {
                let step = self.plan.iter().find(|step| step.id == id)?;
                if take(&mut self.plan_needs_step) {
                    self.begin_step("");
                }
                Some(self.add_call(&step.id, &step.function, &step.arguments))
            }),
        }
    }

    fn add_call(&mut self, own_id: &'a str, function: &str, arguments: &str) -> usize {
        let (place, (name, show)) =
            (self.transcript.calls.len(), self.ui.levels.of(function, self.functions, self.offered));
        self.transcript.calls.push(ShownCall {
            id: format!("call-{place}"),
            own_id: own_id.into(),
            name,
            show,
            arguments: arguments.into(),
            request: None,
            is_approved: false,
            state: CallState::Open,
            files: Vec::new(),
        });
        self.batch.insert(own_id, place);
        self.last_step().calls.push(place);
        place
    }

    /// Puts the carried calls that `picks` picks at the end of the latest reply.
    fn bring_back(&mut self, picks: impl Fn(usize) -> bool) {
        let calls = Vec::from_iter(self.carried.extract_if(.., |call| picks(*call)));
        if !calls.is_empty() {
            self.keep_words();
            self.last_step().calls.extend(calls);
        }
    }

    /// Something else has happened before the model's words were judged. An agent's have been streamed, and stay.
    fn keep_words(&mut self) {
        if self.may_be_plan {
            self.unjudged = None;
        }
        self.show_words();
    }

    fn show_words(&mut self) {
        let text = self.unjudged.take().map_or("", |text| self.without_markup(text));
        if !text.is_empty() {
            self.begin_step(text);
        }
    }

    /// A call that a model wrote as text holds arguments, and is never shown.
    fn without_markup(&self, text: &'a str) -> &'a str {
        &text[..WrittenCalls::find(text, self.functions.definitions()).map_or(text.len(), |markup| markup.start)]
    }

    fn begin_step(&mut self, text: &str) {
        self.exchange().steps.push(Step { text: text.into(), calls: Vec::new() });
    }

    fn last_step(&mut self) -> &mut Step {
        if self.exchange().steps.is_empty() {
            self.begin_step("");
        }
        self.exchange().steps.last_mut().expect("there is a step")
    }

    fn exchange(&mut self) -> &mut Exchange {
        if self.transcript.exchanges.is_empty() {
            self.begin_exchange(Vec::new());
        }
        self.transcript.exchanges.last_mut().expect("there is an exchange")
    }
}
