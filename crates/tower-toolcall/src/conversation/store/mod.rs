mod list;
mod memory;

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tower::BoxError;

pub use self::{
    list::{List, Page},
    memory::MemoryStore,
};
use super::Waiting;
use crate::Caller;

/// A place to keep conversations, so that any process can go on with them.
///
/// `tower-toolcall-sql` implements it for SQLite and Postgres. For each conversation, a store keeps its entries, the id
/// of its last append, whether a call waits, when it is due, and a lease. All text is opaque. Each method is atomic,
/// and judges time by the store's own clock. Clones are the same store. `check_conversation_store` in
/// `tower-toolcall-test` tests an implementation.
///
/// This store logs each append, and leaves the work to another:
///
/// ```
/// use std::time::Duration;
///
/// use tower::BoxError;
/// use tower_toolcall::conversation::{Append, ConversationId, ConversationStore, Query, StoredEntry};
///
/// #[derive(Clone)]
/// struct Logged<S>(S);
///
/// impl<S: ConversationStore> ConversationStore for Logged<S> {
///     async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
///         println!("{} entries for {id}", append.entries.len());
///         self.0.append(id, append).await
///     }
///
///     async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
///         self.0.read(id, from).await
///     }
///
///     async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
///         self.0.lease(id, owner, duration).await
///     }
///
///     async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
///         self.0.list(query).await
///     }
///
///     async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
///         self.0.delete(id).await
///     }
/// }
/// ```
///
/// # Errors
///
/// A method fails if the store cannot be reached. The request may or may not have been applied, and a run tries it
/// again. To say that trying again will not help, fail with an [`Error`](crate::Error) of the kind `MISCONFIGURED`.
pub trait ConversationStore: Clone + Send + Sync + 'static {
    /// Reads the entries from position `from` on, oldest first. A conversation that does not exist has none.
    fn read(&self, id: &ConversationId, from: u64) -> impl Future<Output = Result<Vec<StoredEntry>, BoxError>> + Send;

    /// Adds entries, but only if the conversation's last append is the one that `append` [follows](Append::after).
    ///
    /// It returns whether it added them. After `true`, the entries must survive a crash, because a write may then
    /// start.
    fn append(&self, id: &ConversationId, append: Append<'_>) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Leases the conversation to `owner` for `duration` from now, unless another owner's lease is still running.
    ///
    /// It returns whether `owner` got the lease. A duration of zero ends the lease. A conversation that does not exist
    /// cannot be leased.
    fn lease(
        &self,
        id: &ConversationId,
        owner: &str,
        duration: Duration,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Lists the conversations that `query` picks, in an order of their ids that never changes.
    fn list(&self, query: Query<'_>) -> impl Future<Output = Result<Vec<ConversationId>, BoxError>> + Send;

    /// Deletes a conversation with all that is kept of it, and returns whether it existed.
    ///
    /// A run that is under way stops, and starts no more writes.
    fn delete(&self, id: &ConversationId) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Lists the calls that wait for a person. They are every caller's, unless the list is [narrowed](List::caller).
    fn waiting(&self) -> List<Self, Waiting> {
        List::new(self, Filter::Waiting)
    }

    /// Lists the conversations that have work to do, and that no process is working on.
    fn interrupted(&self) -> List<Self, ConversationId> {
        List::new(self, Filter::Interrupted)
    }

    /// Lists the conversations of `caller`.
    fn conversations(&self, caller: impl Into<Caller>) -> List<Self, ConversationId> {
        List::new(self, Filter::All).caller(caller)
    }
}

/// A conversation's caller and its name. Two callers who use one name have two conversations.
///
/// ```
/// use tower_toolcall::conversation::ConversationId;
///
/// assert_ne!(ConversationId::new("acme/ada", "support"), ConversationId::new("acme/bo", "support"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ConversationId {
    caller: Caller,
    name: Arc<str>,
}

impl ConversationId {
    /// The conversation of `caller` that is called `name`.
    pub fn new(caller: impl Into<Caller>, name: impl Into<Arc<str>>) -> Self {
        Self { caller: caller.into(), name: name.into() }
    }

    /// The caller to whom the conversation belongs.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Its name among that caller's conversations.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {:?}", self.name, self.caller.as_str())
    }
}

/// One entry in a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredEntry {
    /// The [id of the append](Append::id) that added it.
    pub append: String,
    /// The entry, as JSON with the version of its format.
    pub json: String,
}

/// Entries to add, all or none, and what is then true of their conversation.
#[derive(Clone, Copy, Debug)]
pub struct Append<'a> {
    /// A random id, by which the append is recognised if the store's reply is lost.
    pub id: &'a str,
    /// The id of the append that it follows. With none, the conversation must not exist yet.
    pub after: Option<&'a str>,
    /// The position of its first entry, which is how many there are after that append.
    pub position: u64,
    /// The entries. There is at least one.
    pub entries: &'a [String],
    /// Whether a call waits for a person.
    pub waits: bool,
    /// How long from now the conversation is due, if it ever is. It is at most ten years.
    pub due_in: Option<Duration>,
    /// Whether no call waits, nothing is due and no write is in doubt. Only such a conversation may be deleted by age.
    pub is_finished: bool,
}

/// Which conversations to [list](ConversationStore::list).
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// The state that they are in.
    pub filter: Filter,
    /// Only this caller's.
    pub caller: Option<&'a Caller>,
    /// Only those that come after this one, which need not exist.
    pub after: Option<&'a ConversationId>,
    /// At most this many.
    pub limit: usize,
}

/// The state of the conversations in a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// Every conversation.
    All,
    /// The last append said that a call [waits](Append::waits).
    Waiting,
    /// The conversation is [due](Append::due_in), and has no lease that has not ended.
    Interrupted,
}
