use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use futures_util::{Stream, stream};
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};
use tower::Layer;
use tower_toolcall::{
    CallContext,
    Effect::{self, *},
    Error, Items, Progress,
    plan::{Executor, Plan, ValidatePlanLayer},
    tool,
};

use super::*;
use crate::support::{bare_call, call, definition, ms};

/// Counts from 1.
#[tool(read_only)]
async fn count(n: u32) -> Result<Items<u32>, Error> {
    Ok(Items::new(stream::iter(1..=n).then(|n| async move {
        sleep(secs(1)).await;
        match n {
            13 => Err(Error::not_found("There is no 13.")),
            n => Ok(n),
        }
    }))
    .listed(3))
}

fn streaming<S>(effect: Effect, make: impl Fn() -> S + Clone + Send + Sync + 'static) -> Tool
where
    S: Stream<Item = Value> + Send + 'static,
{
    let service = tower::service_fn(move |call: Call| {
        let items = Items::new(make().map(Ok::<_, Error>));
        async move { items.collect(call.context()).await }
    });
    Tool::new(definition(effect), service)
}

fn numbers(effect: Effect, total: usize) -> (Tool, Arc<AtomicUsize>) {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let tool = streaming(effect, move || {
        let made = counter.clone();
        stream::repeat_with(move || json!(made.fetch_add(1, SeqCst))).take(total)
    });
    (tool, made)
}

#[tokio::test(start_paused = true)]
async fn items_arrive_as_they_come_and_the_model_gets_the_first() {
    let ((call, events), start) = (call(5).with_id("c1").with_events(), Instant::now());
    let arrivals = events.map(|event| match event {
        Event::Item { id, item, .. } => json!([id, item, start.elapsed().as_secs()]),
        other => panic!("{other:?}"),
    });
    let (result, arrivals) = join(count::tool().oneshot(call), arrivals.collect::<Vec<_>>()).await;
    assert_eq!(arrivals, (1..=5).map(|n| json!(["c1", n, n])).collect::<Vec<_>>());
    assert_eq!(envelope(result)["data"], json!({"items": [1, 2, 3], "omitted": 2}));
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_its_reader_and_loses_nothing() {
    let ((tool, made), (call, events)) = (numbers(ReadOnly, 500), bare_call().with_events());
    let running = tokio::spawn(tool.oneshot(call));
    sleep(secs(5)).await;
    assert_eq!(made.load(SeqCst), 65);
    assert_eq!(items(&events.collect::<Vec<_>>().await), (0..500).map(Value::from).collect::<Vec<_>>());
    assert_eq!(running.await.unwrap().unwrap().data()["omitted"], 400);
}

#[tokio::test(start_paused = true)]
async fn a_reader_who_left_holds_up_nothing() {
    let (call, events) = bare_call().with_events();
    let running = tokio::spawn(numbers(ReadOnly, 500).0.oneshot(call));
    sleep(secs(5)).await;
    drop(events);
    assert_eq!(running.await.unwrap().unwrap().data()["omitted"], 400);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_does_not_stall_a_write_or_keep_all_its_items() {
    let ((call, events), start) = (bare_call().with_events(), Instant::now());
    let reply = numbers(Writes, 5000).0.oneshot(call).await.unwrap();
    assert_eq!((&reply.data()["omitted"], start.elapsed()), (&json!(4900), secs(0)));
    assert_eq!(events.count().await, 1024);
}

#[tokio::test(start_paused = true)]
async fn a_reader_who_keeps_up_gets_all_of_a_burst() {
    for effect in [ReadOnly, Writes] {
        let behind_a_layer = numbers(effect, 3000).0.layer(Jobs::new().layer(secs(1)));
        for tool in [numbers(effect, 3000).0, behind_a_layer] {
            let events = watch(&tool, bare_call()).await.1;
            assert!(items(&events).into_iter().eq((0..3000).map(Value::from)), "{effect:?}: {}", events.len());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_does_not_suspend_the_timeout_of_a_call_that_found_no_room() {
    let tool = numbers(ReadOnly, 5000).0.layer(Jobs::new().capacity(0, 0).layer(secs(1)));
    let (call, _events) = bare_call().with_events();
    let result = tokio::time::timeout(secs(31), tool.oneshot(call)).await.expect("the call hangs");
    assert_eq!(envelope(result)["error"]["code"], "TIMEOUT");
}

#[tokio::test]
async fn the_list_is_bounded_in_bytes_and_has_no_gaps() {
    let tool = streaming(ReadOnly, || stream::iter([json!("a"), json!("b".repeat(2 << 20)), json!("c")]));
    let (result, events) = watch(&tool, bare_call()).await;
    assert!(result["data"] == json!({"items": ["a"], "omitted": 2}));
    assert_eq!(events.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_error_or_a_panic_in_mid_stream_fails_the_call() {
    let (result, events) = watch(&count::tool(), call(20)).await;
    assert_eq!((&result["error"]["code"], events.len()), (&json!("NOT_FOUND"), 12));

    for (effect, code) in [(ReadOnly, "INTERNAL"), (Writes, "OUTCOME_UNKNOWN")] {
        let tool =
            streaming(effect, || stream::iter(0..5).map(|n| if n < 2 { json!(n) } else { panic!("db.internal") }));
        let (result, events) = watch(&tool, bare_call()).await;
        assert_eq!((&result["error"]["code"], events.len()), (&json!(code), 2));
        assert!(!result.to_string().contains("db.internal"));
    }
}

/// On the real clock, as a paused one moves only when nothing is ready.
#[tokio::test]
async fn a_function_that_is_always_ready_hits_its_timeout() {
    for (effect, code) in [(ReadOnly, "TIMEOUT"), (Writes, "OUTCOME_UNKNOWN")] {
        let reporting = Tool::from_fn(definition(effect), |_, context| async move {
            for done in 0..u32::MAX {
                context.report_progress(Progress::new(done)).await;
            }
            Ok(())
        });
        for tool in [numbers(effect, usize::MAX).0, reporting].map(|tool| tool.timeout(ms(20))) {
            assert_eq!(envelope(send(&tool, bare_call()).await)["error"]["code"], code);
            assert_eq!(watch(&tool, bare_call()).await.0["error"]["code"], code);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_schema_is_the_list_and_a_plan_can_refer_to_it() {
    let tool = count::tool();
    let schema = tool.definition().returns().unwrap();
    assert!(jsonschema::is_valid(schema, send(&tool, call(2)).await.unwrap().data()));
    assert!(!jsonschema::is_valid(schema, &json!({"items": ["one"], "omitted": 0})));

    let run = |from: &str| {
        let plan = json!({"steps": [
            {"id": "a", "function": "count", "arguments": {"n": 5}},
            {"id": "b", "function": "count", "arguments": {"n": {"$from": from}}},
        ]});
        let plans = ValidatePlanLayer::new(Tools::new().tool(tool.clone())).layer(Executor::new());
        plans.oneshot(Call::new(plan.to_string().parse::<Plan>().unwrap()))
    };
    let outcome = run("a/items/1").await.unwrap().into_data();
    assert_eq!(json!(outcome.steps()[1].envelope())["data"], json!({"items": [1, 2], "omitted": 0}));
    for wrong in ["a/rows/1", "a/items"] {
        assert_eq!(run(wrong).await.unwrap_err().kind().code(), "INVALID_PLAN");
    }
}

#[tokio::test]
async fn a_plain_function_reports_progress_and_streams() {
    /// Lists two letters.
    #[tool(read_only)]
    fn letters(context: CallContext) -> Items<char> {
        Handle::current().block_on(context.report_progress(Progress::new(1).of(2).with_message("Half.")));
        Items::new(stream::iter(['a', 'b'].map(Ok::<_, Error>)))
    }

    let (result, events) = watch(&letters::tool(), bare_call()).await;
    let Event::Progress { progress, .. } = &events[0] else { panic!("{events:?}") };
    assert_eq!(json!(progress), json!({"done": 1.0, "total": 2.0, "message": "Half."}));
    assert_eq!((&result["data"]["items"], items(&events)), (&json!(["a", "b"]), vec![json!("a"), json!("b")]));
}
