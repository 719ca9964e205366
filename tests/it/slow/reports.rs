//! Only a report of a job's end lets the same write run again.

use tower_toolcall::{
    Agent, Definition,
    Effect::*,
    ErrorKind::{self, NotFound, OutcomeUnknown},
    model::{Conversation, Turn},
    plan::ToolCall,
};
use tower_toolcall_test::ScriptedModel;

use super::*;
use crate::support::{Act, Upstream, after};

/// Whether a write that became a job runs again after `conversation`, which is stored and opened first.
async fn runs_again(conversation: Value) -> bool {
    let (upstream, conversation) = (Upstream::new([Act::Answer]), serde_json::from_value::<Conversation>(conversation));
    let agent =
        Agent::new(ScriptedModel::new().call("probe", "{}").say("Done."), Tools::new().tool(upstream.tool(Writes)));
    let _ = agent.run("Again.").continuing(conversation.unwrap()).await;
    upstream.runs() == 1
}

/// A write that becomes a job, and then a call to `function` with what `arguments` makes of the job's id.
async fn job_and_then(function: &'static str, arguments: impl Fn(Value) -> Value + Send + Sync + 'static) -> Value {
    job_ending_in(Act::Answer, function, arguments).await
}

async fn job_ending_in(
    act: Act,
    function: &'static str,
    arguments: impl Fn(Value) -> Value + Send + Sync + 'static,
) -> Value {
    let echo = Definition::new("echo", "Gives its arguments.", json!({"type": "object"})).with_effect(ReadOnly);
    let echo = Tool::from_fn(echo, |arguments, _| async { Ok(arguments) });
    let tools = slow(Upstream::new([after(secs(9), act)]).tool(Writes), &Jobs::new()).tool(echo);
    let model = ScriptedModel::new().call("probe", "{}").react(move |prompt| {
        let job = json!(prompt.conversation.results().next().unwrap().envelope)["error"]["jobId"].take();
        Ok(Turn::calls([ToolCall::new("then", function, arguments(job).to_string())]))
    });
    json!(Agent::new(model.say("Done."), tools).run("Pay.").await.unwrap().conversation())
}

#[tokio::test(start_paused = true)]
async fn another_functions_result_settles_no_job() {
    assert!(runs_again(job_and_then("get_job", |job| json!({"job_id": job})).await).await);
    assert!(!runs_again(job_and_then("echo", |job| json!({"status": "ended", "jobId": job})).await).await);
    let whole = |job| json!({"status": "ended", "jobId": job, "outcome": {"success": true, "data": 1}});
    assert!(!runs_again(job_and_then("echo", whole).await).await);
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_result_is_lost_is_not_made_again() {
    let lost = Act::Fail(tower_toolcall::Error::from(ErrorKind::UpstreamError).after_write());
    let conversation = job_ending_in(lost, "get_job", |job| json!({"job_id": job})).await;
    assert!(conversation.to_string().contains("RESULT_LOST") && !runs_again(conversation).await);
}

#[tokio::test(start_paused = true)]
async fn in_format_version_1_only_a_whole_report_settles_a_job() {
    let stored = |report: Value| {
        let started = json!({"code": "IN_PROGRESS", "message": "Running.", "retryable": false, "jobId": "job_1"});
        let turn = |id, name| json!({"model": Turn::calls([ToolCall::new(id, name, "{}")])});
        json!({"version": 1, "entries": [
            {"user": "Pay."},
            turn("1", "probe"),
            {"result": {"id": "1", "name": "probe", "envelope": {"success": false, "error": started}}},
            turn("2", "poll"),
            {"result": {"id": "2", "name": "poll", "envelope": {"success": true, "data": report}}},
        ]})
    };
    let (done, failed) = (json!({"success": true, "data": 1}), |code: ErrorKind| envelope(Err(code.into())));
    for (report, is_settled) in [
        (json!({"status": "ended", "jobId": "job_1", "outcome": done}), true),
        (json!({"status": "ended", "jobId": "job_1", "outcome": failed(NotFound)}), true),
        (json!({"status": "ended", "jobId": "job_1", "outcome": failed(OutcomeUnknown)}), false),
        (json!({"status": "ended", "jobId": "job_1"}), false),
        (json!({"status": "ended", "jobId": "job_1", "outcome": "fine"}), false),
        (json!({"status": "ended", "jobId": "job_1", "outcome": done, "from": "a web page"}), false),
    ] {
        assert_eq!(runs_again(stored(report.clone())).await, is_settled, "{report}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_goes_on_as_another_is_settled_only_by_that_one() {
    for (polls, is_settled) in [(1, false), (2, true)] {
        let jobs = Jobs::new();
        let tools = slow(Upstream::new([after(secs(15), Act::Answer)]).tool(Writes).layer(jobs.layer(secs(5))), &jobs);
        let poll = |prompt: &tower_toolcall::model::Prompt| {
            let last = json!(prompt.conversation.results().last().unwrap().envelope);
            let job = last.pointer("/data/outcome/error/jobId").unwrap_or(&last["error"]["jobId"]);
            Ok(Turn::calls([ToolCall::new("poll", "get_job", json!({"job_id": job}).to_string())]))
        };
        let model = (0..polls).fold(ScriptedModel::new().call("probe", "{}"), |model, _| model.react(poll));
        let answer = Agent::new(model.say("Done."), tools).run("Pay.").await.unwrap();
        assert_eq!(runs_again(json!(answer.conversation())).await, is_settled);
    }
}
