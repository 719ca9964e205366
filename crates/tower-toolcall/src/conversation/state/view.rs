//! The part of a conversation that its model is sent.

use super::{
    Batch,
    shown::{Kind, Shown},
};
use crate::{
    ErrorKind,
    conversation::{CallEnded, Compacted, Conversation, Entry, Origin, Settled, Turn, Withheld, tokens},
    util::Timestamp,
};

const SUMMARY: &str = "Earlier turns of this conversation are left out to save room. This is a summary of them:";
const HIDDEN_ANSWER: &str = "[The user was given an answer that drew on untrusted text, so it is not shown here.]";

/// A turn's results follow it in the order of its calls, and whatever was said meanwhile follows those. The same goes
/// for a plan's attachments, since untrusted text may choose which step ends first.
#[derive(Default)]
pub(crate) struct View {
    pub(super) shown: Conversation,
    /// The kind of each entry of `shown`.
    kinds: Vec<Kind>,
    held: Vec<Shown>,
    /// The attachments of an open plan's steps and the notes of their edits, each with its step's place.
    of_steps: Vec<(usize, Shown)>,
    is_in_turn: bool,
    is_in_plan: bool,
    /// The conversation's last entry is feedback, and so the last that is shown or held.
    is_after_feedback: bool,
    /// The estimated tokens of `shown` up to each entry. They are worked out only when asked about.
    sums: Vec<u64>,
    count: Option<Count>,
    has_references: bool,
}

/// What a provider said that its model had read.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub(crate) tokens: u64,
    /// How many entries that request had.
    pub(crate) entries: usize,
    /// No run has begun since, so the instructions and the functions are those that it counted.
    pub(crate) is_of_this_run: bool,
}

impl View {
    pub(crate) fn all(&self) -> Vec<Shown> {
        let with_kinds = self.shown.timed().zip(self.kinds.iter().cloned());
        with_kinds.map(|((time, entry), kind)| Shown { time, entry: entry.clone(), kind }).collect()
    }

    /// The estimated tokens of the first `entries` entries. Each entry is weighed once.
    pub(crate) fn tokens_before(&mut self, entries: usize) -> u64 {
        let unweighed = self.shown.iter().rev().take(self.shown.len() - self.sums.len());
        for tokens in Vec::from_iter(unweighed.map(tokens::of_entry)).into_iter().rev() {
            self.sums.push(self.sums.last().unwrap_or(&0) + tokens);
        }
        self.sums[..entries].last().copied().unwrap_or(0)
    }

    pub(crate) fn tokens(&mut self) -> u64 {
        self.tokens_before(self.shown.len())
    }

    /// The latest count, unless what it counted has been compacted since.
    pub(crate) fn count(&self) -> Option<Count> {
        self.count
    }

    /// Whether the model has ever been given only part of a result.
    pub(crate) fn has_references(&self) -> bool {
        self.has_references
    }

    /// What the model would be sent without `withheld`, if there is any of that.
    pub(crate) fn without(&self, withheld: Withheld) -> Option<Conversation> {
        let is_any = self.by_age().any(|(shown, is_new)| is_new.is_some_and(|is_new| shown.holds(withheld, is_new)));
        let entries = is_any.then(|| self.all_without(withheld))?;
        Some(Conversation::from_timed(entries.into_iter().map(|shown| (shown.time, shown.entry))))
    }

    fn all_without(&self, withheld: Withheld) -> Vec<Shown> {
        self.by_age()
            .map(|(shown, is_new)| is_new.map(|is_new| shown.without(withheld, is_new)).unwrap_or(shown))
            .collect()
    }

    /// Each entry, and whether it follows the model's last turn. That is `None` for the user's latest message.
    fn by_age(&self) -> impl Iterator<Item = (Shown, Option<bool>)> {
        let all = self.all();
        let (request, last_turn) = (Shown::request_in(&all), all.iter().rposition(|shown| is_turn(&shown.entry)));
        (0..).map(Some).zip(all).map(move |(at, shown)| (shown, (at != request).then_some(at > last_turn)))
    }

