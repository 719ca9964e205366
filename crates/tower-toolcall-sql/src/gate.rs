//! The records of a gate. Each change is one statement, on condition of the row's version.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tower::BoxError;
use tower_toolcall::{
    Caller,
    layer::gate::{GateStore, List, Row},
};

use crate::{
    SqlStore,
    database::{self, Statement},
};

const COLUMNS: &str = "version, json, list, due_at - {now}, expires_at - {now}";

/// How many of one caller's calls may wait for a person. Those that arrive at the same moment can pass it together.
const MAX_WAITING: i64 = 256;

/// It also has the row as `$2` to `$6`.
fn with_row(sql: &str, key: &str, row: &Row) -> Statement {
    Statement::of_key(sql, key)
        .bind(&*row.version)
        .bind(&*row.text)
        .bind(number(row.list))
        .bind(row.due_in)
        .bind(row.expires_in)
}

fn number(list: Option<List>) -> u64 {
    match list {
        None => 0,
        Some(List::Waiting) => 1,
        Some(List::Unknown) => 2,
    }
}

fn read(row: &dyn database::Row) -> Result<Row, BoxError> {
    let whole = |column| Ok::<_, BoxError>(row.integer(column)?.max(0).unsigned_abs());
    let listed = whole(2)?;
    Ok(Row {
        version: row.text(0)?,
        text: row.text(1)?,
        list: [List::Waiting, List::Unknown].into_iter().find(|list| number(Some(*list)) == listed),
        due_in: Duration::from_millis(whole(3)?),
        expires_in: Duration::from_millis(whole(4)?),
    })
}

impl SqlStore {
    /// A call that waits costs its caller nothing, and is kept for a day with its arguments.
    async fn ensure_room_to_wait(&self, caller: &[u8]) -> Result<(), BoxError> {
        let sql = "SELECT count(*) FROM toolcall_gate WHERE list = 1 AND caller = $1 AND expires_at > {now}";
        let waiting = self.database.read(Statement::new(sql).bind(caller.to_vec()), |row| row.integer(0)).await?;
        if waiting.iter().any(|waiting| *waiting >= MAX_WAITING) {
            return Err(format!("{MAX_WAITING} calls of this caller already wait for approval").into());
        }
        Ok(())
    }
}

impl GateStore for SqlStore {
    async fn get(&self, key: &str) -> Result<Option<Row>, BoxError> {
        let sql = format!("SELECT {COLUMNS} FROM toolcall_gate WHERE key = $1 AND expires_at > {{now}}");
        Ok(self.database.read(Statement::of_key(sql, key), read).await?.pop())
    }

    async fn insert(&self, key: &str, row: &Row, caller: Option<&Caller>) -> Result<bool, BoxError> {
        self.ensure_durable()?;
        let caller = caller.map(|caller| Sha256::digest(caller.as_str()).to_vec()).unwrap_or_else(|| vec![0]);
        if row.list == Some(List::Waiting) {
            self.ensure_room_to_wait(&caller).await?;
        }
        let sql = "INSERT INTO toolcall_gate (key, version, json, list, due_at, expires_at, caller)
                   VALUES ($1, $2, $3, $4, {now} + $5, {now} + $6, $7)
                   ON CONFLICT (key) DO UPDATE
                       SET version = $2, json = $3, list = $4, due_at = {now} + $5, expires_at = {now} + $6, caller = $7
                   WHERE toolcall_gate.expires_at <= {now}";
        let is_new = self.database.write(with_row(sql, key, row).bind(caller)).await? > 0;
        if is_new {
            self.sweep_now_and_then();
        }
        Ok(is_new)
    }

    async fn replace(&self, key: &str, version: &str, row: &Row) -> Result<bool, BoxError> {
        let sql =
            "UPDATE toolcall_gate SET version = $2, json = $3, list = $4, due_at = {now} + $5, expires_at = {now} + $6
                   WHERE key = $1 AND version = $7 AND expires_at > {now}";
        Ok(self.database.write(with_row(sql, key, row).bind(version)).await? > 0)
    }

    async fn remove(&self, key: &str, version: &str) -> Result<bool, BoxError> {
        let sql = "DELETE FROM toolcall_gate WHERE key = $1 AND version = $2 AND expires_at > {now}";
        Ok(self.database.write(Statement::of_key(sql, key).bind(version)).await? > 0)
    }

    async fn due(&self, list: List, limit: usize) -> Result<Vec<Row>, BoxError> {
        // `list > 0` lets the planner use the partial index.
        let sql = format!(
            "SELECT {COLUMNS} FROM toolcall_gate
             WHERE list > 0 AND list = $1 AND due_at <= {{now}} AND expires_at > {{now}} ORDER BY due_at, key LIMIT $2"
        );
        self.database.read(Statement::new(sql).bind(number(Some(list))).bind(limit as u64), read).await
    }
}
