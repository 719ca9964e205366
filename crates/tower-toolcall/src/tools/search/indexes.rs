//! One index for each snapshot, built when that is first searched.

use std::{
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};

use super::{Query, Ranker};
use crate::{Definition, Error, ErrorKind, util::lock};

const INDEX_TIMEOUT: Duration = Duration::from_secs(600);

/// A ranker with its indexes, whatever their type.
pub(super) trait Indexed: Send + Sync {
    fn rank<'a>(&'a self, all: &'a Arc<[Definition]>, query: Query<'a>) -> BoxFuture<'a, Result<Vec<usize>, Error>>;
}

type Building<I> = Shared<BoxFuture<'static, Result<Arc<I>, Error>>>;

/// A snapshot is known by the allocation of its definitions.
type BySnapshot<I> = Vec<(Weak<[Definition]>, Building<I>)>;

pub(super) struct Indexes<R: Ranker> {
    ranker: Arc<R>,
    built: Mutex<BySnapshot<R::Index>>,
}

impl<R: Ranker> Indexes<R> {
    pub(super) fn new(ranker: R) -> Self {
        Self { ranker: Arc::new(ranker), built: Mutex::default() }
    }

    fn index_of(&self, all: &Arc<[Definition]>) -> Building<R::Index> {
        let (mut built, snapshot) = (self.lock(), Arc::downgrade(all));
        built.retain(|(snapshot, index)| snapshot.strong_count() > 0 && !matches!(index.peek(), Some(Err(_))));
        if let Some((_, index)) = built.iter().find(|(known, _)| known.ptr_eq(&snapshot)) {
            return index.clone();
        }
        let (ranker, all) = (self.ranker.clone(), all.clone());
        // In a task of its own, the work outlasts a search that gives up, and the next one gains from it.
        let task = tokio::spawn(async move {
            let index = tokio::time::timeout(INDEX_TIMEOUT, ranker.index(&all)).await;
            index.map_err(|_| Error::from(ErrorKind::Timeout))?.map(Arc::new)
        });
        let index = async { task.await.map_err(Error::internal)? }.boxed().shared();
        built.push((snapshot, index.clone()));
        index
    }

    fn lock(&self) -> MutexGuard<'_, BySnapshot<R::Index>> {
        lock(&self.built)
    }
}

impl<R: Ranker> Indexed for Indexes<R> {
    fn rank<'a>(&'a self, all: &'a Arc<[Definition]>, query: Query<'a>) -> BoxFuture<'a, Result<Vec<usize>, Error>> {
        Box::pin(async move { self.ranker.rank(&*self.index_of(all).await?, query).await })
    }
}
