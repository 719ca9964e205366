//! Reads a plan from a model's text.

use std::{str::FromStr, sync::LazyLock};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Plan, Step};
use crate::{
    Arguments, Error, ErrorKind, Problem,
    call::Reading,
    check::{Checker, Written, names::folded},
};

/// A step's arguments are held to their function's own limits later.
const READING: Reading = Reading { strict: false, max_bytes: 8 << 20, max_depth: Reading::DEEPEST };

impl Plan {
    /// The JSON Schema of a plan, for a model that is to write one.
    pub fn schema() -> Value {
        let text = |description: &str| json!({"type": "string", "description": description});
        let step = json!({
            "type": "object",
            "properties": {
                "id": {"type": "string", "pattern": "^[^/]+$", "maxLength": 100, "description": "A short name, unique in the plan."},
                "function": text("The name of the function to call."),
                "arguments": {
                    "type": "object",
                    "description": "The function's arguments. In place of any value, {\"$from\": \"id\"} is the result of \
                        the step with that id, {\"$from\": \"id/field/0\"} is a part of that result, and \
                        {\"$text\": [\"Total: \", {\"$from\": \"id/field\"}]} joins text and such parts into one string.",
                },
                "after": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "The ids of steps that must finish first, though their results are not used.",
                },
                "reason": text("Why the step is needed."),
            },
            "required": ["id", "function"],
            "additionalProperties": false,
        });
        json!({
            "type": "object",
            "properties": {"steps": {"type": "array", "items": step}},
            "required": ["steps"],
            "additionalProperties": false,
        })
    }

    pub(crate) fn read_json(text: &str) -> Result<Written, Problem> {
        Ok(Written::from_text(text, READING)?.unquoted(READING))
    }

    pub(crate) fn from_written(mut plan: Written) -> Result<Self, Vec<Problem>> {
        static CHECKER: LazyLock<Checker> = LazyLock::new(|| {
            let mut schema = Plan::schema();
            schema["properties"]["steps"]["items"]["properties"]["arguments"]["type"] = json!(["object", "string"]);
            Checker::new(&schema).expect("the schema of a plan compiles")
        });
        keep_arguments_as_text(&mut plan);
        let value = CHECKER.check_written(plan, READING)?;
        let Wire { steps } = Wire::deserialize(value).map_err(|error| vec![Problem::new(error.to_string())])?;
        Ok(Self::new(steps.into_iter().map(|WireStep { id, function, arguments, after, reason }| Step {
            id,
            function,
            arguments: Arguments::from_text(arguments.as_deref().unwrap_or("{}")),
            after,
            reason,
        })))
    }
}

impl FromStr for Plan {
    type Err = Error;

    /// Reads a plan as loosely as arguments are read. The error is `INVALID_PLAN`, with its problems.
    fn from_str(text: &str) -> Result<Self, Error> {
        let plan = Self::read_json(text).map_err(|problem| vec![problem]).and_then(Self::from_written);
        plan.map_err(|problems| Error::from(ErrorKind::InvalidPlan).with_problems(problems))
    }
}

/// Arguments are repaired against their function's schema, which needs them as they were written.
fn keep_arguments_as_text(plan: &mut Written) {
    let key_like = |object: &Value, name: &str| object.as_object()?.keys().find(|key| folded(key) == name).cloned();
    let Some(steps_key) = key_like(&plan.value, "steps") else { return };
    let mut steps = plan.take(&steps_key).unquoted(READING);
    for index in 0..steps.value.as_array().map_or(0, Vec::len) {
        let mut step = steps.take(&index.to_string()).unquoted(READING);
        if let Some(key) = key_like(&step.value, "arguments").filter(|key| !step.value[key].is_string()) {
            step.value[&key] = step.take(&key).to_text().into();
        }
        steps.value[index] = step.value;
    }
    plan.value[steps_key] = steps.value;
}

#[derive(Deserialize)]
struct Wire {
    steps: Vec<WireStep>,
}

#[derive(Deserialize)]
struct WireStep {
    id: String,
    function: String,
    arguments: Option<String>,
    #[serde(default)]
    after: Vec<String>,
    reason: Option<String>,
}
