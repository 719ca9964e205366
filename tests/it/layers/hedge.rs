use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::join_all};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Call,
    Effect::{Idempotent, ReadOnly, Writes},
    Error,
    ErrorKind::*,
    Event, Progress, Reply, Source, Tool, Tools,
    layer::{
        AdaptiveLimitLayer, CircuitBreakerLayer, DeadlineLayer, FallbackLayer, HedgeLayer, IdempotencyLayer,
        RetryLayer, StaleLayer,
    },
    model::{Prompt, Turn},
};

use crate::support::*;

fn hedge() -> HedgeLayer {
    HedgeLayer::after(ms(100))
}

fn answer_in(millis: u64) -> Act {
    after(ms(millis), Act::Answer)
}

/// The data or the code that a call ends in, and how long it took.
async fn timed(tool: &Tool) -> (String, Duration) {
    let start = Instant::now();
    let result = send(tool, call(0).with_caller("ada")).await;
    (result.map_or_else(|error| error.kind().to_string(), |reply| reply.data().to_string()), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_wins_and_the_other_attempt_is_cancelled() {
    for (first, winner, took, runs) in [(50, "1", 50, 1), (120, "1", 120, 2), (1000, "2", 150, 2)] {
        let upstream = Upstream::new([answer_in(first), answer_in(50)]);
        assert_eq!(timed(&upstream.tool(ReadOnly).layer(hedge())).await, (winner.into(), ms(took)));
        sleep(secs(60)).await;
        assert_eq!((upstream.runs(), upstream.answers()), (runs, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_waits_for_the_other_attempt_and_a_refusal_does_not() {
    let fail_in = |millis, kind| after(ms(millis), fail(kind));
    for (first, second, outcome, took) in [
        (fail_in(50, Transient), answer_in(50), "TRANSIENT", 50),
        (fail_in(110, Transient), answer_in(50), "2", 150),
        (answer_in(500), fail_in(10, RateLimited), "1", 500),
        (fail_in(500, Transient), fail_in(10, NetworkError), "NETWORK_ERROR", 500),
        (answer_in(500), fail_in(10, NotFound), "NOT_FOUND", 110),
    ] {
        let tool = Upstream::new([first, second]).tool(ReadOnly).layer(hedge());
        assert_eq!(timed(&tool).await, (outcome.into(), ms(took)));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_call_that_is_known_to_read_is_hedged() {
    for (effect, runs) in [(ReadOnly, 2), (Idempotent, 1), (Writes, 1)] {
        let [inside, around, keyed, plain] = [(); 4].map(|()| Upstream::new([answer_in(1000)]));
        assert_eq!(code(&inside.tool(effect).layer(hedge())).await, "OK");
        assert_eq!(code(&hedge().layer(around.tool(effect))).await, "OK");
        let once = keyed.tool(effect).layer(IdempotencyLayer::new()).layer(hedge());
        send(&once, call(0).with_caller("ada").with_idempotency_key("k")).await.unwrap();
        send(&hedge().layer(plain.service()), call(0).with_effect(effect)).await.unwrap();
        assert_eq!([&inside, &around, &keyed, &plain].map(Upstream::runs), [runs; 4], "{effect:?}");
    }
    let undeclared = Upstream::new([answer_in(1000)]);
    assert_eq!((code(&hedge().layer(undeclared.service())).await, undeclared.runs()), ("OK", 1));
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_learnt_from_answers_and_not_from_quick_failures() {
    let upstream = Upstream::new([answer_in(1000), answer_in(50)]);
    let tool = upstream.tool(ReadOnly).layer(HedgeLayer::new());
    assert_eq!(timed(&tool).await.1, ms(1000));
    join_all((0..99).map(|_| code(&tool))).await;
    upstream.then([fail(Transient)]);
    join_all((0..2000).map(|_| code(&tool))).await;
    upstream.then([answer_in(1000), answer_in(50)]);
    assert_eq!(timed(&tool).await.1, ms(100));
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_learnt_from_lookups_that_find_nothing_and_not_from_bad_arguments() {
    for (kind, took) in [(NotFound, 100), (InvalidArguments, 1000)] {
        let upstream = Upstream::new([after(ms(50), fail(kind))]);
        let tool = upstream.tool(ReadOnly).layer(HedgeLayer::new());
        join_all((0..20).map(|_| code(&tool))).await;
        upstream.then([answer_in(1000), answer_in(50)]);
        assert_eq!(timed(&tool).await.1, ms(took));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_to_the_wait_that_either_attempt_was_asked_for() {
    let busy = Act::Fail(Error::from(RateLimited).with_retry_after(secs(20)));
    for (first, second) in [(busy.clone(), fail(Transient)), (fail(Transient), busy)] {
        let upstream = Upstream::new([after(ms(150), first), after(ms(100), second), Act::Answer]);
        let tool = upstream.tool(ReadOnly).layer(hedge()).layer(RetryLayer::new());
        assert_eq!(timed(&tool).await, ("3".into(), ms(200) + secs(20)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_streams_from_another_task_cancels_the_other_at_once() {
    let (loser, runs) = (Upstream::new([answer_in(500)]), AtomicUsize::new(0));
    let upstream = loser.clone();
    let tool = Tool::from_fn(definition(ReadOnly), move |_, context| {
        let (is_first, upstream) = (runs.fetch_add(1, SeqCst) == 0, upstream.clone());
        let streaming = async move {
            sleep(ms(200)).await;
            context.report_progress(Progress::new(1)).await;
            sleep(secs(9)).await;
            json!("streamed")
        };
        async move { if is_first { tokio::spawn(streaming).await.map_err(Error::internal) } else { upstream.play().await } }
    });
    let limiter = AdaptiveLimitLayer::new().shared();
    let reply = tokio::spawn(tool.layer(&limiter).layer(hedge()).oneshot(call(0)));
    sleep(ms(201)).await;
    assert_eq!((loser.runs(), limiter.in_flight()), (1, 1));
    assert_eq!(reply.await.unwrap().unwrap().into_data(), "streamed");
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_is_slow_for_all_gets_few_more_requests_and_one_that_is_down_none() {
    let upstream = Upstream::new([answer_in(500)]);
    let tool = upstream.tool(ReadOnly).layer(hedge().budget(0.125));
    for _ in 0..400 {
        code(&tool).await;
    }
    assert_eq!(upstream.runs(), 400 + 10 + 49);
    upstream.then([Act::Hang]);
    for _ in 0..400 {
        code(&tool).await;
    }
    assert_eq!(upstream.runs(), 459 + 400 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_turned_away_does_not_beat_a_live_answer() {
    for is_stale in [false, true] {
        let (upstream, breaker) = (Upstream::new([Act::Answer, answer_in(500)]), CircuitBreakerLayer::new().shared());
        let tool = upstream.tool(ReadOnly).layer(&breaker);
        let tool = if is_stale {
            tool.layer(StaleLayer::across_callers(secs(60)))
        } else {
            tool.layer(FallbackLayer::json(0))
        };
        let tool = tool.layer(hedge());
        code(&tool).await;
        let opening = async {
            sleep(ms(50)).await;
            breaker.force_open();
        };
        let reply = tokio::join!(send(&tool, call(0)), opening).0.unwrap();
        assert_eq!((reply.source(), reply.data()), (Source::Live, &json!(2)));
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_whole_stack_a_hang_is_hedged_retried_and_ends_at_the_deadline() {
    let upstream = Upstream::new([Act::Answer, Act::Hang, Act::Hang, Act::Hang, answer_in(50), Act::Hang]);
    let tool = upstream.tool(ReadOnly).timeout(secs(1)).layer(
        ServiceBuilder::new()
            .layer(StaleLayer::per_caller(secs(600)))
            .layer(DeadlineLayer::new(secs(2)))
            .layer(RetryLayer::new().backoff(ms(0), ms(0)))
            .layer(hedge())
            .layer(CircuitBreakerLayer::new()),
    );
    assert_eq!([timed(&tool).await, timed(&tool).await], [("1".into(), ms(0)), ("5".into(), ms(1250))]);
    assert_eq!((timed(&tool).await, upstream.runs()), (("5".into(), secs(2)), 9));
}

/// Its `n`th run sleeps for `pauses[n]`, writes, whatever comes of that, and takes `rest[n]` more.
fn reads_and_writes(
    write: Tool,
    pauses: [u64; 2],
    rest: [u64; 2],
) -> tower::util::BoxCloneSyncService<Call, Reply, Error> {
    let runs = Arc::new(AtomicUsize::new(0));
    tower::util::BoxCloneSyncService::new(service_fn(move |call: Call| {
        let (write, run) = (write.clone(), runs.fetch_add(1, SeqCst));
        async move {
            sleep(ms(pauses[run])).await;
            let written = write.oneshot(call.child(json!({}).into())).await.is_ok();
            sleep(ms(rest[run])).await;
            Ok(Reply::new(json!({"run": run, "written": written})))
        }
    }))
}

#[tokio::test(start_paused = true)]
async fn of_a_read_that_calls_a_write_the_attempt_that_writes_is_the_only_one() {
    for (pauses, rest, winner) in [([0, 0], [500, 0], 0), ([150, 50], [500, 0], 0), ([150, 10], [0, 500], 1)] {
        for is_a_tool in [true, false] {
            let log = Upstream::new([answer_in(10)]);
            let read = reads_and_writes(log.tool(Writes), pauses, rest);
            let reply = match is_a_tool {
                true => send(&Tool::new(definition(ReadOnly), read).layer(hedge()), call(0)).await,
                false => send(&hedge().layer(read), call(0).with_effect(ReadOnly)).await,
            };
            sleep(secs(60)).await;
            assert_eq!((reply.unwrap().into_data(), log.runs()), (json!({"run": winner, "written": true}), 1));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_gets_the_progress_of_one_attempt() {
    let runs = Arc::new(AtomicUsize::new(0));
    let tool = Tool::from_fn(definition(ReadOnly), move |_, context| {
        let run = runs.fetch_add(1, SeqCst) as u32;
        async move {
            for step in 0..3 {
                sleep(ms(if run == 0 { 130 } else { 20 })).await;
                context.report_progress(Progress::new(10 * run + step)).await;
            }
            Ok(run)
        }
    });
    let (call, events) = call(0).with_events();
    assert_eq!(send(&tool.layer(hedge()), call).await.unwrap().into_data(), 1);
    let done = |event| if let Event::Progress { progress, .. } = event { progress.done } else { panic!("{event:?}") };
    assert_eq!(events.map(done).collect::<Vec<_>>().await, [10.0, 11.0, 12.0]);
}

/// What a run's reader sees, and the requests made, if each request streams its letters after a wait, with gaps.
async fn streamed(requests: [(&'static str, u64, u64); 2]) -> (String, usize) {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let model = service_fn(move |call: Call<Prompt>| {
        let (text, wait, gap) = requests[counter.fetch_add(1, SeqCst)];
        async move {
            sleep(ms(wait)).await;
            for letter in text.chars() {
                call.stream_text(&letter.to_string()).await;
                sleep(ms(gap)).await;
            }
            Ok::<_, Error>(Reply::new(Turn::text(text)))
        }
    });
    let (mut run, mut seen) = (Agent::new(hedge().layer(model), Tools::new()).run("Hi").stream(), String::new());
    while let Some(event) = run.next().await {
        match event {
            Event::Text(text) => seen += &text,
            Event::TextDiscarded(text) => seen += &format!("[{text}]"),
            _ => {}
        }
    }
    (seen, made.load(SeqCst))
}

#[tokio::test(start_paused = true)]
async fn the_model_request_that_streams_first_is_the_only_one_that_is_read() {
    assert_eq!(streamed([("abc", 50, 200), ("xyz", 0, 1)]).await, ("abc".into(), 1));
    assert_eq!(streamed([("abc", 120, 200), ("xyz", 30, 1)]).await, ("abc".into(), 2));
    assert_eq!(streamed([("abc", 130, 200), ("xyz", 30, 1)]).await, ("abc".into(), 2));
    assert_eq!(streamed([("abc", 140, 1), ("xyz", 30, 200)]).await, ("xyz".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn the_percentile_sets_the_wait() {
    for (percentile, took) in [(0.25, 60), (1.0, 510)] {
        let upstream = Upstream::new((0..100).map(|run| answer_in(if run < 90 { 50 } else { 500 })));
        let tool = upstream.tool(ReadOnly).layer(HedgeLayer::at_percentile(percentile));
        join_all((0..100).map(|_| code(&tool))).await;
        upstream.then([answer_in(5000), answer_in(10)]);
        assert_eq!(timed(&tool).await.1, ms(took));
    }
}
