use std::{
    fmt,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use tower_toolcall::Error;

#[cfg(feature = "postgres")]
use crate::database::Postgres;
#[cfg(feature = "sqlite")]
use crate::database::Sqlite;
use crate::{
    Risk, conversations,
    database::{Database, Statement},
    error::{misconfigured, unavailable},
    records,
};

/// A [`ConversationStore`], an [`IdempotencyStore`] and a [`GateStore`] in SQLite or Postgres. Clones share their
/// connections.
///
/// ```
/// use tower_toolcall::conversation::ConversationStore;
/// use tower_toolcall_sql::SqlStore;
///
/// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
/// let store = SqlStore::open("sqlite::memory:").await?;
/// assert!(store.waiting().await?.is_empty());
/// # Ok(()) }
/// ```
///
/// It goes by the database's clock, so a test that uses it must not pause tokio's.
///
/// [`ConversationStore`]: tower_toolcall::conversation::ConversationStore
/// [`GateStore`]: tower_toolcall::layer::gate::GateStore
/// [`IdempotencyStore`]: tower_toolcall::layer::idempotency::IdempotencyStore
#[derive(Clone)]
pub struct SqlStore {
    pub(crate) database: Arc<Database>,
    /// How many expiring records this process has made.
    pub(crate) claims: Arc<AtomicU64>,
    /// The database's risk, unless the host has accepted it.
    risk: Option<Risk>,
}

impl SqlStore {
    /// Connects to the database at `url`, and makes or migrates the store's tables. Any number of processes may do so
    /// at once.
    ///
    /// | URL | database |
    /// |---|---|
    /// | `sqlite:support.db` | That file, which is created if need be, in WAL mode |
    /// | `sqlite::memory:` | A new one, which is gone with the store's last clone |
    /// | `postgres://user:password@host/name?sslmode=verify-full` | That one, through up to 10 connections |
    ///
    /// # Errors
    ///
    /// `MISCONFIGURED` if the URL, its credentials or its rights are wrong, or a later release has migrated the tables.
    /// `TRANSIENT` if the database does not answer. No error holds the URL.
    pub async fn open(url: impl AsRef<str>) -> Result<Self, Error> {
        let url = url.as_ref();
        let database = match url.split_once(':').map(|(scheme, _)| scheme) {
            #[cfg(feature = "sqlite")]
            Some("sqlite") => Database::Sqlite(Sqlite::open(url).await?),
            #[cfg(not(feature = "sqlite"))]
            Some("sqlite") => return Err(misconfigured("Turn on the `sqlite` feature of tower-toolcall-sql.")),
            #[cfg(feature = "postgres")]
            Some("postgres" | "postgresql") => Database::Postgres(Postgres::open(url).await?),
            #[cfg(not(feature = "postgres"))]
            Some("postgres" | "postgresql") => {
                return Err(misconfigured("Turn on the `postgres` feature of tower-toolcall-sql."));
            }
            _ => return Err(misconfigured("The database's URL must begin with `sqlite:` or `postgres://`.")),
        };
        Ok(Self::new(database))
    }

    /// Opens the store on a SQLite pool of your own. Each connection goes back to the pool with the settings that it
    /// had.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open). It is also `MISCONFIGURED` if a file has the `journal_mode` `OFF` or `MEMORY`,
    /// with which a crash can corrupt it.
    #[cfg(feature = "sqlite")]
    pub async fn from_sqlite(pool: sqlx::SqlitePool) -> Result<Self, Error> {
        Ok(Self::new(Database::Sqlite(Sqlite::new(pool).await?)))
    }

    /// Opens the store on a Postgres pool of your own. The pool's `search_path` says which schema has the tables.
    ///
    /// # Errors
    ///
    /// The same as those of [`open`](Self::open).
    #[cfg(feature = "postgres")]
    pub async fn from_postgres(pool: sqlx::PgPool) -> Result<Self, Error> {
        Ok(Self::new(Database::Postgres(Postgres::new(pool).await?)))
    }

    fn new(database: Database) -> Self {
        Self { risk: database.risk(), database: Arc::new(database), claims: Arc::default() }
    }

    /// Lets the store work in spite of `risk`. If the database then loses a write's record, that write can run a second
    /// time.
    ///
    /// ```no_run
    /// use tower_toolcall_sql::{Risk, SqlStore};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_toolcall::Error> {
    /// let for_tests = SqlStore::open("postgres://localhost/test").await?.accept_risk(Risk::NoFsync);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn accept_risk(mut self, risk: Risk) -> Self {
        self.risk.take_if(|found| *found == risk);
        self
    }

    /// Must be called before each change that lets a write start.
    pub(crate) fn ensure_durable(&self) -> Result<(), Error> {
        match self.risk {
            None => Ok(()),
            Some(Risk::NoFsync) => Err(misconfigured(
                "Postgres has `fsync = off`, so a crash could let a write repeat. Turn it on, or accept `Risk::NoFsync`.",
            )),
        }
    }

    /// Deletes the conversations to which nothing has been added for `age`, and returns how many it deleted.
    ///
    /// A conversation is kept if it waits for a person, has work left, has a write of unknown outcome or is leased.
    /// The others are deleted 100 at a time, so that no run is held up for long.
    ///
    /// # Errors
    ///
    /// `TRANSIENT` if the database fails. The batches before the failure stay deleted.
    pub async fn delete_conversations_older_than(&self, age: Duration) -> Result<u64, Error> {
        self.in_batches(conversations::BATCH, || conversations::delete_old(age)).await
    }

    /// Deletes the expired records of keyed writes and of gates, 1,000 at a time, and returns how many it deleted.
    ///
    /// A store that is in use also does this by itself, with one batch for every 100 new records.
    ///
    /// # Errors
    ///
    /// `TRANSIENT` if the database fails. The batches before the failure stay deleted.
    pub async fn delete_expired_records(&self) -> Result<u64, Error> {
        let mut total = 0;
        for table in records::EXPIRING {
            total += self.in_batches(records::BATCH, || records::delete_expired(table)).await?;
        }
        Ok(total)
    }

    async fn in_batches(&self, size: u64, delete: impl Fn() -> Statement) -> Result<u64, Error> {
        let mut total = 0;
        loop {
            let deleted = self.database.write(delete()).await.map_err(unavailable)?;
            total += deleted;
            if deleted < size {
                return Ok(total);
            }
        }
    }
}

impl fmt::Debug for SqlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A pool's options hold the password.
        f.debug_struct("SqlStore").finish_non_exhaustive()
    }
}
