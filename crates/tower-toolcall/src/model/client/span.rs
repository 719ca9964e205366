//! The span and the metrics of one request to a model.

use serde_json::Value;
use tracing::{Span, field::Empty};

use crate::{
    Error,
    model::{Finish, Turn, Usage},
    telemetry::{Operation, meter::count_many, record},
};

pub(super) fn start(provider: &str, model: &str) -> Operation {
    let span = tracing::info_span!(
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        "gen_ai.operation.name" = "chat",
        "gen_ai.provider.name" = provider,
        "gen_ai.request.model" = model,
        "gen_ai.response.id" = Empty,
        "gen_ai.response.model" = Empty,
        "gen_ai.response.finish_reasons" = Empty,
        "gen_ai.usage.input_tokens" = Empty,
        "gen_ai.usage.output_tokens" = Empty,
        "gen_ai.usage.cache_read.input_tokens" = Empty,
        "gen_ai.usage.cache_creation.input_tokens" = Empty,
        "gen_ai.usage.reasoning.output_tokens" = Empty,
        "error.type" = Empty,
    );
    let labels = [("gen_ai.provider.name", Some(provider)), ("gen_ai.request.model", Some(model))];
    Operation::start(span, "gen_ai.client.inference.duration", &labels)
}

/// Records the response's id and model, if this reply or event has them. Says whether it had.
pub(super) fn note_response(span: &Span, payload: &Value) -> bool {
    let usual = [payload, &payload["response"], &payload["message"]].map(|place| (&place["id"], &place["model"]));
    let mut places = usual.into_iter().chain([(&payload["responseId"], &payload["modelVersion"])]);
    let Some((id, model)) = places.find(|(_, model)| model.as_str().is_some_and(|model| !model.is_empty())) else {
        return false;
    };
    span.record("gen_ai.response.id", id.as_str()).record("gen_ai.response.model", model.as_str());
    true
}

pub(super) fn end(operation: Operation, result: &Result<Turn, Error>, billed: Usage) {
    if let Ok(Turn { calls, finish, .. }) = result {
        let reason = match finish {
            Finish::Complete if calls.is_empty() => "stop",
            Finish::Complete => "tool_call",
            Finish::CutOff => "length",
            Finish::Refused => "refusal",
            Finish::Filtered => "content_filter",
        };
        operation.span.record("gen_ai.response.finish_reasons", reason);
    }
    // No turn is free, so a server that counts nothing has not said what it cost.
    let usage = result.as_ref().map_or(billed, |turn| turn.usage);
    if usage.total() > 0 {
        note_usage(&operation, &usage);
    }
    operation.end(result.as_ref().err().map(|error| error.kind().code()));
}

fn note_usage(operation: &Operation, usage: &Usage) {
    // OpenTelemetry has no unsigned integer, and would get a string.
    let signed = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
    operation
        .span
        .record("gen_ai.usage.input_tokens", signed(usage.input_tokens))
        .record("gen_ai.usage.output_tokens", signed(usage.output_tokens));
    for (attribute, tokens) in [
        ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
        ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
        ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
    ] {
        operation.span.record(attribute, (tokens > 0).then(|| signed(tokens)));
    }

    let mut labels = operation.labels();
    record("gen_ai.client.inference.operation.input_tokens", &labels, usage.input_tokens as f64);
    record("gen_ai.client.inference.operation.output_tokens", &labels, usage.output_tokens as f64);
    // Few APIs say how many of the tokens were text.
    labels.push(("gen_ai.token.modality", Some("unknown")));
    count_many("gen_ai.client.inference.usage.input_tokens", &labels, usage.input_tokens);
    count_many("gen_ai.client.inference.usage.output_tokens", &labels, usage.output_tokens);
}
