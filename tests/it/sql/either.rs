//! What holds for both databases.

use futures_util::future::{join, join_all};
use tokio::time::sleep;
use tower_toolcall::{
    Agent, Effect, ErrorKind, Tools,
    conversation::{ConversationId, ConversationStore},
    layer::{
        GateLayer,
        gate::Operator,
        idempotency::{Claim, IdempotencyStore, Lease, Settlement},
    },
};
use tower_toolcall_sql::SqlStore;
use tower_toolcall_test::{ScriptedModel, check_conversation_store, check_gate_store, check_store};

use super::{Folder, begin, second_append, server::Server};
use crate::support::{Act, Upstream, after, call, fail, first_append, ms, secs, send};

macro_rules! on_both {
    ($($test:ident),*) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                let folder = super::Folder::new();
                super::$test(&folder.sqlite_url()).await;
            })*
        }

        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs a server"]
            async fn $test() {
                let server = super::Server::start();
                super::$test(&server.url()).await;
            })*
        }
    };
}

on_both!(
    the_suites_pass,
    replicas_and_an_operator_share_a_gate,
    one_caller_has_only_so_many_calls_that_wait,
    stores_that_open_a_new_database_at_once_share_it,
    only_old_conversations_that_are_finished_are_deleted,
    a_conversation_is_kept_until_its_writes_are_settled,
    only_expired_records_are_deleted,
    expired_records_go_by_themselves
);

async fn the_suites_pass(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    check_conversation_store(&store).await;
    check_store(&store).await;
    check_gate_store(&store).await;
}

async fn one_caller_has_only_so_many_calls_that_wait(url: &str) {
    let gate = GateLayer::new().store(SqlStore::open(url).await.unwrap()).approval_when(|_, _| true);
    let (operator, tool) = (gate.operator(), Upstream::new([Act::Answer]).tool(Effect::ReadOnly).layer(gate));
    let code = async |caller: &str, n| send(&tool, call(n).with_caller(caller)).await.unwrap_err().kind().code();
    for n in 0..256 {
        assert_eq!(code("hog", n).await, "APPROVAL_REQUIRED");
    }
    let codes = [code("hog", -1).await, code("hog", 0).await, code("other", -1).await];
    assert_eq!(codes, ["OVERLOADED", "APPROVAL_REQUIRED", "APPROVAL_REQUIRED"]);
    operator.deny(&operator.waiting(1).await.unwrap()[0].id, "").await.unwrap();
    assert_eq!(code("hog", -1).await, "APPROVAL_REQUIRED");
}

