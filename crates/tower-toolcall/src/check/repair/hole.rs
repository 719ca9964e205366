//! The parts of a value that are not known yet, but for their type.

use std::collections::HashMap;

use serde_json::Value;

use super::{At, Finding, Walk};
use crate::{
    ProblemKind,
    check::{
        explain,
        fault::Fault,
        shape::{Demand, Types},
    },
};

/// The types that each hole may have, by the address of the value that stands in for it.
pub(crate) type Holes = HashMap<*const Value, Types>;

impl<'s> Walk<'s> {
    pub(super) fn hole(&self, at: At<'_>, types: Types, demand: Demand<'s>) -> Finding {
        let readable = if self.reading.strict { types } else { with_repairs(types) };
        let mut finding = Finding::default();
        if !demand.clone().alternatives().iter().any(|demand| demand.types().meets(readable)) {
            finding.add(at.explain, || {
                let (given, wanted) =
                    (types.words().collect::<Vec<_>>().join(" or "), explain::wanted([demand], at.value));
                Fault::new(format!("{} gives {given}, which is not {wanted}", at.shown()))
                    .of_kind(ProblemKind::TypeMismatch)
            });
        }
        finding
    }
}

fn with_repairs(mut types: Types) -> Types {
    if types.meets(Types::STRING) {
        types = types | Types::BOOLEAN | Types::NUMBER | Types::ARRAY | Types::OBJECT;
    }
    if types.meets(Types::NUMBER | Types::BOOLEAN) { types | Types::STRING } else { types }
}
