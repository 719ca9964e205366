//! The forms of one definition, each worked out when it is first needed.

use std::sync::OnceLock;

use serde_json::{Value, value::RawValue};

use super::Dialect;
use crate::Definition;

/// One more than the last dialect's discriminant.
const DIALECTS: usize = Dialect::Mcp as usize + 1;

#[derive(Default)]
pub(super) struct Forms {
    /// The whole tool, for a request without strict mode or a function that cannot be strict.
    pub(super) loose: OnceLock<Value>,
    /// The strict schema of the parameters, if they have one when the function is alone in its request.
    pub(super) strict_schema: OnceLock<Option<Value>>,
    /// The whole tool as the text of a request, without strict mode and with it.
    pub(super) texts: [OnceLock<Box<RawValue>>; 2],
}

impl Forms {
    pub(super) fn of(definition: &Definition, dialect: Dialect) -> &Self {
        &definition.memo::<[Self; DIALECTS]>()[dialect as usize]
    }
}
