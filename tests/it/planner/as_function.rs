use std::time::Duration;

use tower::Layer;
use tower_toolcall::{
    Effect, Error, ErrorKind, Reply, Source,
    layer::{FallbackLayer, RetryLayer},
};

use super::*;

async fn ask(tool: tower_toolcall::Tool, arguments: Value) -> Result<Reply<String>, Error> {
    Tools::new().tool(tool).invoke("ask", arguments).await
}

#[tokio::test]
async fn template_values_stay_text() {
    let model = saying(&["Fine."]);
    let tool = Agent::new(model.clone(), Tools::new()).into_tool("ask", "Asks.", "{{{a}}} {b} {a}");
    assert_eq!(tool.definition().effect(), Effect::ReadOnly);
    assert_eq!(ask(tool, json!({"a": "{b}", "b": "{{ {a"})).await.unwrap().data(), "Fine.");
    assert!(matches!(model.prompts()[0].conversation.entries(), [Entry::User(text)] if text == "{{b}} {{ {a {b}"));
}

#[test]
#[should_panic(expected = "belongs to no parameter")]
fn a_stray_brace_panics_at_start_up() {
    let _ = Agent::new(saying(&[]), Tools::new()).into_tool("ask", "Asks.", r#"Give {"a": 1}"#);
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_retried_only_if_it_wrote_nothing() {
    for (function, expected) in [("look", Ok("Done.".to_owned())), ("refund", Err(ErrorKind::OutcomeUnknown))] {
        let shop = Shop::default();
        let replies =
            [Ok(Turn::calls([call("c", function, 1)])), Err(ErrorKind::Transient.into()), Ok(Turn::text("Done."))];
        let tool = Agent::new(ScriptedModel::from_iter(replies), shop.tools()).into_tool("ask", "Asks.", "Go.");
        let result = ask(tool.layer(RetryLayer::new()), json!({})).await;
        assert_eq!(result.map(Reply::into_data).map_err(|error| error.kind()), expected);
        assert_eq!(shop.started().len(), 1);
    }
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Found {
    order: u32,
}

fn find_then_refund(field: &str) -> String {
    let refund = json!({"id": "b", "function": "refund", "arguments": {"order": {"$from": format!("a/{field}")}}});
    json!({"steps": [{"id": "a", "function": "find", "arguments": {"mail": "It was 7."}}, refund]}).to_string()
}

#[tokio::test(start_paused = true)]
async fn a_plan_mixes_model_steps_and_native_ones() {
    let shop = Shop::default();
    let find =
        Agent::new(saying(&[r#"{"order": 7}"#]), Tools::new()).into_typed_tool::<Found>("find", "Finds.", "{mail}");
    let planner = planner(&[&find_then_refund("number"), &find_then_refund("order"), "Done."], shop.tools().tool(find));
    let answer = planner.run("Refund.").await.unwrap();
    assert!(feedback(answer.conversation())[0].contains(r#"has no "number""#));
    assert_eq!(shop.started(), ["refund 7"]);
}

#[tokio::test(start_paused = true)]
async fn an_agent_does_not_pass_off_degraded_data_as_live() {
    let shop = Shop::default();
    let look = shop.function("look", Effect::ReadOnly).timeout(Duration::from_millis(1)).layer(FallbackLayer::json(7));
    let model = ScriptedModel::from_iter([Turn::calls([call("c", "look", 1)]), Turn::text(r#"{"order": 7}"#)]);
    let find = Agent::new(model, Tools::new().tool(look)).into_typed_tool::<Found>("find", "Finds.", "{mail}");
    let answer = planner(&[&find_then_refund("order"), "No."], shop.tools().tool(find)).run("Refund.").await.unwrap();
    assert_eq!(shop.started(), ["look 1"]);
    assert_eq!(answer.source(), Source::Fallback);

    let model = FallbackLayer::value(Turn::text("Sorry.")).layer(ScriptedModel::new().fail(ErrorKind::Transient));
    let reply = ask(Agent::new(model, Tools::new()).into_tool("ask", "Asks.", "Go."), json!({})).await.unwrap();
    assert_eq!(reply.source(), Source::Fallback);
}
