//! Keeps conversations and idempotency records in SQLite or Postgres, so that they outlast a process.
//!
//! Open one [`SqlStore`] when your program starts, and clone it wherever you need it. It creates and migrates its own
//! tables, whose names begin with `toolcall_`.
//!
//! | feature | database | for |
//! |---|---|---|
//! | `sqlite` (default) | A file, with no set-up | The processes of one machine |
//! | `postgres` | A server, with or without TLS | Replicas |
//!
//! # Storing conversations
//!
//! A stored conversation can wait for an approval, and goes on after a crash or a deploy. Name it by its caller and a
//! name of your choice, and each message continues it.
//!
//! ```
//! use tower_toolcall::{Agent, Error, Tools};
//! use tower_toolcall_sql::SqlStore;
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # use tower_toolcall::{Call, Reply, model::{Prompt, Turn}};
//! # let model = tower::service_fn(|_: Call<Prompt>| async { Ok::<_, Error>(Reply::new(Turn::text("On its way."))) });
//! let store = SqlStore::open("sqlite::memory:").await?; // or "sqlite:support.db", or "postgres://…"
//! let agent = Agent::new(model, Tools::new());
//! agent.recover(&store).await?; // Resumes the runs that an earlier process left unfinished.
//!
//! let answer = agent.conversation(&store, "acme/ada", "ticket-17").run("Where is order 7?").await?;
//! assert_eq!(answer.text(), "On its way.");
//! # Ok(()) }
//! ```
//!
//! # Storing idempotency records
//!
//! Give the same store to an [`IdempotencyLayer`](tower_toolcall::layer::IdempotencyLayer) or a
//! [`GateLayer`](tower_toolcall::layer::GateLayer). A repeated write is then recognised after a restart, and by every
//! replica.
//!
//! ```
//! use tower_toolcall::{Tools, layer::IdempotencyLayer};
//! use tower_toolcall_sql::SqlStore;
//!
//! fn at_most_once(tools: Tools, store: SqlStore) -> Tools {
//!     tools.layer(IdempotencyLayer::new().store(store))
//! }
//! ```
//!
//! # Durability and old data
//!
//! A write starts as soon as the store has confirmed its record. So the store confirms a change only once it is on
//! disk, whatever the connection's own settings are. A server that cannot promise that is a [`Risk`], which you have to
//! accept explicitly.
//!
//! Idempotency records expire by themselves. Conversations are kept until you delete them, for example with
//! [`SqlStore::delete_conversations_older_than`].

#![cfg(any(feature = "sqlite", feature = "postgres"))]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod conversations;
mod database;
mod error;
mod gate;
mod records;
mod risk;
mod store;

/// The database library, in the version that this crate uses.
pub use sqlx;

pub use self::{risk::Risk, store::SqlStore};
