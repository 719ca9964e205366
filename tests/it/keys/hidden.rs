//! Defaults that a Rust type has and its schema does not show.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};

use fastrand::Rng;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Agent, Arguments, Call, CallKey, Definition, ErrorKind, Planner, Tool, Tools,
    conversation::MemoryStore,
    layer::IdempotencyLayer,
    plan::{Decision, Executor, History, Plan, Step, ValidatePlanLayer},
    tool,
};
use tower_toolcall_test::ScriptedModel;

use super::{
    assert_groups, checked,
    typed::{given, object},
};
use crate::support::{Act, Upstream, code_of, fail};

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Priority {
    Low,
    #[default]
    Normal,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct File {
    #[serde(default)]
    priority: Priority,
}

/// Each default here can be found.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Mail {
    #[serde(default)]
    priority: Priority,
    #[serde(default = "low")]
    of_reply: Option<Priority>,
    #[serde(default, skip_serializing_if = "always")]
    is_draft: bool,
    #[serde(default = "one", skip_serializing_if = "always")]
    copies: u8,
    #[serde(default, skip_serializing_if = "always")]
    note: String,
    #[serde(default)]
    files: Vec<File>,
    #[serde(default, deserialize_with = "given")]
    title: Option<Option<String>>,
    reason: Option<String>,
    #[serde(default)]
    headers: HashMap<String, u8>,
}

/// The first two cannot.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Filing {
    #[serde(default = "inbox", skip_serializing_if = "always")]
    folders: Vec<String>,
    #[serde(default = "seven", skip_serializing_if = "always")]
    days: u8,
    #[serde(default, deserialize_with = "given")]
    title: Option<Option<String>>,
    #[serde(default)]
    reason: Option<String>,
    #[serde(flatten)]
    file: File,
}

fn always<T>(_: &T) -> bool {
    true
}

fn low() -> Option<Priority> {
    Some(Priority::Low)
}

fn one() -> u8 {
    1
}

fn seven() -> u8 {
    7
}

