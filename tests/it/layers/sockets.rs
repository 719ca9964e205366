//! Layers behind a real server and in front of one, on the real clock.

use axum::{Router, routing::get};
use tower::{ServiceBuilder, ServiceExt};
use tower_toolcall::{
    Agent,
    Effect::ReadOnly,
    ErrorKind::*,
    Tools,
    agent::Stop,
    layer::{CircuitBreakerLayer, RetryLayer},
    model::Client,
};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::support::{servers::serve_on_loopback, *};

#[tokio::test]
async fn connections_to_an_axum_server_share_one_circuit() {
    let upstream = Upstream::new([Act::Hang]);
    let stack = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new().consecutive(3).open_for(secs(600), secs(600)))
        .timeout(ms(10))
        .service(upstream.tool(ReadOnly));
    let handler = || async { envelope(stack.oneshot(call(0)).await)["error"]["code"].as_str().unwrap().to_owned() };
    let url = format!("http://{}", serve_on_loopback(Router::new().route("/", get(handler))).await);

    for expected in ["TIMEOUT", "TIMEOUT", "TIMEOUT", "CIRCUIT_OPEN"] {
        let own_connection = reqwest::Client::builder().no_proxy().build().unwrap();
        assert_eq!(own_connection.get(&url).send().await.unwrap().text().await.unwrap(), expected);
    }
    assert_eq!(upstream.runs(), 3);
}

#[tokio::test]
async fn a_model_that_is_always_rate_limited_gets_exactly_three_requests() {
    let server = MockServer::start().await;
    Mock::given(any()).respond_with(ResponseTemplate::new(429)).mount(&server).await;
    let model = ServiceBuilder::new()
        .layer(RetryLayer::new().backoff(ms(1), ms(2)))
        .service(Client::chat_completions("small").base_url(server.uri()));

    let error = Agent::new(model, Tools::new()).run("Hello.").await.unwrap_err();

    assert!(matches!(error.stop(), Stop::Failed(cause) if cause.kind() == RateLimited), "{error:?}");
    assert_eq!(server.received_requests().await.unwrap().len(), 3);
}
