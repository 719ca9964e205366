use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::Jobs;
use crate::{
    CallContext, Caller, Envelope, Error, Progress,
    util::{lock, random_id, text::quoted},
};

#[derive(Debug, Default)]
pub(super) struct Table(Mutex<HashMap<String, Arc<Job>>>);

#[derive(Debug)]
pub(super) struct Job {
    pub(super) id: String,
    owner: Option<Caller>,
    pub(super) since: Instant,
    pub(super) cancel: CancellationToken,
    pub(super) state: watch::Sender<State>,
}

#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) progress: Option<Progress>,
    /// It was asked to stop, but had started to write.
    pub(super) cannot_stop: bool,
    /// Until when the outcome is kept, and the outcome.
    pub(super) ended: Option<(Instant, Envelope)>,
    pub(super) was_read: bool,
    /// Its progress and its outcome may hold untrusted text.
    pub(super) is_untrusted: bool,
}

impl Jobs {
    /// A new job for the call of `context`, if there is room.
    pub(super) fn add(&self, context: &CallContext) -> Option<Arc<Job>> {
        let mut jobs = self.unexpired();
        if jobs.len() >= self.capacity {
            jobs.retain(|_, job| !job.state.borrow().was_read);
        }
        let owner = context.caller().cloned();
        // Calls without a caller may be anybody's, so they are not held to one caller's share.
        let is_open = |job: &&Arc<Job>| owner.is_some() && job.owner == owner && !job.state.borrow().was_read;
        if jobs.len() >= self.capacity || jobs.values().filter(is_open).count() >= self.per_caller {
            return None;
        }
        let id = format!("job_{}", random_id());
        let job = Job {
            id: id.clone(),
            owner,
            since: Instant::now(),
            cancel: CancellationToken::new(),
            state: watch::Sender::default(),
        };
        Some(jobs.entry(id).or_insert(Arc::new(job)).clone())
    }

    /// Another caller's job is not told from one that never was.
    pub(super) fn find(&self, id: &str, context: &CallContext) -> Result<Arc<Job>, Error> {
        let job = self.unexpired().get(id).filter(|job| job.owner.as_ref() == context.caller()).cloned();
        job.ok_or_else(|| Error::not_found(format!("There is no job {}. It may have expired.", quoted(id))))
    }

    fn unexpired(&self) -> MutexGuard<'_, HashMap<String, Arc<Job>>> {
        let mut jobs = lock(&self.table.0);
        jobs.retain(|_, job| job.state.borrow().ended.as_ref().is_none_or(|(until, _)| Instant::now() < *until));
        jobs
    }
}
