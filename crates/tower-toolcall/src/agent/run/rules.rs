//! The rules on a typed answer.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Run;
use crate::{
    CallContext, Error,
    agent::output::Output,
    plan::{BoxRule, Rule, Verdict},
};

impl<T: DeserializeOwned + Send + Sync + 'static> Run<T> {
    /// Adds a closure, sync or async, as a rule on a [`typed`](Run::typed) answer.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn check<V: Verdict<M>, M>(mut self, rule: impl Fn(T, CallContext) -> V + Send + Sync + 'static) -> Self {
        self.output_mut().rules.push(BoxRule::from_fn(move |value: Arc<Value>, context| {
            let verdict = T::deserialize(&*value).map(|answer| rule(answer, context));
            async move { Verdict::into_future(verdict.map_err(Error::internal)?).await }
        }));
        self
    }

    /// Adds a rule on a [`typed`](Run::typed) answer.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn rule(self, rule: impl Rule<T>) -> Self {
        let rule = Arc::new(rule);
        self.check(move |answer, context| {
            let rule = rule.clone();
            async move { rule.check(&answer, &context).await }
        })
    }

    /// Sets how many attempts the model has at a [`typed`](Run::typed) answer. The default is 3.
    ///
    /// # Panics
    ///
    /// If the run is not typed.
    #[track_caller]
    pub fn attempts(mut self, attempts: usize) -> Self {
        self.output_mut().attempts = attempts;
        self
    }

    #[track_caller]
    fn output_mut(&mut self) -> &mut Output {
        self.settings.output.as_mut().expect("only a typed answer is checked: call `typed::<T>()` first")
    }
}
