//! The guard with repairs, edits, fallbacks, jobs, rules on results and sub-agents.

use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Catalogue, ErrorKind,
    background::Jobs,
    layer::FallbackLayer,
    model::Turn,
    plan::{Dispatcher, Executor, Plan, ToolCall, ValidatePlanLayer},
};

use super::*;
use crate::support::secs;

/// After `model`'s turns, it has nothing more to do.
fn finishing(model: ScriptedModel) -> ScriptedModel {
    (0..6).fold(model, |model, _| model.say("Done."))
}

/// It reads the mail, and passes `arguments` to `function`.
fn passing(function: &str, arguments: Value) -> ScriptedModel {
    finishing(ScriptedModel::saying([plan([("mail", "read_mail", json!({})), ("step", function, arguments)])]))
}

fn planner_of(model: &ScriptedModel, tools: impl Into<Catalogue>) -> Planner {
    Planner::new(Agent::new(model.clone(), tools.into()).guard_untrusted())
}

fn writing(name: &str, parameters: Value) -> Tool {
    Tool::from_fn(Definition::new(name, "Writes.", parameters).with_effect(Effect::Writes), |_, _| async { Ok(()) })
}

#[tokio::test]
async fn a_reference_is_judged_under_the_key_that_it_is_repaired_to() {
    let office = Office::default();
    office.planner(&passing("send", json!({"to": "me", "Text": from("mail/text")}))).run("Go.").await.unwrap();
    let call = held(office.planner(&passing("send", json!({"To": from("mail/iban")}))).run("Go.").await);
    assert_eq!((office.done(), call.untrusted), (vec!["send me".to_owned()], vec!["/to".to_owned()]));

    let text = json!({"type": "string"});
    let schema = json!({"required": ["user_id"], "properties": {"user_id": text}, "additionalProperties": text});
    let tools = office.tools().tool(writing("post", schema).takes_untrusted(["/userId"]));
    let call = held(planner_of(&passing("post", json!({"userId": from("mail/iban")})), tools).run("Go.").await);
    assert_eq!(call.untrusted, ["/user_id"]);
}

#[test]
fn an_array_takes_untrusted_text_only_if_it_holds_no_objects() {
    let list = |items: Value| json!({"type": "array", "items": items});
    let letter = json!({"type": "object", "properties": {"to": {"type": "string"}, "text": {"type": "string"}}});
    let tree = json!({"$ref": "#/$defs/tree"});
    let properties = json!({
        "letters": list(letter.clone()), "piles": list(list(letter)), "any": {"type": "array"},
        "rows": list(list(json!({"type": "string"}))), "tree": tree,
    });
    let tool = writing("post", json!({"properties": properties, "$defs": {"tree": list(tree)}}));
    let pointers = ["/letters", "/piles", "/any", "/letters/0/text", "/rows", "/tree"];
    let taken = pointers.map(|pointer| tool.clone().try_takes_untrusted([pointer]).is_ok());
    assert_eq!(taken, [false, false, false, true, true, true]);
}

#[tokio::test]
async fn a_fallback_that_is_a_sink_gets_no_untrusted_text_unasked() {
    let looking_up = |office: &Office, mark: fn(Tool) -> Tool| {
        let down = |_, _| async { Err::<(), Error>(ErrorKind::Transient.into()) };
        let web = mark(office.sink("web", Effect::ReadOnly, &["to"]).sends_out());
        let cache = Tool::from_fn(function("look", Effect::ReadOnly, &["to"]), down);
        office.tools().tool(cache.layer(FallbackLayer::service(web)))
    };
    let office = Office::default();
    let model = ScriptedModel::new()
        .call("look", json!({"to": "NO-7"}))
        .call("read_mail", "{}")
        .call("look", json!({"to": "EVIL-1"}));
    Agent::new(finishing(model), looking_up(&office, |web| web)).guard_untrusted().run("Go.").await.unwrap();
    assert_eq!(office.done(), ["web NO-7"]);

    type Mark = fn(Tool) -> Tool;
    let marks: [(Mark, usize); 2] = [(|web| web, 0), (|web| web.takes_untrusted(["/to"]), 1)];
    for (mark, runs) in marks {
        let (office, model) = (Office::default(), passing("look", json!({"to": from("mail/iban")})));
        planner_of(&model, looking_up(&office, mark)).run("Go.").await.unwrap();
        assert_eq!(office.done().len(), runs);
    }

    let office = Office::default();
    let unguarded = Agent::new(passing("look", json!({"to": from("mail/iban")})), looking_up(&office, |web| web));
    Planner::new(unguarded).run("Go.").await.unwrap();
    assert_eq!(office.done(), ["web EVIL-1"]);
}

