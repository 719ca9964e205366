//! Each layer's service gives access to the service that it wraps, as tower's do.

use serde_json::Value;
use tower::Layer;
use tower_toolcall::{Arguments, Call, Effect, Tool, Tools, background::Jobs, layer::*, plan::ValidatePlanLayer};

use crate::support::*;

/// The accessors belong to no trait, so a function could not call them.
macro_rules! assert_gives_its_inner_service {
    ($($layer:expr),+ $(,)?) => {$(
        let named = |name: &str| Upstream::new([Act::Answer]).tool(Effect::ReadOnly).named(name);
        let name_of = |tool: &Tool| tool.definition().name().to_owned();
        let mut service = $layer.layer(named("first"));
        assert_eq!(name_of(service.get_ref()), "first", "{}", stringify!($layer));
        *service.get_mut() = named("second");
        assert_eq!(name_of(&service.into_inner()), "second", "{}", stringify!($layer));
    )+};
}

#[tokio::test]
async fn the_inner_service_can_be_read_replaced_and_taken() {
    assert_gives_its_inner_service!(
        AdaptiveLimitLayer::new(),
        CircuitBreakerLayer::new(),
        CircuitBreakerLayer::new().keyed(8, |call: &Call| call.caller().cloned()),
        CoalesceLayer::<Value>::per_caller(),
        DeadlineLayer::new(secs(1)),
        FallbackLayer::<Arguments, Value>::json(0),
        GateLayer::new(),
        HedgeLayer::new(),
        IdempotencyLayer::new(),
        Jobs::new().layer(secs(1)),
        RateLimitLayer::new(1, secs(1)),
        RetryLayer::new(),
        StaleLayer::<Arguments, Value>::per_caller(secs(1)),
        TimeoutLayer::new(secs(1)),
        ValidatePlanLayer::new(Tools::new()),
    );
}
