use std::time::Duration;

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, ColumnIndex, Decode, Encode, Type, query::Query};
use tower::BoxError;

/// SQL that both databases understand, in which `{now}` is the database's time in milliseconds since 1970.
///
/// The SQL is only ever this crate's own text. Everything else is [bound](Self::bind).
pub(crate) struct Statement {
    pub(super) sql: String,
    pub(super) values: Vec<Value>,
    pub(super) entries: Option<Entries>,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "SQLite keeps all changes in order"))]
    pub(super) owner: Option<String>,
}

/// Text is stored as its bytes, since Postgres refuses a NUL in text and a database may have any encoding.
pub(crate) enum Value {
    Bytes(Vec<u8>),
    Integer(Option<i64>),
}

pub(crate) struct Entries {
    pub(crate) conversation: Vec<u8>,
    pub(crate) append: Vec<u8>,
    pub(crate) position: i64,
    pub(crate) json: Vec<Vec<u8>>,
}

impl Statement {
    pub(crate) fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), values: Vec::new(), entries: None, owner: None }
    }

    /// A statement with the digest of `key` as `$1`.
    pub(crate) fn of_key(sql: impl Into<String>, key: &str) -> Self {
        Self::new(sql).bind(Sha256::digest(key).to_vec())
    }

    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Adds these in the same transaction, if the statement changes a row.
    pub(crate) fn then_insert(self, entries: Entries) -> Self {
        Self { entries: Some(entries), ..self }
    }

    /// Keeps it behind this owner's earlier changes. A release that overtook the claim which it undoes would leave a
    /// record of a write that never started.
    pub(crate) fn of(self, owner: &str) -> Self {
        Self { owner: Some(owner.into()), ..self }
    }

    #[cfg(all(test, feature = "sqlite"))]
    pub(crate) fn explained(self) -> Self {
        Self { sql: format!("EXPLAIN QUERY PLAN {}", self.sql), ..self }
    }

    pub(super) fn query<'q, DB: sqlx::Database>(&self, now: &str) -> Query<'q, DB, DB::Arguments>
    where
        Vec<u8>: Encode<'q, DB> + Type<DB>,
        Option<i64>: Encode<'q, DB> + Type<DB>,
    {
        let query = sqlx::query(AssertSqlSafe(self.sql.replace("{now}", now)));
        self.values.iter().fold(query, |query, value| match value {
            Value::Bytes(bytes) => query.bind(bytes.clone()),
            Value::Integer(integer) => query.bind(*integer),
        })
    }
}

impl From<Vec<u8>> for Value {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(Some(number.try_into().unwrap_or(i64::MAX)))
    }
}

impl From<Duration> for Value {
    /// Whole milliseconds, rounded up, and few enough to add to the time.
    fn from(duration: Duration) -> Self {
        Self::Integer(Some(duration.as_nanos().div_ceil(1_000_000).min(1 << 60) as i64))
    }
}

impl From<Option<Duration>> for Value {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Integer(None), Self::from)
    }
}

/// A row of either database.
pub(crate) trait Row {
    fn optional_text(&self, column: usize) -> Result<Option<String>, BoxError>;

    fn integer(&self, column: usize) -> Result<i64, BoxError>;

    fn text(&self, column: usize) -> Result<String, BoxError> {
        Ok(self.optional_text(column)?.ok_or("a column is null")?)
    }
}

impl<R: sqlx::Row> Row for R
where
    usize: ColumnIndex<R>,
    for<'r> Vec<u8>: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
{
    fn optional_text(&self, column: usize) -> Result<Option<String>, BoxError> {
        let bytes: Option<Vec<u8>> = self.try_get(column)?;
        Ok(bytes.map(String::from_utf8).transpose().map_err(|error| error.utf8_error())?)
    }

    fn integer(&self, column: usize) -> Result<i64, BoxError> {
        Ok(self.try_get(column)?)
    }
}
