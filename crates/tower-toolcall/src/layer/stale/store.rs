use std::{hash::Hash, time::Duration};

use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::{Call, Caller, Effect, Error, ErrorKind, Reply, Source, layer::Predicate};

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) max_age: Duration,
    pub(super) per_caller: bool,
    pub(super) capacity: usize,
    pub(super) applies: Predicate,
}

pub(super) struct Store<T, U> {
    settings: Settings,
    answers: Cache<(Option<Caller>, T), (Instant, U)>,
}

impl<T: Hash + Eq, U: Clone> Store<T, U> {
    pub(super) fn new(settings: Settings) -> Self {
        Self { answers: Cache::new(settings.capacity), settings }
    }

    /// Keeps a live answer, or replaces a failure with the one that was kept.
    pub(super) fn finish(&self, call: Call<T>, result: Result<Reply<U>, Error>) -> Result<Reply<U>, Error> {
        let (input, context) = call.into_parts();
        let result = result.map_err(|error| context.settle(error));
        let key = match (self.settings.per_caller, context.caller()) {
            (false, _) => (None, input),
            (true, Some(caller)) => (Some(caller.clone()), input),
            (true, None) => return result,
        };
        let error = match result {
            Ok(reply) => {
                if reply.source() == Source::Live
                    && context.effect() == Some(Effect::ReadOnly)
                    && !context.has_written()
                {
                    self.answers.insert(key, (Instant::now(), reply.data().clone()));
                }
                return Ok(reply);
            }
            Err(error) => error,
        };
        // A call that was turned away may not know its effect, but only a read can have left an answer.
        let may_be_a_read = matches!(context.effect(), None | Some(Effect::ReadOnly));
        if may_be_a_read && context.wrote_nothing(&error) && self.settings.applies.holds(&error) {
            if let Some((stored, data)) = self.answers.get(&key)
                && let age = stored.elapsed()
                && age <= self.settings.max_age
            {
                crate::telemetry::fell_back(&context, Source::Stale { age }, error.kind());
                return Ok(Reply::new(data).with_source(Source::Stale { age }));
            }
        } else if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) {
            // What is gone or forbidden must not come back in the next outage.
            self.answers.remove(&key);
        }
        Err(error)
    }
}
