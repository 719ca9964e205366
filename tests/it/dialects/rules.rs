//! What each provider's API rejects in a request's tools, written apart from the code that converts them.

use serde_json::Value;
use tower_toolcall::model::Dialect;

/// `Err` has the reason for a 400.
pub type Verdict = Result<(), String>;

pub fn ensure(holds: bool, complaint: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(complaint.into()) }
}

/// The part of a tool that has its `name` and `strict`.
pub fn function(dialect: Dialect, tool: &Value) -> &Value {
    if dialect == Dialect::ChatCompletions { &tool["function"] } else { tool }
}

pub fn schema(dialect: Dialect, tool: &Value) -> &Value {
    &function(dialect, tool)[match dialect {
        Dialect::Anthropic => "input_schema",
        Dialect::Gemini => "parametersJsonSchema",
        _ => "parameters",
    }]
}

pub fn is_strict(dialect: Dialect, tool: &Value) -> bool {
    function(dialect, tool)["strict"].as_bool().unwrap_or(dialect == Dialect::Responses)
}

/// Checks the `tools` of one request, and the schema of its structured output if it has one.
pub fn check(dialect: Dialect, tools: &[Value], output: Option<&Value>) -> Verdict {
    for (index, tool) in tools.iter().enumerate() {
        let name = &function(dialect, tool)["name"];
        ensure(tools[..index].iter().all(|other| function(dialect, other)["name"] != *name), "duplicate name")?;
        check_tool(dialect, tool).map_err(|complaint| format!("{name}: {complaint}"))?;
    }
    if dialect == Dialect::Gemini {
        return output.map_or(Ok(()), check_for_gemini);
    }
    if let Some(output) = output {
        check_schema(output).and_then(|()| check_strict(dialect, output))?;
    }
    if dialect != Dialect::Anthropic {
        return Ok(());
    }
    let strict: Vec<_> =
        tools.iter().filter(|tool| is_strict(dialect, tool)).map(|tool| schema(dialect, tool)).collect();
    ensure(strict.len() <= 20, "over 20 strict tools")?;
    let all: Vec<_> = strict.into_iter().chain(output).flat_map(nodes).map(|(node, _)| node).collect();
    ensure(all.iter().map(|node| left_optional(node)).sum::<usize>() <= 24, "over 24 optional parameters")?;
    ensure(
        all.iter().filter(|node| node["anyOf"].is_array() || node["type"].is_array()).count() <= 16,
        "over 16 unions",
    )
}

fn check_tool(dialect: Dialect, tool: &Value) -> Verdict {
    if dialect == Dialect::Gemini {
        ensure(is_gemini_name(text(&tool["name"])), "illegal name")?;
        let is_field = |key: &str| ["name", "description", "parametersJsonSchema"].contains(&key);
        ensure(entries(tool).all(|(key, _)| is_field(key)), "an unknown field")?;
        return check_schema(schema(dialect, tool)).and_then(|()| check_for_gemini(schema(dialect, tool)));
    }
    ensure((tool["type"] == "function") == (dialect != Dialect::Anthropic), "wrong type of tool")?;
    let name = function(dialect, tool)["name"].as_str().unwrap_or_default();
    let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    ensure(is_legal && (1..=64).contains(&name.len()), "illegal name")?;
    check_schema(schema(dialect, tool))?;
    if is_strict(dialect, tool) { check_strict(dialect, schema(dialect, tool)) } else { Ok(()) }
}

fn check_schema(root: &Value) -> Verdict {
    ensure(root["type"] == "object" && root["properties"].is_object(), "the root is not an object with properties")?;
    for keyword in ["anyOf", "oneOf", "allOf", "not", "enum", "const"] {
        ensure(root.get(keyword).is_none(), format!("{keyword} at the root"))?;
    }
    jsonschema::draft202012::meta::validate(root).map_err(|error| format!("not 2020-12: {error}"))?;
    for (node, _) in nodes(root) {
        ensure(node["type"] != "array" || node["items"].is_object(), "an array without items")?;
        if let Some(reference) = node["$ref"].as_str() {
            ensure(reference.starts_with("#/$defs/") && root.pointer(&reference[1..]).is_some(), "a dangling $ref")?;
        }
    }
    Ok(())
}

pub fn is_gemini_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.len() <= 128
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
}

fn check_for_gemini(root: &Value) -> Verdict {
    const KEYWORDS: &str = "$defs $ref type format title description enum items prefixItems minItems maxItems minimum \
                            maximum anyOf oneOf properties additionalProperties required propertyOrdering";
    for (node, _) in nodes(root) {
        for (keyword, _) in entries(node) {
            ensure(KEYWORDS.split(' ').any(|known| known == keyword), format!("{keyword} is not permitted"))?;
            ensure(node.get("$ref").is_none() || keyword.starts_with('$'), "keywords beside $ref")?;
        }
        ensure(list(&node["enum"]).all(|member| member.is_string() || member.is_number()), "an illegal enum member")?;
        ensure(!must_recur(node, root, &mut Vec::new()), "a cycle through required properties")?;
    }
    Ok(())
}

