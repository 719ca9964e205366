//! The rules on a typed answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Run;
use crate::{
    CallContext, Error,
    agent::output::Output,
    plan::{BoxRule, Rule, Verdict},
};

impl<T: JsonSchema + DeserializeOwned + Send + Sync + 'static> Run<T> {
    /// Adds a closure, sync or async, as a rule on a [`typed`](Run::typed) answer.
    ///
    /// If the rule refuses, the model is told why and makes another [attempt](Self::attempts).
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error, agent::{Run, Untyped}};
    ///
    /// fn ask(agent: &Agent) {
    ///     let run: Run<Untyped> = agent.run("How many?");
    ///     let run = run.typed::<u8>().check(|_, _| Ok::<_, Error>(()));
    /// }
    /// ```
    ///
    /// A run that is not typed has no value to check, so the same without `typed` does not compile:
    ///
    /// ```compile_fail,E0599
    /// use tower_toolcall::{Agent, Error};
    ///
    /// fn ask(agent: &Agent) {
    ///     let run = agent.run("How many?").check(|_, _| Ok::<_, Error>(()));
    /// }
    /// ```
    pub fn check<V: Verdict<M>, M>(mut self, rule: impl Fn(T, CallContext) -> V + Send + Sync + 'static) -> Self {
        self.output_mut().rules.push(BoxRule::from_fn(move |value: Arc<Value>, context| {
            let verdict = T::deserialize(&*value).map(|answer| rule(answer, context));
            async move { Verdict::into_future(verdict.map_err(Error::internal)?).await }
        }));
        self
    }

    /// Adds a [`Rule`] on a [`typed`](Run::typed) answer, as [`check`](Self::check) does for a closure.
    pub fn rule(self, rule: impl Rule<T>) -> Self {
        let rule = Arc::new(rule);
        self.check(move |answer, context| {
            let rule = rule.clone();
            async move { rule.check(&answer, &context).await }
        })
    }

    /// Sets how many attempts the model has at a [`typed`](Run::typed) answer. The default is 3, and it is at least 1.
    ///
    /// After the last, the run ends in [`Stop::Invalid`](crate::agent::Stop::Invalid). Call `typed` first:
    ///
    /// ```compile_fail,E0599
    /// fn ask(agent: &tower_toolcall::Agent) {
    ///     let run = agent.run("How many?").attempts(2);
    /// }
    /// ```
    pub fn attempts(mut self, attempts: usize) -> Self {
        self.output_mut().attempts = attempts;
        self
    }

    fn output_mut(&mut self) -> &mut Output {
        self.settings.output.as_mut().expect("only `typed` gives out a run whose answer has a schema")
    }
}
