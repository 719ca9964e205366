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

/// Where conversations are kept, so that any process can go on with them.
///
/// For each conversation a store has its entries, the id of its last append, whether it waits, when it is due, and a
/// lease. All text is opaque. Each method is atomic, and judges time by the store's own clock. Clones are the same store.
/// `check_conversation_store` in `tower-toolcall-test` tests an implementation.
///
/// A method that fails may or may not have been applied, and is tried again. To say that trying again will not help,
/// fail with an [`Error`](crate::Error) of the kind `MISCONFIGURED`.
pub trait ConversationStore: Clone + Send + Sync + 'static {
    /// The entries from position `from` on, oldest first. A conversation that does not exist has none.
    fn read(&self, id: &ConversationId, from: u64) -> impl Future<Output = Result<Vec<StoredEntry>, BoxError>> + Send;

    /// Adds entries if the conversation's last append is the one that `append` [follows](Append::after). Says whether it was.
    ///
    /// Once this has given `true`, the entries must survive a crash: a write starts on the strength of it.
    fn append(&self, id: &ConversationId, append: Append<'_>) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// Gives `owner` the conversation for `duration` from now, unless another's lease has not ended. Says whether it did.
    ///
    /// A duration of zero ends the lease. A conversation that does not exist cannot be leased.
    fn lease(
        &self,
        id: &ConversationId,
        owner: &str,
        duration: Duration,
    ) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// The conversations that `query` picks, in an order of their ids that never changes.
    fn list(&self, query: Query<'_>) -> impl Future<Output = Result<Vec<ConversationId>, BoxError>> + Send;

    /// Deletes a conversation with all that is kept of it. Says whether there was one.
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

    /// Whose it is.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// Any.
    All,
    /// The last append said that a call [waits](Append::waits).
    Waiting,
    /// The conversation is [due](Append::due_in), and has no lease that has not ended.
    Interrupted,
}
