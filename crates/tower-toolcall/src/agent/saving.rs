//! Adds to a run's conversation, and saves what it adds.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tower::BoxError;

use super::Stop;
use crate::{
    Error, ErrorKind,
    model::{Conversation, Entry},
    util::{Limit, Timed},
};

const SAVE_TIMEOUT: Duration = Duration::from_secs(30);

type Save = dyn Fn(Entry) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

/// The user's hook, if there is one.
#[derive(Clone, Default)]
pub(super) struct Saver(Option<Arc<Save>>);

impl Saver {
    pub(super) fn new<F, E>(save: impl Fn(Entry) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError>,
    {
        Self(Some(Arc::new(move |entry| Box::pin(save(entry).map(|saved| saved.map_err(Into::into))))))
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// After one failure nothing more is saved, so that what is stored has no gap in it.
    pub(super) async fn add(&mut self, conversation: &mut Conversation, entry: Entry) -> Result<(), Stop> {
        let Some(save) = self.0.take() else {
            conversation.push(entry);
            return Ok(());
        };
        conversation.push(entry.clone());
        let saving = AssertUnwindSafe(async { save(entry).await }).catch_unwind();
        match Timed::new(saving, Limit::of(SAVE_TIMEOUT)).await {
            Some(Ok(Ok(()))) => {
                self.0 = Some(save);
                Ok(())
            }
            Some(Ok(Err(error))) => Err(Stop::NotSaved(Error::internal(error))),
            Some(Err(panic)) => Err(Stop::NotSaved(Error::from_panic(panic))),
            None => Err(Stop::NotSaved(ErrorKind::Timeout.into())),
        }
    }
}