    /// `batch` is the latest turn or plan, with `entry` taken into account. `is_edited` if `entry` ends a call whose
    /// edit has just been noted.
    pub(super) fn add(&mut self, time: Option<Timestamp>, entry: &Entry, batch: Option<&Batch>, is_edited: bool) {
        let is_after_feedback = std::mem::replace(&mut self.is_after_feedback, matches!(entry, Entry::Feedback(_)));
        let plain = || Shown { time, entry: entry.clone(), kind: Kind::Plain };
        // A late call stands in for a plan only so that its result is judged. No report ends it.
        let open_plan = batch.filter(|batch| batch.is_plan && batch.is_open() && !batch.is_late);
        if std::mem::replace(&mut self.is_in_plan, open_plan.is_some()) && open_plan.is_none() {
            self.end_plan();
        }
        match entry {
            Entry::Model(turn) if turn.is_hidden => {
                let entry = Entry::Model(Turn::text(HIDDEN_ANSWER));
                self.push(Shown { time, entry, kind: Kind::Answer(turn.text.clone()) });
            }
            Entry::Model(turn) => {
                let (tokens, entries) = (turn.usage.input_tokens, self.shown.len());
                self.count = (tokens > 0).then_some(Count { tokens, entries, is_of_this_run: true }).or(self.count);
                if turn.is_blocked() {
                    self.mark_new_messages(&Kind::Refused);
                }
                self.push(plain());
                self.is_in_turn = !turn.calls.is_empty();
            }
            Entry::User(_) | Entry::Feedback(_) | Entry::Summary(_) => self.say(plain()),
            Entry::Result(result) => self.has_references |= result.is_cut(),
            Entry::CallEnded(CallEnded { origin: Origin::SubAgent, .. }) => {}
            Entry::CallEnded(CallEnded { result, .. }) | Entry::Settled(Settled { result, .. }) => {
                self.has_references |= result.is_cut();
                if is_after_feedback && matches!(entry, Entry::CallEnded(CallEnded { origin: Origin::Approval(_), .. }))
                {
                    self.mark_last(Kind::Report(vec![result.clone()]));
                }
                let attachments = entry.late_attachments().map(|_| plain());
                let is_of_batch = matches!(entry, Entry::CallEnded(CallEnded { origin: Origin::Batch, .. }));
                match open_plan.filter(|_| is_of_batch).and_then(|plan| plan.place_of(&result.id)) {
                    Some(place) => {
                        let edit_note = self.held.pop_if(|_| is_edited && is_after_feedback);
                        self.of_steps.extend(edit_note.into_iter().chain(attachments).map(|shown| (place, shown)));
                    }
                    None => attachments.into_iter().for_each(|shown| self.say(shown)),
                }
            }
            Entry::PlanEnded(_) if is_after_feedback => {
                let results = batch.into_iter().flat_map(Batch::results).map(|(_, result)| result.clone());
                self.mark_last(Kind::Report(results.collect()));
            }
            Entry::RunStarted(_) | Entry::HandedOver => {
                self.count.iter_mut().for_each(|count| count.is_of_this_run = false);
            }
            Entry::RunEnded(ended) if ended.stop.as_deref() == Some(ErrorKind::ContextOverflow.code()) => {
                self.mark_new_messages(&Kind::Unread);
            }
            Entry::RunEnded(ended) if ended.stop.as_deref() == Some(ErrorKind::UpstreamError.code()) => {
                self.mark_new_messages(&Kind::Refused);
            }
            Entry::Compacted(Compacted { withheld: Some(withheld), .. }) if !self.is_in_turn => {
                let all = self.all_without(*withheld);
                self.clear();
                all.into_iter().for_each(|shown| self.push(shown));
            }
            Entry::Compacted(compacted) if !self.is_in_turn => self.compact(time, compacted),
            _ => {}
        }
    }

    pub(super) fn end_turn(&mut self, time: Option<Timestamp>, turn: &Batch) {
        for (_, result) in turn.results() {
            self.push(Shown { time, entry: Entry::Result(result.clone()), kind: Kind::Plain });
        }
        self.is_in_turn = false;
        self.say_held();
    }

    fn end_plan(&mut self) {
        self.of_steps.sort_by_key(|(place, _)| *place);
        std::mem::take(&mut self.of_steps).into_iter().for_each(|(_, shown)| self.push(shown));
        self.say_held();
    }

    fn say_held(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|shown| self.say(shown));
    }

    fn say(&mut self, shown: Shown) {
        match shown.entry {
            _ if self.is_in_turn => self.held.push(shown),
            Entry::Summary(summary) => {
                self.clear();
                (self.held, self.of_steps) = Default::default();
                self.push(Shown { entry: Entry::Feedback(summary), kind: Kind::Summary, ..shown });
            }
            _ if self.is_in_plan => self.held.push(shown),
            _ => self.push(shown),
        }
    }

    fn push(&mut self, Shown { time, entry, kind }: Shown) {
        self.shown.push_at(time, entry);
        self.kinds.push(kind);
    }

    fn mark_last(&mut self, kind: Kind) {
        if let Some(last) = self.held.last_mut().map(|held| &mut held.kind).or(self.kinds.last_mut()) {
            *last = kind;
        }
    }

    /// Marks the user's messages since the model's last turn, but for any that is known to be too long.
    fn mark_new_messages(&mut self, mark: &Kind) {
        let latest = self.shown.iter().rev().zip(self.kinds.iter_mut().rev());
        for (entry, kind) in latest.take_while(|(entry, _)| !is_turn(entry)) {
            if matches!(entry, Entry::User(_)) && !matches!(kind, Kind::Unread) {
                *kind = mark.clone();
            }
        }
    }

    fn clear(&mut self) {
        (self.shown, self.kinds, self.sums, self.count) = Default::default();
    }

    fn compact(&mut self, time: Option<Timestamp>, compacted: &Compacted) {
        let (all, Compacted { summary, writes, kept, whole, cut_to, reader, .. }) = (self.all(), compacted);
        // A conversation that was cut by hand may have other entries than those that were counted.
        let start_of_last = |entries: usize| {
            (all.len().saturating_sub(entries)..all.len()).find(|at| all[*at].begins_message()).unwrap_or(all.len())
        };
        let (kept_from, whole_from) = (summary.as_ref().map_or(0, |_| start_of_last(*kept)), start_of_last(*whole));
        self.clear();
        self.has_references = true;
        let summary = summary.as_ref().map(|summary| (format!("{SUMMARY}\n\n{summary}"), Kind::Summary));
        for (text, kind) in summary.into_iter().chain(writes.clone().map(|writes| (writes, Kind::Writes))) {
            self.push(Shown { time, entry: Entry::Feedback(text), kind });
        }
        let request = Shown::request_in(&all);
        for (at, shown) in all.into_iter().enumerate() {
            match cut_to {
                _ if Some(at) == request => self.push(shown),
                _ if at < kept_from => {}
                _ if at < whole_from => self.push(shown.dropped(*reader)),
                Some(bytes) => self.push(shown.cut_to(*bytes, *reader)),
                None => self.push(shown),
            }
        }
    }
}

/// Whether the model has read what comes before `entry`.
fn is_turn(entry: &Entry) -> bool {
    matches!(entry, Entry::Model(turn) if !turn.is_blocked())
}
