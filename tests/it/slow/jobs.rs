use tokio::time::{Instant, sleep};
use tower::{Layer, limit::ConcurrencyLimitLayer};
use tower_toolcall::{Effect::*, ErrorKind, Progress, layer::RetryLayer};

use super::*;
use crate::support::{Act, Upstream, after, bare_call, definition, fail};

fn taking(seconds: u64) -> Upstream {
    Upstream::new([after(secs(seconds), Act::Answer)])
}

fn reporting_once(seconds: u64) -> Tool {
    Tool::from_fn(definition(ReadOnly), move |_, context| async move {
        context.report_progress(Progress::new(1).of(2)).await;
        sleep(secs(seconds)).await;
        context.child(()).report_progress(Progress::new(99)).await;
        sleep(secs(seconds)).await;
        context.report_progress(Progress::new(2).of(2)).await;
        sleep(secs(seconds)).await;
        Ok("done")
    })
}

#[tokio::test(start_paused = true)]
async fn a_quick_call_passes_through_with_its_events() {
    let layer = Jobs::new().layer(secs(10));
    let (result, events) = watch(&reporting_once(1).layer(&layer), bare_call()).await;
    assert_eq!((result, events.len()), (json!({"success": true, "data": "done"}), 3));

    let flaky = Upstream::new([fail(ErrorKind::Transient), fail(ErrorKind::NotFound)]).tool(ReadOnly);
    let (result, events) = watch(&flaky.layer(RetryLayer::new()).layer(&layer), bare_call()).await;
    assert_eq!(result["error"]["code"], "NOT_FOUND");
    assert!(matches!(events[..], [Event::Retrying { .. }]), "{events:?}");
}

#[tokio::test(start_paused = true)]
async fn a_poll_gives_the_calls_own_progress_and_then_its_outcome_as_it_comes() {
    let (tools, began) = (slow(reporting_once(18), &Jobs::new()), Instant::now());
    let job = start(&tools, "ann").await;
    for (seconds, done) in [(20, 1.0), (40, 2.0)] {
        let progress = json!({"done": done, "total": 2.0, "message": null});
        assert_eq!(
            follow(&tools, "get_job", &job).await,
            json!({"status": "running", "seconds": seconds, "progress": progress})
        );
    }
    for name in ["get_job", "get_job", "cancel_job"] {
        assert_eq!(
            follow(&tools, name, &job).await,
            json!({"status": "ended", "jobId": job["job_id"], "outcome": {"success": true, "data": "done"}})
        );
    }
    assert_eq!(began.elapsed(), secs(54));
}

#[tokio::test(start_paused = true)]
async fn the_events_of_a_call_end_when_it_becomes_a_job() {
    let began = Instant::now();
    let (result, events) = watch(&reporting_once(9).layer(Jobs::new().layer(secs(1))), bare_call()).await;
    assert_eq!((&result["error"]["code"], events.len(), began.elapsed()), (&json!("IN_PROGRESS"), 1, secs(1)));
}

