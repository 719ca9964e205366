use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tower::{Layer, ServiceExt};
use tower_toolcall::{
    Call, Definition, Effect, Error, Problem, Tool, Tools,
    plan::{Executor, Outcome, Plan, Rules, Status, ValidatePlanLayer},
};

/// Functions that log their calls. `trip` has a fixed result, and the others give their arguments back.
pub struct Desk {
    pub tools: Tools,
    log: Arc<Mutex<Vec<&'static str>>>,
}

impl Desk {
    pub fn new() -> Self {
        let object = |properties: Value| json!({"type": "object", "properties": properties});
        let legs = json!({"type": "array", "items": object(json!({"city": {"type": "string"}}))});
        let trip = object(json!({"legs": legs, "cents": {"type": "integer"}, "code": {"type": "integer"}}));
        let pay = object(json!({
            "cents": {"type": "integer", "maximum": 100_000},
            "memo": {"type": "string"},
            "to": {"type": "string", "pattern": "^[A-Z]"},
            "tags": {"type": "array", "maxItems": 2, "uniqueItems": true},
            "code": {"type": "integer"},
        }));
        let log = Arc::new(Mutex::new(Vec::new()));
        let tool = |name: &'static str, parameters: Value, effect: Effect| {
            let (log, definition) = (log.clone(), Definition::new(name, "Logs.", parameters).with_effect(effect));
            let definition = if name == "trip" { definition.with_returns(trip.clone()) } else { definition };
            Tool::from_fn(definition, move |arguments, _| {
                log.lock().unwrap().push(name);
                let trip = json!({"legs": [{"city": "Oslo"}], "cents": 900, "code": u64::MAX});
                async move { Ok(if name == "trip" { trip } else { json!(arguments) }) }
            })
        };
        let tools = Tools::new()
            .tool(tool("trip", object(json!({})), Effect::ReadOnly))
            .tool(tool("echo", json!({"type": "object"}), Effect::ReadOnly))
            .tool(tool("pay", pay, Effect::Writes));
        Self { tools, log }
    }

    pub fn with(mut self, tool: Tool) -> Self {
        self.tools = self.tools.tool(tool);
        self
    }

    pub fn calls(&self) -> Vec<&'static str> {
        self.log.lock().unwrap().clone()
    }

    pub async fn run_with(&self, rules: Rules, plan: Plan) -> Result<Outcome, Error> {
        let service = ValidatePlanLayer::new(self.tools.clone()).rules(rules).layer(Executor::new());
        Ok(service.oneshot(Call::new(plan)).await?.into_data())
    }

    pub async fn run(&self, plan: Plan) -> Outcome {
        self.run_with(Rules::new(), plan).await.unwrap()
    }

    /// The problems of a plan that has to be refused, and to run nothing.
    pub async fn refusal(&self, rules: Rules, plan: Plan) -> Vec<Problem> {
        let before = self.calls();
        let error = self.run_with(rules, plan).await.unwrap_err();
        assert_eq!((error.kind().code(), self.calls()), ("INVALID_PLAN", before));
        error.problems().to_vec()
    }
}

pub fn step(id: &str, function: &str, arguments: Value) -> Value {
    json!({"id": id, "function": function, "arguments": arguments})
}

pub fn bare(id: &str, function: &str, after: &[&str]) -> Value {
    json!({"id": id, "function": function, "after": after})
}

pub fn from(reference: &str) -> Value {
    json!({"$from": reference})
}

pub fn plan(steps: impl IntoIterator<Item = Value>) -> Plan {
    json!({"steps": Vec::from_iter(steps)}).to_string().parse().unwrap()
}

/// Finds a trip as `t`, then pays as `p`.
pub fn trip_then_pay(arguments: Value) -> Plan {
    plan([bare("t", "trip", &[]), step("p", "pay", arguments)])
}

pub fn data<'o>(outcome: &'o Outcome, id: &str) -> &'o Value {
    outcome.step(id).unwrap().envelope().result().unwrap().data()
}

pub fn statuses(outcome: &Outcome) -> Vec<Status> {
    outcome.steps().iter().map(|step| step.status()).collect()
}

pub fn lines(problems: &[Problem]) -> String {
    let line = |problem: &Problem| format!("{} {problem}\n", json!(problem.kind()).as_str().unwrap_or("-"));
    problems.iter().map(line).collect()
}
