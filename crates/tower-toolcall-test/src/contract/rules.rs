//! Each rule in words, how to keep it, and its check.

use futures_util::future::LocalBoxFuture;

use super::{Verdict, Wrap, service, writes};

pub(super) struct Rule {
    pub(super) text: &'static str,
    pub(super) help: &'static str,
    pub(super) check: for<'a> fn(Wrap<'a>) -> LocalBoxFuture<'a, Verdict>,
}

pub(super) const RULES: &[Rule] = &[
    Rule {
        text: "Every attempt calls the instance that it readied.",
        help: "A clone of a ready service is not ready. Poll `poll_ready` on the very instance that you call, before \
               each call. `layer::from_fn` does this for you.",
        check: |wrap| Box::pin(service::readies_what_it_calls(wrap)),
    },
    Rule {
        text: "The layer works over a concurrency limit and a buffer.",
        help: "A ready instance holds a permit. Call it or drop it, and do not wait for a second one meanwhile.",
        check: |wrap| Box::pin(service::works_over_a_limit_and_a_buffer(wrap)),
    },
    Rule {
        text: "A service that never becomes ready gives OVERLOADED, and is not called.",
        help: "Pass readiness on in `poll_ready`, or wait for it with a bound, as `Next::run` does. tower's `oneshot` \
               waits for ever.",
        check: |wrap| Box::pin(service::bounds_the_wait_for_readiness(wrap)),
    },
    Rule {
        text: "An error from `poll_ready` is passed on.",
        help: "Return the error, and do not call the service that gave it.",
        check: |wrap| Box::pin(service::passes_on_a_readiness_error(wrap)),
    },
    Rule {
        text: "Dropping a read at any await leaves nothing behind.",
        help: "Do the work in the future that you return, not in a spawned task, and give back what a call holds in a \
               `Drop`.",
        check: |wrap| Box::pin(service::can_be_dropped_at_any_await(wrap)),
    },
    Rule {
        text: "A panic in the inner service stays in its call.",
        help: "Let the panic unwind, or return INTERNAL. Hold no lock across the inner service, and give back what a \
               call holds in a `Drop`.",
        check: |wrap| Box::pin(service::survives_a_panic(wrap)),
    },
    Rule {
        text: "Clones share their state.",
        help: "A service is cloned for each call, so keep its state in an `Arc`.",
        check: |wrap| Box::pin(service::clones_share_state(wrap)),
    },
    Rule {
        text: "A boxed error becomes an `Error` of its kind, and its text stays hidden from the model.",
        help: "Convert the inner service's error with `Error::from`, and do not copy its text into a message.",
        check: |wrap| Box::pin(service::recognises_a_boxed_error(wrap)),
    },
    Rule {
        text: "A write that may have happened is not repeated.",
        help: "Pass on the call that you were given, a clone of it, or `Call::map` of it. `Call::new` and `child` make \
               another call, which knows nothing of the first attempt. Never try a write again that may have happened.",
        check: |wrap| Box::pin(writes::is_not_repeated(wrap)),
    },
    Rule {
        text: "A write that may have happened is not answered with other data.",
        help: "Give a fixed or stored answer only if `call.effect()` is `Some(Effect::ReadOnly)`.",
        check: |wrap| Box::pin(writes::gets_no_made_up_answer(wrap)),
    },
    Rule {
        text: "A write that may have happened fails as OUTCOME_UNKNOWN.",
        help: "Any other code tells the model that it may send the call again. Leave OUTCOME_UNKNOWN as it is. \
               `layer::from_fn` gives it in place of your own errors, such as a timeout, once a write has started.",
        check: |wrap| Box::pin(writes::stays_unknown(wrap)),
    },
    Rule {
        text: "Refusing a later attempt of a write does not claim that nothing ran.",
        help: "A retry layer further out may send a call again after it has written, so your own refusals must become \
               OUTCOME_UNKNOWN then. `layer::from_fn` does this for you.",
        check: |wrap| Box::pin(writes::a_later_attempt_stays_unknown(wrap)),
    },
    Rule {
        text: "A write that did not happen is not OUTCOME_UNKNOWN.",
        help: "Do not make that error from the call's effect alone: it closes the call to every repeat.",
        check: |wrap| Box::pin(writes::is_not_unknown_without_cause(wrap)),
    },
];
