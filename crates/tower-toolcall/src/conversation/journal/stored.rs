//! One conversation in a store of any type, and how a store that fails is tried again.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, sleep};
use tower::BoxError;

use crate::{
    Error, ErrorKind,
    conversation::{Append, ConversationId, ConversationStore, StoredEntry},
    util::{Limit, Timed},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

type Reply<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

pub(super) trait Erased: Send + Sync {
    fn read<'a>(&'a self, id: &'a ConversationId, from: u64) -> Reply<'a, Vec<StoredEntry>>;
    fn append<'a>(&'a self, id: &'a ConversationId, append: Append<'a>) -> Reply<'a, bool>;
    fn lease<'a>(&'a self, id: &'a ConversationId, owner: &'a str, duration: Duration) -> Reply<'a, bool>;
}

struct Any<S>(S);

impl<S: ConversationStore> Erased for Any<S> {
    fn read<'a>(&'a self, id: &'a ConversationId, from: u64) -> Reply<'a, Vec<StoredEntry>> {
        Box::pin(self.0.read(id, from))
    }

    fn append<'a>(&'a self, id: &'a ConversationId, append: Append<'a>) -> Reply<'a, bool> {
        Box::pin(self.0.append(id, append))
    }

    fn lease<'a>(&'a self, id: &'a ConversationId, owner: &'a str, duration: Duration) -> Reply<'a, bool> {
        Box::pin(self.0.lease(id, owner, duration))
    }
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub(super) store: Arc<dyn Erased>,
    pub(crate) id: ConversationId,
}

impl Stored {
    pub(crate) fn new(store: &impl ConversationStore, id: ConversationId) -> Self {
        Self { store: Arc::new(Any(store.clone())), id }
    }

    pub(crate) async fn lease(&self, owner: &str, duration: Duration) -> Result<bool, Error> {
        patiently(|| self.store.lease(&self.id, owner, duration)).await
    }
}

pub(in crate::conversation) async fn patiently<T, F>(request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, BoxError>>,
{
    retry_for(PATIENCE, request).await
}

pub(super) async fn retry_for<T, F>(patience: Duration, request: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, BoxError>>,
{
    let (start, mut pause) = (Instant::now(), Duration::from_millis(25));
    loop {
        let asking = AssertUnwindSafe(async { request().await }).catch_unwind();
        let cause = match Timed::new(asking, Limit::of(REQUEST_TIMEOUT)).await {
            Some(Ok(Ok(reply))) => return Ok(reply),
            Some(Ok(Err(cause))) => cause,
            Some(Err(panic)) => return Err(Error::from_panic(panic)),
            None => "the store did not answer in time".into(),
        };
        if let Some(error) = cause.downcast_ref::<Error>().filter(|error| error.kind() == ErrorKind::Misconfigured) {
            return Err(error.clone());
        }
        if start.elapsed() >= patience {
            return Err(
                Error::new(ErrorKind::Transient, "The store of conversations is not available.").with_source(cause)
            );
        }
        tracing::warn!(%cause, "the store of conversations failed, and is tried again");
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = Duration::from_secs(2).min(pause * 2);
    }
}