async fn replicas_and_an_operator_share_a_gate(url: &str) {
    let bank = Upstream::new([after(ms(500), Act::Answer), fail(ErrorKind::NetworkError), Act::Answer]);
    let replica = async || {
        let gate = GateLayer::new().store(SqlStore::open(url).await.unwrap());
        bank.tool(Effect::Writes).layer(gate.approval_when(|arguments, _| arguments.get("n").unwrap() == 9))
    };
    let (one, other, operator) = (replica().await, replica().await, Operator::new(SqlStore::open(url).await.unwrap()));
    let order = |n| call(n).with_caller("support");

    let second = async {
        while bank.runs() == 0 {
            sleep(ms(5)).await;
        }
        send(&other, order(1)).await
    };
    let (first, second) = join(send(&one, order(1)), second).await;
    assert_eq!((first.unwrap().data(), second.unwrap().data(), bank.runs()), (&1.into(), &1.into(), 1));

    for replica in [&one, &other] {
        assert_eq!(send(replica, order(2)).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    }
    operator.release(&operator.unknown(10).await.unwrap()[0].id).await.unwrap();
    assert_eq!(send(&other, order(2)).await.unwrap().data(), 3);

    let held = send(&one, order(9)).await.unwrap_err();
    assert_eq!(Some(&*operator.waiting(10).await.unwrap()[0].id), held.approval_id());
    operator.approve(held.approval_id().unwrap(), "ada").await.unwrap();
    assert_eq!(send(&other, order(9)).await.unwrap().data(), 4);
    join(one.writes_finished(), other.writes_finished()).await;
}

async fn stores_that_open_a_new_database_at_once_share_it(url: &str) {
    let stores: Vec<_> =
        join_all([(); 8].map(|()| SqlStore::open(url))).await.into_iter().map(Result::unwrap).collect();
    let (id, entries) = (ConversationId::new("acme/ada", "raced"), ["{}".to_owned()]);
    let append = first_append(&entries);
    let made = join_all(stores.iter().map(async |store| store.append(&id, append).await.unwrap())).await;
    assert_eq!(made.iter().filter(|is_made| **is_made).count(), 1);
    for store in stores {
        assert_eq!(store.read(&id, 0).await.unwrap().len(), 1);
    }
}

async fn only_old_conversations_that_are_finished_are_deleted(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    let old = join_all((0..230).map(async |number| begin(&store, &number.to_string(), false, None).await)).await;
    let kept = [
        begin(&store, "waits", true, None).await,
        begin(&store, "due", false, Some(secs(0))).await,
        begin(&store, "due later", false, Some(secs(600))).await,
        begin(&store, "leased", false, None).await,
        begin(&store, "taken up again", false, None).await,
    ];
    assert!(store.lease(&kept[3], "worker", secs(600)).await.unwrap());
    for age in [secs(600), std::time::Duration::MAX] {
        assert_eq!(store.delete_conversations_older_than(age).await.unwrap(), 0);
    }

    sleep(ms(3100)).await;
    let entries = ["{}".to_owned()];
    let append = second_append(&entries);
    assert!(store.append(&kept[4], append).await.unwrap());
    assert_eq!(store.delete_conversations_older_than(secs(3)).await.unwrap(), 230);
    let left = store.conversations("acme/ada").await.unwrap();
    assert!(left.len() == kept.len() && kept.iter().all(|id| left.contains(id)), "{left:?}");
    assert_eq!(store.read(&old[0], 0).await.unwrap(), []);
}

async fn a_conversation_is_kept_until_its_writes_are_settled(url: &str) {
    let (store, bank) = (SqlStore::open(url).await.unwrap(), Upstream::new([fail(ErrorKind::Timeout)]));
    let model = ScriptedModel::new().call("probe", "{}").say("Unsure.");
    let agent = Agent::new(model, Tools::new().tool(bank.tool(Effect::Writes)));
    let [chat, copy] = ["ticket", "imported"].map(|name| agent.conversation(&store, "acme/ada", name));
    copy.import(chat.run("Pay.").await.unwrap().into_conversation()).await.unwrap();
    let delete = async || {
        sleep(ms(5)).await;
        store.delete_conversations_older_than(secs(0)).await.unwrap()
    };
    assert_eq!(delete().await, 0);
    assert!(store.interrupted().await.unwrap().is_empty() && store.waiting().await.unwrap().is_empty());

    let write = chat.unknown_writes().await.unwrap().remove(0).id;
    chat.settle(&write, "support/7", Settlement::DidNotHappen).await.unwrap();
    assert_eq!((delete().await, copy.unknown_writes().await.unwrap().len()), (1, 1));
}

async fn claim(store: &SqlStore, key: &str, keep_ms: u64) {
    let lease = Lease { owner: key, duration: ms(0), keep: ms(keep_ms) };
    assert_eq!(store.claim(key, "same", lease).await.unwrap(), Claim::New);
}

async fn only_expired_records_are_deleted(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    join(claim(&store, "unknown", 600_000), claim(&store, "finished", 600_000)).await;
    assert!(store.finish("finished", "finished", "paid", secs(600)).await.unwrap());
    join(claim(&store, "a", 1), claim(&store, "b", 1)).await;
    sleep(ms(10)).await;
    assert_eq!(store.delete_expired_records().await.unwrap(), 2);
    assert_eq!(store.peek("unknown", "same").await.unwrap(), Some(Claim::Abandoned));
    assert_eq!(store.peek("finished", "same").await.unwrap(), Some(Claim::Finished("paid".into())));
}

async fn expired_records_go_by_themselves(url: &str) {
    let store = SqlStore::open(url).await.unwrap();
    for key in 0..290 {
        claim(&store, &key.to_string(), 1).await;
    }
    let left = store.delete_expired_records().await.unwrap();
    assert!(left < 200, "{left} were left");
}
