use std::{sync::Arc, time::Duration};

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

use crate::{
    Call, CallKey, Caller, Effect, Error, ErrorKind, Reply, Source,
    kit::ToCallKey,
    layer::{Predicate, function_of},
    message::Attachment,
    write::WriteState,
};

/// Each shard has its part of the room, so many would leave none for a large answer.
const SHARDS: usize = 4;

/// Below this capacity, one answer may need all the room that a shard has.
const FEW: usize = 2 * SHARDS;

/// About what an answer takes beside its text and its caller's name.
const OVERHEAD_BYTES: usize = 256;

#[derive(Clone)]
pub(super) struct Policy {
    pub(super) max_age: Duration,
    pub(super) per_caller: bool,
    pub(super) capacity: usize,
    pub(super) max_bytes: usize,
    pub(super) applies: Predicate,
}

type Key = (Option<Caller>, CallKey);

/// As text, which can be a hundredth of the size of the value. The flag is its mark as untrusted.
type Answer = (Instant, Arc<str>, Vec<Attachment>, bool);

fn bytes_of(text: &str, attachments: &[Attachment]) -> usize {
    text.len() + attachments.iter().map(|attachment| attachment.bytes().len()).sum::<usize>()
}

/// Counts an answer as at least its part of the room, which bounds their number as well as their size.
#[derive(Clone)]
struct AtLeast(usize);

impl Weighter<Key, Answer> for AtLeast {
    fn weight(&self, (caller, _): &Key, (_, text, attachments, _): &Answer) -> u64 {
        self.0.max(
            OVERHEAD_BYTES + bytes_of(text, attachments) + caller.as_ref().map_or(0, |caller| caller.as_str().len()),
        ) as u64
    }
}

pub(super) struct Store {
    policy: Policy,
    answers: Cache<Key, Answer, AtLeast>,
}

impl Store {
    pub(super) fn new(policy: Policy) -> Self {
        // The cache adds to its capacity before it divides it.
        let room = policy.max_bytes.min(usize::MAX / 2);
        let least = AtLeast(room.checked_div(policy.capacity).unwrap_or(usize::MAX / 2 + 1));
        let items = policy.capacity.min(room / OVERHEAD_BYTES);
        let mut options = OptionsBuilder::new();
        options.shards(SHARDS).estimated_items_capacity(items).weight_capacity(room as u64);
        if policy.capacity < FEW {
            // The cache turns away an answer that outweighs the hot part of its shard.
            options.shards(1).hot_allocation(1.0);
        }
        let options = options.build().expect("both capacities are given");
        Self { answers: Cache::with_options(options, least, Default::default(), Default::default()), policy }
    }

    /// Keeps a live answer, or replaces a failure with the one that was kept.
    pub(super) fn finish<T, U>(&self, call: Call<T>, result: Result<Reply<U>, Error>) -> Result<Reply<U>, Error>
    where
        T: ToCallKey,
        U: Serialize + DeserializeOwned,
    {
        let result = result.map(|reply| call.carry_mark(reply)).map_err(|error| call.pass_on(error));
        // A call that was turned away may not know its effect, but only a read can have left an answer.
        let may_be_a_read = matches!(call.effect(), None | Some(Effect::ReadOnly));
        let Some(key) = may_be_a_read.then(|| self.key_of(&call)).flatten() else { return result };
        match &result {
            Ok(reply) => {
                let only_read = call.effect().is_some() && call.write_state() == WriteState::Unwritten;
                if only_read && reply.source() == Source::Live {
                    self.keep(key, reply);
                }
            }
            Err(error) if call.may_replace(error) && self.policy.applies.holds(error) => {
                if let Some(reply) = self.recall(&key) {
                    call.report_degraded(reply.source(), error.kind());
                    return Ok(call.carry_mark(reply));
                }
            }
            // What is gone or forbidden must not come back in the next outage.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => {
                drop(self.answers.remove(&key))
            }
            Err(_) => {}
        }
        result
    }

    fn key_of(&self, call: &Call<impl ToCallKey>) -> Option<Key> {
        let caller = if self.policy.per_caller { Some(call.caller()?.clone()) } else { None };
        Some((caller, call.input().key(function_of(call))?))
    }

    fn keep(&self, key: Key, reply: &Reply<impl Serialize>) {
        let fits = |text: &String| bytes_of(text, reply.attachments()) <= self.policy.max_bytes / 8;
        match serde_json::to_string(reply.data()).ok().filter(fits) {
            Some(text) => self
                .answers
                .insert(key, (Instant::now(), text.into(), reply.attachments().to_vec(), reply.is_untrusted())),
            // An earlier answer is no longer the last one.
            None => drop(self.answers.remove(&key)),
        }
    }

    fn recall<U: DeserializeOwned>(&self, key: &Key) -> Option<Reply<U>> {
        let (stored, text, attachments, is_untrusted) = self.answers.get(key)?;
        let age = Some(stored.elapsed()).filter(|age| *age <= self.policy.max_age)?;
        let reply = Reply::new(serde_json::from_str(&text).ok()?)
            .served_from(Source::Stale { age })
            .with_attachments(attachments);
        Some(if is_untrusted { reply.untrusted() } else { reply })
    }
}
