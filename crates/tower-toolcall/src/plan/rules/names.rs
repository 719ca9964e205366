//! The functions that rules name, so that a misspelt one cannot silently never apply.

use super::Rules;
use crate::{Definition, Effect, Tools, check::names::nearest, util::text::quoted};

/// Why rules do not fit a registry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// A rule names a function that is not there.
    #[error("a rule names the function {name:?}, which is not registered: {}", advice(nearest))]
    UnknownFunction {
        /// The name in the rule.
        name: String,
        /// The few registered names that are most like it.
        nearest: Vec<String>,
    },
    /// A rule [asks](Rules::ask) a function that may write.
    #[error("a rule calls {0:?}, which is not read-only: nothing may be written before a plan has passed")]
    CallsWrite(String),
}

fn advice(nearest: &[String]) -> String {
    match &Vec::from_iter(nearest.iter().map(|name| quoted(name)))[..] {
        [] => "there are no functions".to_owned(),
        names => format!("use its full name; the nearest are {}", names.join(", ")),
    }
}

impl Rules {
    /// Lets these rules name `function` before it is registered, as when its source in a
    /// [`Catalogue`](crate::Catalogue) is not up yet. They apply to it from its first call.
    pub fn expecting(mut self, function: impl Into<String>) -> Self {
        self.expected.push(function.into());
        self
    }

    pub(in crate::plan) fn check_names(&self, tools: &Tools) -> Result<(), RuleError> {
        if let Some(name) = self.named.iter().find(|name| tools.get(name).is_none() && !self.expected.contains(name)) {
            let nearest = nearest(name, tools.definitions().iter().map(Definition::name), 5);
            return Err(RuleError::UnknownFunction {
                name: name.clone(),
                nearest: nearest.into_iter().map(Into::into).collect(),
            });
        }
        let writes =
            |name: &&String| tools.get(name).is_some_and(|tool| tool.definition().effect() != Effect::ReadOnly);
        self.called.iter().find(writes).map_or(Ok(()), |name| Err(RuleError::CallsWrite(name.clone())))
    }
}
