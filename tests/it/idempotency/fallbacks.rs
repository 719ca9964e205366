//! A fallback outside the layer would write with no record, so it never takes a keyed write.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tower::{BoxError, Layer, ServiceBuilder, ServiceExt, layer::layer_fn};
use tower_toolcall::{
    Call,
    Effect::*,
    Error,
    ErrorKind::*,
    Invocation, Reply, Tool, Tools,
    layer::{CircuitBreakerLayer, FallbackLayer, IdempotencyLayer, from_fn},
};

use super::fixture::*;
use crate::support::{Boxed, boxed, *};

fn buffered(inner: Boxed) -> Boxed {
    boxed(ServiceBuilder::new().buffer(4).service(inner))
}

/// What may stand between the breaker and the idempotency layer.
const BETWEEN: [fn(Boxed) -> Boxed; 3] =
    [|inner| inner, |inner| boxed(from_fn(|call, next| next.run(call)).layer(inner)), buffered];

/// Where the fallback and the breaker stand.
#[derive(Clone, Copy, Debug)]
enum Place {
    InTheTool,
    AroundTheTool,
    AroundARegistry,
}

const PLACES: [Place; 3] = [Place::InTheTool, Place::AroundTheTool, Place::AroundARegistry];

impl Place {
    fn wrap(self, tool: Tool, layers: impl Fn(Boxed) -> Boxed) -> Boxed {
        match self {
            Self::InTheTool => boxed(tool.layer(layer_fn(|inner| layers(boxed(inner))))),
            Self::AroundTheTool => layers(boxed(tool)),
            Self::AroundARegistry => layers(calling(Tools::new().tool(tool), "probe")),
        }
    }
}

fn calling(tools: Tools, name: &'static str) -> Boxed {
    boxed(tools.map_request(move |call: Call| call.map(|arguments| Invocation::new(name, arguments))))
}

/// A keyed write that carries no key.
async fn order(stack: &Boxed) -> String {
    shown(send(stack, call(7).with_caller("ada")).await)
}

#[tokio::test(start_paused = true)]
async fn an_open_circuit_does_not_send_a_write_that_is_keyed_by_its_arguments_to_a_fallback() {
    let by_order = || IdempotencyLayer::new().key_from(|arguments| Some(arguments.get("n")?.to_string()));
    for place in PLACES {
        for (way, between) in BETWEEN.into_iter().enumerate() {
            for layer in [IdempotencyLayer::new().keyed_by_arguments(), by_order()] {
                let ((upstream, tool), backup) = (guarded([Act::Answer], &layer), Upstream::new([Act::Answer]));
                let breaker = CircuitBreakerLayer::new().shared();
                let fallbacks = ServiceBuilder::new()
                    .layer(FallbackLayer::service(backup.tool(Writes)))
                    .layer(FallbackLayer::service(backup.service()));
                let stack = place.wrap(tool, |inner| boxed(fallbacks.service(breaker.layer(between(inner)))));
                for _ in 0..2 {
                    breaker.force_open();
                    assert_eq!(order(&stack).await, "CIRCUIT_OPEN", "{place:?}, {way}");
                    breaker.reset();
                    assert_eq!(order(&stack).await, "1", "{place:?}, {way}");
                }
                assert_eq!((upstream.runs(), backup.runs()), (1, 0));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_with_no_key_falls_back_at_once_or_behind_a_buffer_when_a_call_has_got_through() {
    for place in PLACES {
        for (between, at_first) in BETWEEN.into_iter().zip(["1", "1", "CIRCUIT_OPEN"]) {
            let (_, tool) = guarded([Act::Answer], &IdempotencyLayer::new());
            let (backup, breaker) = (Upstream::new([Act::Answer]), CircuitBreakerLayer::new().shared());
            let fallback = FallbackLayer::service(backup.tool(Writes));
            let stack = place.wrap(tool, |inner| boxed(fallback.layer(breaker.layer(between(inner)))));
            breaker.force_open();
            assert_eq!(order(&stack).await, at_first, "{place:?}");
            breaker.reset();
            assert_eq!(order(&stack).await, "1");
            let before = backup.runs();
            breaker.force_open();
            assert_eq!((code(&stack).await, backup.runs()), ("OK", before + 1), "{place:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_function_of_a_registry_says_nothing_of_another_that_a_buffer_hides() {
    let (_, keyed) = guarded([Act::Answer], &IdempotencyLayer::new().keyed_by_arguments());
    let other = Upstream::new([unwritten(Transient)]).tool(Writes).named("other");
    let tools = Tools::new().tool(keyed).tool(other).layer(ServiceBuilder::new().buffer(4));
    let (backup, breaker) = (Upstream::new([Act::Answer]), CircuitBreakerLayer::new().shared());
    let backups = Tools::new().tool(backup.tool(Writes)).tool(backup.tool(Writes).named("other"));
    let stack = FallbackLayer::service(backups).layer(breaker.layer(tools));
    let ask = async |name| {
        shown(stack.clone().oneshot(call(7).with_caller("ada").map(|given| Invocation::new(name, given))).await)
    };
    assert_eq!(ask("other").await, "1");
    breaker.force_open();
    assert_eq!((ask("probe").await.as_str(), backup.runs()), ("CIRCUIT_OPEN", 1));
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_refuses_in_its_own_way_does_not_send_a_buffered_keyed_write_to_a_fallback() {
    let refusals: [fn() -> BoxError; 4] = [
        || "no token".into(),
        || Error::from(Transient).into(),
        || Error::from(RateLimited).into(),
        || Error::from(RateLimited).nothing_written().into(),
    ];
    for (place, refusal) in PLACES.into_iter().flat_map(|place| refusals.map(|refusal| (place, refusal))) {
        let (upstream, tool) = guarded([Act::Answer], &IdempotencyLayer::new().keyed_by_arguments());
        let (backup, calls) = (Upstream::new([Act::Answer]), Arc::new(AtomicUsize::new(0)));
        let stack = place.wrap(tool, |inner| {
            let (inner, calls) = (buffered(inner), calls.clone());
            let refuses_twice = tower::service_fn(move |call| {
                let (inner, refuses) = (inner.clone(), calls.fetch_add(1, SeqCst) < 2);
                async move { if refuses { Err(refusal()) } else { inner.oneshot(call).await } }
            });
            boxed(FallbackLayer::service(backup.tool(Writes)).layer(refuses_twice))
        });
        for _ in 0..3 {
            order(&stack).await;
        }
        assert_eq!((upstream.runs(), backup.runs()), (1, 0), "{place:?}, {}", refusal());
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_service_that_fails_from_the_start_falls_back_and_so_does_a_call_that_is_not_for_a_tool() {
    for effect in [ReadOnly, Writes] {
        let (backup, breaker) = (Upstream::new([Act::Answer]), CircuitBreakerLayer::new().consecutive(1));
        let first = breaker.layer(Upstream::new([unwritten(Transient)]).service());
        let stack = FallbackLayer::service(backup.service()).layer(first);
        for run in ["1", "2"] {
            assert_eq!(shown(send(&stack, call(0).with_effect(effect)).await), run);
        }
    }

    let breaker = CircuitBreakerLayer::new().shared();
    breaker.force_open();
    let saying = |text| tower::service_fn(move |_: Call<u8>| async move { Ok::<_, BoxError>(Reply::new(text)) });
    let stack = FallbackLayer::service(saying("backup")).layer(breaker.layer(saying("first")));
    assert_eq!(*stack.oneshot(Call::new(0)).await.unwrap().data(), "backup");
}
