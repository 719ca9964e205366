use futures_util::{StreamExt, stream};
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_toolcall::{
    CallContext, Caller, Effect, Progress, State, Tools,
    plan::{Dispatcher, Rules},
    tool,
};
use tower_toolcall_mcp::{HttpService, Server};

use super::fixture::{Wire, call, hanging, one, request, text, until};
use crate::support::{Act, Upstream, after, secs};

/// Says who is calling.
#[tool(read_only)]
async fn whoami(context: CallContext) -> String {
    context.caller().unwrap().to_string()
}

pub fn post(message: &Value) -> Request<String> {
    let mut request = Request::post("/")
        .header("host", "localhost")
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", message["method"].as_str().unwrap());
    if let Some(name) = message["params"]["name"].as_str() {
        request = request.header("mcp-name", name);
    }
    request.body(message.to_string()).unwrap()
}

async fn ask_as(service: &HttpService, caller: &str, message: Value) -> Value {
    ask_with(service, Caller::from(caller), message).await
}

async fn ask_with(service: &HttpService, extension: impl Clone + Send + Sync + 'static, message: Value) -> Value {
    let mut request = post(&message);
    request.extensions_mut().insert(extension);
    answer(service, request).await
}

pub async fn answer(service: &HttpService, request: Request<String>) -> Value {
    let body = service.clone().oneshot(request).await.unwrap().into_body();
    let body = axum::body::to_bytes(axum::body::Body::new(body), usize::MAX).await.unwrap();
    let mut lines = str::from_utf8(&body).unwrap().lines();
    lines.find_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok()).unwrap()
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_unless_allowed() {
    let server = Server::new(Tools::new());
    let open = server.clone().allow_host("tools.example").allow_origin("https://app.example").into_http();
    let unchecked = server.clone().allow_any_host_and_origin().into_http();
    let closed = server.into_http();
    for (service, header, value, status) in [
        (&closed, "origin", "http://localhost:5173", StatusCode::OK),
        (&closed, "host", "[::1]:80", StatusCode::OK),
        (&closed, "origin", "https://app.example", StatusCode::FORBIDDEN),
        (&closed, "origin", "null", StatusCode::FORBIDDEN),
        (&closed, "host", "tools.example", StatusCode::FORBIDDEN),
        (&open, "origin", "https://app.example", StatusCode::OK),
        (&open, "origin", "https://app.example:8443", StatusCode::FORBIDDEN),
        (&open, "host", "tools.example", StatusCode::OK),
        (&unchecked, "origin", "https://other.example", StatusCode::OK),
        (&unchecked, "host", "other.example", StatusCode::OK),
    ] {
        let mut request = post(&request("tools/list", json!({})));
        request.headers_mut().insert(header, value.parse().unwrap());
        assert_eq!(service.clone().oneshot(request).await.unwrap().status(), status, "{header}: {value}");
    }
}

#[tokio::test]
async fn the_caller_decides_what_is_listed_and_callable() {
    let tools = one(whoami::tool()).restrict(|context, _| context.caller() == Some(&"ada".into()));
    for rules in [Rules::new(), Rules::new().read_only()] {
        let service = Server::new(Dispatcher::new(tools.clone()).rules(rules)).into_http();
        let list = || request("tools/list", json!({}));
        assert_eq!(ask_as(&service, "ada", list()).await["result"]["tools"][0]["name"], "whoami");
        assert_eq!(ask_as(&service, "bob", list()).await["result"]["tools"], json!([]));
        assert_eq!(ask_as(&service, "ada", call("whoami", json!({}))).await["result"]["content"][0]["text"], "ada");
        assert_eq!(ask_as(&service, "bob", call("whoami", json!({}))).await["error"]["code"], -32602);
    }
}

