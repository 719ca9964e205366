//! Who is calling, and what `Tools::restrict` leaves to them at each door.

use tower::Layer;
use tower_toolcall::{
    Agent, Call, CallContext, Caller, Error, ErrorKind, Invocation, Planner, Tool,
    plan::{Dispatcher, Executor, Rules, ToolCall, ValidatePlanLayer},
};

use super::*;
use crate::support::definition;

#[derive(Clone)]
struct User(&'static str);

fn from(user: &'static str, mut request: Request<Body>) -> Request<Body> {
    request.extensions_mut().insert(User(user));
    request
}

fn is_root(context: &CallContext) -> bool {
    context.caller().is_some_and(|caller| caller.as_str() == "root")
}

/// `probe` for all, and `erase` for root, whose upstream is given.
fn restricted() -> (Upstream, Tools) {
    let erase = Upstream::new([Act::Answer]);
    let tools = Tools::new().tool(erase.tool(Effect::Writes).named("erase")).restrict(|context, _| is_root(context));
    // A restriction has to outlast what is done to the registry afterwards.
    (erase, public().merge(tools).layer(tower_toolcall::layer::RetryLayer::new()).filter(|_| true))
}

fn public() -> Tools {
    probe(Effect::ReadOnly, Act::Answer).1
}

fn serve(tools: Tools, rules: &Rules) -> HttpTools {
    let plans = ValidatePlanLayer::new(tools.clone()).rules(rules.clone()).layer(Executor::new());
    Dispatcher::new(tools).rules(rules.clone()).into_http().plans(plans).caller(|user: &User| user.0)
}

/// The name, a spelling that would be repaired, and one that would get a suggestion.
const SPELLINGS: [&str; 3] = ["erase", "ERASE", "erasee"];

#[tokio::test]
async fn extensions_and_the_caller_reach_the_function() {
    let whoami = Tool::from_fn(definition(Effect::ReadOnly), |_, context| async move {
        Ok(json!([context.caller(), context.extension::<User>().map(|user| user.0)]))
    });
    let service = Tools::new().tool(whoami).into_http().caller(|user: &User| format!("acme/{}", user.0));
    assert_eq!(send(&service, from("ada", post("/probe", ""))).await.body["data"], json!(["acme/ada", "ada"]));
    assert_eq!(send(&service, post("/probe", "")).await.body["data"], json!([null, null]));

    let mut request = post("/probe", "");
    request.extensions_mut().insert(Caller::from("set by a layer"));
    assert_eq!(send(&service, request).await.body["data"][0], "set by a layer");
}

#[tokio::test]
async fn a_dispatchers_rules_hold_and_see_the_request() {
    let (upstream, tools) = probe(Effect::Writes, Act::Answer);
    let rules = Rules::new().step(|_, context| context.extension::<User>().map(drop).ok_or(Error::denied("sign in")));
    let service = serve(tools, &rules);
    let refused = send(&service, post("/probe", "")).await;
    assert_eq!((refused.status, upstream.runs()), (422, 0));
    assert_eq!(refused.body["error"]["problems"][0]["message"], "sign in");
    assert_eq!(send(&service, from("ada", post("/probe", ""))).await.status, 200);
}

#[tokio::test]
async fn a_panic_while_deciding_lets_nobody_in() {
    let (upstream, tools) = probe(Effect::Writes, Act::Answer);
    let unnamed = tools.clone().into_http().caller(|_: &User| -> Caller { panic!("no name") });
    assert_eq!(send(&unnamed, from("ada", post("/probe", ""))).await.summary(), (500, "INTERNAL"));
    let undecided = tools.restrict(|_, _| panic!("no roles")).into_http();
    assert_eq!((send(&undecided, post("/probe", "")).await.status, upstream.runs()), (404, 0));
}

#[tokio::test]
async fn over_http_a_hidden_function_is_like_one_that_does_not_exist() {
    for rules in [Rules::new(), Rules::new().max_steps(9)] {
        let (erase, tools) = restricted();
        let (service, without) = (serve(tools, &rules), serve(public(), &rules));
        let requests = || {
            let calls = SPELLINGS.map(|name| post(&format!("/{name}"), ""));
            let plans = SPELLINGS.map(|name| post("/plans/run", plan_of(&[name])));
            calls.into_iter().chain(plans).chain([get("/"), get("/erase"), post("/erase", "{")])
        };
        for (request, same) in requests().zip(requests()) {
            let (answer, expected) = (send(&service, from("ada", request)).await, send(&without, same).await);
            assert_eq!((answer.status, answer.body), (expected.status, expected.body));
        }
        assert_eq!(erase.runs(), 0);

        assert_eq!(send(&service, from("root", get("/"))).await.body["data"][0]["name"], "erase");
        send(&service, from("root", post("/erase", ""))).await;
        send(&service, from("root", post("/plans/run", plan_of(&["erase"])))).await;
        assert_eq!(erase.runs(), 2);
    }
}

#[tokio::test]
async fn a_direct_call_or_a_turn_cannot_reach_a_hidden_function() {
    let (erase, tools) = restricted();
    let direct = |tools: &Tools, name, caller| {
        tools.clone().oneshot(Call::new(Invocation::new(name, json!({}))).with_caller(caller))
    };
    let turn = async |tools: &Tools, name, caller| {
        let turn = Call::new(vec![ToolCall::new("a", name, "{}")]).with_caller(caller);
        Dispatcher::new(tools.clone()).dispatch(turn).await[0].text()
    };
    for name in SPELLINGS {
        let (hidden, missing) = (direct(&tools, name, "ada").await, direct(&public(), name, "ada").await);
        assert_eq!(hidden.unwrap_err().to_string(), missing.unwrap_err().to_string());
        assert_eq!(turn(&tools, name, "ada").await, turn(&public(), name, "ada").await);
    }
    assert_eq!(tools.invoke::<u8>("erase", json!({})).await.unwrap_err().kind(), ErrorKind::UnknownFunction);
    assert!(Tools::new().nest("db", tools.clone()).invoke::<u8>("db-erase", json!({})).await.is_err());
    assert_eq!(erase.runs(), 0);

    direct(&tools, "ERASE", "root").await.unwrap();
    turn(&tools, "erase", "root").await;
    assert_eq!(erase.runs(), 2);
}

#[tokio::test]
async fn an_agent_neither_offers_nor_runs_a_hidden_function() {
    for (caller, is_allowed) in [("ada", false), ("root", true)] {
        let (erase, tools) = restricted();
        let model = ScriptedModel::new().call("erase", "{}").say("Over.");
        Agent::new(model.clone(), tools).run("Go.").caller(caller).await.unwrap();
        assert_eq!(format!("{:?}", model.prompts()[0]).contains("erase"), is_allowed);
        assert_eq!(erase.runs(), usize::from(is_allowed));
    }
}

#[tokio::test]
async fn a_planner_neither_offers_nor_runs_a_hidden_function() {
    for (caller, is_allowed) in [("ada", false), ("root", true)] {
        let (erase, tools) = restricted();
        let model = ScriptedModel::saying([plan_of(&["erase"]), plan_of(&["probe"]), "Over.".into()]);
        Planner::new(Agent::new(model.clone(), tools)).run("Go.").caller(caller).await.unwrap();
        assert_eq!(format!("{:?}", model.prompts()[0]).contains("erase"), is_allowed);
        assert_eq!(erase.runs(), usize::from(is_allowed));
    }
}
