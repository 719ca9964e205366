use std::collections::HashMap;

use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use tokio::time::{sleep, timeout};
use tower_toolcall::{Effect::*, Error, ErrorKind, State, background::Jobs, layer::RetryLayer, tool};
use tracing::{Dispatch, dispatcher::DefaultGuard, level_filters::LevelFilter};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use super::*;
use crate::support::{log::keep_callsites_on, *};

/// The library's and the tests' spans on this thread.
struct Traces {
    exporter: InMemorySpanExporter,
    dispatch: Dispatch,
    _default: DefaultGuard,
}

impl Traces {
    fn start() -> Self {
        keep_callsites_on();
        let exporter = InMemorySpanExporter::default();
        let tracer = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build().tracer("tests");
        let ours =
            Targets::new().with_targets(["tower_toolcall", module_path!()].map(|target| (target, LevelFilter::TRACE)));
        let dispatch = Dispatch::new(
            tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer)).with(ours),
        );
        Self { exporter, _default: tracing::dispatcher::set_default(&dispatch), dispatch }
    }

    fn all(&self) -> Vec<SpanData> {
        self.exporter.get_finished_spans().unwrap()
    }

    fn named(&self, name: &str) -> Vec<SpanData> {
        self.all().into_iter().filter(|span| span.name == name).collect()
    }

    /// Each span as `parent > name`, sorted.
    fn tree(&self) -> Vec<String> {
        let spans = self.all();
        let name_of =
            |id: SpanId| spans.iter().find(|span| span.span_context.span_id() == id).map_or("", |span| &span.name);
        let mut tree: Vec<_> =
            spans.iter().map(|span| format!("{} > {}", name_of(span.parent_span_id), span.name)).collect();
        tree.sort();
        tree
    }
}

/// The attributes of the conventions, with their types.
fn attributes(span: &SpanData) -> Value {
    let ours = span
        .attributes
        .iter()
        .filter(|pair| ["gen_ai.", "error."].iter().any(|prefix| pair.key.as_str().starts_with(prefix)));
    ours.map(|pair| match &pair.value {
        opentelemetry::Value::I64(number) => (pair.key.as_str(), json!(number)),
        opentelemetry::Value::String(text) => (pair.key.as_str(), json!(text.as_str())),
        other => panic!("{other:?}"),
    })
    .collect()
}

/// Adds up scores.
#[tool(writes)]
async fn total(scores: HashMap<String, u32>) -> Result<String, Error> {
    tracing::info_span!("query").in_scope(|| match scores.values().sum() {
        0 => Err(Error::rejected(SECRET).with_source(SECRET)),
        _ => Ok(SECRET.into()),
    })
}

#[tokio::test]
async fn a_run_is_a_tree_of_spans_with_the_conventions_attributes() {
    for streaming in [false, true] {
        let traces = Traces::start();
        let model = ScriptedModel::new().turn(calling("c1", "total", json!({"scores": {"a": 1}}))).say("One.");
        run_over_http(model, Tools::new().tool(total::tool()), streaming).await;

        assert_eq!(
            traces.tree(),
            [
                " > invoke_agent desk",
                "execute_tool total > query",
                "invoke_agent desk > chat scripted",
                "invoke_agent desk > chat scripted",
                "invoke_agent desk > execute_tool total",
            ]
        );
        assert!(traces.all().iter().all(|span| span.status == Status::Unset));
        let [agent, chat, tool] =
            ["invoke_agent desk", "chat scripted", "execute_tool total"].map(|name| traces.named(name));
        assert_eq!(
            [&agent, &chat, &tool].map(|spans| spans[0].span_kind.clone()),
            [SpanKind::Internal, SpanKind::Client, SpanKind::Internal]
        );
        assert_eq!(
            attributes(&agent[0]),
            json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "desk"})
        );
        assert_eq!(
            attributes(&tool[0]),
            json!({
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "total",
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": "c1",
            })
        );
        let mut first = attributes(&chat[0]);
        assert!(first.as_object_mut().unwrap().remove("gen_ai.response.id").unwrap().is_string());
        assert_eq!(
            first,
            json!({
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "scripted",
                "gen_ai.response.model": "scripted",
                "gen_ai.response.finish_reasons": "tool_call",
                "gen_ai.usage.input_tokens": 11,
                "gen_ai.usage.output_tokens": 7,
            })
        );
        let uncounted = attributes(&chat[1]);
        assert_eq!(
            (&uncounted["gen_ai.response.finish_reasons"], uncounted.get("gen_ai.usage.input_tokens")),
            (&json!("stop"), None)
        );
    }
}

