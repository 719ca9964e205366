//! The process remembers who has written, so each test has callers that no other test has.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all};
use serde_json::{Value, json};
use tokio::{
    join,
    time::{Instant, sleep, timeout},
};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_toolcall::{
    Agent, Arguments, Call, Catalogue,
    Effect::{Idempotent, ReadOnly, Writes},
    Error,
    ErrorKind::*,
    Invocation, Progress, Reply, Source, Tool, Tools,
    agent::Budget,
    background::Jobs,
    layer::{
        CircuitBreakerLayer, CoalesceLayer, DeadlineLayer, FallbackLayer, HedgeLayer, IdempotencyLayer, RetryLayer,
        StaleLayer,
    },
    model::{Model, Prompt, Turn, Usage},
    plan::ToolCall,
};

use crate::support::*;

fn slow() -> Upstream {
    Upstream::new([after(secs(1), Act::Answer)])
}

/// The data, or else the code.
fn gist(result: Result<Reply, Error>) -> Value {
    result.map_or_else(|error| error.kind().code().into(), Reply::into_data)
}

/// Calls as `caller`, once `delay` has passed.
async fn ask(tool: &Tool, caller: &str, delay: Duration) -> Value {
    sleep(delay).await;
    gist(send(tool, call(0).with_caller(caller)).await)
}

#[tokio::test(start_paused = true)]
async fn the_same_read_is_made_once_while_it_is_in_flight_and_is_not_kept() {
    let upstream = slow();
    let tool = upstream.tool(ReadOnly).layer(CoalesceLayer::per_caller());
    let texts = [r#"{"n": 1}"#, r#"{"n": 1.0}"#, r#"{"N": "1"}"#, r#"{"n": 2}"#];
    let send_text = |text| send(&tool, Call::new(Arguments::from_text(text)).with_caller("once"));
    let replies: Vec<_> = join_all(texts.map(send_text)).await.into_iter().map(Result::unwrap).collect();
    assert_eq!(Vec::from_iter(replies.iter().map(Reply::data)), [1, 1, 1, 2]);
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.repairs().is_empty())), [true, true, false, true]);
    assert_eq!(gist(send_text(texts[0]).await), 3);
}

