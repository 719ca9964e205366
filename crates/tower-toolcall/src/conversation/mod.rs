//! Conversations, and the stores that keep them.
//!
//! A run may stop at any point: it waits for a person, its process is killed, or a deploy replaces it. So its
//! [`Conversation`] is the only state that it has. Each thing that happens is added as an [`Entry`], and everything
//! else is worked out from those: limits, results, what waits, and which writes are in doubt.
//!
//! ```
//! use tower_toolcall::conversation::{ConversationStore, MemoryStore};
//! use tower_toolcall::{Agent, Error, plan::Decision};
//!
//! async fn refund(agent: &Agent, store: &MemoryStore) -> Result<(), Error> {
//!     let chat = agent.conversation(store, "acme/ada", "ticket-17");
//!     let stopped = chat.run("Refund order 7.").await.unwrap_err();
//!     assert_eq!(stopped.waiting()[0].function, "refund");
//!
//!     // Later, in any process:
//!     let inbox = store.waiting().await?;
//!     chat.decide(&inbox[0].ticket, Decision::approve("support/7")).await?;
//!     println!("{}", chat.resume().await?);
//!     Ok(())
//! }
//! ```
//!
//! A write starts only once its entry is stored, by an append that names the entry it follows. So only one process
//! can start it, whatever leases and clocks say. [`MemoryStore`] is for tests, and `tower-toolcall-sql` has SQLite and
//! Postgres.

mod entry;
mod format;
mod inbox;
mod journal;
mod state;
mod store;
pub(crate) mod tokens;
mod transcript;
mod turn;

#[cfg(feature = "client")]
pub(crate) use self::turn::Native;
pub use self::{
    entry::{
        AcceptedPlan, CallEnded, Compacted, Entry, Flaw, PlanEnded, ReplyRefused, RunEnded, RunStarted, Settled, Spent,
        WriteStarted,
    },
    format::Paused,
    inbox::{Ticket, UnknownWrite, Waiting},
    store::{Append, ConversationId, ConversationStore, Filter, List, MemoryStore, Page, Query, StoredEntry},
    transcript::{Conversation, Message},
    turn::{Finish, Turn, Usage},
};
pub(crate) use self::{
    entry::{HIDDEN_ARGUMENTS, Origin, Subject, Withheld},
    journal::{HEAD_START, Journal, Save, Stored},
    state::{Batch, Closing, Kind, Next, Pending, Progress, Shown, Spending, Standing, State, Trust, View},
    transcript::still_waits,
};