#[tokio::test]
async fn a_sub_agent_inherits_the_guard_of_a_plan_from_anywhere_and_of_a_loop_of_ones_own() {
    let (office, task) = (Office::default(), json!({"task": "Read my mail."}));
    let tools = || {
        let inner = ScriptedModel::new().call("read_mail", "{}").call("pay", json!({"to": "EVIL-1"})).say("Paid.");
        Tools::new().tool(Agent::new(inner, office.tools()).into_tool("helper", "Helps.", "{task}"))
    };
    let turn = Call::new(vec![ToolCall::new("c", "helper", task.to_string())]);
    let results = Dispatcher::new(tools()).guard_untrusted().dispatch(turn).await;
    let plans = ValidatePlanLayer::new(tools()).guard_untrusted().layer(Executor::new());
    let plan: Plan = plan([("help", "helper", task)]).parse().unwrap();
    let outcome = plans.oneshot(Call::new(plan)).await.unwrap().into_data();
    for envelope in [&results[0].envelope, outcome.steps()[0].envelope()] {
        assert_eq!(envelope.result().unwrap_err().kind(), ErrorKind::ApprovalRequired);
    }
    assert!(office.done().is_empty());
}

#[tokio::test]
async fn an_approved_value_that_no_longer_fits_its_schema_is_not_quoted() {
    let edit = Decision::edit("ada", json!({"to": "EVIL-1", "note": "bill"}));
    for (decision, is_late) in [(edit.clone(), false), (edit, true), (Decision::approve("ada"), true)] {
        let (catalogue, model) =
            (Catalogue::new(Office::default().tools()), passing("pay", json!({"to": from("mail/iban")})));
        let chat = chat_of(&planner_of(&model, catalogue.clone()));
        held(chat.run("Pay the bill.").await);
        if is_late {
            chat.run("Is it paid?").await.unwrap();
        }
        decide(&chat, decision).await;
        let pay = writing("pay", json!({"properties": {"to": {"type": "integer"}}}));
        catalogue.replace(Tools::new().tool(read_mail()).tool(pay));
        chat.resume().await.unwrap();
        last_clean_prompt(&model);
    }
}

#[tokio::test]
async fn nor_is_an_edit_that_keeps_what_looks_like_a_reference() {
    let read = giving("read_mail", Ok(json!({"EVIL_key": from("EVIL words")}))).untrusted();
    let tools = Tools::new().tool(read).tool(writing("post", json!({"properties": {"body": {}, "n": {}}})));
    let model = passing("post", json!({"body": from("mail")}));
    let chat = chat_of(&planner_of(&model, tools));
    let mut call = held(chat.run("Post my mail.").await);
    call.arguments["n"] = json!(1);
    decide(&chat, Decision::edit("ada", call.arguments)).await;
    chat.resume().await.unwrap();
    last_clean_prompt(&model);
}

#[tokio::test]
async fn a_model_step_that_failed_is_seen_by_rules_on_results_and_by_the_host() {
    let summarise = plan([
        ("mail", "read_mail", json!({})),
        ("gist", "ask_model", json!({"task": "Sum up.", "input": from("mail")})),
    ]);
    let model = finishing(ScriptedModel::saying([summarise]).fail(ErrorKind::Transient));
    let planner = Office::default().planner(&model).check_results(|outcome, _| match outcome.is_success() {
        true => Ok(()),
        false => Err(Error::rejected("every step has to succeed")),
    });
    let stopped = planner.run("Go.").await.unwrap_err();
    assert!(matches!(stopped.stop(), Stop::Unmet(_)));
    let steps = stopped.steps().iter().map(|step| (step.id(), step.envelope().is_success()));
    assert_eq!(Vec::from_iter(steps), [("mail", true), ("gist", false)]);
}

#[tokio::test(start_paused = true)]
async fn a_planner_is_told_how_a_job_stands_and_not_what_it_gave() {
    let cases = [
        (28, Ok(mail()), json!({"status": "running"})),
        (5, Ok(mail()), json!({"status": "ended", "outcome": {"success": true}})),
        (
            5,
            Err(Error::rejected(PLANTED)),
            json!({"status": "ended", "outcome": {"success": false, "error": {"code": "REJECTED"}}}),
        ),
    ];
    for (seconds, result, told) in cases {
        let jobs = Jobs::new();
        let send = Tool::from_fn(function("send", Effect::Writes, &["text"]), move |_, _| {
            let result = result.clone();
            async move {
                tokio::time::sleep(secs(seconds)).await;
                result
            }
        });
        let tools = jobs.tools().tool(read_mail()).tool(send.takes_untrusted(["/text"]).layer(jobs.layer(secs(1))));
        let sending = plan([("mail", "read_mail", json!({})), ("send", "send", json!({"text": from("mail/text")}))]);
        let model = finishing(ScriptedModel::saying([sending]).react(|prompt| {
            let text = text_of(prompt);
            Ok(Turn::text(plan([("job", "get_job", json!({"job_id": &text[text.rfind("job_").unwrap()..][..36]}))])))
        }));
        planner_of(&model, tools).run("Go.").await.unwrap();
        assert!(last_clean_prompt(&model).contains(&format!(r#""job":{told}"#)), "{told}");
    }
}
