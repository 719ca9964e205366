//! Says what is wanted, in words that a model can act on.

use jsonschema::{ValidationError, error::ValidationErrorKind as Kind};
use serde_json::Value;

use super::{
    names::nearest,
    shape::{Demand, Types},
};
use crate::util::text::{listed, quoted, shortened, shown};

const MAX_LISTED: usize = 30;

pub(super) const TOO_INTRICATE: &str = "the arguments break one of the schema's conditions (such as `not`, `if` or \
    `oneOf`), and are too large or too deeply nested to say where; check them against the schema, or send less";

/// What would satisfy any of `demands`, such as `an integer or null`.
pub(super) fn wanted<'s>(demands: impl IntoIterator<Item = Demand<'s>>, given: &Value) -> String {
    let (mut members, mut mistyped, mut forms) = (Vec::new(), Vec::new(), Vec::new());
    for demand in demands.into_iter().flat_map(Demand::alternatives) {
        let types = demand.types();
        let required: Vec<_> = demand.required().collect();
        match demand.members() {
            Some(values) => values.iter().for_each(|value| {
                if types.meets(Types::of(value)) { &mut members } else { &mut mistyped }.push(value);
            }),
            None if (types == Types::OBJECT || given.is_object()) && !required.is_empty() => {
                let with_tag = |name| match demand.only_value_of(name) {
                    Some(tag) => format!("{}: {}", quoted(name), shown(tag)),
                    None => quoted(name),
                };
                forms.push(format!("an object with {}", listed(required.into_iter().map(with_tag), 5)));
            }
            None if types == Types::ANY => forms.push("any value".to_owned()),
            None => forms.extend(types.words().map(str::to_owned)),
        }
    }
    // Schemas put the `enum` of a list's items on the list itself, and a model would try for ever.
    if !mistyped.is_empty() && members.iter().all(|member| member.is_null()) && forms.iter().all(|form| form == "null")
    {
        let members = one_of(mistyped, given);
        return format!(
            "{members}; but the schema also asks for another type, so none of them can pass: leave this out if it is optional"
        );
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

/// For a union, the first error of the branch that came closest.
pub(super) fn closest_cause<'e>(error: &'e ValidationError<'e>) -> &'e ValidationError<'e> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = error.kind() else { return error };
    let is_another_form = |error: &ValidationError<'_>| {
        matches!(error.kind(), Kind::Type { .. } | Kind::Constant { .. } | Kind::Enum { .. })
    };
    let closest = context.iter().min_by_key(|errors| (errors.iter().any(is_another_form), errors.len()));
    closest.and_then(|errors| errors.first()).map_or(error, closest_cause)
}

/// Words a validator's error, for `given` as the model wrote it.
pub(super) fn broken_keyword(error: &ValidationError<'_>, given: &str) -> String {
    let counted = |count: usize, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
    let size = match &**error.instance() {
        Value::String(text) => counted(text.chars().count(), "character", "characters"),
        Value::Array(items) => counted(items.len(), "item", "items"),
        Value::Object(properties) => counted(properties.len(), "property", "properties"),
        _ => String::new(),
    };
    match error.kind() {
        Kind::Maximum { limit } => format!("{given} is above the maximum of {limit}"),
        Kind::Minimum { limit } => format!("{given} is below the minimum of {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("{given} is not less than {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("{given} is not greater than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("{given} is not a multiple of {multiple_of}"),
        Kind::MaxLength { limit } | Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            format!("{given} has {size}; give at most {limit}")
        }
        Kind::MinLength { limit } | Kind::MinItems { limit } | Kind::MinProperties { limit } => {
            format!("{given} has {size}; give at least {limit}")
        }
        Kind::AdditionalItems { limit } => format!("{given} has {size}; give at most {limit}"),
        Kind::UniqueItems => format!("{given} repeats an item; give each once"),
        Kind::Pattern { pattern } => format!("{given} does not match the pattern {}", shortened(pattern, 200)),
        Kind::Custom { message, .. } => message.clone(),
        Kind::BacktrackLimitExceeded { .. } => format!("{given} {}", super::pattern::GAVE_UP),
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
            format!("{given} has too few items that fit `contains` in its schema")
        }
        Kind::MaxContains { limit } => format!("{given} may hold only {limit} items that fit `contains` in its schema"),
        Kind::Not { schema } => format!("{given} is ruled out: it must not fit {}", shown(schema)),
        Kind::OneOfMultipleValid { .. } => {
            format!("{given} fits more than one of the allowed forms, and must fit just one")
        }
        _ => format!("{given} is not allowed here"),
    }
}
