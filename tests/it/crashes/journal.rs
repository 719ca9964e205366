//! The stored entries, read without the fold that is under test.

use std::{fmt, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use tower_toolcall::{
    ErrorKind,
    conversation::{CallEnded, Entry, Settled, Waiting, WriteStarted},
    plan::{Approval, Decision, ToolResult},
};

use super::functions::Deed;

/// One entry in the store.
pub struct Line {
    pub json: String,
    pub entry: Entry,
    pub process: usize,
    /// The time that its process gave it, since 1970.
    pub time: Duration,
    /// The stored form, for what an `Entry` keeps to itself.
    fields: Value,
}

impl Line {
    pub fn new(json: String, process: usize) -> Self {
        let mut stored: Value = serde_json::from_str(&json).unwrap();
        let entry = Entry::deserialize(&stored).unwrap();
        let time = Duration::from_millis(stored["time"].as_u64().unwrap());
        let mut members = stored.as_object_mut().unwrap().iter_mut();
        let fields = members.find(|(key, _)| !matches!(key.as_str(), "version" | "time")).unwrap().1.take();
        Self { json, entry, process, time, fields }
    }

    pub fn start(&self) -> Option<&WriteStarted> {
        if let Entry::WriteStarted(write) = &self.entry { Some(write) } else { None }
    }

    pub fn message(&self) -> Option<&str> {
        if let Entry::User(message) = &self.entry { Some(message) } else { None }
    }

    pub fn result(&self) -> Option<&ToolResult> {
        match &self.entry {
            Entry::Result(result)
            | Entry::CallEnded(CallEnded { result, .. })
            | Entry::Settled(Settled { result, .. }) => Some(result),
            _ => None,
        }
    }

    pub fn error(&self) -> Option<ErrorKind> {
        self.result()?.envelope.result().err().map(|error| error.kind())
    }

    /// What is kept of the call that this is the result of, if that was accepted.
    pub fn call(&self) -> &Value {
        if matches!(self.entry, Entry::Result(_)) { &self.fields["call"] } else { &self.fields["result"]["call"] }
    }

    /// The id of the write that this is an outcome of.
    pub fn write(&self) -> Option<&str> {
        self.call()["write"].as_str()
    }

    /// The request for approval that this is about, or that its call has waited under since an earlier turn.
    pub fn request(&self) -> Option<&str> {
        self.fields["request"]["id"].as_str().or(self.fields["origin"]["approval"].as_str())
    }

    pub fn is_nested(&self) -> bool {
        self.fields["origin"] == "sub_agent"
    }

    /// The id of the call of the latest turn or plan that this is the result of.
    pub fn ends(&self) -> Option<&str> {
        let is_of_batch = matches!(self.entry, Entry::Result(_)) || self.fields["origin"] == "batch";
        self.result().filter(|_| is_of_batch).map(|result| &*result.id)
    }

    pub fn is_by_a_person(&self) -> bool {
        matches!(self.entry, Entry::Settled(Settled { by: Some(_), .. }))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.is_nested() { " in a sub-agent" } else { self.request().map_or("", |_| " that waited") };
        let outcome = self.error().map_or("OK", ErrorKind::code);
        match (&self.entry, self.result()) {
            (Entry::Settled(settled), _) => {
                write!(
                    f,
                    "settled by {:?}: {} {}: {outcome}",
                    settled.by,
                    settled.result.name,
                    self.call()["arguments"]
                )
            }
            (_, Some(result)) => write!(f, "ended{place}: {} {}: {outcome}", result.name, self.call()["arguments"]),
            (Entry::User(message), _) => write!(f, "user: {message}"),
            (Entry::Feedback(text), _) => write!(f, "feedback: {text:.40?}", text = text.split(['"', '\n']).next()),
            (Entry::Model(turn), _) => {
                write!(f, "model: {}", turn.text)?;
                turn.calls.iter().try_for_each(|call| write!(f, " {} {}", call.name, call.arguments))
            }
            (Entry::WriteStarted(write), _) => {
                write!(f, "started{place}: {} {}", write.key.function(), write.arguments)
            }
            (Entry::ApprovalAsked(call) | Entry::Approval(call), _) => {
                let Approval { function, arguments, decision, may_repeat, .. } = call;
                write!(f, "approval: {function} {arguments}, may repeat: {may_repeat}, {decision:?}")
            }
            (Entry::RunEnded(ended), _) => write!(f, "run ended: {}", ended.stop.as_deref().unwrap_or("answer")),
            (entry, _) => f.write_str(format!("{entry:?}").split('(').next().unwrap()),
        }
    }
}

/// A request for approval that has no outcome yet.
pub struct Request<'j> {
    pub id: &'j str,
    pub call: &'j Approval,
    pub asked_at: Duration,
    /// The number of the model's reply that asked for it.
    pub turn: usize,
    pub decision: Option<&'j Decision>,
    /// Its turn or plan has not gone on without it.
    pub holds: bool,
    pub is_withdrawn: bool,
}

impl Request<'_> {
    pub fn deed(&self) -> Option<Deed> {
        Deed::of(&self.call.function, &self.call.arguments)
    }

    pub fn is_denied(&self) -> bool {
        matches!(self.decision, Some(Decision::Denied { .. }))
    }
}

pub fn open_requests(journal: &[Line]) -> Vec<Request<'_>> {
    let (mut open, mut turns) = (Vec::<Request>::new(), 0);
    for line in journal {
        let own = open.iter().position(|request| {
            line.request() == Some(request.id) || (request.holds && line.ends() == Some(&request.call.id))
        });
        match (&line.entry, own) {
            (Entry::ApprovalAsked(call), _) => {
                let (holds, turn) = own.map(|own| open.remove(own)).map_or((true, turns), |it| (it.holds, it.turn));
                let id = line.request().unwrap();
                open.push(Request { id, call, asked_at: line.time, turn, decision: None, holds, is_withdrawn: false });
            }
            (Entry::Approval(call), Some(own)) => open[own].decision = call.decision.as_ref(),
            (Entry::User(_), _) => open.iter_mut().filter(|it| !it.is_denied()).for_each(|it| it.decision = None),
            (Entry::Model(_), _) => turns += 1,
            (Entry::Cancelled, _) => open.iter_mut().for_each(|request| request.is_withdrawn = true),
            (Entry::ReplyRefused(_) | Entry::PlanEnded(_), _) => open.retain(|request| !request.holds),
            (Entry::Result(_) | Entry::CallEnded(_), Some(own)) => {
                if line.error() == Some(ErrorKind::ApprovalRequired) && line.ends().is_some() {
                    open[own].holds = false;
                } else {
                    open.remove(own);
                }
            }
            _ => {}
        }
    }
    open
}

pub fn request_of(call: &Waiting) -> String {
    call.ticket.to_string().split('-').next().unwrap().into()
}
