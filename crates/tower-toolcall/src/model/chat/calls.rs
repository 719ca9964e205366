//! Puts calls together from a stream's fragments, which no two servers mark alike.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Map, Value};

use crate::{
    Definition, Effect, Error,
    model::{
        fragments::Arguments,
        provider::{SeenCalls, SizeLimit},
    },
    plan::ToolCall,
};

/// A call, or a piece of one.
pub(super) struct Fragment {
    pub(super) index: Option<u64>,
    pub(super) call: ToolCall,
    /// Gemini's signature.
    pub(super) extra: Value,
}

#[derive(Default)]
struct Draft {
    id: String,
    name: String,
    arguments: Arguments,
    extra: Value,
    /// The call whose arguments were whole when these began, under the same id or none.
    follows: Option<usize>,
    /// Whether its name has come again since its arguments were whole.
    is_named_again: bool,
    /// Whether it came with a name of its own, if it follows another.
    is_announced: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    offered: Arc<[Definition]>,
    drafts: Vec<Draft>,
    /// The latest draft with an index and an id. `None` and the empty id stand for any.
    latest: HashMap<(Option<u64>, String), usize>,
}

impl Calls {
    pub(super) fn offering(offered: Arc<[Definition]>) -> Self {
        Self { offered, ..Self::default() }
    }

    /// Adds a call of a reply that is not streamed.
    pub(super) fn add_whole(&mut self, call: Fragment, limit: &mut SizeLimit) -> Result<(), Error> {
        let at = self.start(Draft::default(), limit)?;
        // The reply was weighed before it was parsed.
        self.extend(at, call, &mut SizeLimit::default())
    }

    pub(super) fn add(&mut self, piece: Fragment, limit: &mut SizeLimit) -> Result<(), Error> {
        let latest = |id: &str| self.latest.get(&(piece.index, id.to_owned())).copied();
        let known = latest(&piece.call.id).or_else(|| latest(""));
        let at = match known.filter(|at| !self.starts_another(&self.drafts[*at], &piece.call)) {
            None => self.start(Draft::default(), limit)?,
            Some(at) if self.drafts[at].arguments.is_closed() && piece.call.arguments.trim_start().starts_with('{') => {
                let Draft { id, name, is_named_again, .. } = &self.drafts[at];
                let is_announced = *is_named_again || !piece.call.name.is_empty();
                let again =
                    Draft { id: id.clone(), name: name.clone(), follows: Some(at), is_announced, ..Draft::default() };
                self.start(again, limit)?
            }
            Some(at) => at,
        };
        let index = piece.index;
        self.extend(at, piece, limit)?;
        let id = &self.drafts[at].id;
        for key in [(index, id.clone()), (index, String::new()), (None, id.clone()), (None, String::new())] {
            self.latest.insert(key, at);
        }
        Ok(())
    }

    fn start(&mut self, draft: Draft, limit: &mut SizeLimit) -> Result<usize, Error> {
        limit.count_part()?;
        limit.count_text(&draft.id)?;
        limit.count_text(&draft.name)?;
        self.drafts.push(draft);
        Ok(self.drafts.len() - 1)
    }

    fn extend(&mut self, at: usize, piece: Fragment, limit: &mut SizeLimit) -> Result<(), Error> {
        let (draft, ToolCall { id, name, arguments, .. }) = (&mut self.drafts[at], piece.call);
        if draft.id.is_empty() {
            limit.count_text(&id)?;
            draft.id = id;
        }
        draft.is_named_again |= draft.arguments.is_closed() && !name.is_empty();
        let more = rest_of_name(&draft.name, &name);
        limit.count_text(more)?;
        draft.name.push_str(more);
        if !piece.extra.is_null() && piece.extra != draft.extra {
            limit.count_value(&piece.extra)?;
            draft.extra = piece.extra;
        }
        draft.arguments.add(&arguments, limit)
    }

