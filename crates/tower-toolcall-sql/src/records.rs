//! The records of keyed writes. An unfinished one has an owner, and a finished one has an outcome.

use std::{sync::atomic::Ordering, time::Duration};

use tower::BoxError;
use tower_toolcall::layer::idempotency::{Claim, IdempotencyStore, Lease};

use crate::{SqlStore, database::Statement};

pub(crate) const BATCH: u64 = 1000;

/// The tables whose rows expire.
pub(crate) const EXPIRING: [&str; 2] = ["toolcall_records", "toolcall_gate"];

const CLAIMS_PER_SWEEP: u64 = 100;

/// A claim is tried again when the record that stopped it has gone before it could be read.
const CLAIM_TRIES: usize = 16;

/// A statement with the key as `$1` and the owner as `$2`.
fn of_owner(sql: &str, key: &str, owner: &str) -> Statement {
    Statement::of_key(sql, key).bind(owner).of(owner)
}

/// It also has the lease's duration as `$3`, and the time until the record expires as `$4`.
fn under_lease(sql: &str, key: &str, lease: Lease<'_>) -> Statement {
    of_owner(sql, key, lease.owner).bind(lease.duration).bind(lease.keep)
}

impl IdempotencyStore for SqlStore {
    async fn claim(&self, key: &str, fingerprint: &str, lease: Lease<'_>) -> Result<Claim, BoxError> {
        self.ensure_durable()?;
        let sql = "INSERT INTO toolcall_records (key, owner, lease_end, expires_at, fingerprint)
                   VALUES ($1, $2, {now} + $3, {now} + $4, $5)
                   ON CONFLICT (key) DO UPDATE SET owner = $2, lease_end = {now} + $3, expires_at = {now} + $4,
                       fingerprint = $5, outcome = NULL
                   WHERE toolcall_records.expires_at <= {now}";
        for _ in 0..CLAIM_TRIES {
            if self.database.write(under_lease(sql, key, lease).bind(fingerprint)).await? > 0 {
                self.sweep_now_and_then();
                return Ok(Claim::New);
            }
            if let Some(found) = self.peek(key, fingerprint).await? {
                return Ok(found);
            }
        }
        Err("others keep claiming and releasing this key".into())
    }

    async fn peek(&self, key: &str, fingerprint: &str) -> Result<Option<Claim>, BoxError> {
        let sql = "SELECT fingerprint, outcome, lease_end - {now} FROM toolcall_records
                   WHERE key = $1 AND expires_at > {now}";
        let found = self.database.read(Statement::of_key(sql, key), |row| {
            Ok(match row.optional_text(1)? {
                _ if row.text(0)? != fingerprint => Claim::Conflict,
                Some(outcome) => Claim::Finished(outcome),
                None if row.integer(2)? > 0 => Claim::Running,
                None => Claim::Abandoned,
            })
        });
        Ok(found.await?.pop())
    }

    async fn take_over(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let sql = "UPDATE toolcall_records SET owner = $2, lease_end = {now} + $3, expires_at = {now} + $4
                   WHERE key = $1 AND outcome IS NULL AND lease_end <= {now} AND expires_at > {now}";
        Ok(self.database.write(under_lease(sql, key, lease)).await? > 0)
    }

    async fn renew(&self, key: &str, lease: Lease<'_>) -> Result<bool, BoxError> {
        let sql = "UPDATE toolcall_records SET lease_end = {now} + $3, expires_at = {now} + $4
                   WHERE key = $1 AND owner = $2 AND expires_at > {now}";
        Ok(self.database.write(under_lease(sql, key, lease)).await? > 0)
    }

    async fn finish(&self, key: &str, owner: &str, outcome: &str, keep: Duration) -> Result<bool, BoxError> {
        let sql = "UPDATE toolcall_records SET owner = NULL, outcome = $3, expires_at = {now} + $4
                   WHERE key = $1 AND owner = $2 AND expires_at > {now}";
        Ok(self.database.write(of_owner(sql, key, owner).bind(outcome).bind(keep)).await? > 0)
    }

    async fn release(&self, key: &str, owner: &str) -> Result<bool, BoxError> {
        let sql = "DELETE FROM toolcall_records WHERE key = $1 AND owner = $2 AND expires_at > {now}";
        Ok(self.database.write(of_owner(sql, key, owner)).await? > 0)
    }
}

impl SqlStore {
    /// Keeps the tables from growing for ever, with no job for the host to schedule.
    pub(crate) fn sweep_now_and_then(&self) {
        if (self.claims.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(CLAIMS_PER_SWEEP) {
            let database = self.database.clone();
            tokio::spawn(async move {
                for table in EXPIRING {
                    if let Err(error) = database.write(delete_expired(table)).await {
                        tracing::warn!(table, %error, "expired records could not be deleted");
                    }
                }
            });
        }
    }
}

pub(crate) fn delete_expired(table: &str) -> Statement {
    // The outer condition spares a record that has been claimed anew since the inner one picked it.
    let sql = format!(
        "DELETE FROM {table}
         WHERE key IN (SELECT key FROM {table} WHERE expires_at <= {{now}} ORDER BY expires_at LIMIT $1)
             AND expires_at <= {{now}}"
    );
    Statement::new(sql).bind(BATCH)
}
