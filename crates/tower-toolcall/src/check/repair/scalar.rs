use serde_json::Number;

use super::{At, Finding, Fix, Miss, Walk};
use crate::check::{
    explain,
    fault::Fault,
    pattern,
    read::{exact_integer, is_long_integer},
    shape::{Demand, Types},
};

/// The largest size below which a float stands for one integer only.
const EXACT_FLOATS: f64 = (1u64 << 53) as f64;

/// Whether a number came already parsed, and so large that the parser may have dropped digits.
pub(super) fn may_be_rounded(at: At<'_>) -> bool {
    at.spelling.token().is_none()
        && at.value.is_f64()
        && at.value.as_f64().is_some_and(|float| float.abs() >= EXACT_FLOATS)
}

/// Makes sure that an integer keeps every digit.
pub(super) fn number(at: At<'_>, number: &Number, types: Types) -> Finding {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else { return Finding::default() };
    let token = at.spelling.token();
    if types.meets(Types::FRACTION) {
        if token.is_some_and(|token| is_long_integer(token, float)) {
            return at
                .fault(Miss::None, || format!("{} has too many digits to be kept exactly as a number", at.shown()));
        }
        return Finding::default();
    }
    match token.map_or_else(|| (float.abs() < EXACT_FLOATS).then(|| (float as i64).into()), exact_integer) {
        Some(integer) => Finding { fix: Fix::Integer(integer), ..Finding::default() },
        None if float.abs() < EXACT_FLOATS => at.fault(Miss::Kind, || format!("{} is not an integer", at.shown())),
        None => {
            at.fault(Miss::None, || format!("{} is not an exact integer from {} to {}", at.shown(), i64::MIN, u64::MAX))
        }
    }
}

impl Walk<'_> {
    pub(super) fn check_limits(&mut self, at: At<'_>, demand: &Demand<'_>, finding: &mut Finding) {
        // The call is refused by now, and each further try could cost as much again.
        if self.pattern_gave_up && at.value.is_string() {
            return;
        }
        let exact = if let Fix::Integer(integer) = &finding.fix { Some(integer.clone().into()) } else { None };
        let value = exact.as_ref().unwrap_or(at.value);
        for validator in demand.nodes.iter().filter_map(|node| node.limits.as_ref()?.validator()) {
            for error in validator.iter_errors(value) {
                self.pattern_gave_up |= pattern::gave_up(&error);
                finding.add(at.explain, || Fault::new(explain::broken_keyword(&error, &at.shown())));
            }
        }
    }
}
