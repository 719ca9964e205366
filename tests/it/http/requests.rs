//! Paths, methods, content types and bodies.

use std::{io, time::Duration};

use axum::body::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::*;
use crate::support::secs;

fn served() -> (Upstream, HttpTools) {
    let (upstream, tools) = probe(Effect::Writes, Act::Answer);
    (upstream, tools.into_http())
}

/// Spaces without end, one after each `pause`.
fn endless(pause: Duration) -> Body {
    Body::from_stream(stream::repeat(" ").then(move |space| async move {
        sleep(pause).await;
        Ok::<_, io::Error>(space)
    }))
}

#[tokio::test]
async fn the_root_is_the_manifest() {
    let (_, tools) = probe(Effect::Writes, Act::Answer);
    let answer = send(&tools.clone().into_http(), get("/?page=1")).await;
    assert_eq!(answer.body, json!({"success": true, "data": tools.manifest()}));
    assert_eq!(answer.headers["cache-control"], "no-store");
}

#[tokio::test]
async fn arguments_are_checked_and_repaired_as_at_any_door() {
    let (upstream, service) = served();
    for bad in [&br#"{"n": "many"}"#[..], br#"{"n": 1"#, br#"{"n": 1, "n": 2}"#, b"[]", b"{\xff}"] {
        assert_eq!(send(&service, post("/probe", bad)).await.summary(), (400, "INVALID_ARGUMENTS"));
    }
    assert_eq!(send(&service, post("/probe", r#"{"n": "1"}"#)).await.body, json!({"success": true, "data": 1}));
    assert_eq!(send(&service, post("/probe", "")).await.status, 200);
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test]
async fn a_function_has_one_path() {
    let (upstream, service) = served();
    for path in ["/prob", "/PROBE", "/pro-be", "/functions.probe", "/%70robe"] {
        let answer = send(&service, post(path, "{}")).await;
        assert_eq!(answer.summary(), (404, "UNKNOWN_FUNCTION"));
        assert!(answer.body["error"]["message"].as_str().unwrap().split_once("nearest").unwrap().1.contains("probe"));
    }
    for path in ["/probe/", "//probe", "/x/../probe"] {
        assert_eq!(send(&service, post(path, "{}")).await.summary(), (404, "NOT_FOUND"));
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test]
async fn a_wrong_method_is_told_the_right_one() {
    let (upstream, service) = served();
    for (request, allow) in [(get("/probe"), "POST"), (post("/", "{}"), "GET, HEAD")] {
        let answer = send(&service, request).await;
        assert_eq!((answer.status, answer.headers["allow"].to_str().unwrap()), (405, allow));
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test]
async fn only_json_is_taken_even_with_no_body() {
    let (upstream, service) = served();
    let typed = |media_type, body| Request::post("/probe").header(CONTENT_TYPE, media_type).body(Body::from(body));
    for body in ["", "{}"] {
        for other in ["text/plain", "text/plain; application/json", "application/jsonp", "multipart/form-data", ""] {
            assert_eq!(send(&service, typed(other, body).unwrap()).await.status, 415);
        }
        assert_eq!(send(&service, Request::post("/probe").body(body.into()).unwrap()).await.status, 415);
    }
    assert_eq!(upstream.runs(), 0);
    for json in ["application/json; charset=utf-8", "Application/JSON ;charset=UTF-8"] {
        assert_eq!(send(&service, typed(json, "{}").unwrap()).await.status, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_over_the_limit_is_refused_before_its_end() {
    let (upstream, service) = served();
    assert_eq!(send(&service, post("/probe", " ".repeat((1 << 20) + 1))).await.status, 413);

    let (service, start) = (service.max_body_bytes(8), Instant::now());
    let mut declared = post("/probe", endless(secs(1)));
    declared.headers_mut().insert("content-length", 9.into());
    assert_eq!((send(&service, declared).await.status, start.elapsed()), (413, secs(0)));
    assert_eq!((send(&service, post("/probe", endless(secs(1)))).await.status, start.elapsed()), (413, secs(9)));

    assert_eq!(upstream.runs(), 0);
    assert_eq!(send(&service, post("/probe", r#"{"n": 1}"#)).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_trickles_is_timed_out() {
    let (upstream, service) = served();
    for (service, limit) in [(service.clone(), secs(30)), (service.body_timeout(secs(10)), secs(10))] {
        let start = Instant::now();
        assert_eq!(send(&service, post("/probe", endless(secs(7)))).await.summary(), (408, "TIMEOUT"));
        assert_eq!(start.elapsed(), limit);
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test]
async fn a_body_that_breaks_runs_nothing_though_its_start_is_valid() {
    let (upstream, service) = served();
    let broken = stream::iter([Ok(Bytes::from("{}")), Err(io::Error::other("reset by 10.0.0.7"))]);
    let answer = send(&service, post("/probe", Body::from_stream(broken))).await;
    assert_eq!((answer.status, upstream.runs()), (400, 0));
    assert!(!answer.body.to_string().contains("10.0.0.7"));
}

#[tokio::test]
async fn a_character_may_be_split_between_frames() {
    let (_, service) = served();
    let bytes = stream::iter(r#"{"n": "ø"}"#.bytes().map(|byte| Ok::<_, io::Error>(vec![byte])));
    let answer = send(&service, post("/probe", Body::from_stream(bytes))).await;
    assert!(answer.body["error"]["problems"][0]["message"].as_str().unwrap().contains('ø'));
}
