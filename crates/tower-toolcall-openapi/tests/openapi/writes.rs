use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{Router, response::Redirect, routing::any};
use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};
use tower::ServiceExt;
use tower_toolcall::{
    Call, ErrorKind, Invocation,
    layer::{IdempotencyLayer, RetryLayer},
};
use tower_toolcall_openapi::OpenApi;

use crate::support::*;

fn retried(api: OpenApi, answers: impl Into<Vec<Option<Response<Bytes>>>>) -> Api {
    let mut api = Api::answering(api, answers);
    api.tools = api.tools.layer(RetryLayer::new());
    api
}

async fn outcome(api: &Api) -> (Option<ErrorKind>, usize) {
    (api.call(json!({})).await.err().map(|error| error.kind()), api.sent().len())
}

fn keyed(method: &str) -> OpenApi {
    one(method, "/", json!({"parameters": [{"name": "Idempotency-Key", "in": "header", "required": true}]}))
}

fn keys(api: &Api) -> Vec<String> {
    api.sent().iter().map(|request| request.headers()["idempotency-key"].to_str().unwrap().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_if_it_was_turned_away() {
    for (first, expected) in [
        (None, (Some(ErrorKind::OutcomeUnknown), 1)),
        (status(504), (Some(ErrorKind::OutcomeUnknown), 1)),
        (status(303), (Some(ErrorKind::OutcomeUnknown), 1)),
        (status(404), (Some(ErrorKind::NotFound), 1)),
        (status(429), (None, 2)),
    ] {
        assert_eq!(outcome(&retried(one("post", "/", json!({})), [first, status(200)])).await, expected);
    }
    assert_eq!(outcome(&retried(one("get", "/", json!({})), [status(504), status(200)])).await, (None, 2));
}

#[tokio::test(start_paused = true)]
async fn a_delete_whose_retry_finds_nothing_may_have_deleted_it() {
    for api in [one("delete", "/", json!({})), keyed("delete")] {
        for (first, is_in_doubt) in [(None, true), (status(502), true), (status(429), false), (status(404), false)] {
            let api = retried(api.clone(), [first, status(404)]);
            let error = api.call(json!({})).await.unwrap_err();
            let told = (error.kind(), error.message().contains("may have deleted it"));
            assert_eq!(told, (ErrorKind::NotFound, is_in_doubt), "{error:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_is_sent_again_with_the_same_key() {
    let unknown = Some(ErrorKind::OutcomeUnknown);
    for (answers, expected) in [
        (vec![status(503), status(200)], (None, 2)),
        (vec![status(429), status(200)], (None, 2)),
        (vec![None, status(409), status(200)], (None, 3)),
        (vec![status(409), status(200)], (Some(ErrorKind::UpstreamError), 1)),
        (vec![status(429)], (Some(ErrorKind::RateLimited), 3)),
        (vec![status(503)], (unknown, 3)),
        (vec![None], (unknown, 3)),
        // No later refusal shows that the first attempt wrote nothing.
        (vec![status(503), status(429)], (unknown, 3)),
        (vec![status(503), status(400)], (unknown, 2)),
        (vec![None, status(400)], (unknown, 2)),
    ] {
        let api = retried(keyed("post"), answers.clone());
        assert_eq!(outcome(&api).await, expected, "{answers:?}");
        assert_eq!(HashSet::<String>::from_iter(keys(&api)).len(), 1);
    }
}

#[tokio::test]
async fn the_key_is_the_calls_own_or_else_random() {
    let mut api = Api::new(one("post", "/", json!({})).idempotency_header("Idempotency-Key"));
    let call = || Call::new(Invocation::new("op", json!({})));
    let with_key = || call().with_idempotency_key("k1");
    for call in [call(), call(), with_key(), with_key().with_caller("ada"), with_key().with_caller("bob")] {
        api.tools.clone().oneshot(call).await.unwrap();
    }
    assert_eq!((HashSet::<String>::from_iter(keys(&api)).len(), keys(&api)[2].as_str()), (5, "k1"));

    // A reconcile hook is given the layer's key, so the API has to be given the same.
    let seen = Arc::new(std::sync::OnceLock::new());
    let see = seen.clone();
    let watch = tower_toolcall::layer::from_fn(move |call: Call, next| {
        see.get_or_init(|| call.idempotency_key().unwrap().to_owned());
        next.run(call)
    });
    api.tools = api.tools.layer(watch).layer(IdempotencyLayer::new());
    api.tools.clone().oneshot(with_key().with_caller("ada")).await.unwrap();
    assert_eq!(keys(&api).last(), seen.get());

    let read = Api::new(one("get", "/", json!({})).idempotency_header("Idempotency-Key"));
    assert!(!read.request(json!({})).await.headers().contains_key("idempotency-key"));
}

#[tokio::test]
async fn a_write_that_never_left_is_not_unknown() {
    // The port is ours, and nothing listens on it.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    // This one never answers the TLS handshake.
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for (url, kind) in [
        (format!("http://{}", closed.local_addr().unwrap()), ErrorKind::NetworkError),
        (format!("https://{}", silent.local_addr().unwrap()), ErrorKind::Timeout),
    ] {
        let tools = one("post", "/", json!({})).base_url(url).query("key", "hunter2").tools().unwrap();
        let tools = tools.map(|tool| tool.timeout(std::time::Duration::from_secs(4)));
        let error = tools.invoke::<Value>("op", json!({})).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[tokio::test]
async fn the_default_transport_follows_no_redirect() {
    let reached = Arc::new(AtomicUsize::new(0));
    let count = reached.clone();
    let app = Router::new()
        .route("/old", any(async || Redirect::temporary("/new")))
        .route("/new", any(async move || count.fetch_add(1, SeqCst).to_string()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());

    let call = async |method, path| {
        one(method, path, json!({})).base_url(&url).tools().unwrap().invoke::<Value>("op", json!({})).await
    };
    assert_eq!(call("get", "/old").await.unwrap_err().kind(), ErrorKind::UpstreamError);
    assert_eq!(call("post", "/old").await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(call("post", "/new").await.unwrap().data(), "0");
}
