use std::{sync::Arc, time::Duration};

use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, SqliteConnection, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteRow},
};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};
use tower::BoxError;
use tower_toolcall::Error;

use super::{Statement, migration};
use crate::error::{code, misconfigured, unavailable, unusable};

const MIGRATIONS: &[&str] = &[include_str!("sqlite-1.sql"), include_str!("sqlite-2.sql")];

const NOW: &str = "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)";

/// How long a change waits for another process's.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// The settings with which a commit survives a loss of power. `synchronous` is `EXTRA`, which in WAL mode is `FULL`, and
/// otherwise also syncs the folder. macOS needs `fullfsync`.
const DURABLE: [(&str, i64); 2] = [("synchronous", 3), ("fullfsync", 1)];

pub(crate) struct Sqlite {
    pool: SqlitePool,
    /// SQLite has one writer at a time, and makes the others poll. This process's writers queue here instead, in order.
    writer: Arc<Mutex<()>>,
    /// A database in memory goes with its last connection, and a pool may close all of its own.
    _anchor: Option<SqliteConnection>,
}

impl Sqlite {
    pub(crate) async fn open(url: &str) -> Result<Self, Error> {
        let options: SqliteConnectOptions = url.parse().map_err(|_| {
            misconfigured("A SQLite URL is `sqlite:` and a path, with no parameters but `mode`, `cache` and `vfs`.")
        })?;
        if options.get_filename().as_os_str().is_empty() {
            return Err(misconfigured(
                "The SQLite URL names no file. For a database in memory, use `sqlite::memory:`.",
            ));
        }
        let options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal).busy_timeout(BUSY_TIMEOUT);
        let options = DURABLE.iter().fold(options, |options, (name, value)| options.pragma(*name, value.to_string()));

        let mut first = connect(&options).await.map_err(cannot_open)?;
        let pool = SqlitePoolOptions::new().test_before_acquire(false);
        let pool = if is_in_memory(&mut first).await.map_err(cannot_open)? {
            // Connections to one database in memory lock each other out of whole tables.
            pool.max_connections(1).idle_timeout(None).max_lifetime(None)
        } else {
            pool.max_connections(4)
        };
        Self::new(pool.connect_lazy_with(options)).await
    }

    pub(crate) async fn new(pool: SqlitePool) -> Result<Self, Error> {
        let mut connection = pool.acquire().await.map_err(cannot_open)?;
        let anchor = if is_in_memory(&mut connection).await.map_err(cannot_open)? {
            Some(pool.connect_options().connect().await.map_err(cannot_open)?)
        } else {
            let mode = sqlx::query_scalar("PRAGMA main.journal_mode").fetch_one(&mut *connection);
            let mode: String = mode.await.map_err(cannot_open)?;
            if matches!(&*mode, "off" | "memory") {
                return Err(misconfigured(format!("With `journal_mode = {mode}` a crash can corrupt the database.")));
            }
            None
        };
        migrate(&mut connection).await?;
        Ok(Self { pool, writer: Arc::default(), _anchor: anchor })
    }

    pub(super) async fn read(&self, select: Statement) -> Result<Vec<SqliteRow>, BoxError> {
        Ok(select.query(NOW).fetch_all(&self.pool).await?)
    }

    pub(super) async fn write(&self, change: Statement) -> Result<u64, BoxError> {
        let turn = self.writer.clone().lock_owned().await;
        let mut connection = self.pool.acquire().await?;
        // In a task of its own, a caller that stops polling cannot keep the file locked or a setting changed.
        let writing = tokio::spawn(async move {
            let _turn = turn;
            let undo = make_durable(&mut connection).await?;
            let changed = commit(&mut connection, change).await;
            if !undo.is_empty() && connection.execute(AssertSqlSafe(undo)).await.is_err() {
                connection.close_on_drop();
            }
            changed
        });
        Ok(writing.await??)
    }
}

/// When two processes turn a new file to WAL mode at once, SQLite refuses one of them without waiting.
async fn connect(options: &SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    let start = Instant::now();
    loop {
        match options.connect().await {
            Err(error) if is_busy(&error) && start.elapsed() < BUSY_TIMEOUT => sleep(Duration::from_millis(10)).await,
            connected => return connected,
        }
    }
}

async fn is_in_memory(connection: &mut SqliteConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT file = '' FROM pragma_database_list WHERE name = 'main'").fetch_one(connection).await
}

async fn migrate(connection: &mut SqliteConnection) -> Result<(), Error> {
    let transaction = connection.begin_with("BEGIN IMMEDIATE").await.map_err(cannot_open)?;
    let has_tables = "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'toolcall_schema')";
    migration::apply(transaction, has_tables, MIGRATIONS, cannot_open).await
}

/// Gives the SQL that puts the connection's settings back.
async fn make_durable(connection: &mut SqliteConnection) -> sqlx::Result<String> {
    let mut undo = String::new();
    for (name, needed) in DURABLE {
        let setting = sqlx::query_scalar(AssertSqlSafe(format!("PRAGMA {name}"))).persistent(false);
        let setting: i64 = setting.fetch_one(&mut *connection).await?;
        if setting < needed {
            connection.execute(AssertSqlSafe(format!("PRAGMA {name} = {needed}"))).await?;
            undo += &format!("PRAGMA {name} = {setting};");
        }
    }
    Ok(undo)
}

async fn commit(connection: &mut SqliteConnection, change: Statement) -> sqlx::Result<u64> {
    let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
    let changed = change.query(NOW).execute(&mut *transaction).await?.rows_affected();
    if let Some(entries) = change.entries.filter(|_| changed > 0) {
        for (position, json) in (entries.position..).zip(entries.json) {
            let sql = "INSERT INTO toolcall_entries (conversation, position, append, json) VALUES ($1, $2, $3, $4)";
            let insert = sqlx::query(sql).bind(&entries.conversation).bind(position).bind(&entries.append).bind(json);
            insert.execute(&mut *transaction).await?;
        }
    }
    transaction.commit().await?;
    Ok(changed)
}

fn is_busy(error: &sqlx::Error) -> bool {
    const BUSY: u32 = 5;
    const LOCKED: u32 = 6;
    code(error).and_then(|code| code.parse::<u32>().ok()).is_some_and(|code| matches!(code & 0xff, BUSY | LOCKED))
}

fn cannot_open(error: sqlx::Error) -> Error {
    if is_busy(&error) || matches!(error, sqlx::Error::PoolTimedOut) { unavailable(error) } else { unusable(error) }
}
