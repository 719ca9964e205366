//! Says in a description what a dialect has no keyword for.

use serde_json::Value;

use super::keywords::Object;

/// A keyword as a sentence, which is empty if there is nothing to say. `None` if it is more than
/// a bound or a remark.
pub(super) fn sentence(keyword: &str, value: &Value) -> Option<String> {
    let plural = if *value == 1 { "" } else { "s" };
    let text = value.as_str().unwrap_or_default();
    Some(match keyword {
        "minLength" | "minItems" if *value == 0 => String::new(),
        "uniqueItems" | "deprecated" if *value != true => String::new(),
        "default" if value.is_null() => String::new(),
        "minimum" => format!("At least {value}."),
        "maximum" => format!("At most {value}."),
        "exclusiveMinimum" => format!("More than {value}."),
        "exclusiveMaximum" => format!("Less than {value}."),
        "multipleOf" => format!("A multiple of {value}."),
        "minLength" => format!("At least {value} character{plural}."),
        "maxLength" => format!("At most {value} character{plural}."),
        "minItems" => format!("At least {value} item{plural}."),
        "maxItems" => format!("At most {value} item{plural}."),
        "uniqueItems" => "No two items are the same.".into(),
        "pattern" => format!("Matches the regular expression `{text}`."),
        "format" | "contentMediaType" => format!("Format: {text}."),
        "contentEncoding" => format!("Encoding: {text}."),
        "default" => format!("Default: {value}."),
        "examples" => format!("Examples: {value}."),
        "deprecated" => "Deprecated.".into(),
        _ => return None,
    })
}

pub(super) fn append(description: &mut String, sentence: &str) {
    if !description.is_empty() && !sentence.is_empty() {
        description.push(if description.ends_with('.') { ' ' } else { '\n' });
    }
    description.push_str(sentence);
}

pub(super) fn describe(schema: &mut Object, sentence: &str) {
    if !sentence.is_empty() {
        let mut description = schema.get("description").and_then(Value::as_str).unwrap_or_default().to_owned();
        append(&mut description, sentence);
        schema.insert("description".into(), description.into());
    }
}
