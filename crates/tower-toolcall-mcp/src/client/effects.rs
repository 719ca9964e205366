//! What a server's tool is taken to do.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tower_toolcall::{Effect, Error, ErrorKind};

use super::list::{List, name_of};

type Choose = dyn Fn(&str) -> Option<Effect> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Effects {
    pub(super) is_trusted: bool,
    /// A tool's own error is taken for a refusal.
    pub(super) passes_on_errors: bool,
    /// A result keeps the blocks that only repeat its data.
    pub(super) keeps_blocks: bool,
    /// What the host says, by the server's name for a tool.
    pub(super) named: BTreeMap<String, Effect>,
    pub(super) choose: Option<Arc<Choose>>,
}

/// How freely a tool may be called again, from the most to the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Repeatability {
    ReadOnly,
    Idempotent,
    /// A server that is not trusted calls it read-only. It is a write, except that a model may send it again.
    ClaimsReadOnly,
    Writes,
}

impl Repeatability {
    pub(super) fn effect(self) -> Effect {
        match self {
            Self::ReadOnly => Effect::ReadOnly,
            Self::Idempotent => Effect::Idempotent,
            Self::ClaimsReadOnly | Self::Writes => Effect::Writes,
        }
    }

    /// Whether a tool that was defined with this repeatability is still safe to call, given what it is `now`.
    pub(super) fn covers(self, now: Self) -> bool {
        now <= self
    }
}

impl Effects {
    pub(super) fn given(&self, name: &str) -> Option<Effect> {
        self.named.get(name).copied().or_else(|| self.choose.as_ref()?(name))
    }

    pub(super) fn repeatability(&self, tool: &Value) -> Repeatability {
        let says = |hint: &str| tool["annotations"][hint] == true;
        match self.given(name_of(tool)) {
            Some(Effect::ReadOnly) => Repeatability::ReadOnly,
            Some(Effect::Idempotent) => Repeatability::Idempotent,
            None if says("readOnlyHint") && self.is_trusted => Repeatability::ReadOnly,
            None if says("readOnlyHint") => Repeatability::ClaimsReadOnly,
            None if says("idempotentHint") && self.is_trusted => Repeatability::Idempotent,
            Some(Effect::Writes) | None => Repeatability::Writes,
        }
    }

    /// A name with a typo would leave a write to be treated as its server says.
    pub(super) fn check_names(&self, list: &List) -> Result<(), Error> {
        self.named.keys().find(|name| list.get(name).is_none()).map_or(Ok(()), |name| {
            let message = format!("An effect is given for {name:?}, but the MCP server has no tool of that name.");
            Err(Error::new(ErrorKind::Misconfigured, message))
        })
    }
}
