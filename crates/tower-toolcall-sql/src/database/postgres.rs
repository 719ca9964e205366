//! Each change is one statement, so a process that is paused or cut off never holds a lock.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, Executor, PgConnection, PgPool, Row,
    postgres::{PgConnectOptions, PgPoolOptions, PgRow},
};
use tokio::{sync::OwnedMutexGuard, time::timeout};
use tower::BoxError;
use tower_toolcall::{__private::lock, Error};

use super::{Statement, migration};
use crate::error::{code, misconfigured, unavailable, unusable};

const MIGRATIONS: &[&str] = &[include_str!("postgres-1.sql"), include_str!("postgres-2.sql")];

const NOW: &str = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint";

/// Makes this one transaction wait for the disk, and for any synchronous standby.
const DURABLE: &str = "CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
                       THEN set_config('synchronous_commit', 'on', true) END";

/// A connection that is silent for this long is closed, so that dead ones cannot fill the pool.
const SILENCE: Duration = Duration::from_secs(30);

/// A pool whose isolation level is above the default makes the loser of a race start again.
const ATTEMPTS: usize = 16;

/// sqlx ignores any other parameter, and logs its value.
const PARAMETERS: &str = "sslmode sslrootcert sslcert sslkey host hostaddr port dbname user password application_name options \
     statement-cache-capacity";

type Queue = tokio::sync::Mutex<()>;

pub(crate) struct Postgres {
    pool: PgPool,
    /// Unlike `synchronous_commit`, no transaction can turn it on for itself.
    pub(super) has_fsync: bool,
    /// The owners that have a change in flight.
    queues: Mutex<HashMap<String, Weak<Queue>>>,
}

impl Postgres {
    pub(crate) async fn open(url: &str) -> Result<Self, Error> {
        let options = parse(url)?;
        // A pool would say only that it had timed out.
        let connected = timeout(SILENCE, options.connect()).await.map_err(unavailable)?;
        let mut connection = connected.map_err(cannot_open)?;
        let opened = Self::through(&mut connection, PgPoolOptions::new().connect_lazy_with(options)).await;
        let _ = connection.close().await;
        opened
    }

    pub(crate) async fn new(pool: PgPool) -> Result<Self, Error> {
        let mut connection = pool.acquire().await.map_err(cannot_open)?;
        Self::through(&mut connection, pool).await
    }

    async fn through(connection: &mut PgConnection, pool: PgPool) -> Result<Self, Error> {
        migrate(connection).await?;
        let has_fsync = sqlx::query_scalar("SELECT current_setting('fsync')::boolean").fetch_one(connection).await;
        Ok(Self { pool, has_fsync: has_fsync.map_err(cannot_open)?, queues: Mutex::default() })
    }

    pub(super) async fn read(&self, select: Statement) -> Result<Vec<PgRow>, BoxError> {
        self.run(select).await
    }

    pub(super) async fn write(&self, mut change: Statement) -> Result<u64, BoxError> {
        let insert = if change.entries.is_some() {
            let [conversation, position, append, json] = [1, 2, 3, 4].map(|offset| change.values.len() + offset);
            format!(
                ", added AS (INSERT INTO toolcall_entries (conversation, position, append, json)
                 SELECT ${conversation}, ${position} + number - 1, ${append}, line
                 FROM changed, unnest(${json}) WITH ORDINALITY AS entries (line, number))"
            )
        } else {
            String::new()
        };
        change.sql =
            format!("WITH changed AS ({} RETURNING 1){insert} SELECT count(*), {DURABLE} FROM changed", change.sql);
        let changed: i64 = self.run(change).await?.first().ok_or("the database gave no count")?.try_get(0)?;
        Ok(changed.try_into()?)
    }

    async fn run(&self, statement: Statement) -> Result<Vec<PgRow>, BoxError> {
        let turn = match &statement.owner {
            Some(owner) => Some(self.turn_of(owner).await),
            None => None,
        };
        let mut connection = self.pool.acquire().await?;
        // The server goes on with a statement whose caller has left, so this task keeps the owner's turn until it ends.
        let running = tokio::spawn(async move {
            let _turn = turn;
            let rows = timeout(SILENCE, fetch(&mut connection, &statement)).await;
            rows.inspect_err(|_| connection.close_on_drop())
        });
        Ok(running.await???)
    }

    async fn turn_of(&self, owner: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = lock(&self.queues);
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(owner).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(owner.into(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}

async fn fetch(connection: &mut PgConnection, statement: &Statement) -> sqlx::Result<Vec<PgRow>> {
    let lost_a_race = |error: &sqlx::Error| matches!(code(error).as_deref(), Some("40001" | "40P01"));
    let mut attempts = 1;
    loop {
        let mut query = statement.query(NOW);
        if let Some(entries) = &statement.entries {
            query = query.bind(&entries.conversation).bind(entries.position).bind(&entries.append).bind(&entries.json);
        }
        // This reads on to the end of the commit, which the first row comes before.
        match query.fetch_all(&mut *connection).await {
            Err(error) if lost_a_race(&error) && attempts < ATTEMPTS => attempts += 1,
            rows => return rows,
        }
    }
}

/// Part of a password that is not percent-encoded would be taken for a host, a name or a parameter, and be quoted in
/// errors and logs. So such a URL is refused first.
fn parse(url: &str) -> Result<PgConnectOptions, Error> {
    let malformed =
        || misconfigured("The Postgres URL is malformed. Percent-encode any `/ ? # @ &` inside a part of it.");
    let (_, rest) = url.split_once("://").ok_or_else(malformed)?;
    let after_host = rest.find(['/', '?']).map_or("", |at| &rest[at..]);
    if rest.contains('#') || after_host.contains('@') {
        return Err(malformed());
    }
    let query = after_host.split_once('?').map_or("", |(_, query)| query);
    let mut names = query.split('&').filter(|pair| !pair.is_empty()).filter_map(|pair| pair.split('=').next());
    if !names.all(|name| PARAMETERS.split(' ').any(|known| known == name)) {
        return Err(misconfigured(format!("The Postgres URL has a parameter that is not one of: {PARAMETERS}.")));
    }
    url.parse().map_err(|_| malformed())
}

async fn migrate(connection: &mut PgConnection) -> Result<(), Error> {
    // At this level, the second of two processes sees the tables that the first made while it waited for the lock.
    let mut transaction = connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await.map_err(cannot_open)?;
    // The lock's number is "toolcall" in ASCII. The timeout frees it if this process is cut off.
    let locking = "SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(x'746f6f6c63616c6c'::bigint)";
    transaction.execute(locking).await.map_err(cannot_open)?;
    let has_tables =
        "SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'toolcall_schema' AND pg_table_is_visible(oid))";
    migration::apply(transaction, has_tables, MIGRATIONS, cannot_open).await
}

fn cannot_open(error: sqlx::Error) -> Error {
    // A read-only server, wrong credentials, no such database, no such schema, and missing rights.
    const LASTING: [&str; 5] = ["25006", "28", "3D", "3F", "42"];
    let is_lasting = match &error {
        sqlx::Error::Configuration(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolClosed => true,
        // This is how rustls refuses a certificate.
        sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::InvalidData,
        error => code(error).is_some_and(|code| LASTING.iter().any(|class| code.starts_with(class))),
    };
    if is_lasting { unusable(error) } else { unavailable(error) }
}
