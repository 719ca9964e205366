use http::{Request, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::io::{duplex, split};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Definition, Effect, Error, ErrorKind, Invocation, Tool,
    layer::FallbackLayer,
    plan::{Dispatcher, Executor, Plan, Rules, ToolCall, ValidatePlanLayer},
};
use tower_toolcall_mcp::{Client, Server};

use super::fixture::*;

/// `refund` needs approval by itself, and `note` by this rule.
fn rules() -> Rules {
    Rules::new().lenient().arguments("note", |_: Value, _| Err(Error::needs_approval("every note")))
}

#[tokio::test]
async fn a_function_runs_only_with_the_hosts_approval() {
    let bank = Bank::default();
    let (tools, call) = (bank.tools(), || Call::new(order(1).into()));
    let refund = tools.get("refund").unwrap().clone();
    assert_eq!(refund.clone().oneshot(call()).await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
    assert_eq!(tools.invoke::<Value>("Refund", order(1)).await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
    let panicking = bank.function("note", Effect::Writes).needs_approval_when(|_, _| panic!("a broken predicate"));
    assert_eq!(panicking.oneshot(call()).await.unwrap_err().kind(), ErrorKind::ApprovalRequired);
    assert!(bank.ran().is_empty());
    refund.oneshot(call().with_approval("support/7")).await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn a_fallback_is_no_way_around_it() {
    let bank = Bank::default();
    let definition = Definition::new("down", "Fails.", serde_json::json!({"type": "object"}));
    let down =
        Tool::from_fn(definition, |_, _| async { Err::<(), _>(Error::from(ErrorKind::Transient).nothing_written()) })
            .layer(FallbackLayer::service(bank.function("refund", Effect::Writes).needs_approval()));
    down.clone().oneshot(Call::new(order(1).into())).await.unwrap_err();
    assert!(bank.ran().is_empty());
    down.oneshot(Call::new(order(1).into()).with_approval("support/7")).await.unwrap();
    assert_eq!(bank.ran(), ["refund 1"]);
}

#[tokio::test]
async fn a_dispatcher_and_a_plan_refuse_it() {
    let bank = Bank::default();
    let dispatcher = Dispatcher::new(bank.tools()).rules(rules());
    let plans = ValidatePlanLayer::new(bank.tools()).rules(rules()).layer(Executor::new());
    for name in ["refund", "note"] {
        let alone = dispatcher.clone().oneshot(Call::new(Invocation::new(name, order(1)))).await;
        let turn = dispatcher.dispatch(Call::new(vec![ToolCall::new("a", name, order(1).to_string())])).await;
        let run = |plan: String| plans.clone().oneshot(Call::new(plan.parse::<Plan>().unwrap()));
        let known = run(plan([("a", name, order(1))])).await;
        let late = run(plan([("a", "look", order(1)), ("b", name, order_from("a"))])).await.unwrap().into_data();
        let errors = [alone.as_ref().err(), turn[0].envelope.result().err(), known.as_ref().err()];
        for error in errors.into_iter().chain([late.steps()[1].envelope().result().err()]) {
            assert_eq!(error.unwrap().kind(), ErrorKind::ApprovalRequired);
        }
    }
    assert_eq!(bank.ran(), ["look 1", "look 1"]);
}

#[tokio::test]
async fn http_and_mcp_refuse_it() {
    let bank = Bank::default();
    let dispatcher = Dispatcher::new(bank.tools()).rules(rules());
    let served = dispatcher.clone();
    let client = Client::stream(move || {
        let (near, far) = duplex(1 << 16);
        let (input, output) = split(far);
        tokio::spawn(Server::new(served.clone()).serve(input, output));
        std::future::ready(Ok(near))
    });
    let remote = client.connect().await.unwrap();
    for name in ["refund", "note"] {
        let request = Request::post(format!("/{name}")).header(CONTENT_TYPE, "application/json");
        let response =
            dispatcher.clone().into_http().oneshot(request.body(order(1).to_string()).unwrap()).await.unwrap();
        assert!(response.status().is_client_error());
        let body: Value = serde_json::from_slice(&response.into_body().collect().await.unwrap().to_bytes()).unwrap();
        assert_eq!(body["error"]["code"], "APPROVAL_REQUIRED");

        let error = remote.tools.invoke::<Value>(name, order(1)).await.unwrap_err();
        assert!(error.to_string().contains("has to approve"), "{error}");
    }
    assert!(bank.ran().is_empty());
}
