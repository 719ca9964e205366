//! What the host is told, and the model is not.

use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    Error, ErrorKind, Tool,
    layer::{CircuitBreakerLayer, DeadlineLayer, IdempotencyLayer, RetryLayer, from_fn, idempotency::MemoryStore},
    tool,
};
use tracing::Level;

use super::*;
use crate::support::{log::Log, *};

const CAUSE: &str = "lost db.internal:5432";

/// Panics on its thread.
#[tool(writes, name = "probe")]
fn panicking(n: i64) -> i64 {
    panic!("{CAUSE} at {n}")
}

/// Fails with an error that nobody has classified.
#[tool(read_only, name = "probe")]
async fn failing(n: i64) -> anyhow::Result<i64> {
    Err(anyhow::anyhow!(CAUSE).context(format!("no order {n}")))
}

#[tokio::test]
async fn an_unclassified_error_or_a_panic_is_logged_once_and_kept_from_the_model() {
    let (log, _default) = Log::start();
    let acts = [Act::Panic, Act::Fail(Error::internal(CAUSE))];
    let mut tools = vec![panicking::tool(), failing::tool()];
    tools
        .extend(acts.iter().flat_map(|act| [ReadOnly, Writes].map(|effect| Upstream::new([act.clone()]).tool(effect))));
    tools.push(Upstream::new([Act::Answer]).tool(ReadOnly).layer(from_fn(|_, _| async { panic!("{CAUSE}") })));
    let layered = |tool: Tool| {
        let outer = ServiceBuilder::new().layer(DeadlineLayer::new(secs(60))).layer(IdempotencyLayer::new());
        tool.layer(outer.layer(RetryLayer::new()).layer(CircuitBreakerLayer::new()).buffer(1))
    };
    for (case, tool) in tools.into_iter().flat_map(|tool| [tool.clone(), layered(tool)]).enumerate() {
        let model = ScriptedModel::new().turn(calling("c1", "probe", json!({"n": 7}))).say("Sorry.");
        let answer = Agent::new(model, Tools::new().tool(tool)).run("Go.").caller("ada").id("run").await.unwrap();
        let told = json!(answer.into_conversation().results().next().unwrap().envelope);
        assert!(told["success"] == false && !told.to_string().contains("db.internal"), "{told}");

        let [event] = &log.take(Level::ERROR)[..] else { panic!("not one event in case {case}") };
        assert_eq!((event.field("function"), event.field("id")), (r#""probe""#, r#""c1""#), "case {case}");
        assert!(event.field("cause").contains(CAUSE), "{event:?}");
    }
}

#[tokio::test]
async fn a_failure_that_is_classified_is_no_error_of_the_host() {
    let (log, _default) = Log::start();
    for kind in [ErrorKind::NotFound, ErrorKind::Transient] {
        assert_eq!(code(&Upstream::new([fail(kind)]).tool(ReadOnly)).await, kind.code());
    }
    assert_eq!(log.take(Level::ERROR), []);
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_fills_the_store_is_logged_and_stops_nobody_else() {
    let (log, _default) = Log::start();
    // The first is the default store, of 256 MiB.
    for (store, bytes) in [(MemoryStore::new(), 1 << 20), (MemoryStore::with_limits(256, usize::MAX), 1)] {
        let tool = Tool::from_fn(definition(Writes), move |_, _| async move { Ok("x".repeat(bytes)) });
        let tool = tool.layer(IdempotencyLayer::new().store(store));
        let write = async |caller: &str, key: usize| {
            let result = send(&tool, call(0).with_caller(caller).with_idempotency_key(key.to_string())).await;
            code_of(result)
        };
        let mut codes = Vec::new();
        for key in 0..256 {
            codes.push(write("hog", key).await);
        }
        assert_eq!((&codes[..192], &codes[192..]), (&["OK"; 192][..], &["OVERLOADED"; 64][..]));
        assert_eq!([write("ada", 0).await, write("bob", 0).await, write("hog", 0).await], ["OK"; 3]);

        let [warning] = &log.take(Level::WARN)[..] else { panic!("not one warning") };
        assert!(warning.field("message").contains("the idempotency store is full"), "{warning:?}");
    }
}
