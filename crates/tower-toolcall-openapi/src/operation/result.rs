//! What an operation's successful responses hold.

use serde_json::{Value, json};

use super::body::{Kind, rank};
use crate::{
    document::Document,
    schema::{Converter, Detail, Patterns},
    text::list,
};

/// The schema of the result, and the media type to ask for. Neither is worth skipping an operation for.
pub(super) fn result_of(
    document: &Document,
    operation: &Value,
    patterns: &mut Patterns,
) -> (Option<Value>, Option<String>) {
    let responses: Vec<_> = document.entries(operation, "responses").into_iter().flatten().collect();
    let successes = responses.iter().filter(|(status, _)| status.starts_with('2'));
    let (mut schemas, mut offers) = (Vec::new(), Vec::new());
    for response in successes.filter_map(|(_, response)| document.follow(response).ok()) {
        let contents = document.entries(response, "content").into_iter().flatten();
        let best = contents.min_by_key(|(media_type, _)| rank(media_type));
        offers.extend(best.map(|(media_type, _)| media_type.as_str()));
        let json = best.filter(|(media_type, _)| Kind::of(media_type) == Kind::Json || *media_type == "*/*");
        schemas.extend(json.and_then(|(_, content)| document.follow(content).ok()).unwrap_or(response).get("schema"));
    }
    let produces = list(operation.get("produces").unwrap_or(&document.root["produces"]));
    offers.extend(produces.iter().filter_map(Value::as_str));
    let accept = offers.into_iter().min_by_key(|offer| rank(offer)).filter(|offer| Kind::of(offer) == Kind::Json);
    let outline = Detail::of_result(|detail| {
        let mut converter = Converter::new(document, patterns, detail);
        schemas.iter().map(|schema| converter.convert(schema, &Value::Null)).collect()
    });
    (outline.ok().and_then(or_null), accept.map(|offer| offer.replace("*+", "")))
}

/// Any response may be empty. That also keeps MCP from listing the schema, which would make clients refuse a response
/// that does not fit it.
fn or_null(mut schemas: Vec<Value>) -> Option<Value> {
    schemas.dedup();
    match &mut schemas[..] {
        [] => None,
        [only] if only["type"].is_string() && only["type"] != "null" => {
            only["type"] = json!([only["type"], "null"]);
            schemas.pop()
        }
        _ => {
            schemas.push(json!({"type": "null"}));
            Some(json!({"anyOf": schemas}))
        }
    }
}