/// Whether a reference leads back to itself with no optional property on the way.
fn must_recur<'a>(node: &'a Value, root: &'a Value, open: &mut Vec<&'a str>) -> bool {
    if let Some(reference) = node["$ref"].as_str() {
        let is_cycle = open.contains(&reference);
        open.push(reference);
        let found = is_cycle || root.pointer(&reference[1..]).is_some_and(|target| must_recur(target, root, open));
        open.pop();
        return found;
    }
    let required = list(&node["required"]).map(|name| &node["properties"][text(name)]);
    let lists = ["anyOf", "oneOf", "prefixItems"].into_iter().flat_map(|keyword| list(&node[keyword]));
    let mut held = required.chain(lists).chain([&node["items"], &node["additionalProperties"]]);
    held.any(|child| child.is_object() && must_recur(child, root, open))
}

fn check_strict(dialect: Dialect, root: &Value) -> Verdict {
    let all = nodes(root);
    for (node, _) in &all {
        ensure(["type", "anyOf", "$ref"].iter().any(|keyword| node.get(keyword).is_some()), "a value without a type")?;
        ensure(node["type"] != "object" || node["additionalProperties"] == false, "an open object")?;
        ensure(list(&node["required"]).all(|name| node["properties"].get(text(name)).is_some()), "an unlisted name")?;
        ensure(list(&node["enum"]).all(|member| !member.is_array() && !member.is_object()), "a compound enum member")?;
        for (keyword, value) in node.as_object().into_iter().flatten() {
            ensure(permits(dialect, keyword, value), format!("{keyword} is not permitted: {value}"))?;
        }
        if dialect == Dialect::Anthropic {
            let is_alone = node.get("type").is_none() && node.get("properties").is_none();
            ensure(node.get("anyOf").is_none() || is_alone, "anyOf beside type or properties")?;
            ensure(!recurs(node, root, &mut Vec::new()), "a recursive schema")?;
        } else {
            ensure(left_optional(node) == 0, "a property that is not required")?;
            ensure(node.get("$ref").is_none() || entries(node).count() == 1, "keywords beside $ref")?;
        }
    }
    if dialect == Dialect::Anthropic {
        return Ok(());
    }
    ensure(all.iter().flat_map(|(node, _)| entries(&node["properties"])).count() <= 5000, "over 5000 properties")?;
    ensure(all.iter().flat_map(|(node, _)| list(&node["enum"])).count() <= 1000, "over 1000 enum values")?;
    ensure(all.iter().all(|(node, level)| node["type"] != "object" || *level <= 10), "over 10 levels")
}

fn permits(dialect: Dialect, keyword: &str, value: &Value) -> bool {
    let is_openai = dialect != Dialect::Anthropic;
    let has = |parts: &[&str]| parts.iter().any(|part| text(value).replace(r"\\", "").contains(part));
    match keyword {
        "type" | "title" | "description" | "enum" | "const" | "anyOf" | "$ref" | "$defs" => true,
        "properties" | "required" | "additionalProperties" | "items" => true,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" | "maxItems" => is_openai,
        "minItems" => is_openai || value.as_u64().is_some_and(|least| least <= 1),
        "default" => !is_openai,
        "pattern" => {
            !has(&["(?=", "(?!", "(?<=", "(?<!"]) && (is_openai || !has(&[r"\b", r"\B", r"\k", r"\1", r"\2", r"\3"]))
        }
        "format" => match text(value) {
            "date-time" | "date" | "time" | "duration" | "email" | "hostname" | "ipv4" | "ipv6" | "uuid" => true,
            other => other == "uri" && !is_openai,
        },
        _ => false,
    }
}

fn recurs<'a>(node: &'a Value, root: &'a Value, open: &mut Vec<&'a str>) -> bool {
    let Some(reference) = node["$ref"].as_str() else { return false };
    if open.contains(&reference) {
        return true;
    }
    open.push(reference);
    let found = root.pointer(&reference[1..]).into_iter().flat_map(nodes).any(|(node, _)| recurs(node, root, open));
    open.pop();
    found
}

/// Every subschema, with the level that it would have as an object.
fn nodes(root: &Value) -> Vec<(&Value, usize)> {
    let (mut found, mut pending) = (Vec::new(), vec![(root, 1)]);
    while let Some((node, level)) = pending.pop() {
        found.push((node, level));
        pending.extend(entries(&node["properties"]).map(|(_, child)| (child, level + 1)));
        pending.extend(entries(&node["$defs"]).map(|(_, child)| (child, 1)));
        let lists = ["anyOf", "oneOf", "allOf", "prefixItems"].into_iter().flat_map(|keyword| list(&node[keyword]));
        let singles = ["items", "additionalProperties", "not"].into_iter().map(|keyword| &node[keyword]);
        pending.extend(lists.chain(singles.filter(|child| child.is_object())).map(|child| (child, level)));
    }
    found
}

fn left_optional(node: &Value) -> usize {
    entries(&node["properties"]).filter(|(name, _)| !list(&node["required"]).any(|required| required == *name)).count()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