fn inbox() -> Vec<String> {
    vec!["inbox".into()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct NotDebug<T>(T);

/// Sends.
#[tool(writes)]
async fn send(#[args] _mail: Mail) {}

/// Files.
#[tool(writes)]
async fn file(#[args] _filing: Filing) {}

/// Files.
#[tool(writes)]
async fn file_unseen(#[args] _filing: NotDebug<Filing>) {}

fn key(arguments: &Arguments) -> CallKey {
    CallKey::new("f", arguments)
}

fn mail(rng: &mut Rng) -> Value {
    let mut choices = vec![
        ("priority", json!(["low", "normal"])),
        ("of_reply", json!([null, "low", "normal"])),
        ("is_draft", json!([false, true])),
        ("copies", json!([0, 1, 2])),
        ("note", json!(["", "x"])),
        ("files", json!([[], [{}], [{"priority": "normal"}], [{"priority": "low"}]])),
        ("title", json!([null, ""])),
        ("reason", json!([null, ""])),
        ("headers", json!([{}, {"a": 1, "b": 2, "c": 3}])),
    ];
    rng.shuffle(&mut choices);
    choices.truncate(5);
    object(rng, choices)
}

fn filing(rng: &mut Rng) -> Value {
    let choices = vec![
        ("folders", json!([[], ["inbox"], ["bin"]])),
        ("days", json!([0, 7, 8])),
        ("title", json!([null, ""])),
        ("reason", json!([null, ""])),
        ("priority", json!(["low", "normal"])),
    ];
    object(rng, choices)
}

/// Judges each pair of 200 calls by whether serde makes equal values of them.
fn for_pairs<T>(tool: &Tool, draw: fn(&mut Rng) -> Value, judge: impl Fn(bool, [&(CallKey, CallKey); 2]) -> bool)
where
    T: PartialEq + serde::de::DeserializeOwned,
{
    let rng = &mut Rng::with_seed(7);
    let calls = Vec::from_iter((0..200).map(|_| {
        let arguments = tool.check(draw(rng).into()).unwrap();
        let keys = (key(&arguments), key(arguments.outline().as_ref().unwrap_or(&arguments)));
        (arguments.parse::<T>().unwrap(), keys, arguments)
    }));
    let mut respelt = 0;
    for (one, other) in calls.iter().flat_map(|one| calls.iter().map(move |other| (one, other))) {
        assert!(judge(one.0 == other.0, [&one.1, &other.1]), "{} and {}", one.2, other.2);
        respelt += usize::from(one.0 == other.0 && one.2 != other.2);
    }
    assert!(respelt > 500, "only {respelt} pairs were one call in two spellings");
}

#[test]
fn where_the_defaults_are_found_keys_are_equal_exactly_when_the_function_gets_equal_values() {
    for_pairs::<Mail>(&send::tool(), mail, |is_same, [one, other]| {
        is_same == (one.0 == other.0) && is_same == (one.1 == other.1)
    });
}

#[test]
fn where_they_are_not_different_calls_have_different_keys_and_the_same_call_has_one_outline() {
    for tool in [file::tool(), file_unseen::tool(), super::tool(Definition::typed::<Filing>("file", ""))] {
        for_pairs::<Filing>(
            &tool,
            filing,
            |is_same, [one, other]| if is_same { one.1 == other.1 } else { one.0 != other.0 },
        );
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
struct Parcel {
    #[serde(default)]
    count: u8,
    #[serde(alias = "label")]
    note: Option<String>,
    #[serde(default = "low")]
    priority: Option<Priority>,
    of_return: Option<Priority>,
    #[serde(default = "week", skip_serializing_if = "always")]
    days: Option<u8>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "by", rename_all = "snake_case")]
enum Route {
    Air {
        gate: Option<String>,
        #[serde(default = "low")]
        class: Option<Priority>,
        #[serde(default = "week", skip_serializing_if = "always")]
        wait: Option<u8>,
    },
}

/// It is not `Debug`, and hides a `Some` in each kind of place.
#[derive(PartialEq, Deserialize, JsonSchema)]
struct Shipment {
    parcels: Option<Vec<Parcel>>,
    route: Route,
}

fn week() -> Option<u8> {
    Some(7)
}

/// Ships.
#[tool(writes)]
async fn ship(#[args] _shipment: Shipment) {}

/// Ships.
#[tool(writes)]
async fn ship_parcel(_parcel: Parcel) {}

fn shipment(rng: &mut Rng) -> Value {
    let (priorities, days) = (json!([null, "low"]), json!([null, 7]));
    let parcel = object(rng, vec![("note", json!([null])), ("priority", priorities.clone()), ("days", days.clone())]);
    let mut route = object(rng, vec![("gate", json!([null, "a"])), ("class", priorities), ("wait", days)]);
    route["by"] = "air".into();
    json!({"parcels": [parcel], "route": route})
}

#[test]
fn a_hidden_some_in_a_type_that_cannot_be_printed_is_not_taken_for_none() {
    for_pairs::<Shipment>(
        &ship::tool(),
        shipment,
        |is_same, [one, other]| {
            if is_same { one.1 == other.1 } else { one.0 != other.0 }
        },
    );
}

#[test]
fn a_plain_option_beside_it_is_still_known_to_be_none() {
    let outline = |tool: Tool, text: &str| checked(&tool, text).outline().unwrap().as_value().unwrap().clone();
    let parcel = outline(ship_parcel::tool(), "{parcel: {note: 'a', priority: 'low', of_return: 'low', days: 7}}");
    assert_eq!(parcel, json!({"parcel": {"count": 0, "note": "a", "of_return": "low"}}));
    let shipment = outline(ship::tool(), "{parcels: [{of_return: 'low'}], route: {by: 'air', gate: 'a', wait: 7}}");
    assert_eq!(shipment, json!({"parcels": [{"count": 0, "of_return": "low"}], "route": {"by": "air", "gate": "a"}}));
    assert_groups(&ship_parcel::tool(), &[&["{parcel: {}}", "{parcel: {note: null, of_return: null}}"]]);
}

#[test]
fn a_default_that_is_found_is_filled_in() {
    let filled = checked(&send::tool(), "{title: null, reason: null}").with_defaults();
    let expected = json!({
        "priority": "normal", "of_reply": "low", "is_draft": false, "copies": 1, "note": "", "files": [], "title": null,
        "headers": {},
    });
    assert_eq!(filled.as_value(), Some(&expected));
}

#[test]
fn a_default_is_found_for_a_parameter_and_beside_a_field_that_is_never_the_same() {
    fn next() -> u32 {
        static GIVEN: AtomicU32 = AtomicU32::new(0);
        GIVEN.fetch_add(1, SeqCst)
    }
    #[derive(Debug, Deserialize, JsonSchema)]
    #[allow(dead_code)]
    struct Ticket {
        #[serde(skip, default = "next")]
        serial: u32,
        #[serde(default)]
        priority: Priority,
        note: Option<String>,
    }
    /// Opens.
    #[tool(writes)]
    async fn open(_ticket: Ticket, #[arg(default = Priority::Low)] _urgency: Priority) {}

    let same = ["{ticket: {}}", "{ticket: {priority: 'normal', note: null}, urgency: 'low'}"];
    assert_groups(&open::tool(), &[&same, &["{ticket: {priority: 'low'}}"], &["{ticket: {}, urgency: 'normal'}"]]);
}

fn filing_tools(acts: [Act; 2]) -> (Upstream, Tools) {
    let upstream = Upstream::new(acts);
    (upstream.clone(), Tools::new().tool(Tool::new(Definition::typed::<Filing>("file", ""), upstream.service())))
}

#[tokio::test]
async fn a_call_that_may_be_a_repeat_is_a_conflict_under_a_key_from_the_arguments() {
    let layer = || IdempotencyLayer::new().allow_anonymous();
    let spellings = [json!({}), json!({"days": 7})];
    for [first, second] in [[0, 1], [1, 0]].map(|order| order.map(|at| &spellings[at])) {
        for layer in [layer().keyed_by_arguments(), layer().key_from(|arguments| Some(arguments.to_string()))] {
            let (upstream, tools) = filing_tools([Act::Answer, Act::Answer]);
            let tools = tools.layer(layer);
            let send = async |arguments| tools.invoke::<u8>("file", arguments).await.map(|reply| *reply.data());
            assert_eq!(send(first).await.unwrap(), 1);
            assert_eq!(send(second).await.unwrap_err().kind(), ErrorKind::KeyConflict);
            assert_eq!((send(first).await.unwrap(), upstream.runs()), (1, 1));
        }
    }
}

#[tokio::test]
async fn a_key_that_is_made_from_such_a_property_still_stops_a_repeat() {
    let by_days = IdempotencyLayer::new().allow_anonymous().key_from(|given| Some(given.get("days")?.to_string()));
    let tools = filing_tools([Act::Answer, Act::Answer]).1.layer(by_days);
    for (days, run) in [(7, 1), (7, 1), (8, 2)] {
        assert_eq!(*tools.invoke::<u8>("file", json!({"days": days})).await.unwrap().data(), run);
    }
}

#[tokio::test]
async fn a_later_plan_holds_back_a_call_that_may_be_a_repeat_and_runs_one_that_is_not() {
    for (act, held_back) in [(Act::Answer, "NOT_RUN"), (fail(ErrorKind::Timeout), "OUTCOME_UNKNOWN")] {
        for (first, second, expected, runs) in [
            (json!({}), json!({"days": 7}), held_back, 1),
            (json!({"days": 7}), json!({}), held_back, 1),
            (json!({"days": 7}), json!({"days": 8}), "OK", 2),
        ] {
            let ((upstream, tools), mut history) = (filing_tools([act.clone(), Act::Answer]), History::new());
            let mut code = "";
            for (id, arguments) in [("a", first), ("b", second.clone())] {
                let plan = Plan::new([Step::new(id, "file", arguments)]).following(history.clone());
                let plans = ValidatePlanLayer::new(tools.clone()).layer(Executor::new());
                let outcome = plans.oneshot(Call::new(plan)).await.unwrap().into_data();
                history.record(&outcome);
                code = code_of(outcome.steps()[0].envelope().result());
            }
            assert_eq!((code, upstream.runs()), (expected, runs), "{second}");
        }
    }
}

#[tokio::test]
async fn a_person_releases_a_lost_write_though_its_edit_added_such_a_property() {
    let (edited, asked_for) = (json!({"days": 7}), json!({}));
    for again in [&edited, &asked_for] {
        let (upstream, tools) = filing_tools([fail(ErrorKind::ResultLost), Act::Answer]);
        let model = ScriptedModel::new().call("file", &asked_for).say("Filed.").call("file", again).say("Filed.");
        let agent = Agent::new(model, tools.map(Tool::needs_approval));
        let chat = agent.conversation(&MemoryStore::new(), "ada", "files");
        for (decision, may_repeat) in [(Decision::edit("bo", edited.clone()), false), (Decision::approve("bo"), true)] {
            chat.run("File it.").await.unwrap_err();
            let waiting = chat.waiting().await.unwrap().remove(0);
            assert_eq!(waiting.call.may_repeat, may_repeat);
            chat.decide(&waiting.ticket, decision).await.unwrap();
            chat.resume().await.unwrap();
        }
        assert_eq!(upstream.runs(), 2, "{again}");
    }
}

#[tokio::test]
async fn a_person_releases_such_a_write_in_a_later_plan_of_its_run() {
    let (upstream, tools) = filing_tools([fail(ErrorKind::ResultLost), Act::Answer]);
    let [first, second] = ["a", "b"].map(|id| json!({"steps": [{"id": id, "function": "file"}]}).to_string());
    let agent = Agent::new(ScriptedModel::saying([&*first, &second, "Filed."]), tools.map(Tool::needs_approval));
    let chat = Planner::new(agent).conversation(&MemoryStore::new(), "ada", "files");
    let mut run = chat.run("File it.");
    for (decision, may_repeat) in [(Decision::edit("bo", json!({"days": 7})), false), (Decision::approve("bo"), true)] {
        assert_eq!(run.await.unwrap_err().waiting()[0].may_repeat, may_repeat);
        chat.decide(&chat.waiting().await.unwrap()[0].ticket, decision).await.unwrap();
        run = chat.resume();
    }
    run.await.unwrap();
    assert_eq!(upstream.runs(), 2);
}