#[tokio::test(start_paused = true)]
async fn callers_share_a_read_only_if_the_user_says_so() {
    for (layer, expected) in [(CoalesceLayer::per_caller(), [1, 2, 1]), (CoalesceLayer::across_callers(), [1, 1, 1])] {
        let tool = slow().tool(ReadOnly).layer(layer);
        assert_eq!(join_all(["apart/a", "apart/b", "apart/a"].map(|caller| ask(&tool, caller, ms(0)))).await, expected);
    }
    let tool = slow().tool(ReadOnly).layer(CoalesceLayer::per_caller());
    assert_eq!(join_all([(); 2].map(|()| async { gist(send(&tool, call(0)).await) })).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn writes_are_never_joined() {
    for effect in [Idempotent, Writes] {
        let tool = slow().tool(effect).layer(CoalesceLayer::across_callers());
        assert_eq!(join!(ask(&tool, "writer", ms(0)), ask(&tool, "writer", ms(1))), (json!(1), json!(2)));
    }
}

#[tokio::test(start_paused = true)]
async fn the_read_outlasts_its_first_callers_leaving_deadline_or_neglect() {
    for mishap in ["leaves", "deadline", "neglect"] {
        let upstream = slow();
        let (tool, start) = (upstream.tool(ReadOnly).layer(CoalesceLayer::per_caller()), Instant::now());
        let first = async {
            let call = call(0).with_caller("first");
            match mishap {
                "leaves" => assert!(timeout(ms(500), send(&tool, call)).await.is_err()),
                "deadline" => assert_eq!(gist(send(&tool, call.with_deadline(start + ms(500))).await), "TIMEOUT"),
                _ => {
                    let mut reply = tool.clone().call(call);
                    assert!(timeout(ms(1), &mut reply).await.is_err());
                    sleep(secs(9)).await;
                    return assert_eq!(gist(reply.await), 1);
                }
            }
            assert_eq!(start.elapsed(), ms(500));
        };
        let second = async { (ask(&tool, "first", ms(100)).await, start.elapsed()) };
        assert_eq!((join!(first, second).1, upstream.runs()), ((json!(1), secs(1)), 1), "{mishap}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_keeps_its_deadline_and_the_read_is_cancelled_with_the_last() {
    let upstream = slow();
    let (tool, start) = (upstream.tool(ReadOnly).layer(CoalesceLayer::per_caller()), Instant::now());
    let until = async |millis| {
        let result = send(&tool, call(0).with_caller("last").with_deadline(start + ms(millis))).await;
        assert_eq!((gist(result), start.elapsed()), (json!("TIMEOUT"), ms(millis)));
    };
    join!(until(600), until(300), until(900));
    sleep(secs(60)).await;
    assert_eq!((upstream.runs(), upstream.answers()), (1, 0));
    assert_eq!(ask(&tool, "last", ms(0)).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_steady_flow_of_calls_does_not_wait_for_ever_on_one_read_that_hangs() {
    let service = CoalesceLayer::per_caller().layer(Upstream::new([Act::Hang, Act::Answer]).service());
    let ask = async |delay| {
        sleep(ms(delay)).await;
        let call = call(0).with_caller("flow").with_effect(ReadOnly).with_deadline(Instant::now() + secs(1));
        send(&service, call).await.is_ok()
    };
    assert_eq!(join_all([0, 400, 800, 1200, 1600, 2000].map(&ask)).await, [false, false, false, false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn a_read_after_its_callers_write_to_any_function_joins_none_from_before() {
    let plain = Upstream::new([Act::Answer]).tool(Writes);
    let keyed = Upstream::new([Act::Answer]).tool(Idempotent).layer(IdempotencyLayer::new());
    let unknown = Upstream::new([fail(NetworkError)]).tool(Writes);
    let begun_before = Upstream::new([after(ms(250), Act::Answer)]).tool(Writes);
    for (write, delay) in [(plain, 200), (keyed, 200), (unknown, 200), (begun_before, 0)] {
        let tool = slow().tool(ReadOnly).layer(CoalesceLayer::across_callers());
        let writer = async {
            sleep(ms(delay)).await;
            let _ = send(&write, call(7).with_caller("fresh/a").with_idempotency_key("k")).await;
            join!(ask(&tool, "fresh/a", ms(100)), ask(&tool, "fresh/a", ms(101)))
        };
        let (first, other, own) = join!(ask(&tool, "fresh/b", ms(100)), ask(&tool, "fresh/c", ms(260)), writer);
        assert_eq!([first, other, own.0, own.1], [1, 1, 2, 2]);
    }
}

/// A read that gives the result of `inner`.
fn calling(inner: Tool) -> Tool {
    Tool::from_fn(definition(ReadOnly), move |_, context| {
        let reading = inner.clone().oneshot(context.child(json!({"n": 0}).into()));
        async { reading.await.map(Reply::into_data) }
    })
}

#[tokio::test(start_paused = true)]
async fn a_shared_read_does_not_bring_a_caller_an_inner_read_from_before_its_write() {
    for layer in [CoalesceLayer::across_callers(), CoalesceLayer::per_caller()] {
        let inner = slow().tool(ReadOnly).layer(layer);
        let outer = calling(inner.clone());
        let (outer, write) = (outer.layer(CoalesceLayer::across_callers()), Upstream::new([Act::Answer]).tool(Writes));
        let (before, _, _, after) = join!(
            ask(&inner, "nested/a", ms(0)),
            ask(&write, "nested/b", ms(100)),
            ask(&outer, "nested/a", ms(200)),
            ask(&outer, "nested/b", ms(300)),
        );
        assert_eq!([before, after], [1, 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn old_data_does_not_reach_a_writer_through_another_callers_own_read() {
    let inner = slow().tool(ReadOnly).layer(CoalesceLayer::across_callers());
    let middle = calling(inner.clone()).layer(CoalesceLayer::per_caller());
    let outer = calling(middle.clone()).layer(CoalesceLayer::across_callers());
    let write = Upstream::new([Act::Answer]).tool(Writes);
    let (before, _, joined, _, after) = join!(
        ask(&inner, "deep/a", ms(0)),
        ask(&write, "deep/b", ms(100)),
        ask(&middle, "deep/a", ms(200)),
        ask(&outer, "deep/a", ms(300)),
        ask(&outer, "deep/b", ms(400)),
    );
    assert_eq!([before, joined, after], [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn reads_do_not_wait_for_themselves_or_for_each_other() {
    for leads_to in [[0, 1], [1, 0]] {
        let catalogue = Catalogue::new(Tools::new());
        let functions = catalogue.downgrade();
        let tool = Tool::from_fn(definition(ReadOnly), move |arguments, context| {
            let functions = functions.upgrade().unwrap();
            async move {
                sleep(secs(1)).await;
                if context.caller() == Some(&"cycle/service".into()) {
                    return Ok(json!("data"));
                }
                let next = Invocation::new("probe", json!({"n": leads_to[usize::from(arguments["n"] == 1)]}));
                functions.oneshot(context.child(next).with_caller("cycle/service")).await.map(Reply::into_data)
            }
        });
        let tool = tool.layer(CoalesceLayer::across_callers());
        catalogue.replace(Tools::new().tool(tool.clone()));
        let answers = join_all([0, 1].map(|n| send(&tool, call(n).with_caller("cycle/a")))).await;
        assert_eq!(Vec::from_iter(answers.into_iter().map(gist)), ["data"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_caller_who_waits_on_does_not_keep_others_on_a_read_that_hangs() {
    let tool = Upstream::new([Act::Hang, Act::Answer]).tool(ReadOnly).layer(CoalesceLayer::across_callers());
    let hurried = async |delay| {
        sleep(secs(delay)).await;
        send(&tool, call(0).with_caller("patient/b").with_deadline(Instant::now() + secs(1))).await.is_ok()
    };
    let (_, answered) = join!(ask(&tool, "patient/a", ms(0)), join_all([2, 4, 6].map(&hurried)));
    assert_eq!(answered, [false, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_retry_is_waited_for_only_if_somebody_will_still_be_there() {
    let busy = after(secs(1), Act::Fail(Error::from(RateLimited).with_retry_after(secs(30))));
    for (patience, outcomes, took) in [
        (Some(20), (json!("RATE_LIMITED"), json!("RATE_LIMITED")), 1),
        (Some(40), (json!("TIMEOUT"), json!(2)), 31),
        (None, (json!("TIMEOUT"), json!(2)), 31),
    ] {
        let tool = Upstream::new([busy.clone(), Act::Answer]).tool(ReadOnly).layer(RetryLayer::new());
        let (tool, start) = (tool.layer(CoalesceLayer::per_caller()), Instant::now());
        let until = async |patience: Option<u64>| {
            let deadline = patience.map(|patience| start + secs(patience));
            gist(send(&tool, deadline.into_iter().fold(call(0).with_caller("busy"), Call::with_deadline)).await)
        };
        assert_eq!((join!(until(Some(10)), until(patience)), start.elapsed()), (outcomes, secs(took)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_beneath_a_read_retries_its_own_calls_past_the_callers_deadline() {
    let busy = Upstream::new([Act::Fail(Error::from(RateLimited).with_retry_after(secs(20))), Act::Answer]);
    let write = calling(busy.tool(ReadOnly).layer(RetryLayer::new())).with_effect(Writes);
    let tool = calling(write.clone()).layer(CoalesceLayer::per_caller());
    let result = send(&tool, call(0).with_caller("beneath").with_deadline(Instant::now() + secs(10))).await;
    write.writes_finished().await;
    assert_eq!((gist(result), busy.answers()), (json!("OUTCOME_UNKNOWN"), 1));
}

/// Calls `probe`, and then says whether that succeeded. Each turn takes `pause` and costs `tokens`.
fn probing(pause: Duration, tokens: u64) -> impl Model {
    service_fn(move |call: Call<Prompt>| async move {
        sleep(pause).await;
        let said = call.input().conversation.results().last().map(|result| result.envelope.is_success().to_string());
        let mut turn = said.map_or_else(|| Turn::calls([ToolCall::new("1", "probe", "{}")]), Turn::text);
        turn.usage = Usage::new(tokens, 0);
        Ok::<_, Error>(Reply::new(turn))
    })
}

#[tokio::test(start_paused = true)]
async fn a_sub_agents_answer_is_shared_and_its_stop_at_the_first_callers_budget_is_not() {
    for (budget, runs) in [(1000, 1), (50, 2)] {
        let upstream = slow();
        let inner = Agent::new(probing(ms(100), 60), Tools::new().tool(upstream.tool(ReadOnly)));
        let tools = Tools::new().tool(inner.into_tool("probe", "Asks.", "Go")).layer(CoalesceLayer::across_callers());
        let first = Agent::new(probing(ms(0), 1), tools.clone()).budget(Budget::tokens(budget));
        let second = Agent::new(probing(ms(5), 1), tools);
        let (_, answer) =
            join!(first.run("Hi").caller("agent/a").into_future(), second.run("Hi").caller("agent/b").into_future());
        assert_eq!((answer.unwrap().text(), upstream.runs()), ("true", runs));
    }
}

#[tokio::test(start_paused = true)]
async fn those_who_had_joined_learn_at_once_that_a_read_streams_from_another_task() {
    let tool = Tool::from_fn(definition(ReadOnly), |_, context| async move {
        let work = async move {
            sleep(secs(1)).await;
            context.report_progress(Progress::new(1)).await;
            sleep(secs(9)).await;
        };
        tokio::spawn(work).await.map_err(Error::internal)
    });
    let (tool, start) = (tool.layer(CoalesceLayer::per_caller()), Instant::now());
    join!(ask(&tool, "task", ms(0)), ask(&tool, "task", ms(1)));
    assert_eq!(start.elapsed(), secs(11));
}

#[tokio::test(start_paused = true)]
async fn a_plain_services_write_is_noticed_too() {
    let service = CoalesceLayer::per_caller().layer(slow().service());
    let call = async |effect, delay| {
        sleep(ms(delay)).await;
        gist(send(&service, call(0).with_caller("plain").with_effect(effect)).await)
    };
    let (_, before, joined, after) =
        join!(call(Writes, 0), call(ReadOnly, 500), call(ReadOnly, 600), call(ReadOnly, 1100));
    assert_eq!([before, joined, after], [2, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_reaches_all_but_a_denial_only_its_own_caller() {
    let turned_away = Act::Fail(Error::from(RateLimited).not_started());
    for (act, code, other) in [
        (fail(Transient), "TRANSIENT", json!("TRANSIENT")),
        (Act::Panic, "INTERNAL", json!("INTERNAL")),
        (fail(Denied), "DENIED", json!(2)),
        (turned_away, "RATE_LIMITED", json!(2)),
    ] {
        let service =
            CoalesceLayer::across_callers().layer(Upstream::new([after(secs(1), act), Act::Answer]).service());
        let ask = async |caller| gist(send(&service, call(0).with_caller(caller).with_effect(ReadOnly)).await);
        assert_eq!(join!(ask("fails/a"), ask("fails/a"), ask("fails/b")), (json!(code), json!(code), other));
    }
}

#[tokio::test(start_paused = true)]
async fn untrusted_text_marks_every_function_that_shared_the_read() {
    for act in [Act::Answer, fail(Transient)] {
        let upstream = Upstream::new([Act::Hang, after(secs(1), act)]);
        let page = upstream.tool(ReadOnly).untrusted().timeout(secs(1));
        let page = page.layer(HedgeLayer::after(ms(100))).layer(CoalesceLayer::per_caller());
        let summary = Tool::from_fn(definition(ReadOnly), move |_, context| {
            let reading = page.clone().oneshot(context.child(json!({}).into()));
            async { Ok(format!("{:?}", reading.await)) }
        });
        let replies = join_all([0, 1].map(|n| send(&summary, call(n).with_caller("marked")))).await;
        assert!(replies.into_iter().all(|reply| reply.unwrap().is_untrusted()) && upstream.runs() == 2);
    }
}

/// After a second it writes through `write`, and says whether it could.
fn reads_then_writes(write: Tool) -> Tool {
    Tool::from_fn(definition(ReadOnly), move |_, context| {
        let write = write.clone();
        async move {
            sleep(secs(1)).await;
            let written = write.oneshot(context.child(json!({}).into())).await;
            Ok(json!([context.caller(), written.is_ok()]))
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_read_that_calls_a_write_is_made_for_each_call() {
    let log = slow();
    let tool = reads_then_writes(log.tool(Writes)).layer(CoalesceLayer::across_callers());
    let answers = join!(ask(&tool, "log/a", ms(0)), ask(&tool, "log/b", ms(1)));
    assert_eq!((answers, log.runs()), ((json!(["log/a", true]), json!(["log/b", true])), 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_has_timed_out_does_not_write_through_the_read_that_it_left() {
    for (deadline, code, writes) in [(500, "TIMEOUT", 1), (1500, "OUTCOME_UNKNOWN", 2)] {
        let log = slow();
        let tool = reads_then_writes(log.tool(Writes)).layer(CoalesceLayer::across_callers());
        let first = send(&tool, call(0).with_caller("left/a").with_deadline(Instant::now() + ms(deadline)));
        let (first, second) = join!(first, ask(&tool, "left/b", ms(1)));
        assert_eq!((gist(first), second, log.runs()), (json!(code), json!(["left/b", true]), writes));
    }
}

#[tokio::test(start_paused = true)]
async fn each_reader_gets_its_own_stream_and_one_who_stalls_holds_up_nobody() {
    let tool = Tool::from_fn(definition(ReadOnly), |_, context| async move {
        sleep(secs(1)).await;
        for step in 0..200 {
            context.report_progress(Progress::new(step)).await;
        }
        Ok("done")
    });
    let tool = tool.layer(CoalesceLayer::per_caller());
    let [(first, _unread), (second, events)] = [(); 2].map(|()| call(0).with_caller("reader").with_events());
    let (stalled, start) = (tokio::spawn(tool.clone().call(first)), Instant::now());
    sleep(ms(1)).await;
    let (reply, events) = join!(send(&tool, second), events.count());
    assert_eq!((gist(reply), events, start.elapsed(), stalled.is_finished()), (json!("done"), 200, secs(2), false));
}

#[tokio::test(start_paused = true)]
async fn a_job_belongs_to_one_call_and_may_write_after_that_call_has_ended() {
    let log = slow();
    let tool =
        reads_then_writes(log.tool(Writes)).layer(Jobs::new().layer(ms(100))).layer(CoalesceLayer::across_callers());
    let job = async |caller| send(&tool, call(0).with_caller(caller)).await.unwrap_err().job_id().unwrap().to_owned();
    let (first, second) = join!(job("job/a"), job("job/b"));
    sleep(secs(60)).await;
    assert!(first != second && log.answers() == 2);
}

#[tokio::test(start_paused = true)]
async fn in_a_whole_stack_a_crowd_costs_one_calls_attempts_and_each_gets_its_own_degraded_answer() {
    let upstream = Upstream::new([after(ms(10), fail(Transient)), Act::Hang, after(ms(10), Act::Answer)]);
    let tool = upstream.tool(ReadOnly).layer(
        ServiceBuilder::new()
            .layer(FallbackLayer::json("unknown"))
            .layer(StaleLayer::per_caller(secs(600)))
            .layer(DeadlineLayer::new(secs(10)))
            .layer(CoalesceLayer::across_callers())
            .layer(RetryLayer::new())
            .layer(HedgeLayer::after(ms(100)))
            .layer(CircuitBreakerLayer::new().consecutive(5)),
    );
    assert_eq!(join_all((0..100).map(|_| ask(&tool, "crowd/a", ms(0)))).await, [3; 100]);

    upstream.then([after(ms(10), fail(Transient))]);
    let source = async |caller| send(&tool, call(0).with_caller(caller)).await.unwrap().source();
    let (known, new) = join!(source("crowd/a"), source("crowd/b"));
    assert!(matches!((known, new, upstream.runs()), (Source::Stale { .. }, Source::Fallback, 6)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn on_many_threads_every_call_reads_its_callers_last_write() {
    use std::sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    };

    let stored = Arc::new(AtomicU64::new(0));
    let written = stored.clone();
    let write = Tool::from_fn(definition(Writes), move |_, _| std::future::ready(Ok(written.fetch_add(1, SeqCst) + 1)));
    let read = Tool::from_fn(definition(ReadOnly), move |_, _| {
        let seen = stored.load(SeqCst);
        async move {
            sleep(ms(1)).await;
            Ok(seen)
        }
    });
    let read = read.layer(CoalesceLayer::across_callers());
    let callers = (0..8).map(|number| {
        let (read, write, caller) = (read.clone(), write.clone(), format!("threads/{number}"));
        tokio::spawn(async move {
            for _ in 0..50 {
                let _ = timeout(ms(0), send(&read, call(0).with_caller(&*caller))).await;
                let wrote = gist(send(&write, call(0).with_caller(&*caller)).await).as_u64().unwrap();
                assert!(gist(send(&read, call(0).with_caller(&*caller)).await).as_u64().unwrap() >= wrote);
            }
        })
    });
    join_all(callers).await.into_iter().for_each(Result::unwrap);
}
