use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tower_toolcall::{
    CallContext, Effect, Error, ErrorKind, Items, Progress, Tools,
    layer::{FallbackLayer, RetryLayer},
    plan::{Dispatcher, Rules},
    tool,
};
use tower_toolcall_mcp::Content;

use super::fixture::{Wire, call, hanging, one, text, until};
use crate::support::{Act, Upstream, secs};

#[derive(Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sum {
    total: u64,
}

/// Gives its argument, and fails on 0.
#[tool(read_only)]
async fn sum(n: u64) -> Result<Sum, Error> {
    if n == 0 { Err(ErrorKind::Transient.into()) } else { Ok(Sum { total: n }) }
}

/// Gives its arguments.
#[tool(read_only)]
async fn echo(any: Option<Value>, float: Option<f64>) -> Value {
    json!([any, float])
}

/// Draws.
#[tool(read_only)]
async fn draw() -> Content {
    Content::new().text("A dot").image([1, 2, 3], "image/png").link("test://dot", "dot")
}

/// Gets half-way, and fails.
#[tool(read_only)]
async fn stumble(context: CallContext) -> Result<(), Error> {
    context.child(()).report_progress(Progress::new(9).with_message("inner")).await;
    for done in [1, 2] {
        context.report_progress(Progress::new(done).of(4)).await;
    }
    Err(ErrorKind::Transient.into())
}

#[tokio::test]
async fn text_and_structured_content_each_hold_the_whole_result() {
    let result = Wire::to(one(sum::tool())).call("sum", json!({"n": 3})).await;
    assert_eq!((text(&result), &result["structuredContent"]), (json!({"total": 3}), &json!({"total": 3})));
    assert_eq!(result["isError"], false);
}

#[tokio::test]
async fn bad_arguments_are_a_result_and_an_unknown_name_is_an_error() {
    let mut wire = Wire::to(one(sum::tool()));
    let result = wire.call("sum", json!({"n": "x"})).await;
    assert_eq!(result["isError"], true);
    assert_eq!(text(&result)["error"]["problems"][0]["path"], "/n");

    let error = &wire.ask(call("summ", json!({}))).await["error"];
    assert_eq!(error["code"], -32602);
    assert!(error["message"].as_str().unwrap().split_once("nearest").unwrap().1.contains("sum"), "{error}");
}

#[tokio::test]
async fn a_fallback_says_so_and_never_breaks_the_output_schema() {
    let mut wire = Wire::to(one(sum::tool().layer(FallbackLayer::json(json!({"total": 7})))));
    let schema = wire.list().await["tools"][0]["outputSchema"].take();
    let result = wire.call("sum", json!({"n": 0})).await;
    assert_eq!(text(&result), json!({"success": true, "data": {"total": 7}, "source": "fallback"}));
    assert_eq!(result["structuredContent"], json!({"total": 7, "$degraded": {"source": "fallback"}}));
    assert!(jsonschema::is_valid(&schema, &result["structuredContent"]));

    let result = Wire::to(one(sum::tool().layer(FallbackLayer::json("Unknown.")))).call("sum", json!({"n": 0})).await;
    assert_eq!((&result["isError"], result.get("structuredContent")), (&json!(true), None));
    assert_eq!(text(&result), json!({"success": true, "data": "Unknown.", "source": "fallback"}));
}

#[tokio::test]
async fn content_becomes_blocks() {
    let result = Wire::to(one(draw::tool())).call("draw", json!({})).await;
    let image = json!({"type": "image", "data": "AQID", "mimeType": "image/png"});
    let link = json!({"type": "resource_link", "uri": "test://dot", "name": "dot"});
    assert_eq!(result["content"], json!([{"type": "text", "text": "A dot"}, image, link]));
    assert_eq!(result.get("structuredContent"), None);
}

