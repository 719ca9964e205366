//! Conversations, and the stores that keep them.
//!
//! A run may stop at any point: it waits for a person, its process is killed, or a deploy replaces it. So its
//! [`Conversation`] is the only state that it has. Each thing that happens is added as an [`Entry`], and everything
//! else is worked out from the entries: limits, results, which calls wait, and which writes have an unknown outcome.
//! Keep the conversation in a [`ConversationStore`], and any process can go on with it.
//!
//! ```
//! use serde_json::json;
//! use tower_toolcall::conversation::{ConversationStore, MemoryStore};
//! use tower_toolcall::{Agent, Definition, Error, Tool, Tools, plan::Decision};
//! # use tower_toolcall::{Call, Reply, model::{Prompt, Turn}, plan::ToolCall};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # let model = tower::service_fn(|prompt: Call<Prompt>| async move {
//! #     Ok::<_, Error>(Reply::new(match prompt.input().conversation.results().count() {
//! #         0 => Turn::calls([ToolCall::new("call_1", "refund", "{}")]),
//! #         _ => Turn::text("It is refunded."),
//! #     }))
//! # });
//! let refund = Definition::new("refund", "Pays the order back.", json!({"type": "object"}));
//! let refund = Tool::from_fn(refund, |_, _| async { Ok("paid") }).needs_approval();
//! let (agent, store) = (Agent::new(model, Tools::new().tool(refund)), MemoryStore::new());
//!
//! let chat = agent.conversation(&store, "acme/ada", "ticket-17");
//! let stopped = chat.run("Refund my order.").await.unwrap_err();
//! assert_eq!(stopped.waiting()[0].function, "refund");
//!
//! // Later, in any process that has the store:
//! let inbox = store.waiting().await?;
//! chat.decide(&inbox[0].ticket, Decision::approve("support/7")).await?;
//! assert_eq!(chat.resume().await?.text(), "It is refunded.");
//! # Ok(()) }
//! ```
//!
//! A write starts only once its entry is stored, by an append that names the append before it. So only one process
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
        AcceptedPlan, CallEnded, Compacted, CutAway, Entry, Flaw, PlanEnded, ReplyRefused, RunEnded, RunStarted,
        Settled, Spent, WriteStarted,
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
