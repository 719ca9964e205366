//! A run's typed answer.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Attempt, Flaw, correction::json_in};
use crate::{
    CallContext, Error,
    arguments::parse_value,
    call::Reading,
    check::{Checker, Written},
    model::FieldOrder,
    plan::BoxRule,
    tool::schema::schema_for_input,
};

/// What a typed answer must be, with its Rust type erased.
#[derive(Clone, Debug)]
pub(super) struct Output {
    schema: Arc<Value>,
    pub(super) order: FieldOrder,
    instructions: Arc<str>,
    checker: Arc<Checker>,
    type_check: fn(&Value) -> Result<(), Error>,
    pub(super) rules: Vec<BoxRule<Arc<Value>>>,
    pub(super) attempts: usize,
}

impl Output {
    #[track_caller]
    pub(super) fn of<T: JsonSchema + DeserializeOwned>() -> Self {
        let schema = schema_for_input::<T>();
        let order = FieldOrder::of::<T>(&schema);
        match Self::new(schema, order) {
            Ok(output) => Self { type_check: |value| parse_value::<T>(value).map(drop), ..output },
            Err(reason) => panic!("the schema of `{}` cannot be used: {reason}", std::any::type_name::<T>()),
        }
    }

    /// Any JSON that fits `schema`, or why that cannot be used.
    pub(super) fn new(schema: Value, order: FieldOrder) -> Result<Self, String> {
        let (checker, written) = (Arc::new(Checker::new(&schema)?), order.write(&schema));
        let instructions =
            format!("Give your final answer as JSON alone, with no other text, to fit this JSON Schema:\n{written}")
                .into();
        Ok(Self {
            schema: schema.into(),
            order,
            instructions,
            checker,
            type_check: |_| Ok(()),
            rules: Vec::new(),
            attempts: 3,
        })
    }

    pub(super) fn schema(&self) -> Arc<Value> {
        self.schema.clone()
    }

    pub(super) fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The value in `text`, if it passes. Each rule may take `wait`.
    pub(super) async fn judge(&self, text: &str, context: &CallContext, wait: Duration) -> Result<Value, Attempt> {
        let refuse = |flaw| move |problems| Attempt::new(text, flaw, problems);
        let reading = Reading::default();
        let written = Written::from_text(json_in(text), reading)
            .map_err(|problem| vec![problem])
            .map_err(refuse(Flaw::Format))?;
        let value = Arc::new(self.checker.check_written(written, reading).map_err(refuse(Flaw::Schema))?);
        (self.type_check)(&value).map_err(|error| error.problems().to_vec()).map_err(refuse(Flaw::Schema))?;
        let problems = BoxRule::problems(&self.rules, &value, context, wait).await;
        if problems.is_empty() { Ok(Arc::unwrap_or_clone(value)) } else { Err(refuse(Flaw::Rule)(problems)) }
    }
}
