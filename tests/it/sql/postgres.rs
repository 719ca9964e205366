use std::{
    fmt::Write,
    sync::{Arc, Mutex},
};

use tokio::time::{sleep, timeout};
use tower_toolcall::{
    Agent, Effect, ErrorKind, Tools,
    agent::Stop,
    conversation::{Append, ConversationStore},
    layer::{
        IdempotencyLayer,
        idempotency::{Claim, IdempotencyStore, Lease},
    },
};
use tower_toolcall_sql::{
    Risk, SqlStore,
    sqlx::{self, Executor, PgPool, postgres::PgPoolOptions},
};
use tower_toolcall_test::{ScriptedModel, check_conversation_store, check_store};
use tracing_subscriber::{Layer, layer::SubscriberExt};

use super::{
    begin, second_append,
    server::{PASSWORD, Server},
};
use crate::support::{Act, Upstream, call, ms, secs, send};

async fn text(pool: &PgPool, sql: &'static str) -> String {
    sqlx::query_scalar(sql).fetch_one(pool).await.unwrap()
}

async fn until_a_statement_waits_for(event: &str, pool: &PgPool) {
    let waits = || sqlx::query("SELECT FROM pg_stat_activity WHERE wait_event = $1").bind(event).fetch_optional(pool);
    while waits().await.unwrap().is_none() {
        sleep(ms(5)).await;
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        writeln!(self.0.lock().unwrap(), "{event:?}").unwrap();
    }
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_users_pool_passes_both_suites_whatever_its_settings() {
    let server = Server::start_with("-c default_transaction_isolation=serializable -c search_path=support");
    let pool = server.pool().await;
    pool.execute("CREATE SCHEMA support").await.unwrap();
    let (store, other) = tokio::join!(SqlStore::from_postgres(pool.clone()), SqlStore::from_postgres(pool.clone()));
    check_conversation_store(&store.unwrap()).await;
    check_store(&other.unwrap()).await;
    let foreign =
        "SELECT count(*)::text FROM pg_class WHERE relnamespace = 'support'::regnamespace AND relname !~ '^toolcall_'";
    assert_eq!(text(&pool, foreign).await, "0");
    assert_eq!(text(&pool, "SELECT count(*)::text FROM support.toolcall_entries").await, "0");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn what_was_confirmed_survives_a_crash_that_loses_the_users_own_commit() {
    let server = Server::start_with("-c synchronous_commit=off -c wal_writer_delay=10s");
    let pool = PgPoolOptions::new().max_connections(1).connect(&server.url()).await.unwrap();
    let store = SqlStore::from_postgres(pool.clone()).await.unwrap();
    pool.execute("CREATE TABLE notes (note text)").await.unwrap();
    let mut lost = 0;
    for name in ["a", "b", "c", "d"] {
        let is_claim = name > "b";
        let id = begin(&store, name, false, None).await;
        if is_claim {
            store.claim(name, "same", Lease { owner: "a", duration: secs(0), keep: secs(600) }).await.unwrap();
        }
        assert_eq!(text(&pool, "SHOW synchronous_commit").await, "off");
        sqlx::query("INSERT INTO notes VALUES ($1)").bind(name).execute(&pool).await.unwrap();
        server.crash();
        server.restart();
        assert_eq!(store.read(&id, 0).await.unwrap().len(), 1);
        assert_eq!(store.peek(name, "same").await.unwrap(), is_claim.then_some(Claim::Abandoned));
        let note = sqlx::query("SELECT FROM notes WHERE note = $1").bind(name).fetch_optional(&pool);
        lost += usize::from(note.await.unwrap().is_none());
    }
    assert!(lost > 0, "the crashes lost nothing, so they show nothing");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn nothing_is_written_on_a_server_without_fsync_unless_that_risk_is_accepted() {
    let (server, bank) = (Server::start_with("-c fsync=off"), Upstream::new([Act::Answer]));
    let agent = Agent::new(ScriptedModel::saying(["Hello."]), Tools::new());
    let pay = async |store: &SqlStore| {
        let tool = bank.tool(Effect::Writes).layer(IdempotencyLayer::new().store(store.clone()));
        send(&tool, call(1).with_caller("acme/ada").with_idempotency_key("k")).await.map_err(|error| error.kind())
    };
    for store in [server.store().await, SqlStore::from_postgres(server.pool().await).await.unwrap()] {
        let stopped = agent.conversation(&store, "acme/ada", "ticket").run("Hi.").await.unwrap_err();
        assert!(matches!(stopped.stop(), Stop::NotSaved(error) if error.message().contains("Risk::NoFsync")));
        assert_eq!((pay(&store).await.unwrap_err(), bank.runs()), (ErrorKind::Misconfigured, 0));
    }
    let store = server.store().await.accept_risk(Risk::NoFsync);
    agent.conversation(&store, "acme/ada", "ticket").run("Hi.").await.unwrap();
    pay(&store).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_release_does_not_overtake_the_claim_that_it_undoes() {
    let server = Server::start();
    let (store, pool) = (server.store().await, server.pool().await);
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN new; END';
                CREATE TRIGGER slow AFTER INSERT ON toolcall_records FOR EACH ROW EXECUTE FUNCTION slow()";
    pool.execute(slow).await.unwrap();
    tokio::select! {
        claim = store.claim("key", "same", Lease { owner: "a", duration: secs(1), keep: secs(600) }) => panic!("{claim:?}"),
        () = until_a_statement_waits_for("PgSleep", &pool) => {}
    }
    assert!(store.release("key", "a").await.unwrap());
    assert_eq!(store.peek("key", "same").await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_conversation_that_wakes_while_old_ones_are_deleted_is_kept() {
    let server = Server::start();
    let (store, pool) = (server.store().await, server.pool().await);
    let id = begin(&store, "old", false, None).await;
    let slow =
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN new; END';
                CREATE TRIGGER slow AFTER INSERT ON toolcall_entries FOR EACH ROW EXECUTE FUNCTION slow()";
    pool.execute(slow).await.unwrap();
    let entries = ["{}".to_owned()];
    let append = Append { waits: true, is_finished: false, ..second_append(&entries) };
    let deleting = async {
        timeout(secs(20), until_a_statement_waits_for("PgSleep", &pool)).await.unwrap();
        store.delete_conversations_older_than(secs(0)).await.unwrap()
    };
    let (is_made, deleted) = tokio::join!(store.append(&id, append), deleting);
    assert_eq!((is_made.unwrap(), deleted, store.read(&id, 0).await.unwrap().len()), (true, 0, 2));
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_role_that_cannot_create_tables_uses_those_that_are_up_to_date() {
    let server = Server::start();
    let pool = server.pool().await;
    pool.execute("CREATE ROLE app LOGIN PASSWORD 'app'; REVOKE CREATE ON SCHEMA public FROM PUBLIC").await.unwrap();
    let url = format!("postgresql://app:app@127.0.0.1:{}/postgres", server.port);
    assert_eq!(SqlStore::open(&url).await.unwrap_err().kind(), ErrorKind::Misconfigured);

    server.store().await;
    pool.execute("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app").await.unwrap();
    begin(&SqlStore::open(&url).await.unwrap(), "first", false, None).await;

    pool.execute("UPDATE toolcall_schema SET version = 1000").await.unwrap();
    let refusal = SqlStore::open(&url).await.unwrap_err();
    assert!(refusal.kind() == ErrorKind::Misconfigured && refusal.message().contains("version 1000"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn a_password_is_in_no_error_and_no_log() {
    let (server, log) = (Server::start(), Log::default());
    let _logging = tracing::subscriber::set_default(tracing_subscriber::registry().with(log.clone()));
    let (url, host) = (server.url(), format!("127.0.0.1:{}", server.port));
    let mut said = format!("{:?}", server.store().await);
    for wrong in [
        url.replace(PASSWORD, "wrong-sesame"),
        url.replace("postgres://", "postgress://"),
        format!("{url}_missing"),
        format!("{url}?sslmode=require"),
        format!("{url}?sslpassword={PASSWORD}"),
        format!("{url}?password=open&sesame"),
        format!("postgres://{host}/sesame@{host}/postgres"),
        format!("postgres://{host}?sesame@{host}/postgres"),
        format!("postgres://postgres:open#sesame@{host}/postgres"),
        format!("postgres://postgres:{PASSWORD}@{host}x/postgres"),
    ] {
        let error = SqlStore::open(&wrong).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured, "{wrong}");
        write!(said, "{:?} {error:?}", anyhow::Error::from(error.clone())).unwrap();
    }
    server.crash();
    let error = SqlStore::open(&url).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Transient);
    let said = format!("{said} {error:?} {}", log.0.lock().unwrap());
    assert!(said.contains("password authentication failed") && said.contains("pg_advisory_xact_lock"), "{said}");
    assert!(!said.contains("sesame"), "{said}");
}

#[tokio::test]
#[ignore = "needs a server"]
async fn tls_works_and_a_certificate_is_verified() {
    let server = Server::start();
    let certificate = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
                       -addext basicConstraints=CA:FALSE -keyout data/server.key -out data/server.crt";
    server.run("openssl", certificate);
    server.pool().await.execute("ALTER SYSTEM SET ssl = on").await.unwrap();
    server.crash();
    server.restart();
    let url = format!("{}?sslmode=verify-full", server.url());
    assert_eq!(SqlStore::open(&url).await.unwrap_err().kind(), ErrorKind::Misconfigured);
    let url = format!("{url}&sslrootcert={}", server.folder.0.join("data/server.crt").display());
    begin(&SqlStore::open(url).await.unwrap(), "private", false, None).await;
}