#[tokio::test]
async fn a_blocking_function_runs_in_its_span() {
    /// Works on another thread.
    #[tool(writes)]
    fn crunch(State(dispatch): State<Dispatch>) {
        tracing::dispatcher::with_default(&dispatch, || drop(tracing::info_span!("query")));
    }

    let traces = Traces::start();
    Tools::new().tool(crunch::with_state(traces.dispatch.clone())).invoke::<()>("crunch", json!({})).await.unwrap();
    assert_eq!(traces.tree(), [" > execute_tool crunch", "execute_tool crunch > query"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_sets_the_status_and_a_job_does_not() {
    let traces = Traces::start();
    let tool =
        Upstream::new([fail(ErrorKind::Transient), fail(ErrorKind::NotFound), Act::Panic, Act::Hang]).tool(ReadOnly);
    for _ in 0..3 {
        let _ = timeout(secs(5), code(&tool.clone().layer(RetryLayer::new()))).await;
    }
    code(&tool.layer(Jobs::new().layer(secs(1)))).await;
    sleep(secs(60)).await;

    let spans = traces.all();
    let ends: Vec<_> =
        spans.iter().map(|span| json!([attributes(span)["error.type"], span.status != Status::Unset])).collect();
    assert_eq!(
        json!(ends),
        json!([["NOT_FOUND", true], ["INTERNAL", true], ["CANCELLED", true], ["IN_PROGRESS", false]])
    );
    assert_eq!([&spans[0], &spans[3]].map(|span| &span.events[0].name), ["retrying", "job ended"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_waits_for_approval_has_not_failed() {
    let (traces, store) = (Traces::start(), tower_toolcall::conversation::MemoryStore::new());
    let model = ScriptedModel::new().call("total", json!({"scores": {"a": 1}}));
    let agent = Agent::new(model, Tools::new().tool(total::tool().needs_approval())).named("desk");
    agent.conversation(&store, "acme/ada", "ticket").run("Go.").await.unwrap_err();
    sleep(secs(60)).await;

    let runs = traces.named("invoke_agent desk");
    assert_eq!(attributes(&runs[0])["error.type"], "WAITING");
    assert_eq!(runs[0].status, Status::Unset);
}

#[tokio::test]
async fn a_failed_request_marks_its_span_and_the_runs() {
    let traces = Traces::start();
    run_over_http(ScriptedModel::new().fail(ErrorKind::RateLimited), Tools::new(), false).await;
    let ends: Vec<_> =
        traces.all().iter().map(|span| (attributes(span)["error.type"].take(), span.status.clone())).collect();
    assert_eq!(ends, vec![(json!("RATE_LIMITED"), Status::error("")); 2]);
}

#[tokio::test]
async fn an_id_of_our_own_making_is_not_recorded() {
    let traces = Traces::start();
    let (tool, asked) = (Upstream::new([Act::Answer]).tool(ReadOnly), call(0));
    assert!(!asked.id().is_empty());
    send(&tool, asked).await.unwrap();
    run_over_http(
        ScriptedModel::new().turn(calling("", "probe", json!({}))).say("Done."),
        Tools::new().tool(tool),
        false,
    )
    .await;
    let ids: Vec<_> =
        traces.named("execute_tool probe").iter().map(|span| attributes(span)["gen_ai.tool.call.id"].take()).collect();
    assert_eq!(ids, [Value::Null, Value::Null]);
}

#[tokio::test]
async fn no_argument_result_message_or_key_is_recorded() {
    let traces = Traces::start();
    let model = ScriptedModel::new()
        .call("total", json!({"scores": {SECRET: "1"}}))
        .call("total", json!({"scores": {SECRET: 0}}))
        .call("total", json!({"scores": SECRET}))
        .call(SECRET, SECRET)
        .fail(Error::rejected(SECRET));
    run_over_http(model, Tools::new().tool(total::tool()), true).await;

    let recorded = format!("{:#?}", traces.all());
    assert!(["/scores/*", "call refused", "write ended", "REJECTED"].iter().all(|text| recorded.contains(text)));
    assert_eq!(recorded.lines().find(|line| line.contains(SECRET)), None);
}

#[tokio::test]
async fn content_is_recorded_on_request() {
    let traces = Traces::start();
    let tools = Tools::new().tool(total::tool().record_content());
    tools.invoke::<String>("total", json!({"scores": {"a": 1}})).await.unwrap();
    let recorded = attributes(&traces.named("execute_tool total")[0]);
    assert_eq!(recorded["gen_ai.tool.call.arguments"], r#"{"scores":{"a":1}}"#);
    assert_eq!(recorded["gen_ai.tool.call.result"], json!(SECRET).to_string());
}

#[tokio::test]
async fn a_call_through_search_has_the_span_of_the_real_function() {
    let traces = Traces::start();
    let model = ScriptedModel::new().call("call_function", json!({"name": "total", "arguments": {"scores": {"a": 1}}}));
    let agent = Agent::new(model.say("Done."), Tools::new().tool(total::tool())).search(tower_toolcall::Search::new());
    agent.run("Go.").await.unwrap();
    let mut tools = traces.all().into_iter().filter(|span| span.name.starts_with("execute_tool"));
    assert_eq!(attributes(&tools.next().unwrap())["gen_ai.tool.name"], "total");
    assert!(tools.next().is_none());
}
