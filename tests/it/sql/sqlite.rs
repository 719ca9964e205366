use tower_toolcall_sql::SqlStore;
use tower_toolcall_test::{check_conversation_store, check_store};

#[tokio::test]
async fn a_database_in_memory_passes_both_suites() {
    let store = SqlStore::open("sqlite::memory:").await.unwrap();
    check_conversation_store(&store).await;
    check_store(&store).await;
}
