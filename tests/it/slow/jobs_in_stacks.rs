use tokio::time::Instant;
use tower::{Layer, ServiceBuilder};
use tower_toolcall::{
    Agent,
    Effect::*,
    Error, ErrorKind,
    layer::{DeadlineLayer, FallbackLayer, IdempotencyLayer, RetryLayer, StaleLayer},
    model::{Prompt, Turn},
    plan::{Executor, Plan, Status, ToolCall, ValidatePlanLayer},
};
use tower_toolcall_test::ScriptedModel;

use super::*;
use crate::support::{Act, RetryAnything, Upstream, after, bare_call, code, definition, fail};

#[tokio::test(start_paused = true)]
async fn no_layer_repeats_or_replaces_a_job_whatever_its_predicate() {
    for effect in [ReadOnly, Idempotent, Writes] {
        let (upstream, backup) =
            (Upstream::new([Act::Answer, after(secs(9), Act::Answer)]), Upstream::new([Act::Answer]));
        let tool = upstream.tool(effect).layer(
            ServiceBuilder::new()
                .layer(FallbackLayer::json("none").when(|_| true))
                .layer(FallbackLayer::service(backup.service()).when(|_| true))
                .layer(StaleLayer::across_callers(secs(600)).when(|_| true))
                .layer(RetryLayer::new().when(|_| true))
                .layer(Jobs::new().layer(secs(1))),
        );
        assert_eq!([code(&tool).await, code(&tool).await], ["OK", "IN_PROGRESS"], "{effect:?}");
        assert_eq!((upstream.runs(), backup.runs()), (2, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_does_not_go_on_from_a_job() {
    let upstream = Upstream::new([after(secs(9), Act::Answer)]);
    let plan = json!({"steps": [
        {"id": "a", "function": "probe", "arguments": {}},
        {"id": "b", "function": "probe", "arguments": {"n": {"$from": "a"}}},
    ]});
    let plans = ValidatePlanLayer::new(slow(upstream.tool(ReadOnly), &Jobs::new())).layer(Executor::new());
    let outcome = plans.oneshot(Call::new(plan.to_string().parse::<Plan>().unwrap())).await.unwrap().into_data();
    assert!(outcome.steps()[0].envelope().result().unwrap_err().job_id().is_some());
    assert_eq!((outcome.steps()[1].status(), upstream.runs()), (Status::NotRun, 1));
}

#[tokio::test(start_paused = true)]
async fn a_poll_answers_under_a_registrys_job_layer_deadline_or_timeout() {
    let jobs = Jobs::new();
    let tools = slow(Upstream::new([Act::Hang]).tool(ReadOnly), &jobs);
    let job = start(&tools, "ann").await;
    for tools in [
        tools.clone().layer(jobs.layer(secs(1))),
        tools.clone().layer(DeadlineLayer::new(secs(2))),
        tools.map(|tool| tool.timeout(secs(2))),
    ] {
        assert_eq!(follow(&tools, "get_job", &job).await["status"], "running");
    }
}

fn poll_until_ended(prompt: &Prompt) -> Result<Turn, Error> {
    let results: Vec<_> = prompt.conversation.results().map(|result| json!(result.envelope)).collect();
    let (job, last) = (json!({"job_id": results[0]["error"]["jobId"]}), &results[results.len() - 1]["data"]);
    Ok(match last["status"].as_str() {
        Some("ended") => Turn::text(last["outcome"]["data"].to_string()),
        _ => Turn::calls([ToolCall::new(format!("poll{}", results.len()), "get_job", job.to_string())]),
    })
}

#[tokio::test(start_paused = true)]
async fn a_model_follows_a_job_to_its_end() {
    let upstream = Upstream::new([after(secs(150), Act::Answer)]);
    let model = (0..9).fold(ScriptedModel::new().call("probe", "{}"), |model, _| model.react(poll_until_ended));
    let agent = Agent::new(model.clone(), slow(upstream.tool(Writes), &Jobs::new()));
    assert_eq!(agent.run("Go.").caller("ann").await.unwrap().text(), "1");
    model.assert_finished();
}

#[tokio::test(start_paused = true)]
async fn a_streamed_run_ends_before_its_job_and_hears_nothing_of_a_run_inside_it() {
    let inner = Agent::new(ScriptedModel::new().say("Private."), Tools::new());
    let tool = Tool::from_fn(definition(ReadOnly), move |_, context| {
        let run = inner.run("Think.").child_of(&context);
        async move {
            run.await.unwrap();
            std::future::pending::<Result<(), Error>>().await
        }
    });
    let agent = Agent::new(ScriptedModel::new().call("probe", "{}").say("Started."), slow(tool, &Jobs::new()));
    let began = Instant::now();
    let events: Vec<_> = agent.run("Go.").stream().collect().await;
    assert!(
        matches!(&events[..], [Event::CallRequested { .. }, Event::CallFinished { .. }, Event::Text(text), Event::Done { .. }] if text == "Started."),
        "{events:?}"
    );
    assert_eq!(began.elapsed(), secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_still_a_job_is_not_run_again_until_its_end_has_been_seen() {
    let upstream = Upstream::new([after(secs(15), Act::Answer)]);
    let model = ScriptedModel::new().call("probe", "{}").call("probe", "{}").say("It is under way.");
    let model = model.call("probe", "{}").react(poll_until_ended).say("It is done.").call("probe", "{}").say("Again.");
    let agent = Agent::new(model, slow(upstream.tool(Writes), &Jobs::new()));

    let first = agent.run("Pay.").await.unwrap();
    let second = agent.run("Well?").continuing(first.into_conversation()).await.unwrap();
    assert_eq!((second.text(), upstream.runs()), ("It is done.", 1));
    agent.run("Pay once more.").continuing(second.into_conversation()).await.unwrap();
    assert_eq!(upstream.runs(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_keyed_write_that_becomes_a_job_does_not_end_the_events_of_its_parent() {
    let write = Upstream::new([after(secs(9), Act::Answer)]).tool(Writes).layer(Jobs::new().layer(secs(1)));
    let tools = Tools::new().tool(write.layer(IdempotencyLayer::new().keyed_by_arguments()));
    let (call, events) = Call::new(()).with_caller("ann").with_events();
    let running = async move {
        let child = call.child(Invocation::new("probe", json!({})));
        assert!(tools.oneshot(child).await.unwrap_err().job_id().is_some());
        call.report_retry(1, secs(0), ErrorKind::Timeout);
    };
    let ((), events) = join(running, events.collect::<Vec<_>>()).await;
    assert!(matches!(events[..], [.., Event::Retrying { .. }]), "{events:?}");
}

#[tokio::test(start_paused = true)]
async fn nothing_answers_in_a_calls_place_while_a_job_that_a_retry_left_behind_is_running() {
    let upstream = Upstream::new([after(secs(9), Act::Answer), fail(ErrorKind::Transient)]);
    let stack = ServiceBuilder::new().layer(FallbackLayer::json("none")).retry(RetryAnything(1));
    let (tool, call) = (upstream.tool(ReadOnly).layer(stack.layer(Jobs::new().layer(secs(1)))), bare_call());
    assert_eq!(send(&tool, call.clone()).await.unwrap_err().kind(), ErrorKind::Transient);
    tokio::time::sleep(secs(60)).await;
    assert_eq!(send(&tool, call).await.unwrap().data(), "none");
}

#[tokio::test(start_paused = true)]
async fn a_nested_calls_job_does_not_pass_for_its_parents() {
    use ErrorKind::{OutcomeUnknown, Timeout};
    for (outer, inner, denies_writing, expected) in [
        (Writes, ReadOnly, false, OutcomeUnknown),
        (Writes, ReadOnly, true, Timeout),
        (Writes, Writes, true, OutcomeUnknown),
        (ReadOnly, ReadOnly, false, Timeout),
        (ReadOnly, Writes, false, OutcomeUnknown),
    ] {
        let child = Jobs::new().layer(secs(1)).layer(Upstream::new([after(secs(9), Act::Answer)]).tool(inner));
        assert_eq!(child.get_ref().definition().effect(), inner);
        let parent = Tool::from_fn(definition(outer), move |arguments, context| {
            let reply = child.clone().oneshot(context.child(arguments.into()));
            async move {
                reply.await.map(drop).map_err(|error| if denies_writing { error.nothing_written() } else { error })
            }
        });
        let error = send(&parent, bare_call()).await.unwrap_err();
        assert_eq!((error.kind(), error.job_id()), (expected, None), "{outer:?} calls {inner:?}");
    }
}
