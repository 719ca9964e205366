//! A run's typed answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Attempt, Flaw, Stop,
    correction::json_in,
    session::{End, Session},
};
use crate::{
    Error, Reply,
    arguments::parse_value,
    call::Reading,
    check::{Checker, Written},
    plan::BoxRule,
    tool::schema::schema_for_input,
};

/// What a typed answer must be, with its Rust type erased.
#[derive(Clone, Debug)]
pub(super) struct Output {
    schema: Arc<Value>,
    instructions: Arc<str>,
    checker: Arc<Checker>,
    type_check: fn(&Value) -> Result<(), Error>,
    pub(super) rules: Vec<BoxRule<Arc<Value>>>,
    pub(super) tries: usize,
}

impl Output {
    #[track_caller]
    pub(super) fn of<T: JsonSchema + DeserializeOwned>() -> Self {
        let schema = schema_for_input::<T>();
        let checker = match Checker::new(&schema) {
            Ok(checker) => Arc::new(checker),
            Err(reason) => panic!("the schema of `{}` cannot be used: {reason}", std::any::type_name::<T>()),
        };
        let instructions =
            format!("Give your final answer as JSON alone, with no other text, to fit this JSON Schema:\n{schema}")
                .into();
        let type_check = |value: &Value| parse_value::<T>(value).map(drop);
        Self { schema: schema.into(), instructions, checker, type_check, rules: Vec::new(), tries: 3 }
    }

    pub(super) fn schema(&self) -> Arc<Value> {
        self.schema.clone()
    }

    pub(super) fn instructions(&self) -> &str {
        &self.instructions
    }

    pub(super) fn tries(&self) -> usize {
        self.tries
    }

    async fn judge(&self, text: &str, session: &Session) -> Result<Value, Attempt> {
        let refuse = |flaw| move |problems| Attempt::new(text, flaw, problems);
        let reading = Reading::default();
        let written = Written::from_text(json_in(text), reading)
            .map_err(|problem| vec![problem])
            .map_err(refuse(Flaw::Format))?;
        let value = Arc::new(self.checker.check_written(written, reading).map_err(refuse(Flaw::Schema))?);
        (self.type_check)(&value).map_err(|error| error.problems().to_vec()).map_err(refuse(Flaw::Schema))?;
        let problems =
            BoxRule::problems(&self.rules, &value, &session.context, session.agent.dispatcher.rule_timeout()).await;
        if problems.is_empty() { Ok(Arc::unwrap_or_clone(value)) } else { Err(refuse(Flaw::Rule)(problems)) }
    }
}

impl Session {
    /// Ends the run with the model's words, if they pass as its output.
    pub(super) async fn answer(&self, text: String, output: Option<&Output>) -> Result<End, Attempt> {
        let value = match output {
            Some(output) => output.judge(&text, self).await?,
            None => Value::Null,
        };
        Ok(End { text, result: None, value })
    }

    /// Ends the run with a function's result, which the model cannot be asked to correct.
    pub(super) async fn answer_with(&self, reply: Reply, output: Option<&Output>) -> Result<End, Stop> {
        let json = reply.data().to_string();
        let text = reply.data().as_str().filter(|_| output.is_none()).map_or(json, str::to_owned);
        let end = self.answer(text, output).await.map_err(|attempt| Stop::Invalid(vec![attempt]))?;
        Ok(End { result: Some(reply), ..end })
    }
}
