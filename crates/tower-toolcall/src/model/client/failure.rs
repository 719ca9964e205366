//! A provider's error, from a status, a body or an event, as one of ours.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::wire::text_of;
use crate::{Error, ErrorKind, classify::classify_status, util::text::shortened};

/// How much of an error is read, and kept as its source.
pub(super) const MAX_BYTES: usize = 256 << 10;

/// The error of a reply whose status is not a success.
pub(super) fn of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
    let json: Value = serde_json::from_str(body).unwrap_or_else(|_| body.into());
    // Gemini wraps its error in a list.
    let json = json.get(0).unwrap_or(&json);
    let mut kind = specific_kind(json.get("error").unwrap_or(json)).unwrap_or_else(|| kind_of_status(status));
    let should_retry = headers.get("x-should-retry").map(|value| value.as_bytes());
    if should_retry == Some(b"true") && !kind.is_retryable() {
        kind = ErrorKind::Transient;
    }
    let mut error = Error::new(kind, format!("{} (HTTP {})", message(kind), status.as_u16())).with_source(body);
    // The kind stands, so that a breaker still counts it and another provider is still tried.
    if should_retry == Some(b"false") {
        error = error.spend_retries();
    }
    let wait = classify_status(status, headers).and_then(|plain| plain.retry_after());
    wait.into_iter().fold(error, Error::with_retry_after)
}

/// The error that a 200 or an event holds.
pub(in crate::model) fn in_reply(error: &Value) -> Error {
    let code = error["code"].as_u64().or_else(|| text_of(&error["code"]).parse().ok());
    let status = code
        .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok())
        .filter(|status| status.as_u16() / 100 == 4 || status.is_server_error());
    let by_name = || {
        labels(error).find_map(|label| match label {
            "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" => Some(ErrorKind::RateLimited),
            "authentication_error" | "permission_error" | "not_found_error" => Some(ErrorKind::Misconfigured),
            "request_too_large" => Some(ErrorKind::UpstreamError),
            label if label.starts_with("invalid_") || label.contains("policy") || label == "content_filter" => {
                Some(ErrorKind::UpstreamError)
            }
            _ => None,
        })
    };
    // A failure that the request had got past its checks to meet is most likely the server's.
    let kind = specific_kind(error).or(status.map(kind_of_status)).or_else(by_name).unwrap_or(ErrorKind::Transient);
    Error::new(kind, message(kind)).with_source(&*shortened(&error.to_string(), MAX_BYTES))
}

fn kind_of_status(status: StatusCode) -> ErrorKind {
    match status.as_u16() {
        401 | 403 | 404 => ErrorKind::Misconfigured,
        409 => ErrorKind::Transient,
        _ => classify_status(status, &HeaderMap::new()).map_or(ErrorKind::Transient, |error| error.kind()),
    }
}

fn labels(error: &Value) -> impl Iterator<Item = &str> {
    [&error["details"]["error_code"], &error["code"], &error["type"]].into_iter().filter_map(Value::as_str)
}

/// The kinds that a status does not tell.
fn specific_kind(error: &Value) -> Option<ErrorKind> {
    const PHRASES: [(&str, ErrorKind); 8] = [
        ("prompt is too long", ErrorKind::ContextOverflow),
        ("maximum context length", ErrorKind::ContextOverflow),
        ("exceeds the context window", ErrorKind::ContextOverflow),
        ("exceed context limit", ErrorKind::ContextOverflow),
        ("exceeds the available context size", ErrorKind::ContextOverflow),
        ("exceeds the maximum number of tokens", ErrorKind::ContextOverflow),
        // Anthropic and Gemini say these with a plain 400.
        ("credit balance is too low", ErrorKind::QuotaExhausted),
        ("api key not valid", ErrorKind::Misconfigured),
    ];
    let by_label = labels(error).find_map(|label| match label {
        "insufficient_quota" | "credit_balance_exhausted" | "billing_error" | "enforced_spend_limit_reached" => {
            Some(ErrorKind::QuotaExhausted)
        }
        label if label.ends_with("_spend_limit_exceeded") || label.ends_with("_usage_limit_exceeded") => {
            Some(ErrorKind::QuotaExhausted)
        }
        "context_length_exceeded" | "exceed_context_size_error" => Some(ErrorKind::ContextOverflow),
        "invalid_api_key" | "model_not_found" | "data_residency_mismatch" => Some(ErrorKind::Misconfigured),
        // Groq refuses its own model's call, and another sample may do better.
        "tool_use_failed" => Some(ErrorKind::Transient),
        _ => None,
    });
    let words = text_of(error.get("message").unwrap_or(error)).to_lowercase();
    by_label.or_else(|| PHRASES.into_iter().find_map(|(phrase, kind)| words.contains(phrase).then_some(kind)))
}

fn message(kind: ErrorKind) -> String {
    match kind {
        ErrorKind::Misconfigured => {
            "The model's provider refused the key, or does not know the model or the address.".into()
        }
        ErrorKind::UpstreamError => "The model's provider refused the request.".into(),
        kind => Error::from(kind).message().to_owned(),
    }
}