#[tokio::test]
async fn no_source_or_panic_text_reaches_the_client() {
    for act in [Act::Panic, Act::Fail(Error::internal("lost db.internal:5432"))] {
        let result = Wire::to(one(Upstream::new([act]).tool(Effect::ReadOnly))).call("probe", json!({})).await;
        assert_eq!(text(&result)["error"]["code"], "INTERNAL");
        assert!(!result.to_string().contains("db.internal"), "{result}");
    }
}

#[tokio::test]
async fn an_integer_keeps_its_digits_or_is_refused() {
    let mut wire = Wire::to(Tools::from_iter([sum::tool(), echo::tool()]));
    assert_eq!(wire.call("sum", json!({"n": u64::MAX})).await["structuredContent"]["total"], u64::MAX);
    assert_eq!(text(&wire.call("echo", json!({"float": 6.022e23})).await)[1], 6.022e23);
    for (name, key, number) in [
        ("sum", "n", "18446744073709551617"),
        ("sum", "n", "9007199254740993.0"),
        ("echo", "any", "[-9223372036854775809]"),
    ] {
        let line = call(name, json!({key: "NUMBER"})).to_string().replace("\"NUMBER\"", number);
        assert_eq!(text(&wire.ask(line).await["result"])["error"]["code"], "INVALID_ARGUMENTS", "{number}");
    }
}

#[tokio::test]
async fn rules_apply() {
    let upstream = Upstream::new([Act::Answer]);
    let dispatcher = Dispatcher::new(one(upstream.tool(Effect::Writes))).rules(Rules::new().read_only());
    assert_eq!(Wire::to(dispatcher).call("probe", json!({})).await["isError"], true);
    assert_eq!(upstream.runs(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_layers_of_a_dispatcher_apply() {
    let upstream = Upstream::new([Act::Answer, Act::Hang]);
    let turns = Dispatcher::new(one(upstream.tool(Effect::Writes))).layer(tower::timeout::TimeoutLayer::new(secs(1)));
    let mut wire = Wire::to(turns);
    assert_eq!(wire.call("probe", json!({})).await["isError"], false);
    let start = tokio::time::Instant::now();
    assert!(wire.call("probe", json!({})).await.to_string().contains("OUTCOME_UNKNOWN"));
    assert!(start.elapsed() < secs(2));
}

#[tokio::test(start_paused = true)]
async fn progress_increases_across_retries_and_comes_before_the_result() {
    let mut wire = Wire::to(one(stumble::tool().layer(RetryLayer::new())));
    wire.send(call("stumble", json!({}))).await;
    let mut reported = Vec::new();
    while let Some(progress) = wire.next().await.unwrap()["params"]["progress"].as_f64() {
        reported.push(progress);
    }
    assert_eq!((reported.len(), &reported[..2]), (6, &[1.0, 2.0][..]));
    assert!(reported.is_sorted_by(|a, b| a < b), "{reported:?}");
}

#[tokio::test(start_paused = true)]
async fn cancelling_drops_the_call() {
    let (tool, is_running) = hanging();
    let mut wire = Wire::to(one(tool));
    wire.send(call("hang", json!({}))).await;
    until(&is_running).await;
    wire.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}})).await;
    until(|| !is_running()).await;
}

/// Gives two words, and then nothing more without ending.
#[tool(read_only)]
async fn dictate() -> Items<String> {
    Items::new(stream::iter(["a", "b"]).map(|word| Ok::<_, Error>(word.to_owned())).chain(stream::pending()))
}

#[tokio::test(start_paused = true)]
async fn items_arrive_while_the_call_runs() {
    let (mut wire, start) = (Wire::to(one(dictate::tool())), tokio::time::Instant::now());
    wire.send(call("dictate", json!({}))).await;
    for (progress, message) in [(1.0, r#""a""#), (2.0, r#""b""#)] {
        let params = &wire.next().await.unwrap()["params"];
        assert_eq!((&params["progress"], &params["message"]), (&json!(progress), &json!(message)));
    }
    assert!(start.elapsed().is_zero());
}
