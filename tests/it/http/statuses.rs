//! How a function's failure is said in HTTP.

use std::error::Error as _;

use tower_toolcall::{Error, ErrorKind, layer::CircuitBreakerLayer};

use super::*;
use crate::support::{fail, ms, secs};

async fn answer_to(effect: Effect, act: Act) -> Answer {
    send(&probe(effect, act).1.into_http(), post("/probe", "{}")).await
}

#[tokio::test]
async fn each_code_has_its_status() {
    use ErrorKind::*;
    let statuses: [(u16, &[ErrorKind]); 10] = [
        (400, &[InvalidArguments]),
        (402, &[QuotaExhausted]),
        (403, &[Denied]),
        (404, &[UnknownFunction, NotFound]),
        (422, &[InvalidPlan, Rejected, ContextOverflow]),
        (429, &[RateLimited]),
        (500, &[Internal, Misconfigured]),
        (502, &[UpstreamError, Transient, NetworkError]),
        (503, &[NotRun, CircuitOpen, Overloaded]),
        (504, &[Timeout]),
    ];
    for (status, kinds) in statuses {
        for &kind in kinds {
            let answer = answer_to(Effect::ReadOnly, fail(kind)).await;
            assert_eq!(answer.summary(), (status, kind.code()));
            assert!(!answer.headers.contains_key("retry-after"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_sent_rounded_up() {
    let limited = Error::from(ErrorKind::RateLimited).with_retry_after(ms(1200));
    assert_eq!(answer_to(Effect::ReadOnly, Act::Fail(limited)).await.headers["retry-after"], "2");

    let (_, tools) = probe(Effect::ReadOnly, fail(ErrorKind::Transient));
    let service = tools.layer(CircuitBreakerLayer::new().consecutive(1)).into_http();
    send(&service, post("/probe", "{}")).await;
    let open = send(&service, post("/probe", "{}")).await;
    assert_eq!(open.summary(), (503, "CIRCUIT_OPEN"));
    assert_eq!(open.headers["retry-after"], open.body["error"]["retryAfterSeconds"].to_string());
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_happened_invites_no_repeat() {
    let waiting = |kind| Act::Fail(Error::from(kind).with_retry_after(secs(1)));
    for act in [Act::Hang, Act::Panic, waiting(ErrorKind::Transient), waiting(ErrorKind::OutcomeUnknown)] {
        let answer = answer_to(Effect::Writes, act).await;
        assert_eq!(answer.summary(), (424, "OUTCOME_UNKNOWN"));
        assert!(!answer.headers.contains_key("retry-after"));
    }
}

#[tokio::test]
async fn the_source_of_an_error_is_for_the_host_alone() {
    let service = probe(Effect::ReadOnly, Act::Panic).1.into_http();
    assert!(!send(&service, post("/probe", "{}")).await.body.to_string().contains("db.internal"));
    let response = service.oneshot(post("/probe", "{}")).await.unwrap();
    assert!(response.extensions().get::<Error>().unwrap().source().unwrap().to_string().contains("db.internal"));
}
