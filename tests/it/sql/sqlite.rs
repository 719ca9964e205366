use std::fs;

use futures_util::FutureExt;
use tower_toolcall::{
    Agent, Effect, ErrorKind, Tools,
    conversation::{ConversationId, ConversationStore},
    layer::idempotency::{Claim, IdempotencyStore},
    plan::Decision,
};
use tower_toolcall_sql::{
    SqlStore,
    sqlx::{
        self, Executor, SqlitePool,
        sqlite::{SqliteConnectOptions, SqlitePoolOptions},
    },
};
use tower_toolcall_test::{ScriptedModel, check_conversation_store, check_store};

use super::{Folder, begin};
use crate::support::{Act, Upstream, ms, secs};

/// A user's pool of one connection, with these settings.
async fn pool(folder: &Folder, pragmas: &[(&'static str, &'static str)]) -> SqlitePool {
    let options = folder.sqlite_url().parse::<SqliteConnectOptions>().unwrap().create_if_missing(true);
    let options = pragmas.iter().fold(options, |options, (name, value)| options.pragma(*name, *value));
    SqlitePoolOptions::new().max_connections(1).connect_with(options).await.unwrap()
}

async fn number(pool: &SqlitePool, sql: &'static str) -> i64 {
    sqlx::query_scalar(sql).fetch_one(pool).await.unwrap()
}

#[tokio::test]
async fn a_database_in_memory_passes_both_suites() {
    let store = SqlStore::open("sqlite::memory:").await.unwrap();
    check_conversation_store(&store).await;
    check_store(&store).await;
}

#[tokio::test]
async fn a_users_pool_passes_both_suites_whatever_its_settings() {
    let folder = Folder::new();
    let pool = pool(&folder, &[("foreign_keys", "OFF"), ("encoding", "'UTF-16'"), ("synchronous", "OFF")]).await;
    let store = SqlStore::from_sqlite(pool.clone()).await.unwrap();
    check_conversation_store(&store).await;
    check_store(&store).await;
    assert_eq!(number(&pool, "SELECT count(*) FROM toolcall_entries").await, 0);
}

#[tokio::test]
async fn each_database_in_memory_is_its_own_and_outlasts_the_connections_of_its_pool() {
    let pool = SqlitePoolOptions::new().max_lifetime(ms(1)).connect("sqlite::memory:");
    let pool = pool.await.unwrap();
    let store = SqlStore::from_sqlite(pool.clone()).await.unwrap();
    let id = begin(&store, "kept", false, None).await;
    while pool.size() > 0 {
        tokio::time::sleep(ms(5)).await;
    }
    assert_eq!(store.read(&id, 0).await.unwrap().len(), 1);
    assert_eq!(SqlStore::open("sqlite::memory:").await.unwrap().read(&id, 0).await.unwrap(), []);
}

#[tokio::test]
async fn a_new_file_is_in_wal_mode_and_has_only_names_with_the_prefix() {
    let folder = Folder::new();
    let _store = SqlStore::open(folder.sqlite_url()).await.unwrap();
    let pool = pool(&folder, &[]).await;
    assert_eq!(number(&pool, "SELECT journal_mode = 'wal' FROM pragma_journal_mode").await, 1);
    assert_eq!(number(&pool, "SELECT count(*) FROM sqlite_schema WHERE name NOT GLOB '*toolcall_*'").await, 0);
    assert_eq!(number(&pool, "PRAGMA user_version").await, 0);
}

#[tokio::test]
async fn an_append_is_synced_and_the_users_connection_keeps_its_setting() {
    let folder = Folder::new();
    let pool = pool(&folder, &[("journal_mode", "WAL"), ("synchronous", "NORMAL")]).await;
    let store = SqlStore::from_sqlite(pool.clone()).await.unwrap();
    let spy = "CREATE TABLE seen (level INTEGER);
               CREATE TEMP TRIGGER spy AFTER INSERT ON toolcall_entries BEGIN
                   INSERT INTO seen SELECT synchronous FROM pragma_synchronous;
               END";
    pool.execute(spy).await.unwrap();
    begin(&store, "paid", false, None).await;
    assert_eq!(number(&pool, "SELECT level FROM seen").await, 3);
    assert_eq!(number(&pool, "PRAGMA synchronous").await, 1);
}