#[tokio::test]
async fn the_caller_can_come_from_an_extension_of_the_hosts() {
    #[derive(Clone)]
    struct User(Option<&'static str>);

    let tools = one(whoami::tool()).restrict(|context, _| context.caller().is_some());
    let service = Server::new(tools).caller(|user: &User| user.0.expect("a secret")).into_http();
    let (list, ask) = (|| request("tools/list", json!({})), || call("whoami", json!({})));
    assert_eq!(ask_with(&service, User(Some("ada")), list()).await["result"]["tools"][0]["name"], "whoami");
    assert_eq!(ask_with(&service, User(Some("ada")), ask()).await["result"]["content"][0]["text"], "ada");
    assert_eq!(ask_as(&service, "bob", ask()).await["result"]["content"][0]["text"], "bob");
    assert_eq!(ask_with(&service, (), ask()).await["error"]["code"], -32602);

    let panicked = ask_with(&service, User(None), ask()).await;
    assert_eq!(panicked["error"]["code"], -32603);
    assert!(!panicked.to_string().contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn closing_the_response_drops_the_call() {
    let (tool, is_running) = hanging();
    let service = Server::new(one(tool)).into_http();
    let response = tokio::spawn(service.clone().oneshot(post(&call("hang", json!({})))));
    until(&is_running).await;
    response.abort();
    drop(response);
    until(|| !is_running()).await;
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_ends_times_out() {
    let upstream = Upstream::new([Act::Answer]);
    let server = Server::new(one(upstream.tool(Effect::Writes)));
    for (server, limit) in [(server.clone(), secs(30)), (server.body_timeout(secs(5)), secs(5))] {
        let request = post(&call("probe", json!({}))).map(|message| {
            let drip = stream::repeat(()).then(|()| tokio::time::sleep(secs(2))).map(|()| " ".to_owned());
            axum::body::Body::from_stream(stream::iter([message]).chain(drip).map(Ok::<_, std::io::Error>))
        });
        let start = tokio::time::Instant::now();
        let status = server.into_http().oneshot(request).await.unwrap().status();
        assert_eq!((status, start.elapsed()), (StatusCode::REQUEST_TIMEOUT, limit));
    }
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_call_may_outlast_the_timeout_for_its_body() {
    let slow = Upstream::new([after(secs(5), Act::Answer)]).tool(Effect::Writes);
    let service = Server::new(one(slow)).body_timeout(secs(1)).into_http();
    assert_eq!(text(&answer(&service, post(&call("probe", json!({})))).await["result"]), 1);
}

#[tokio::test]
async fn a_loosely_spelt_name_is_an_unknown_tool() {
    let upstream = Upstream::new([Act::Answer]);
    let named = |name: &str| upstream.tool(Effect::Writes).named(name);
    let tools = one(named("charge")).merge(one(named("Charge")).restrict(|_, _| false));
    for rules in [Rules::new(), Rules::new().max_steps(5)] {
        let dispatcher = Dispatcher::new(tools.clone()).rules(rules);
        let (service, mut wire) = (Server::new(dispatcher.clone()).into_http(), Wire::to(dispatcher.clone()));
        for name in ["functions.CHARGE", "CHARGE", "Charge"] {
            let expected = format!(r#"There is no function named "{name}". The nearest name is "charge"."#);
            for reply in [answer(&service, post(&call(name, json!({})))).await, wire.ask(call(name, json!({}))).await] {
                assert_eq!(reply["error"], json!({"code": -32602, "message": expected}));
            }
            let plain = Request::post(format!("/{name}")).header("content-type", "application/json");
            let response = dispatcher.clone().into_http().oneshot(plain.body("{}".to_owned()).unwrap()).await.unwrap();
            assert_eq!(response.status(), StatusCode::NOT_FOUND);
        }
    }
    assert_eq!(upstream.runs(), 0);
}

/// A call at each of the two revisions that rmcp serves in different ways.
fn at_both_revisions(name: &str, meta: &Value) -> [Request<String>; 2] {
    let mut new = call(name, json!({}));
    let fields = new["params"]["_meta"].as_object_mut().unwrap();
    fields.remove("progressToken");
    fields.extend(meta.as_object().unwrap().clone());
    let mut old = new.clone();
    old["params"]["_meta"] = meta.clone();
    let mut old = post(&old);
    old.headers_mut().insert("mcp-protocol-version", "2025-11-25".parse().unwrap());
    [post(&new), old]
}

/// Takes its time, and then reports that it is done.
#[tool(read_only)]
async fn dawdle(State(seconds): State<u64>, context: CallContext) -> &'static str {
    tokio::time::sleep(secs(seconds)).await;
    context.report_progress(Progress::new(1)).await;
    "done"
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_plain_json_unless_it_has_progress_or_is_late() {
    let (silent, told) = (json!({}), json!({"progressToken": 1}));
    for (seconds, meta, kind, pings, messages) in [
        (14, &silent, "application/json", 0, 1),
        (14, &told, "text/event-stream", 0, 2),
        (50, &silent, "text/event-stream", 3, 1),
        (50, &told, "text/event-stream", 3, 2),
    ] {
        let service = Server::new(one(dawdle::with_state(seconds).timeout(secs(60)))).into_http();
        for request in at_both_revisions("dawdle", meta) {
            let (head, body) = service.clone().oneshot(request).await.unwrap().into_parts();
            let body = axum::body::to_bytes(axum::body::Body::new(body), usize::MAX).await.unwrap();
            let parts = Vec::from_iter(str::from_utf8(&body).unwrap().split_terminator("\n\n"));
            assert_eq!((head.status, head.headers["content-type"].to_str().unwrap()), (StatusCode::OK, kind));
            assert_eq!((&parts[..pings], parts.len() - pings), (&vec![":"; pings][..], messages));
            let last = parts.last().unwrap().strip_prefix(if kind == "application/json" { "" } else { "data: " });
            assert_eq!(serde_json::from_str::<Value>(last.unwrap()).unwrap()["result"]["content"][0]["text"], "done");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn leaving_drops_the_call_before_or_after_its_answer_becomes_a_stream() {
    for patience in [secs(5), secs(20)] {
        for request in at_both_revisions("hang", &json!({})) {
            let (tool, is_running) = hanging();
            let service = Server::new(one(tool.timeout(secs(3600)))).into_http();
            let response = tokio::time::timeout(patience, service.oneshot(request)).await;
            assert_eq!((response.is_ok(), is_running()), (patience > secs(15), true));
            drop(response);
            tokio::time::sleep(secs(1)).await;
            assert!(!is_running());
        }
    }
}
