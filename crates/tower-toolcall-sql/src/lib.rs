//! Keeps conversations and idempotency records in SQLite or Postgres, so that they outlast a process.
//!
//! ```no_run
//! use tower_toolcall::{Agent, Error};
//! use tower_toolcall_sql::SqlStore;
//!
//! async fn support(agent: &Agent) -> Result<(), Error> {
//!     let store = SqlStore::open("sqlite:support.db").await?;
//!     let answer = agent.conversation(&store, "acme/ada", "ticket-17").run("Where is order 7?").await?;
//!     println!("{answer}");
//!     Ok(())
//! }
//! ```
//!
//! | feature | database | for |
//! |---|---|---|
//! | `sqlite` (default) | A file, with no set-up | The processes of one machine |
//! | `postgres` | A server, with or without TLS | Replicas |
//!
//! The store makes and migrates its own tables, whose names begin with `toolcall_`. A change is on disk before the
//! store confirms it, whatever the connection's own settings are, because a write starts on the strength of it. A
//! server that cannot promise that is a [`Risk`].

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
