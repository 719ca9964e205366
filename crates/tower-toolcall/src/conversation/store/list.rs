use std::{marker::PhantomData, ops::Deref};

use futures_util::future::BoxFuture;

use super::{ConversationId, ConversationStore, Filter, Query};
use crate::{
    Caller, Error, ErrorKind,
    conversation::{Journal, Stored, Waiting, journal::patiently},
};

/// A request for one [`Page`] of a list. Await it.
///
/// ```
/// use tower_toolcall::{Error, conversation::{ConversationStore, MemoryStore}};
///
/// async fn count_waiting(store: &MemoryStore) -> Result<usize, Error> {
///     let mut page = store.waiting().await?;
///     let mut count = page.len();
///     while let Some(last) = page.next() {
///         page = store.waiting().after(last.clone()).await?;
///         count += page.len();
///     }
///     Ok(count)
/// }
/// ```
///
/// # Errors
///
/// Awaiting it fails with `TRANSIENT` if the store keeps failing for 30 seconds, and at once with a store's own
/// `MISCONFIGURED`.
#[derive(Debug)]
#[must_use = "a list is not fetched unless it is awaited"]
pub struct List<S, T> {
    store: S,
    filter: Filter,
    caller: Option<Caller>,
    after: Option<ConversationId>,
    limit: usize,
    item: PhantomData<fn() -> T>,
}

/// Part of a list. It dereferences to a slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page<T> {
    items: Vec<T>,
    next: Option<ConversationId>,
}

impl<S: ConversationStore, T> List<S, T> {
    pub(super) fn new(store: &S, filter: Filter) -> Self {
        Self { store: store.clone(), filter, caller: None, after: None, limit: 100, item: PhantomData }
    }

    /// Lists only the conversations of this caller.
    pub fn caller(self, caller: impl Into<Caller>) -> Self {
        Self { caller: Some(caller.into()), ..self }
    }

    /// Begins after this conversation, which is the [`next`](Page::next) of the page before.
    pub fn after(self, last: ConversationId) -> Self {
        Self { after: Some(last), ..self }
    }

    /// Sets how many conversations the page covers, from 1 to 10,000. The default is 100.
    pub fn limit(self, conversations: usize) -> Self {
        Self { limit: conversations.clamp(1, 10_000), ..self }
    }

    async fn ids(&self) -> Result<Page<ConversationId>, Error> {
        let Self { filter, caller, after, limit, .. } = self;
        let query = Query { filter: *filter, caller: caller.as_ref(), after: after.as_ref(), limit: limit + 1 };
        let mut items = patiently(|| self.store.list(query)).await?;
        let next = (items.len() > *limit).then(|| items[limit - 1].clone());
        items.truncate(*limit);
        Ok(Page { items, next })
    }
}

impl<S: ConversationStore> IntoFuture for List<S, ConversationId> {
    type Output = Result<Page<ConversationId>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.ids().await })
    }
}

impl<S: ConversationStore> IntoFuture for List<S, Waiting> {
    type Output = Result<Page<Waiting>, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (Page { items: ids, next }, mut items) = (self.ids().await?, Vec::new());
            for id in ids {
                let journal = Journal::stored(Stored::new(&self.store, id.clone()));
                match journal.catch_up().await {
                    Ok(()) => items.extend(journal.read(|state| state.waiting(&id))),
                    // One that a later release wrote must not hide all the others.
                    Err(error) if error.kind() == ErrorKind::Internal => {
                        tracing::error!(conversation = %id, ?error, "a conversation that waits cannot be read");
                    }
                    Err(error) => return Err(error),
                }
            }
            Ok(Page { items, next })
        })
    }
}

impl<T> Page<T> {
    /// The id to give to [`List::after`] for the next page, if there is one. Even an empty page may have a next.
    pub fn next(&self) -> Option<&ConversationId> {
        self.next.as_ref()
    }
}

impl<T> Deref for Page<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Page<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}
