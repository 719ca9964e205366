use ::metrics::set_default_local_recorder;
use tokio::time::{sleep, timeout};
use tower::ServiceBuilder;
use tower_toolcall::{
    Effect::*,
    ErrorKind::*,
    Source,
    background::Jobs,
    layer::{CircuitBreakerLayer, CoalesceLayer, FallbackLayer, HedgeLayer, RetryLayer, StaleLayer},
};

use super::{meter::Meter, *};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn calls_are_counted_and_timed_by_outcome() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    let acts = [after(secs(2), Act::Answer), after(secs(3), Act::Answer), after(secs(4), fail(NotFound)), Act::Hang];
    let tool = Upstream::new(acts).tool(ReadOnly);
    for _ in 0..4 {
        let _ = timeout(secs(7), code(&tool)).await;
    }
    let by_outcome = |ok: u32, not_found: u32, cancelled: u32| {
        json!({
            "{gen_ai.tool.name=probe}": ok,
            "{gen_ai.tool.name=probe,error.type=NOT_FOUND}": not_found,
            "{gen_ai.tool.name=probe,error.type=CANCELLED}": cancelled,
        })
    };
    assert_eq!(meter.sums("tower_toolcall.calls"), by_outcome(2, 1, 1));
    assert_eq!(meter.sums("gen_ai.execute_tool.duration"), by_outcome(5, 4, 7));
}

#[tokio::test(start_paused = true)]
async fn retries_and_degraded_answers_are_counted_by_cause() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    let layers = ServiceBuilder::new()
        .layer(FallbackLayer::json(0))
        .layer(StaleLayer::across_callers(secs(600)))
        .layer(RetryLayer::new());
    let tool = Upstream::new([Act::Answer, fail(Transient)]).tool(ReadOnly).layer(layers);
    for n in [1, 1, 2] {
        send(&tool, call(n)).await.unwrap();
    }
    assert_eq!(
        meter.sums("tower_toolcall."),
        json!({
            "calls{gen_ai.tool.name=probe}": 3,
            "retries{gen_ai.tool.name=probe,error.type=TRANSIENT}": 4,
            "fallbacks{gen_ai.tool.name=probe,source=stale,error.type=TRANSIENT}": 1,
            "fallbacks{gen_ai.tool.name=probe,source=fallback,error.type=TRANSIENT}": 1,
        })
    );
}

#[tokio::test(start_paused = true)]
async fn hedges_and_shared_reads_are_counted() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    let tool = Upstream::new([Act::Hang, Act::Answer]).tool(ReadOnly);
    let tool = tool.layer(HedgeLayer::after(secs(1))).layer(CoalesceLayer::per_caller());
    futures_util::future::join_all([(); 3].map(|()| send(&tool, call(0).with_caller("counted")))).await;
    assert_eq!(
        meter.sums("tower_toolcall."),
        json!({
            "calls{gen_ai.tool.name=probe}": 3,
            "hedges{gen_ai.tool.name=probe}": 1,
            "coalesced{gen_ai.tool.name=probe}": 2,
        })
    );
}

#[tokio::test]
async fn a_run_counts_its_turns_calls_and_tokens() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    let model =
        ScriptedModel::new().turn(calling("a", "probe", json!({}))).turn(calling("b", "probe", json!({"n": 1})));
    run_over_http(model.fail(Misconfigured), Tools::new().tool(Upstream::new([Act::Answer]).tool(ReadOnly)), false)
        .await;

    let chat = "gen_ai.provider.name=openai,gen_ai.request.model=scripted";
    assert_eq!(
        meter.sums("gen_ai.client.inference.operation."),
        json!({format!("input_tokens{{{chat}}}"): 22, format!("output_tokens{{{chat}}}"): 14})
    );
    let counted = format!("{{{chat},gen_ai.token.modality=unknown}}");
    assert_eq!(
        meter.sums("gen_ai.client.inference.usage."),
        json!({format!("input_tokens{counted}"): 22, format!("output_tokens{counted}"): 14})
    );
    assert!(
        meter.is_counter("gen_ai.client.inference.usage.") && !meter.is_counter("gen_ai.client.inference.operation.")
    );
    assert_eq!(meter.sums("gen_ai.invoke_agent.inference_calls"), json!({"{gen_ai.agent.name=desk}": 3}));
    assert_eq!(meter.sums("gen_ai.invoke_agent.tool_calls"), json!({"{gen_ai.agent.name=desk}": 2}));
    let labels = |name| meter.sums(name).as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(labels("gen_ai.invoke_agent.duration"), ["{gen_ai.agent.name=desk,error.type=MISCONFIGURED}"]);
    assert_eq!(
        labels("gen_ai.client.inference.duration"),
        [format!("{{{chat},error.type=MISCONFIGURED}}"), format!("{{{chat}}}")]
    );
}

