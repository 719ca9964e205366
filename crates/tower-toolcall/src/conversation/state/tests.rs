use std::time::Duration;

use serde_json::{Value, json};

use super::*;

const HOUR: u64 = 3_600_000;

fn at(ms: u64) -> Timestamp {
    Timestamp::default().after(Duration::from_millis(ms))
}

fn started() -> Value {
    json!({"run_started": {"id": "run"}})
}

fn turn(ids: &[&str]) -> Value {
    json!({"model": {"calls": Vec::from_iter(ids.iter().map(|id| json!({"id": id, "name": "pay", "arguments": "{}"})))}})
}

fn approval(kind: &str, decision: Value) -> Value {
    let request = json!({"id": "r", "expires_at": HOUR, "stands_alone": true});
    json!({kind: {"id": "a", "function": "pay", "arguments": {}, "reason": "", "request": request, "decision": decision}})
}

fn asked() -> Value {
    approval("approval_asked", Value::Null)
}

fn approved() -> Value {
    approval("approval", json!({"approved": {"by": "support"}}))
}

fn denied() -> Value {
    approval("approval", json!({"denied": {"by": "support", "reason": ""}}))
}

fn write(origin: Value) -> Value {
    let key = format!("pay:{}", "0".repeat(32));
    json!({"write_started": {
        "id": "w", "call": "a", "key": key, "arguments": {}, "origin": origin,
        "is_idempotent": false, "timeout_ms": 0, "may_run_until": 0,
    }})
}

fn failed(id: &str, code: &str) -> Value {
    let envelope = json!({"success": false, "error": {"code": code, "message": "", "retryable": false}});
    json!({"result": {"id": id, "name": "pay", "envelope": envelope}})
}

fn message() -> Value {
    json!({"user": "Hello."})
}

/// Checks, after each entry, what comes next and in how many milliseconds the conversation is due.
#[track_caller]
fn walk(steps: &[(Value, &str, Option<u64>)]) -> State {
    let mut state = State::default();
    for (place, (entry, expected, due)) in steps.iter().enumerate() {
        let mut entry = entry.clone();
        entry["version"] = 2.into();
        state.apply(None, serde_json::from_value(entry).unwrap());
        let due_in = state.progress.due_in(at(0)).map(|wait| wait.as_millis() as u64);
        assert_eq!((&*name_of(&state, 0), due_in), (*expected, *due), "after entry {place}");
    }
    state
}

fn name_of(state: &State, now: u64) -> String {
    let name = match state.progress.next(at(now)) {
        Next::Close(_, why) => return format!("close {why:?}"),
        Next::Recover(_) => "recover",
        Next::Cancelled => "cancelled",
        Next::Start => "start",
        Next::Dispatch(_) => "dispatch",
        Next::Conclude(_) => "conclude",
        Next::Approved(_) => "run approved",
        Next::Refused(..) => "tell refusal",
        Next::Wait => "wait",
        Next::Answered(_) => "answered",
        Next::Consider(_) => "consider",
        Next::Review(_) => "review",
        Next::Ask => "ask",
    };
    name.into()
}

const NOW: Option<u64> = Some(0);

fn waiting() -> Vec<(Value, &'static str, Option<u64>)> {
    vec![
        (message(), "start", None),
        (started(), "ask", NOW),
        (turn(&["a"]), "dispatch", NOW),
        (asked(), "wait", Some(HOUR)),
    ]
}

/// The model has been told that the call waits, and has answered another message.
fn waiting_alone() -> Vec<(Value, &'static str, Option<u64>)> {
    let rest = [
        (message(), "close Superseded", NOW),
        (started(), "close Superseded", NOW),
        (failed("a", "APPROVAL_REQUIRED"), "ask", NOW),
        (json!({"model": {"text": "It waits."}}), "consider", NOW),
        (json!({"run_ended": {}}), "answered", Some(HOUR)),
    ];
    [waiting(), rest.into()].concat()
}

#[test]
fn an_approved_call_is_dispatched_and_recovered_once_it_has_started() {
    let rest = [(approved(), "dispatch", NOW), (write(json!("batch")), "recover", NOW), (message(), "recover", NOW)];
    let state = walk(&[waiting(), rest.into()].concat());
    assert_eq!((state.history.doubts().len(), state.progress.undecided(at(0)).count()), (1, 0));
}

#[test]
fn a_message_sends_an_approval_back_and_leaves_a_denial() {
    for (decision, undecided) in [(approved(), 1), (denied(), 0)] {
        let state =
            walk(&[waiting(), vec![(decision, "dispatch", NOW), (message(), "close Superseded", NOW)]].concat());
        assert_eq!((state.progress.undecided(at(0)).count(), state.progress.approvals[0].revision), (undecided, 1));
    }
}

#[test]
fn a_call_that_waits_alone_gets_a_run_of_its_own() {
    for (decision, next) in [(approved(), "run approved"), (denied(), "tell refusal")] {
        walk(&[waiting_alone(), vec![(decision, "start", NOW), (started(), next, NOW)]].concat());
    }
    let running = [
        (approved(), "start", NOW),
        (started(), "run approved", NOW),
        (write(json!({"approval": "r"})), "recover", NOW),
    ];
    walk(&[waiting_alone(), running.into()].concat());
}

#[test]
fn a_new_turn_is_checked_before_an_approved_call_runs() {
    let rest = [
        (message(), "start", Some(HOUR)),
        (started(), "ask", NOW),
        (turn(&["b"]), "dispatch", NOW),
        (approved(), "dispatch", NOW),
    ];
    let told = (failed("b", "APPROVAL_REQUIRED"), "run approved", NOW);
    walk(&[waiting_alone(), rest.into(), vec![told]].concat());
}

#[test]
fn a_request_that_expires_gives_its_conversation_work() {
    assert_eq!(name_of(&walk(&waiting()), HOUR - 1), "wait");
    assert_eq!(name_of(&walk(&waiting()), HOUR), "dispatch");
    assert_eq!(walk(&waiting_alone()).progress.due_in(at(HOUR)), Some(Duration::ZERO));
}

#[test]
fn a_cancelled_run_only_closes_its_calls_until_there_is_a_message() {
    let rest = [
        (json!({"cancelled": null}), "close Cancelled", NOW),
        (failed("a", "NOT_RUN"), "cancelled", NOW),
        (json!({"run_ended": {"stop": "CANCELLED"}}), "cancelled", None),
        (message(), "start", None),
    ];
    walk(&[waiting(), rest.into()].concat());
}

#[test]
fn a_turn_with_no_run_may_have_started_anything() {
    let state =
        walk(&[(message(), "start", None), (turn(&["a", "b"]), "close Interrupted", None), (turn(&[]), "start", None)]);
    assert_eq!(state.history.doubts().len(), 2);
}

#[test]
fn the_model_is_shown_results_in_order_before_what_was_said_meanwhile() {
    let state = walk(&[
        (message(), "start", None),
        (started(), "ask", NOW),
        (turn(&["a", "b"]), "dispatch", NOW),
        (failed("b", "TIMEOUT"), "dispatch", NOW),
        (message(), "close Superseded", NOW),
        (failed("a", "NOT_RUN"), "start", None),
    ]);
    let shown = state.shown().entries();
    assert!(matches!(shown, [_, Entry::Model(_), Entry::Result(a), Entry::Result(_), Entry::User(_)] if a.id == "a"));
}
