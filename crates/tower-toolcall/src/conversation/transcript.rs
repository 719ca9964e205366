use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt,
    time::SystemTime,
};

use super::{CutAway, Entry, State, Trust, Turn};
use crate::{
    Error, ErrorKind,
    message::UserMessage,
    plan::{Doubt, Terms, ToolCall, ToolResult},
    util::{Log, Timestamp},
};

/// Everything that has been said and done, as a list of entries that only grows. Clones are cheap.
///
/// It serialises with the version of its format, and so does each [`Entry`] alone.
///
/// ```
/// use tower_toolcall::conversation::{Conversation, Entry, Turn};
///
/// let mut conversation = Conversation::from("Will it rain?");
/// conversation.push(Entry::Model(Turn::text("Yes.")));
///
/// let reopened: Conversation = serde_json::from_str(&serde_json::to_string(&conversation)?)?;
/// assert_eq!(reopened.entries().len(), 2);
/// # Ok::<_, serde_json::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Conversation {
    entries: Log<Entry>,
    times: Log<Option<Timestamp>>,
}

/// One message as a provider needs it: each call has exactly one result, in the calls' order.
///
/// It is exhaustive, since a provider that passed over a new kind of message would lose it in silence.
#[derive(Clone, Debug)]
pub enum Message<'a> {
    /// What is said in the user's role.
    User(Cow<'a, UserMessage>),
    /// A reply of the model, and the results of its calls.
    Model(&'a Turn, Vec<Cow<'a, ToolResult>>),
}

impl Conversation {
    /// Creates an empty conversation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an entry at the end.
    pub fn push(&mut self, entry: Entry) {
        self.push_at(Some(Timestamp::now()), entry);
    }

    /// Every entry, oldest first.
    pub fn entries(&self) -> &[Entry] {
        self.entries.as_slice()
    }

    /// When each entry was added. Entries that were collected, or stored in format version 1, have no time.
    pub fn times(&self) -> impl Iterator<Item = Option<SystemTime>> {
        self.times.iter().map(|time| time.map(Into::into))
    }

