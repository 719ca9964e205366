use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::{Error, ErrorKind, conversation::Journal, write::Consent};

/// An attempt that follows its write's entry this closely is vouched for by that append, and needs no request to the store.
const AT_ONCE: Duration = Duration::from_millis(10);

/// Holds back the later attempts of a write once the user has written, or the run has been cancelled.
pub(super) struct Uninterrupted {
    /// The run's conversation and those of the runs around it, each with the interruptions that it had had.
    journals: Vec<(Arc<Journal>, u64)>,
    since: Instant,
}

impl Uninterrupted {
    /// There is nothing to ask unless one of `journals` is in a store.
    pub(super) fn in_stores(journals: impl IntoIterator<Item = (Arc<Journal>, u64)>) -> Option<Arc<dyn Consent>> {
        let journals: Vec<_> = journals.into_iter().filter(|(journal, _)| journal.store().is_some()).collect();
        (!journals.is_empty()).then(|| Arc::new(Self { journals, since: Instant::now() }) as _)
    }
}

impl Consent for Uninterrupted {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        let not_run = |why| Error::new(ErrorKind::NotRun, format!("This call did not run, as {why}."));
        Box::pin(async move {
            if self.since.elapsed() < AT_ONCE {
                return Ok(());
            }
            for (journal, interruptions) in &self.journals {
                journal
                    .catch_up()
                    .await
                    .map_err(|error| not_run("its conversation could not be read").with_source(error))?;
                if journal.progress().interruptions != *interruptions {
                    return Err(not_run("the user has written or cancelled since"));
                }
            }
            Ok(())
        })
    }
}
