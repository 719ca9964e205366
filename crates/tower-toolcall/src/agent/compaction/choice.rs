//! What to drop, cut and summarise.
//!
//! Each compaction empties the provider's prompt cache, so it frees far more than is needed now. Of the room that the
//! user's request leaves, the newest messages keep a quarter, and the older ones get a third at most.

use crate::{
    conversation::{Compacted, Entry, Kind, Shown},
    plan::{ReaderName, ToolResult},
};

const LEAST_SUMMARY: u64 = 300;
const MOST_SUMMARY: u64 = 8000;

pub(in crate::agent) struct Choice {
    /// What drops and cuts results, with no summary.
    pub(in crate::agent) dropping: Compacted,
    /// That alone brings the messages within the room.
    pub(in crate::agent) is_dropping_enough: bool,
    /// How many of the oldest entries are to be summarised as well.
    pub(in crate::agent) to_summarise: usize,
    pub(in crate::agent) summary_tokens: u64,
}

impl Choice {
    /// There is none if nothing can be made shorter.
    pub(in crate::agent) fn of(all: &[Shown], room: u64, reader: Option<ReaderName>) -> Option<Self> {
        let request = Shown::request_in(all);
        let free = room.saturating_sub(request.map_or(0, |at| all[at].tokens()));
        let weigh = |range: std::ops::Range<usize>, change: &dyn Fn(&Shown) -> Shown| -> u64 {
            range.filter(|at| Some(*at) != request).map(|at| change(&all[at]).tokens()).sum()
        };
        let dropped_before = |end| weigh(0..end, &|shown| shown.dropped(reader));
        let cut_from = |start, bytes: Option<usize>| {
            weigh(start..all.len(), &|shown| bytes.map_or_else(|| shown.clone(), |bytes| shown.cut_to(bytes, reader)))
        };

        let (mut whole_from, mut cut_to) = (newest_within(all, request, free / 4), None);
        let unread_from = unread_from(all, request);
        if unread_from < whole_from {
            // What the model has yet to read may take all that a summary leaves, and is cut if it needs more.
            let space = free - dropped_before(unread_from).min(free / 2);
            let first = usize::try_from(space).unwrap_or(usize::MAX);
            let sizes = std::iter::successors(Some(first), |bytes| Some(bytes / 2));
            let sizes = sizes.take_while(|bytes| *bytes > ToolResult::SMALL_BYTES).chain([ToolResult::SMALL_BYTES]);
            let fitting = [None].into_iter().chain(sizes.map(Some)).find(|size| cut_from(unread_from, *size) <= space);
            (whole_from, cut_to) = fitting.map_or((whole_from, None), |size| (unread_from, size));
        }

        let (older, newer) = (dropped_before(whole_from), cut_from(whole_from, cut_to));
        let summary_tokens = (free / 4).clamp(LEAST_SUMMARY, MOST_SUMMARY);
        let can_be_summarised = |at: usize| match all[at].kind {
            // It was written for a larger room.
            Kind::Summary => all[at].tokens() > 2 * summary_tokens,
            Kind::Writes => false,
            _ => Some(at) != request,
        };
        let summarises = (older > free / 3 || older + newer > free) && (0..whole_from).any(can_be_summarised);
        let is_shorter = older + newer < cut_from(0, None);
        (summarises || is_shorter).then(|| Self {
            dropping: Compacted { whole: all.len() - whole_from, cut_to, reader, ..Compacted::default() },
            is_dropping_enough: is_shorter && older + newer <= free,
            to_summarise: if summarises { whole_from } else { 0 },
            summary_tokens,
        })
    }
}

/// Where the newest messages begin that take at most `tokens` beside the request.
fn newest_within(all: &[Shown], request: Option<usize>, tokens: u64) -> usize {
    let (mut start, mut sum) = (all.len(), 0);
    for (at, shown) in all.iter().enumerate().rev() {
        sum += if Some(at) == request { 0 } else { shown.tokens() };
        if sum > tokens || matches!(shown.kind, Kind::Summary | Kind::Writes) {
            break;
        }
        start = if shown.begins_message() { at } else { start };
    }
    start
}

/// Where the messages begin that the model has not read all of: its last turn, unless the user has written since.
fn unread_from(all: &[Shown], request: Option<usize>) -> usize {
    let is_read = |shown: &Shown| matches!(shown.kind, Kind::Summary | Kind::Writes | Kind::Unread);
    let last_turn = all.iter().rposition(|shown| matches!(shown.entry, Entry::Model(_)));
    let after_turn = match last_turn {
        Some(turn) if request > last_turn => (turn + 1..all.len()).find(|at| all[*at].begins_message()),
        turn => turn,
    };
    after_turn.unwrap_or(0).max(all.iter().rposition(is_read).map_or(0, |at| at + 1))
}