    /// Every call that the model asked for in a turn.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.iter().flat_map(|entry| if let Entry::Model(turn) = entry { &turn.calls[..] } else { &[] })
    }

    /// The results of the [calls](Self::calls), in the order of those calls.
    pub fn results(&self) -> impl Iterator<Item = &ToolResult> {
        let (mut asked, mut places, mut results) = (0, HashMap::new(), Vec::new());
        for entry in self.iter() {
            match entry {
                Entry::Model(turn) => {
                    places = turn.calls.iter().map(|call| &call.id).zip(asked..).collect();
                    asked += turn.calls.len();
                }
                Entry::Result(result) => results.push((places.get(&result.id).copied().unwrap_or(asked), result)),
                _ => {}
            }
        }
        results.sort_by_key(|(place, _)| *place);
        results.into_iter().map(|(_, result)| result)
    }

    /// The messages to send to a provider, with exactly one result for each call, however the entries were stored or
    /// cut.
    ///
    /// A call's first result counts. A result without a call is left out, as is a turn with nothing in it. A call
    /// without a result gets `OUTCOME_UNKNOWN`, unless its turn waits for a person. An agent's
    /// [compaction](Entry::Compacted) is not applied: a prompt has it already, and a transcript stays whole.
    pub fn messages(&self) -> Vec<Message<'_>> {
        let (mut messages, mut later_results) = (Vec::new(), HashMap::new());
        let (mut asked, mut started) = (HashSet::new(), HashSet::new());
        for entry in self.iter().rev() {
            match entry {
                Entry::User(message) => messages.push(Message::User(Cow::Borrowed(message))),
                Entry::Feedback(text) => messages.push(Message::User(Cow::Owned(text.into()))),
                Entry::CallEnded(_) | Entry::Settled(_) => {
                    messages.extend(entry.late_attachments().map(|message| Message::User(Cow::Owned(message))));
                }
                Entry::Result(result) => drop(later_results.insert(&result.id, result)),
                Entry::ApprovalAsked(approval) => drop(asked.insert(&approval.id)),
                Entry::WriteStarted(write) => drop(started.insert(&write.call)),
                Entry::Model(turn) if !turn.is_empty() => {
                    let waits = turn.calls.iter().any(|call| asked.contains(&call.id));
                    let results = turn.calls.iter().map(|call| match later_results.remove(&call.id) {
                        Some(result) => Cow::Borrowed(result),
                        None if waits && !started.contains(&call.id) => {
                            Cow::Owned(ToolResult::failed(call, still_waits()))
                        }
                        None => Cow::Owned(ToolResult::failed(call, ErrorKind::OutcomeUnknown.into())),
                    });
                    messages.push(Message::Model(turn, results.collect()));
                }
                Entry::Summary(summary) => {
                    messages.push(Message::User(Cow::Owned(summary.into())));
                    break;
                }
                _ => {}
            }
        }
        messages.reverse();
        messages
    }

    /// A copy with only the model's last `turns` turns, their results, and the user's message that the first of them
    /// answers. See [`Agent::shorten`](crate::Agent::shorten).
    ///
    /// A write of unknown outcome or lost result stays on record, out of the model's sight, so that it is still not run
    /// again. Rules that count over the conversation do not see the calls that are dropped.
    #[must_use]
    pub fn last_turns(&self, turns: usize) -> Self {
        let all: Vec<_> = self.timed().collect();
        let is_turn = |at: &usize| matches!(all[*at].1, Entry::Model(_));
        let Some(last_dropped) = (0..all.len()).rev().filter(is_turn).nth(turns) else { return self.clone() };
        let is_said = |at: &usize| matches!(all[*at].1, Entry::User(_) | Entry::Feedback(_) | Entry::Model(_));
        let cut = (last_dropped + 1..all.len()).find(is_said).unwrap_or(all.len());

        let is_user = |at: &usize| matches!(all[*at].1, Entry::User(_));
        let opens_with_user = (cut..all.len()).take_while(|at| !is_turn(at)).any(|at| is_user(&at));
        let request = (0..cut).rfind(is_user).filter(|_| !opens_with_user);
        let start = request.and_then(|request| (request..cut).rfind(|at| matches!(all[*at].1, Entry::RunStarted(_))));
        let kept = request.into_iter().chain(start).chain(cut..all.len()).map(|at| (all[at].0, all[at].1.clone()));
        let functions_of =
            |entry: &Entry| if let Entry::RunStarted(run) = entry { run.functions.clone() } else { None };
        // A run lists its functions only if they differ from those of the run before it, which may be dropped.
        let mut offered = all[..cut].iter().rev().find_map(|(_, entry)| functions_of(entry));
        let kept = Self::from_timed(kept.map(|(time, mut entry)| {
            match &mut entry {
                Entry::RunStarted(run) => run.functions = run.functions.take().or(offered.take()),
                Entry::WriteStarted(write) => *write = write.without_reads().into(),
                _ => {}
            }
            (time, entry)
        }));
        let kept = kept.with_exposure_of(self);
        if !self.may_hold_doubts() {
            return kept;
        }
        let (whole, part) = (State::of(self), State::of(&kept));
        let is_kept = |doubt: &Doubt| part.history().doubts().iter().any(|kept| kept.tells_all_of(doubt));
        let cut_away = whole.history().doubts().iter().filter(|doubt| !doubt.is_released() && !is_kept(doubt));
        let reminders = cut_away.map(|doubt| (None, reminder_of(doubt.clone())));
        Self::from_timed(reminders.chain(kept.timed().map(|(time, entry)| (time, entry.clone()))))
    }

    /// Marks the messages of this part of `whole`, if nothing else in it says that its model has read untrusted text.
    fn with_exposure_of(self, whole: &Self) -> Self {
        if Trust::of(whole).exposure.is_none() || Trust::of(&self).exposure.is_some() {
            return self;
        }
        Self::from_timed(self.timed().map(|(time, entry)| match entry.clone() {
            Entry::User(message) => (time, Entry::User(message.untrusted())),
            entry => (time, entry),
        }))
    }

    fn may_hold_doubts(&self) -> bool {
        let raises_doubt = |entry: &Entry| match entry {
            Entry::Result(result) => {
                !result.is_certain() || result.record.as_ref().is_some_and(|call| call.write.is_some())
            }
            entry => {
                matches!(entry, Entry::WriteStarted(_) | Entry::Unsettled(_) | Entry::CutAway(_) | Entry::CallEnded(_))
            }
        };
        self.iter().any(raises_doubt) || self.calls().count() != self.results().count()
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter()
    }

    pub(crate) fn timed(&self) -> impl Iterator<Item = (Option<Timestamp>, &Entry)> {
        self.times.iter().copied().zip(self.iter())
    }

    pub(crate) fn from_timed(entries: impl IntoIterator<Item = (Option<Timestamp>, Entry)>) -> Self {
        let (times, entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        Self { entries: Log::from_iter(entries), times: Log::from_iter(times) }
    }

    pub(crate) fn push_at(&mut self, time: Option<Timestamp>, entry: Entry) {
        self.entries.push(entry);
        self.times.push(time);
    }

    /// The place of the user's latest message, or else the end.
    pub(crate) fn last_message_at(&self) -> usize {
        let after = self.iter().rev().position(|entry| matches!(entry, Entry::User(_)));
        after.map_or(self.len(), |after| self.len() - after - 1)
    }

    pub(crate) fn split_at(&self, at: usize) -> (Self, Vec<Entry>) {
        let earlier = self.timed().take(at).map(|(time, entry)| (time, entry.clone()));
        (Self::from_timed(earlier), self.iter().skip(at).cloned().collect())
    }
}

/// What the model is told of a call that goes on waiting.
pub(crate) fn still_waits() -> Error {
    let message = "This call has not run yet: it waits for a person's approval. Do not send it again. \
        You will be told what becomes of it.";
    Error::new(ErrorKind::ApprovalRequired, message)
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl From<&str> for Conversation {
    /// A conversation of one message from the user.
    fn from(message: &str) -> Self {
        Self::from_iter([Entry::User(message.into())])
    }
}

impl FromIterator<Entry> for Conversation {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        Self::from_timed(entries.into_iter().map(|entry| (None, entry)))
    }
}

/// The entry that holds back the repeat of a write whose own entries have been cut away. The model is not shown it.
fn reminder_of(doubt: Doubt) -> Entry {
    let Doubt { id, function, arguments, key, is_result_lost, asked_as, terms, job, may_run_until, .. } = doubt;
    let Some(key) = key else { return Entry::Unsettled(ToolCall::new(id, function, arguments.to_string())) };
    let (asked_as, terms) = (asked_as.map(|asked| asked.to_string()), terms.map(Terms::without_reads));
    Entry::CutAway(CutAway { id, key, arguments, is_result_lost, asked_as, terms, job, may_run_until })
}
