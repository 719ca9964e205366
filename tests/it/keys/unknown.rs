//! After a write whose outcome is unknown, the same call does not run in any spelling, and another call does.

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Definition, ErrorKind, Tool, Tools,
    layer::IdempotencyLayer,
    plan::{Dispatcher, Executor, History, Plan, Step, ToolCall, ValidatePlanLayer},
};

use crate::support::{Act, Upstream, code_of, fail};

const ID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

fn first() -> Value {
    json!({"at": "2031-05-01T09:00:00Z", "room": ID, "seats": 2, "labels": {"team": "a"}})
}

/// The first call with one argument set, and whether it then runs.
fn variants() -> Vec<(Value, bool)> {
    let with = |(name, value, runs): (&str, Value, bool)| {
        let mut arguments = first();
        arguments[name] = value;
        (arguments, runs)
    };
    let changes = [
        ("at", json!("2031-05-01T09:00:00+00:00"), false),
        ("at", json!("2031-05-01T09:00:00.000Z"), false),
        ("room", json!(ID.to_uppercase()), false),
        ("seats", json!(2.0), false),
        ("seats", json!("2"), false),
        ("remind", json!(true), false),
        ("remind", json!(false), true),
        ("labels", json!({"team": "a", "tag": null}), true),
        ("at", json!("2031-05-01T09:00:01Z"), true),
        ("at", json!("2031-05-01T11:00:00+02:00"), true),
    ];
    changes.map(with).into()
}

/// `book` times out once, and then works.
fn booking() -> (Upstream, Tools) {
    let properties = json!({
        "at": {"type": "string", "format": "date-time"},
        "room": {"type": "string", "format": "uuid"},
        "seats": {"type": "number"},
        "remind": {"type": "boolean", "default": true},
        "labels": {"type": "object", "additionalProperties": {"type": ["string", "null"]}},
    });
    let definition = Definition::new("book", "Books a room.", json!({"type": "object", "properties": properties}));
    let upstream = Upstream::new([fail(ErrorKind::Timeout), Act::Answer]);
    (upstream.clone(), Tools::new().tool(Tool::new(definition, upstream.service())))
}

async fn assert_only_other_calls_run(send: impl AsyncFn(&Tools, &mut History, &str, Value) -> &'static str) {
    for (arguments, runs) in variants() {
        let ((upstream, tools), mut history) = (booking(), History::new());
        assert_eq!(send(&tools, &mut history, "a", first()).await, "OUTCOME_UNKNOWN");
        let again = send(&tools, &mut history, "b", arguments.clone()).await;
        assert_eq!((again, upstream.runs()), if runs { ("OK", 2) } else { ("OUTCOME_UNKNOWN", 1) }, "{arguments}");
    }
}

#[tokio::test]
async fn a_later_turn_does_not_repeat_an_unknown_write_in_another_spelling() {
    assert_only_other_calls_run(async |tools, history, id, arguments| {
        let turn = Call::new(vec![ToolCall::new(id, "book", arguments.to_string())]);
        code_of(Dispatcher::new(tools.clone()).dispatch_in(history, turn).await[0].envelope.result())
    })
    .await;
}

#[tokio::test]
async fn a_later_plan_does_not_repeat_an_unknown_write_in_another_spelling() {
    assert_only_other_calls_run(async |tools, history, id, arguments| {
        let plan = Plan::new([Step::new(id, "book", arguments)]).following(history.clone());
        let plans = ValidatePlanLayer::new(tools.clone()).layer(Executor::new());
        let outcome = plans.oneshot(Call::new(plan)).await.unwrap().into_data();
        history.record(&outcome);
        code_of(outcome.steps()[0].envelope().result())
    })
    .await;
}

#[tokio::test]
async fn a_key_from_the_arguments_stays_closed_in_another_spelling() {
    for (arguments, runs) in variants() {
        let (upstream, tools) = booking();
        let tools = tools.layer(IdempotencyLayer::new().keyed_by_arguments().allow_anonymous());
        assert_eq!(tools.invoke::<u8>("book", first()).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        let again = tools.invoke::<u8>("book", &arguments).await.err().map(|error| error.kind());
        let expected = if runs { (None, 2) } else { (Some(ErrorKind::OutcomeUnknown), 1) };
        assert_eq!((again, upstream.runs()), expected, "{arguments}");
    }
}
