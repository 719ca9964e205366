use std::collections::BTreeMap;

use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::contents::contents;
use crate::model::{
    Dialect, Effort, ToolChoice,
    fields::{object, set_given},
    provider::Request,
};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let prompt = request.prompt;
    let system = prompt.instructions.as_deref().filter(|text| !text.trim().is_empty());
    let mut body = object([("contents", contents(request))]);
    set_given(
        &mut body,
        [
            ("systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})).into()),
            ("toolConfig", calling(request).map(|config| json!({"functionCallingConfig": config})).into()),
            ("generationConfig", generation(request)),
        ],
    );
    body
}

pub(super) fn tools(request: &Request<'_>) -> Option<Box<RawValue>> {
    let declarations = Dialect::Gemini.tools_as_text(&request.prompt.tools, false, None)?;
    Some(to_raw_value(&[BTreeMap::from([("functionDeclarations", declarations)])]).expect("JSON can be written"))
}

fn calling(request: &Request<'_>) -> Option<Value> {
    Some(match request.tool_choice() {
        ToolChoice::None => json!({"mode": "NONE"}),
        ToolChoice::Required => json!({"mode": "ANY"}),
        ToolChoice::Function(name) => {
            json!({"mode": "ANY", "allowedFunctionNames": [Dialect::Gemini.function_name(name)]})
        }
        // It is the nearest to a strict mode, and one schema that is too complex for it fails the whole request.
        _ if request.strict == Some(true) && !request.prompt.tools.is_empty() => json!({"mode": "VALIDATED"}),
        _ => return None,
    })
}

fn generation(request: &Request<'_>) -> Value {
    let Request { prompt, profile, settings, .. } = *request;
    let is_forced = matches!(request.tool_choice(), ToolChoice::Required | ToolChoice::Function(_));
    let fits_functions = prompt.tools.is_empty() || !(is_forced || profile.json_mode_excludes_functions);
    let takes_schema = request.strict.unwrap_or(profile.strict) && profile.json_schema && fits_functions;
    let schema =
        prompt.output.as_ref().filter(|_| takes_schema).and_then(|schema| Dialect::Gemini.output_schema(schema));
    let mut config = Value::Null;
    set_given(
        &mut config,
        [
            ("maxOutputTokens", settings.max_tokens.into()),
            ("temperature", settings.temperature.into()),
            ("topP", settings.top_p.into()),
            ("thinkingConfig", settings.effort.map(|effort| thinking(effort, profile.least_thinking_budget)).into()),
            ("responseMimeType", schema.as_ref().map(|_| "application/json").into()),
            ("responseJsonSchema", schema.into()),
        ],
    );
    config
}

fn thinking(effort: Effort, least_budget: Option<u32>) -> Value {
    // No lower level is one that every model takes.
    let (level, budget) = match effort {
        Effort::None => ("LOW", 0),
        Effort::Low => ("LOW", 1024),
        Effort::Medium => ("MEDIUM", 8192),
        _ => ("HIGH", 24576),
    };
    least_budget.map_or_else(|| json!({"thinkingLevel": level}), |least| json!({"thinkingBudget": budget.max(least)}))
}