#[tokio::test]
async fn a_caller_that_stops_polling_holds_no_lock() {
    let folder = Folder::new();
    let store = SqlStore::open(folder.sqlite_url()).await.unwrap();
    let other = SqlStore::open(folder.sqlite_url()).await.unwrap();
    let id = begin(&store, "shared", false, None).await;
    let mut stalled = Box::pin(store.lease(&id, "worker", secs(60)));
    while (&mut stalled).now_or_never().is_none() {
        tokio::time::sleep(ms(2)).await;
        assert!(other.lease(&id, "worker", secs(60)).await.unwrap());
    }
}

#[tokio::test]
async fn what_cannot_keep_a_conversation_is_refused() {
    let folder = Folder::new();
    fs::write(folder.0.join("notes.txt"), "These notes are not a database, and must stay as they are.").unwrap();
    let path = |name| format!("sqlite:{}/{name}", folder.0.display());
    for url in
        ["", "support.db", "mysql://shop", "sqlite:", &path("a.db?speed=high"), &path("no/a.db"), &path("notes.txt")]
    {
        assert_eq!(SqlStore::open(url).await.unwrap_err().kind(), ErrorKind::Misconfigured, "{url}");
    }
    assert!(fs::read_to_string(folder.0.join("notes.txt")).unwrap().starts_with("These notes"));
    for mode in ["OFF", "MEMORY"] {
        let refusal = SqlStore::from_sqlite(pool(&folder, &[("journal_mode", mode)]).await).await.unwrap_err();
        assert!(refusal.kind() == ErrorKind::Misconfigured && refusal.message().contains("journal_mode"), "{refusal}");
    }
}

#[tokio::test]
async fn the_tables_of_a_later_release_are_refused() {
    let folder = Folder::new();
    SqlStore::open(folder.sqlite_url()).await.unwrap();
    pool(&folder, &[]).await.execute("UPDATE toolcall_schema SET version = 1000").await.unwrap();
    let refusal = SqlStore::open(folder.sqlite_url()).await.unwrap_err();
    assert!(refusal.kind() == ErrorKind::Misconfigured && refusal.message().contains("version 1000"), "{refusal}");
}

#[tokio::test]
async fn a_database_of_version_1_opens_and_goes_on() {
    let folder = Folder::new();
    pool(&folder, &[]).await.execute(include_str!("sqlite-v1.sql")).await.unwrap();
    let store = SqlStore::open(folder.sqlite_url()).await.unwrap();
    assert_eq!(store.peek("finished", "same").await.unwrap(), Some(Claim::Finished("paid".into())));
    assert_eq!(store.peek("unknown", "same").await.unwrap(), Some(Claim::Abandoned));
    assert_eq!(store.conversations("acme/ada").await.unwrap().len(), 3);
    assert_eq!(*store.interrupted().await.unwrap(), [ConversationId::new("acme/ada", "interrupted")]);

    let (bank, model) = (Upstream::new([Act::Answer]), ScriptedModel::saying(["Paid.", "Hello again."]));
    let agent = Agent::new(model.clone(), Tools::new().tool(bank.tool(Effect::Writes).needs_approval()));
    let chat = |name| agent.conversation(&store, "acme/ada", name);
    assert_eq!(chat("answered").resume().await.unwrap().text(), "Grüß Gott.");
    let [waiting] = &store.waiting().await.unwrap()[..] else { panic!("not exactly one call waits") };
    chat("waiting").decide(&waiting.ticket, Decision::approve("support/7")).await.unwrap();
    assert_eq!(chat("waiting").resume().await.unwrap().text(), "Paid.");
    assert_eq!((agent.recover(&store).await.unwrap(), bank.runs()), (1, 1));
    model.assert_finished();
}
