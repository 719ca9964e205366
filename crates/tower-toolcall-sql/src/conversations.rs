//! A conversation is one row that says what is true of it now, and a row for each entry.

use std::time::Duration;

use sha2::{Digest, Sha256};
use tower::BoxError;
use tower_toolcall::conversation::{Append, ConversationId, ConversationStore, Filter, Query, StoredEntry};

use crate::{
    SqlStore,
    database::{Entries, Statement},
};

pub(crate) const BATCH: u64 = 100;

/// The digest of the caller, and then of the name. So an id of any length fits an index, no collation can make two ids
/// equal, and a caller's conversations are one range of keys.
fn key(id: &ConversationId) -> Vec<u8> {
    [Sha256::digest(id.caller().as_str()), Sha256::digest(id.name())].concat()
}

impl ConversationStore for SqlStore {
    async fn read(&self, id: &ConversationId, from: u64) -> Result<Vec<StoredEntry>, BoxError> {
        let sql =
            "SELECT append, json FROM toolcall_entries WHERE conversation = $1 AND position >= $2 ORDER BY position";
        let select = Statement::new(sql).bind(key(id)).bind(from);
        self.database.read(select, |row| Ok(StoredEntry { append: row.text(0)?, json: row.text(1)? })).await
    }

    async fn append(&self, id: &ConversationId, append: Append<'_>) -> Result<bool, BoxError> {
        self.ensure_durable()?;
        let sql = if append.after.is_some() {
            "UPDATE toolcall_conversations SET last_append = $2, waits = $3, due_at = {now} + $4, changed_at = {now}
             WHERE key = $1 AND last_append = $5"
        } else {
            "INSERT INTO toolcall_conversations (key, last_append, waits, due_at, changed_at, caller, name)
             VALUES ($1, $2, $3, {now} + $4, {now}, $5, $6) ON CONFLICT (key) DO NOTHING"
        };
        // It waits for a decision (1), for something else such as a write to be settled (2), or for nothing (0).
        let waits: u64 = if append.waits {
            1
        } else if append.is_finished {
            0
        } else {
            2
        };
        let head = Statement::new(sql).bind(key(id)).bind(append.id).bind(waits).bind(append.due_in);
        let head = match append.after {
            Some(after) => head.bind(after),
            None => head.bind(id.caller().as_str()).bind(id.name()),
        };
        let entries = Entries {
            conversation: key(id),
            append: append.id.into(),
            position: append.position.try_into()?,
            json: append.entries.iter().map(|json| json.as_bytes().to_vec()).collect(),
        };
        Ok(self.database.write(head.then_insert(entries)).await? > 0)
    }

    async fn lease(&self, id: &ConversationId, owner: &str, duration: Duration) -> Result<bool, BoxError> {
        let sql = "UPDATE toolcall_conversations SET lease_owner = $2, lease_end = {now} + $3
                   WHERE key = $1 AND (lease_end <= {now} OR lease_owner = $2)";
        Ok(self.database.write(Statement::new(sql).bind(key(id)).bind(owner).bind(duration).of(owner)).await? > 0)
    }

    async fn list(&self, query: Query<'_>) -> Result<Vec<ConversationId>, BoxError> {
        self.database.read(page(query), |row| Ok(ConversationId::new(row.text(0)?, row.text(1)?))).await
    }

    async fn delete(&self, id: &ConversationId) -> Result<bool, BoxError> {
        let delete = Statement::new("DELETE FROM toolcall_conversations WHERE key = $1").bind(key(id));
        Ok(self.database.write(delete).await? > 0)
    }
}

fn page(query: Query<'_>) -> Statement {
    // Each condition includes that of a partial index, so that a list never looks at finished conversations.
    let condition = match query.filter {
        Filter::All => "",
        Filter::Waiting => "AND waits = 1",
        Filter::Interrupted => "AND due_at IS NOT NULL AND due_at <= {now} AND lease_end <= {now}",
    };
    let prefix = query.caller.map_or(Vec::new(), |caller| Sha256::digest(caller.as_str()).to_vec());
    let end = [&prefix[..], &[0xff; 65]].concat();
    let start = query.after.map(key).unwrap_or_default().max(prefix);
    let sql = format!(
        "SELECT caller, name FROM toolcall_conversations WHERE key > $1 AND key < $2 {condition} ORDER BY key LIMIT $3"
    );
    Statement::new(sql).bind(start).bind(end).bind(query.limit as u64)
}

pub(crate) fn delete_old(age: Duration) -> Statement {
    const IS_OLD: &str = "waits = 0 AND due_at IS NULL AND changed_at <= {now} - $1 AND lease_end <= {now}";
    // Postgres checks only the outer condition again for a row that has changed since the inner one picked it.
    let sql = format!(
        "DELETE FROM toolcall_conversations
         WHERE key IN (SELECT key FROM toolcall_conversations WHERE {IS_OLD} ORDER BY changed_at LIMIT $2) AND {IS_OLD}"
    );
    Statement::new(sql).bind(age).bind(BATCH)
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use super::*;
    use crate::records;

    #[tokio::test]
    async fn lists_and_deletions_go_by_their_indexes() {
        let store = SqlStore::open("sqlite::memory:").await.unwrap();
        let list = |filter| page(Query { filter, caller: None, after: None, limit: 10 });
        for (statement, index) in [
            (list(Filter::All), "sqlite_autoindex_toolcall_conversations"),
            (list(Filter::Waiting), "toolcall_conversations_waiting"),
            (list(Filter::Interrupted), "toolcall_conversations_due"),
            (delete_old(Duration::ZERO), "toolcall_conversations_finished"),
            (records::delete_expired("toolcall_records"), "toolcall_records_expiry"),
            (records::delete_expired("toolcall_gate"), "toolcall_gate_expiry"),
        ] {
            let plan = store.database.read(statement.explained(), |row| row.text(3)).await.unwrap().join("\n");
            assert!(plan.contains(index) && !plan.contains("SCAN") && !plan.contains("B-TREE"), "{plan}");
        }
    }
}
