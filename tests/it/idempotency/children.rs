//! A parent's key is held for the parent alone.

use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    Tool,
    layer::{CircuitBreakerLayer, FallbackLayer, IdempotencyLayer, from_fn},
};

use super::fixture::*;
use crate::support::*;

/// A keyed write that calls `child` under the key "child" and the id "c1", and gives what that showed.
fn parent_of(child: Tool) -> Tool {
    let parent = Tool::from_fn(definition(Writes), move |arguments, context| {
        let (child, call) = (child.clone(), context.child(arguments.into()));
        async move { Ok(shown(send(&child, call.with_id("c1").with_idempotency_key("child")).await)) }
    });
    parent.named("parent").layer(IdempotencyLayer::new())
}

#[tokio::test(start_paused = true)]
async fn a_keyed_child_of_a_keyed_parent_does_not_fall_back() {
    let ((upstream, child), backup) = (guarded([Act::Answer], &IdempotencyLayer::new()), Upstream::new([Act::Answer]));
    let breaker = CircuitBreakerLayer::new().shared();
    let layers = ServiceBuilder::new().layer(FallbackLayer::service(backup.tool(Writes))).layer(breaker.clone());
    let parent = parent_of(child.layer(layers));
    assert_eq!(send(&parent, keyed("first", 0)).await.unwrap().data(), "1");
    breaker.force_open();
    assert_eq!(send(&parent, keyed("second", 0)).await.unwrap().data(), "CIRCUIT_OPEN");
    assert_eq!((upstream.runs(), backup.runs()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_has_the_id_of_its_keyed_parent_is_recorded() {
    let (upstream, child) = guarded([Act::Answer], &IdempotencyLayer::new());
    let parent = parent_of(child);
    for key in ["first", "second"] {
        assert_eq!(send(&parent, keyed(key, 0).with_id("c1")).await.unwrap().data(), "1");
    }
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn stacked_layers_know_a_held_key_whatever_becomes_of_the_calls_id() {
    let by_order = IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("n")?.to_string()));
    for between in [IdempotencyLayer::new(), by_order] {
        let by_arguments = IdempotencyLayer::new().keyed_by_arguments();
        let renaming = from_fn(|call, next| next.run(call.with_id("another")));
        let layers = ServiceBuilder::new().layer(by_arguments.clone()).layer(between).layer(renaming);
        let tool = guarded([Act::Answer], &by_arguments).1.layer(layers);
        assert_eq!([again(&tool).await, again(&tool).await], ["1"; 2]);
    }
}