#[tokio::test(start_paused = true)]
async fn a_job_fails_as_its_call_would_have() {
    for (effect, code) in [(ReadOnly, "INTERNAL"), (Writes, "OUTCOME_UNKNOWN")] {
        let tools = slow(Upstream::new([after(secs(5), Act::Panic)]).tool(effect), &Jobs::new());
        let job = start(&tools, "ann").await;
        assert_eq!(follow(&tools, "get_job", &job).await["outcome"]["error"]["code"], code);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deadline_makes_a_job_and_does_not_end_it() {
    let (upstream, jobs) = (taking(9), Jobs::new());
    let tool = upstream.tool(ReadOnly).layer(jobs.layer(secs(60)));
    let error = send(&tool, bare_call().with_caller("ann").with_deadline(Instant::now() + secs(2))).await.unwrap_err();
    assert_eq!(follow(&jobs.tools(), "get_job", &json!({"job_id": error.job_id()})).await["outcome"]["data"], 1);
}

#[tokio::test(start_paused = true)]
async fn cancelling_stops_a_read() {
    let upstream = taking(100);
    let tools = slow(upstream.tool(ReadOnly), &Jobs::new());
    let job = start(&tools, "ann").await;
    assert_eq!(follow(&tools, "cancel_job", &job).await["outcome"]["error"]["code"], "NOT_RUN");
    sleep(secs(200)).await;
    assert_eq!((upstream.runs(), upstream.answers()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn cancelling_stops_a_write_only_if_it_has_not_started() {
    let upstream = taking(15);
    let tools = slow(upstream.tool(Writes).layer(ConcurrencyLimitLayer::new(1)), &Jobs::new());
    let (started, queued) = (start(&tools, "ann").await, start(&tools, "ann").await);
    assert_eq!(follow(&tools, "cancel_job", &queued).await["outcome"]["error"]["code"], "NOT_RUN");
    let refusal = follow(&tools, "cancel_job", &started).await;
    assert!(refusal["status"] == "running" && refusal["note"].is_string(), "{refusal}");
    assert_eq!(follow(&tools, "get_job", &started).await["outcome"]["data"], 1);
    sleep(secs(100)).await;
    assert_eq!(upstream.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_no_tool_is_never_said_to_have_changed_nothing() {
    let jobs = Jobs::new();
    let service = jobs.layer(secs(1)).layer(taking(9).service());
    let error = send(&service, bare_call().with_caller("ann").with_effect(Writes)).await.unwrap_err();
    let job = json!({"job_id": error.job_id()});
    assert_eq!(follow(&jobs.tools(), "cancel_job", &job).await["status"], "running");
    assert_eq!(follow(&jobs.tools(), "get_job", &job).await["outcome"]["data"], 1);
}

#[tokio::test(start_paused = true)]
async fn to_other_callers_a_job_does_not_exist() {
    let tools = slow(taking(9).tool(ReadOnly), &Jobs::new());
    let job = start(&tools, "ann").await;
    for name in ["get_job", "cancel_job"] {
        assert_eq!(ask(&tools, "bob", name, job.clone()).await["error"]["code"], "NOT_FOUND");
        assert_eq!(tools.invoke::<Value>(name, &job).await.unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(follow(&tools, "get_job", &job).await["outcome"]["data"], 1);
}

#[tokio::test(start_paused = true)]
async fn without_room_a_call_is_waited_for_and_one_caller_cannot_take_it_all() {
    let tools = slow(taking(9).tool(ReadOnly), &Jobs::new().capacity(2, 1));
    let first = start(&tools, "ann").await;
    // The first job is still running, and then has ended unread.
    for run in [2, 3] {
        assert_eq!(ask(&tools, "ann", "probe", json!({})).await["data"], run);
    }
    start(&tools, "bob").await;
    assert_eq!(ask(&tools, "cy", "probe", json!({})).await["data"], 5);

    assert_eq!(follow(&tools, "get_job", &first).await["outcome"]["data"], 1);
    start(&tools, "cy").await;
    assert_eq!(ask(&tools, "ann", "get_job", first).await["error"]["code"], "NOT_FOUND");
}

#[tokio::test(start_paused = true)]
async fn expiry_stops_a_read_spares_a_write_and_forgets_both() {
    for (effect, code, answers) in [(ReadOnly, json!("TIMEOUT"), 0), (Writes, Value::Null, 1)] {
        let upstream = taking(15);
        let tools = slow(upstream.tool(effect), &Jobs::new().expire_after(secs(10)));
        let job = start(&tools, "ann").await;
        assert_eq!(follow(&tools, "get_job", &job).await["outcome"]["error"]["code"], code);
        sleep(secs(9)).await;
        assert_eq!(follow(&tools, "get_job", &job).await["status"], "ended");
        sleep(secs(1)).await;
        assert_eq!(ask(&tools, "ann", "get_job", job).await["error"]["code"], "NOT_FOUND");
        assert_eq!(upstream.answers(), answers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_every_write_that_became_a_job_and_for_no_read() {
    for (effect, answers) in [(Writes, 1), (ReadOnly, 0)] {
        for queued_for in [0, 5] {
            let upstream = taking(9);
            let queue = tower_toolcall_test::FaultLayer::script([tower_toolcall_test::Fault::delay(secs(queued_for))]);
            let tools = slow(upstream.tool(effect).layer(queue), &Jobs::new());
            start(&tools, "ann").await;
            tools.writes_finished().await;
            assert_eq!(upstream.answers(), answers, "{effect:?}, queued for {queued_for} s");
        }
    }
}
