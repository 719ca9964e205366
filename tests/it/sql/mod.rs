//! `tower-toolcall-sql`. The tests that need Postgres are ignored, and `.ci/postgres` runs them.

mod either;
mod fleet;
mod postgres;
mod server;
mod sqlite;

use std::{env, fs, path::PathBuf, time::Duration};

use tower_toolcall::conversation::{Append, ConversationId, ConversationStore};
use tower_toolcall_sql::SqlStore;

use crate::support::first_append;

/// A new folder, which is deleted with this.
struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        let path = env::temp_dir().join(format!("tower-toolcall-{}", uuid::Uuid::new_v4()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    fn sqlite_url(&self) -> String {
        format!("sqlite:{}", self.0.join("support.db").display())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Makes a conversation of one entry, whose append has the id `first`.
async fn begin(store: &SqlStore, name: &str, waits: bool, due_in: Option<Duration>) -> ConversationId {
    let id = ConversationId::new("acme/ada", name);
    let entries = ["{}".to_owned()];
    let append = Append { waits, due_in, is_finished: !waits && due_in.is_none(), ..first_append(&entries) };
    assert!(store.append(&id, append).await.unwrap());
    id
}

fn second_append(entries: &[String]) -> Append<'_> {
    Append { id: "second", after: Some("first"), position: 1, ..first_append(entries) }
}
