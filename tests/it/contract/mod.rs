//! Every layer passes `check_layer`. A new layer gets a line here.

mod broken;

use tower::{BoxError, Layer, ServiceExt, layer::layer_fn, service_fn};
use tower_toolcall::{
    Call, ErrorKind,
    background::Jobs,
    kit::Route,
    layer::{
        AdaptiveLimitLayer, CircuitBreakerLayer, CoalesceLayer, DeadlineLayer, FallbackLayer, GateLayer, HedgeLayer,
        IdempotencyLayer, RateLimitLayer, RetryLayer, StaleLayer, TimeoutLayer, from_fn,
    },
};
use tower_toolcall_test::{Fault, FaultLayer, check_layer};

use crate::{
    rate_limit::Unreachable,
    support::{Boxed, Upstream, fail, secs},
};

macro_rules! contract {
    ($name:ident, $layer:expr) => {
        #[tokio::test(start_paused = true)]
        async fn $name() {
            check_layer(|| $layer).await;
        }
    };
}

/// A gate refuses every call where the function is not known, so only the trials that give it to `Tool::layer` reach it.
fn beneath_a_tool(gate: GateLayer) -> impl Layer<Boxed, Service = Boxed> {
    layer_fn(move |inner: Boxed| {
        let (gated, plain) = (Route::new(gate.layer(inner.clone())), Route::new(inner));
        let route = move |call: Call| if call.function().is_some() { gated.send(call) } else { plain.send(call) };
        Boxed::new(service_fn(route).map_err(BoxError::from))
    })
}

contract!(adaptive_limit, AdaptiveLimitLayer::new().initial(3));
contract!(background, Jobs::new().layer(secs(60)));
contract!(breaker, CircuitBreakerLayer::new().consecutive(3));
contract!(breaker_by_rate, CircuitBreakerLayer::new().failure_rate(0.5, 4, secs(600)));
contract!(keyed_breaker, CircuitBreakerLayer::new().consecutive(3).keyed(8, |call: &Call| call.caller().cloned()));
contract!(coalesce, CoalesceLayer::across_callers());
contract!(deadline, DeadlineLayer::new(secs(60)));
contract!(faults, FaultLayer::script(vec![Fault::none(); 9].into_iter().chain([Fault::error(ErrorKind::Denied)])));
contract!(fixed_fallback, FallbackLayer::json("none"));
contract!(service_fallback, FallbackLayer::service(Upstream::new([fail(ErrorKind::NotFound)]).service()));
contract!(closure, from_fn(|call, next| next.run(call)));
contract!(gate, beneath_a_tool(GateLayer::new().allow_anonymous()));
contract!(hedge, HedgeLayer::after(secs(1)));
contract!(hedge_at_a_percentile, HedgeLayer::new());
contract!(idempotency, IdempotencyLayer::new());
contract!(rate_limit, RateLimitLayer::new(8, secs(600)));
contract!(rate_limit_in_a_store, RateLimitLayer::per_caller(8, secs(600)).store(Unreachable, "test"));
contract!(retry, RetryLayer::new().budget(5));
contract!(stale, StaleLayer::across_callers(secs(600)));
contract!(timeout, TimeoutLayer::new(secs(60)));
