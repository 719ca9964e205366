//! What every layer must do. A new layer gets a line here.
//!
//! Give it settings under which its state shows within a few calls, and under which a healthy call
//! succeeds an hour after any failure.

mod checks;
mod strict;

use tower_toolcall::{
    Call, ErrorKind,
    background::Jobs,
    layer::{
        CircuitBreakerLayer, DeadlineLayer, FallbackLayer, IdempotencyLayer, RateLimitLayer, RetryLayer, StaleLayer,
        TimeoutLayer, from_fn,
    },
};
use tower_toolcall_test::{Fault, FaultLayer};

use crate::{
    rate_limit::Unreachable,
    support::{Upstream, fail, secs},
};

macro_rules! contract {
    ($name:ident, $layer:expr) => {
        mod $name {
            use super::*;

            contract!(@each $layer;
                every_attempt_calls_the_instance_that_it_readied
                it_works_over_a_limit_and_a_buffer
                a_service_that_is_not_ready_is_not_called
                a_readiness_error_is_passed_on
                dropping_at_any_await_leaves_nothing_behind
                a_panic_inside_stays_in_its_call
                clones_share_state
                a_boxed_error_is_recognised
                a_write_that_was_cut_short_is_neither_repeated_nor_retryable
            );
        }
    };
    (@each $layer:expr; $($check:ident)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $check() {
            checks::$check(&|inner| strict::boxed(tower::Layer::layer(&$layer, inner))).await;
        }
    )*};
}

contract!(background, Jobs::new().layer(secs(60)));
contract!(breaker, CircuitBreakerLayer::new().consecutive(3));
contract!(breaker_by_rate, CircuitBreakerLayer::new().failure_rate(0.5, 4, secs(600)));
contract!(keyed_breaker, CircuitBreakerLayer::new().consecutive(3).keyed(8, |call: &Call| call.caller().cloned()));
contract!(deadline, DeadlineLayer::new(secs(60)));
contract!(faults, FaultLayer::script(vec![Fault::none(); 9].into_iter().chain([Fault::error(ErrorKind::Denied)])));
contract!(fixed_fallback, FallbackLayer::json("none"));
contract!(service_fallback, FallbackLayer::service(Upstream::new([fail(ErrorKind::NotFound)]).service()));
contract!(closure, from_fn(|call, next| next.run(call)));
contract!(idempotency, IdempotencyLayer::new());
contract!(rate_limit, RateLimitLayer::new(8, secs(600)));
contract!(rate_limit_in_a_store, RateLimitLayer::per_caller(8, secs(600)).store(Unreachable, "test"));
contract!(retry, RetryLayer::new().budget(5));
contract!(stale, StaleLayer::shared(secs(600)));
contract!(timeout, TimeoutLayer::new(secs(60)));
