//! The keyed calls of this process that go on as jobs, so that a repeat is sent to the same job.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
};

use crate::{Error, util::lock};

/// The `IN_PROGRESS` error of each key.
#[derive(Default)]
pub(super) struct Jobs(Mutex<HashMap<String, Error>>);

/// A job's place in the table.
pub(super) struct Listed<'a>(&'a Jobs, &'a str);

impl Jobs {
    pub(super) fn list<'a>(&'a self, key: &'a str, in_progress: Error) -> Listed<'a> {
        self.lock().insert(key.to_owned(), in_progress);
        Listed(self, key)
    }

    /// A new error, as the listed one is tied to the first call.
    pub(super) fn get(&self, key: &str) -> Option<Error> {
        let listed = self.lock().get(key)?.clone();
        let error = listed.job_id().map_or_else(|| listed.kind().into(), Error::in_progress);
        let error = error.with_message(listed.message().to_owned());
        Some(if listed.is_untrusted() { error.untrusted() } else { error })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Error>> {
        lock(&self.0)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(self.1);
    }
}
