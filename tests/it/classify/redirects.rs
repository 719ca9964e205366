//! `send_write` on clients that follow redirects and retry, as reqwest's default one does.

use http::Method;
use reqwest::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};
use tower_toolcall::{Effect, SendWrite, Tool};

use super::upstream::*;
use crate::support::definition;

const METHODS: [Method; 5] = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];

type WithBody = fn(RequestBuilder) -> RequestBuilder;

/// Each way to give a body, and what then arrives.
const BODIES: [(WithBody, &str); 5] = [
    (|request| request, ""),
    (|request| request.body(""), ""),
    (|request| request.json(&json!({"order": 7})), r#"{"order":7}"#),
    (|request| request.header("content-length", 2).body("{}"), "{}"),
    (|request| request.body(of_unknown_length("[1]")), "[1]"),
];

fn of_unknown_length(text: &'static str) -> reqwest::Body {
    let frame = Ok::<_, std::io::Error>(http_body::Frame::data(text.as_bytes()));
    reqwest::Body::wrap(http_body_util::StreamBody::new(futures_util::stream::iter([frame])))
}

fn following() -> ClientBuilder {
    Client::builder().no_proxy()
}

fn http1_and_http2() -> [Client; 2] {
    [following(), following().http2_prior_knowledge()].map(|client| client.build().unwrap())
}

async fn write(request: impl Fn() -> RequestBuilder + Send + Sync + 'static) -> Value {
    let tool = Tool::from_fn(definition(Effect::Writes), move |_, _| {
        let sending = request().send_write();
        async { Ok(sending.await?.status().as_u16()) }
    });
    envelope(&tool.layer(retry())).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirected_write_is_one_request_and_its_outcome_is_unknown() {
    let server = serve([]).await;
    let url = format!("{}/orders", server.uri());
    for client in http1_and_http2() {
        for redirect in [301, 302, 303, 307, 308] {
            for (location, then) in [("/login", 200), ("/orders", 200), (url.as_str(), 429)] {
                for (method, (with_body, body)) in METHODS.iter().flat_map(|m| BODIES.map(|body| (m.clone(), body))) {
                    server.reset().await;
                    mount(&server, [status(redirect).insert_header("location", location), status(then)]).await;
                    let case = format!("{method} {body:?}, {redirect} to {location}, then {then}");
                    let (client, url) = (client.clone(), url.clone());
                    let envelope = write(move || with_body(client.request(method.clone(), &url))).await;
                    assert_eq!(envelope["error"]["code"], "OUTCOME_UNKNOWN", "{case}");
                    assert_eq!(requests(&server).await, 1, "{case}");
                }
            }
        }
    }
}

#[tokio::test]
async fn a_chain_of_redirects_that_comes_back_is_not_entered() {
    let hops = ["/session", "/"].map(|location| status(302).insert_header("location", location));
    let server = serve(hops.into_iter().chain([ok()])).await;
    let (client, url) = (following().build().unwrap(), server.uri());
    assert_eq!(write(move || client.post(&url).body("{}")).await["error"]["code"], "OUTCOME_UNKNOWN");
    assert_eq!(requests(&server).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_is_not_redirected_arrives_whole_and_succeeds() {
    let server = serve([status(201).insert_header("location", "/orders/7").set_delay(crate::support::ms(5))]).await;
    for client in http1_and_http2() {
        for (method, (with_body, body)) in METHODS.iter().flat_map(|m| BODIES.map(|body| (m.clone(), body))) {
            let (client, url, sent) = (client.clone(), format!("{}/orders?a=1#top", server.uri()), method.clone());
            let envelope = write(move || with_body(client.request(sent.clone(), &url))).await;
            assert_eq!(envelope["data"], 201, "{method} {body:?}: {envelope}");
            let arrived = server.received_requests().await.unwrap().pop().unwrap();
            assert_eq!((arrived.method, &*arrived.body), (method, body.as_bytes()));
        }
    }
}

#[tokio::test]
async fn a_body_of_known_length_is_not_sent_in_chunks() {
    let server = serve([ok()]).await;
    for (body, length) in [("", "0"), ("{}", "2")] {
        client().post(server.uri()).body(body).send_write().await.unwrap();
        let headers = server.received_requests().await.unwrap().pop().unwrap().headers;
        assert_eq!(headers["content-length"], length);
        assert!(!headers.contains_key("transfer-encoding"));
    }
}

#[tokio::test]
async fn the_clients_own_retries_do_not_apply_to_a_write() {
    let always = reqwest::retry::for_host("127.0.0.1").no_budget().classify_fn(|attempt| attempt.retryable());
    let client = following().retry(always).build().unwrap();
    for (with_body, _) in BODIES {
        let server = serve([status(503), ok()]).await;
        let (client, url) = (client.clone(), server.uri());
        assert_eq!(write(move || with_body(client.post(&url))).await["error"]["code"], "OUTCOME_UNKNOWN");
        assert_eq!(requests(&server).await, 1);
    }
}

#[tokio::test]
async fn a_request_that_the_client_will_not_send_wrote_nothing() {
    let server = serve([ok()]).await;
    let (client, url) = (following().https_only(true).build().unwrap(), server.uri());
    assert_eq!(write(move || client.post(&url)).await["error"]["code"], "INTERNAL");
    assert_eq!(requests(&server).await, 0);
}
