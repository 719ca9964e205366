//! Says what is wanted, in words that a model can act on.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    names::nearest,
    shape::{Demand, Types},
};
use crate::util::text::{listed, quoted, shortened, shown};

const MAX_LISTED: usize = 30;

/// What would satisfy any of `demands`, such as `an integer or null`.
pub(super) fn wanted<'s>(demands: impl IntoIterator<Item = Demand<'s>>, given: &Value) -> String {
    let (mut members, mut forms) = (Vec::new(), Vec::new());
    for demand in demands.into_iter().flat_map(Demand::alternatives) {
        let types = demand.types();
        let required: Vec<_> = demand.required().collect();
        match demand.members() {
            Some(values) => members.extend(values.iter().filter(|value| types.meets(Types::of(value)))),
            None if types == Types::OBJECT && !required.is_empty() => {
                forms.push(format!("an object with {}", listed(required.into_iter().map(quoted), 5)));
            }
            None if types == Types::ANY => forms.push("any value".to_owned()),
            None => forms.extend(types.words().map(str::to_owned)),
        }
    }
    if !members.is_empty() {
        forms.insert(0, one_of(members, given));
    }
    let mut seen = std::collections::HashSet::new();
    forms.retain(|form| seen.insert(form.clone()));
    if forms.len() > MAX_LISTED {
        forms.truncate(MAX_LISTED);
        forms.push("another form in the schema".to_owned());
    }
    if forms.is_empty() { "allowed here".to_owned() } else { forms.join(" or ") }
}

fn one_of(mut members: Vec<&Value>, given: &Value) -> String {
    if let [only] = members[..] {
        return shown(only);
    }
    if members.len() > MAX_LISTED
        && let Some(given) = given.as_str()
    {
        let near = nearest(given, members.iter().filter_map(|member| member.as_str()), MAX_LISTED);
        members.sort_by_key(|member| near.iter().position(|near| member == near).unwrap_or(MAX_LISTED));
    }
    format!("one of {}", listed(members.into_iter().map(shown), MAX_LISTED))
}

pub(super) fn missing<'s>(demands: impl IntoIterator<Item = Demand<'s>> + Clone) -> String {
    let description =
        demands.clone().into_iter().flat_map(|demand| demand.nodes).find_map(|node| node.description.as_deref());
    let description = description.map(|text| format!(" ({})", shortened(text.trim(), 200))).unwrap_or_default();
    format!("this required property is missing; give {}{description}", wanted(demands, &Value::Null))
}

/// Words a validator's error, for `given` as the model wrote it.
pub(super) fn broken_keyword(error: &ValidationError<'_>, given: &str) -> String {
    let size = match &**error.instance() {
        Value::String(text) => text.chars().count(),
        Value::Array(items) => items.len(),
        Value::Object(properties) => properties.len(),
        _ => 0,
    };
    match error.kind() {
        Kind::Maximum { limit } => format!("{given} is above the maximum of {limit}"),
        Kind::Minimum { limit } => format!("{given} is below the minimum of {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("{given} is not less than {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("{given} is not greater than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("{given} is not a multiple of {multiple_of}"),
        Kind::MaxLength { limit } => format!("{given} has a length of {size}, above the maximum of {limit}"),
        Kind::MinLength { limit } => format!("{given} has a length of {size}, below the minimum of {limit}"),
        Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            format!("{given} has a size of {size}, above the maximum of {limit}")
        }
        Kind::MinItems { limit } | Kind::MinProperties { limit } => {
            format!("{given} has a size of {size}, below the minimum of {limit}")
        }
        Kind::AdditionalItems { limit } => format!("{given} has a size of {size}, above the maximum of {limit}"),
        Kind::UniqueItems => format!("{given} repeats an item; give each once"),
        Kind::Pattern { pattern } => format!("{given} does not match the pattern {}", shortened(pattern, 200)),
        Kind::BacktrackLimitExceeded { .. } => format!("{given} takes too long to match against its pattern"),
        Kind::Required { property } => {
            format!("the property {} is missing, and is required with the others given", shown(property))
        }
        Kind::Enum { options } => {
            format!("{given} is not {}", one_of(options.as_array().into_iter().flatten().collect(), error.instance()))
        }
        Kind::Constant { expected_value } => format!("{given} is not {}", shown(expected_value)),
        Kind::Type { kind } => {
            let names: Value = match kind {
                jsonschema::error::TypeKind::Single(name) => name.to_string().into(),
                jsonschema::error::TypeKind::Multiple(names) => names.iter().map(|name| name.to_string()).collect(),
            };
            format!("{given} is not {}", Types::named(&names).words().collect::<Vec<_>>().join(" or "))
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            format!("there is no such property as {}", listed(unexpected.iter().map(|key| quoted(key)), 10))
        }
        Kind::UnevaluatedItems { .. } => format!("{given} has more items than are allowed"),
        Kind::PropertyNames { error } => format!("the key {}", broken_keyword(error, &shown(error.instance()))),
        Kind::Contains | Kind::MinContains { .. } => {
            format!("{given} has too few items of the kind that it must contain")
        }
        Kind::MaxContains { limit } => format!("{given} may hold only {limit} items of the kind that it must contain"),
        Kind::Not { schema } => format!("{given} is ruled out: it must not fit {}", shown(schema)),
        Kind::OneOfMultipleValid { .. } => {
            format!("{given} fits more than one of the allowed forms, and must fit just one")
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            match context.iter().min_by_key(|errors| errors.len()).and_then(|errors| errors.first()) {
                Some(closest) => broken_keyword(closest, &shown(closest.instance())),
                None => format!("{given} is not allowed here"),
            }
        }
        _ => format!("{given} is not allowed here"),
    }
}
