//! Function names, and how repairs reach the author.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower_toolcall::{Arguments, Effect, ErrorKind, Invocation, RepairKind, Tool, Tools};

use crate::support::{Act, Upstream, fail};

use super::fixture::{echo, taking};
use crate::support::log::{Log, Logged};

fn named(names: &[&str]) -> Tools {
    names.iter().map(|name| echo(json!({})).named(*name)).collect()
}

#[tokio::test]
async fn a_name_is_repaired_if_it_matches_exactly_one() {
    for name in ["getWeather", "Get Weather", "functions.get_weather", "get.weather"] {
        let reply = named(&["get_weather", "get_time"]).invoke::<Value>(name, json!({})).await.unwrap();
        assert_eq!(reply.repairs()[0].kind(), RepairKind::FunctionName);
    }
}

#[tokio::test]
async fn a_similar_or_ambiguous_name_runs_nothing() {
    let strict = named(&["get_time"]).map(Tool::strict);
    for (tools, name) in [(named(&["get_time"]), "get_times"), (named(&["a_b", "a-b"]), "ab"), (strict, "getTime")] {
        assert_eq!(tools.invoke::<Value>(name, json!({})).await.unwrap_err().kind(), ErrorKind::UnknownFunction);
    }
}

#[tokio::test]
async fn all_repairs_are_made_and_256_are_recorded() {
    let tools = Tools::new().tool(taking(json!({"items": {"type": "integer"}})));
    for name in ["echo", "Echo"] {
        let reply = tools.invoke::<Value>(name, json!({"x": vec!["1"; 300]})).await.unwrap();
        assert_eq!((reply.data(), reply.repairs().len()), (&json!({"x": vec![1; 300]}), 256));
    }
}

#[tokio::test]
async fn each_repair_is_on_the_reply_and_traced_once_without_its_value() {
    let (log, _guard) = Log::start();
    let tool = echo(json!({"properties": {"pin_code": {"type": "integer"}}}));
    let call = tower_toolcall::Call::new(Arguments::from_text("{pinCode: '4711'}"));
    let reply = crate::support::send(&tool, call).await.unwrap();

    let repairs: Vec<_> = reply.repairs().iter().map(|repair| (repair.kind(), repair.path())).collect();
    assert_eq!(
        repairs,
        [(RepairKind::Syntax, ""), (RepairKind::Key, "/pin_code"), (RepairKind::FromString, "/pin_code")]
    );
    let mut events = Vec::from_iter(log.take_all().iter().map(Logged::line));
    events.retain(|event| event.contains("call repaired"));
    assert_eq!(
        events,
        [
            r#"message=call repaired function="echo" repair="syntax" path="""#,
            r#"message=call repaired function="echo" repair="key" path="/pin_code""#,
            r#"message=call repaired function="echo" repair="from_string" path="/pin_code""#,
        ]
    );
}

#[tokio::test]
async fn a_hook_is_told_of_the_calls_that_the_check_refuses_and_of_no_others() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (told, upstream) = (seen.clone(), Upstream::new([Act::Answer, fail(ErrorKind::NotFound)]));
    let tool = upstream.tool(Effect::ReadOnly).on_invalid_arguments(move |call, error| {
        told.lock().unwrap().push((call.function().unwrap().name().to_owned(), error.kind()));
    });
    let tools = Tools::new().tool(tool);
    for n in [json!("1"), json!(2), json!("three")] {
        let _ = tools.invoke::<Value>("probe", json!({"n": n})).await;
    }
    assert_eq!(*seen.lock().unwrap(), [("probe".to_owned(), ErrorKind::InvalidArguments)]);
}

#[test]
fn an_invocation_keeps_its_arguments_as_they_were_given() {
    let arguments = Arguments::from_text("{pinCode: '4711'}");
    assert_eq!(*Invocation::new("echo", arguments.clone()).arguments(), arguments);
}