#[tokio::test]
async fn nothing_that_a_model_wrote_becomes_a_label() {
    let tools = Tools::new().tool(Upstream::new([Act::Answer]).tool(ReadOnly));
    let calls = [(SECRET, json!({})), ("probe", json!({SECRET: SECRET})), ("PRO_BE", json!({"n": "1"}))];
    for is_direct in [true, false] {
        let meter = Meter::default();
        let _recording = set_default_local_recorder(&meter);
        if is_direct {
            for (name, arguments) in &calls {
                let _ = tools.invoke::<Value>(name, arguments).await;
            }
        } else {
            let model = calls.iter().fold(ScriptedModel::new(), |model, (name, arguments)| model.call(name, arguments));
            run_over_http(model.say(SECRET), tools.clone(), false).await;
        }
        assert_eq!(
            meter.sums("tower_toolcall."),
            json!({
                "calls{gen_ai.tool.name=_unknown,error.type=UNKNOWN_FUNCTION}": 1,
                "calls{gen_ai.tool.name=probe,error.type=INVALID_ARGUMENTS}": 1,
                "calls{gen_ai.tool.name=probe}": 1,
                "repairs{gen_ai.tool.name=probe,repair=function_name}": 1,
                "repairs{gen_ai.tool.name=probe,repair=from_string}": 1,
            })
        );
        assert!(!meter.sums("").to_string().contains(SECRET));
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_gauge_returns_to_zero_on_recovery_and_on_drop() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    let gauge = |state: &str| {
        meter.sums("tower_toolcall.breaker.circuits")[format!("{{breaker=probe,state={state}}}")].as_i64().unwrap_or(0)
    };
    let gauges = || ["open", "half_open", "forced_open"].map(gauge);
    let breaker = CircuitBreakerLayer::new().consecutive(1).shared();
    let tool = Upstream::new([fail(Transient), after(secs(2), Act::Answer)]).tool(ReadOnly).layer(&breaker);

    code(&tool).await;
    assert_eq!(gauges(), [1, 0, 0]);
    sleep(secs(60)).await;
    let (_, probing) = tokio::join!(code(&tool), async {
        sleep(secs(1)).await;
        gauges()
    });
    assert_eq!((probing, gauges()), ([0, 1, 0], [0, 0, 0]));
    breaker.force_open();
    assert_eq!(gauges(), [0, 0, 1]);
    drop((tool, breaker));
    assert_eq!(gauges(), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_fails_is_counted_though_nobody_polls_it() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    code(&Upstream::new([after(secs(5), fail(Transient))]).tool(ReadOnly).layer(Jobs::new().layer(secs(1)))).await;
    sleep(secs(9)).await;
    assert_eq!(
        meter.sums("tower_toolcall."),
        json!({
            "calls{gen_ai.tool.name=probe,error.type=IN_PROGRESS}": 1,
            "jobs{gen_ai.tool.name=probe,error.type=TRANSIENT}": 1,
        })
    );
}

#[test]
fn a_users_layer_reports_in_the_same_counters() {
    let meter = Meter::default();
    let _recording = set_default_local_recorder(&meter);
    call(0).report_degraded(Source::Fallback, Timeout);
    call(0).report_job_ended(Some(NotFound));
    let degraded = json!({"{gen_ai.tool.name=_none,source=fallback,error.type=TIMEOUT}": 1});
    assert_eq!(meter.sums("tower_toolcall.fallbacks"), degraded);
    assert_eq!(meter.sums("tower_toolcall.jobs"), json!({"{gen_ai.tool.name=_none,error.type=NOT_FOUND}": 1}));
}