    /// Some servers give every fragment a new id, some repeat the name, and some split it, so no sign is enough alone.
    fn starts_another(&self, known: &Draft, piece: &ToolCall) -> bool {
        if piece.name.is_empty() || known.name.is_empty() {
            return false;
        }
        if !piece.id.is_empty() && !known.id.is_empty() && piece.id != known.id {
            return true;
        }
        let more = rest_of_name(&known.name, &piece.name);
        let offers =
            |start: &str, end: &str| self.offered.iter().any(|one| one.name().strip_prefix(start) == Some(end));
        if more.is_empty() {
            return false;
        }
        // Two whole names are two calls, even if one begins with the other.
        if offers(&known.name, "") && offers("", &piece.name) && (known.id.is_empty() || known.arguments.is_closed()) {
            return true;
        }
        let is_unfinished = known.arguments.is_empty() || (known.arguments.is_open() && !known.id.is_empty());
        !offers(&known.name, more) && (!is_unfinished || offers(&known.name, ""))
    }

    /// Whether the arguments of some call stop in the middle, or those of a possible write have not begun.
    pub(super) fn has_open(&self) -> bool {
        let may_be_bare = |function: &&Definition| {
            function.effect() == Effect::ReadOnly
                || function.parameters()["properties"].as_object().is_none_or(Map::is_empty)
        };
        let bare: HashSet<_> = self.offered.iter().filter(may_be_bare).map(Definition::name).collect();
        let awaits_arguments = |draft: &Draft| {
            !self.offered.is_empty()
                && !draft.name.is_empty()
                && draft.arguments.is_empty()
                && !bare.contains(&*draft.name)
        };
        self.drafts.iter().any(|draft| draft.arguments.is_open() || awaits_arguments(draft))
    }

    /// Each call once, with its signature.
    pub(super) fn finish(self) -> Vec<(ToolCall, Value)> {
        let (mut calls, mut places): (Vec<(ToolCall, Value)>, Vec<usize>) = Default::default();
        // Arguments that are two objects already are not parsed again for each one more.
        let mut spoilt = foldhash::HashSet::default();
        for Draft { id, name, arguments, extra, follows, is_announced, .. } in self.drafts {
            let call = ToolCall::new(id, name, arguments.into_text());
            let Some(place) = follows.map(|at| places[at]) else {
                places.push(calls.len());
                calls.push((call, extra));
                continue;
            };
            let earlier = &mut calls[place].0;
            let is_same_call = !call.id.is_empty() || !is_announced;
            if is_same_call && !spoilt.contains(&place) && restates(&call.arguments, &earlier.arguments) {
                *earlier = call;
            } else if is_announced {
                places.push(calls.len());
                calls.push((call, extra));
                continue;
            } else {
                // Two objects for one call are no arguments, and the model is told so.
                earlier.arguments.push_str(&call.arguments);
                spoilt.insert(place);
            }
            places.push(place);
        }
        // Some servers fill in an empty call beside a plain answer.
        let is_blank = |call: &ToolCall| call.name.is_empty() && matches!(call.arguments.trim(), "" | "{}" | "null");
        let mut seen = SeenCalls::default();
        calls.retain(|(call, _)| !is_blank(call) && seen.is_new(call));
        calls
    }
}

/// What `piece` adds to a name, whether it holds the next part or all of the name so far.
fn rest_of_name<'p>(known: &str, piece: &'p str) -> &'p str {
    piece.strip_prefix(known).unwrap_or(piece)
}

/// Whether `later` is an object that holds all of `earlier`.
fn restates(later: &str, earlier: &str) -> bool {
    let object = |text| serde_json::from_str::<Map<String, Value>>(text).ok();
    later == earlier
        || object(earlier)
            .zip(object(later))
            .is_some_and(|(earlier, later)| earlier.iter().all(|(key, value)| later.get(key) == Some(value)))
}
