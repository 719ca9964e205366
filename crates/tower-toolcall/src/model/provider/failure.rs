//! A provider's error, from a status, a body or an event, as one of ours.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::wait::wait_in;
use crate::{
    Error,
    ErrorKind::{self, ContextOverflow, Misconfigured, QuotaExhausted, RateLimited, Transient, UpstreamError},
    classify::classify_status,
    model::fields::text_of,
    util::{items_of, text::shortened},
};

/// How much of an error is read, and kept as its source.
pub(in crate::model) const MAX_BYTES: usize = 256 << 10;

/// Classifies a reply whose status is not a success, by its status and by the labels and words that known providers
/// use.
///
/// ```
/// use http::{HeaderMap, StatusCode};
/// use tower_toolcall::{ErrorKind, model::provider::error_of_status};
///
/// let body = r#"{"error": {"code": "insufficient_quota"}}"#;
/// let error = error_of_status(StatusCode::TOO_MANY_REQUESTS, &HeaderMap::new(), body);
/// assert_eq!(error.kind(), ErrorKind::QuotaExhausted);
/// ```
pub fn error_of_status(status: StatusCode, headers: &HeaderMap, body: &str) -> Error {
    let json: Value = serde_json::from_str(body).unwrap_or_else(|_| body.into());
    // Gemini wraps its error in a list.
    let json = json.get(0).unwrap_or(&json);
    let report = Report::of(json.get("error").filter(|error| error.is_object()).unwrap_or(json));
    let mut kind = report.kind(kind_of_status(status));
    let should_retry = headers.get("x-should-retry").map(|value| value.as_bytes());
    if should_retry == Some(b"true") && !kind.is_retryable() {
        kind = Transient;
    }
    let mut error = Error::new(kind, format!("{} (HTTP {})", report.message(kind), status.as_u16())).with_source(body);
    // The kind stands, so that a breaker still counts it and another provider is still tried.
    if should_retry == Some(b"false") {
        error = error.spend_retries();
    }
    let wait = classify_status(status, headers).and_then(|plain| plain.retry_after());
    with_wait(error, wait.or_else(|| wait_in(body).filter(|_| kind.is_retryable())))
}

/// Classifies an error that comes inside a 200 or an event. `error` is the object or the string under the `error` key.
pub fn error_in_reply(error: &Value) -> Error {
    let report = Report::of(error);
    let code = error["code"].as_u64().or_else(|| text_of(&error["code"]).parse().ok());
    let status = code
        .and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok())
        .filter(|status| status.is_client_error() || status.is_server_error());
    let by_name = || {
        report.labels.iter().find_map(|label| match label.as_str() {
            "rate_limit_error" | "rate_limit_exceeded" | "too_many_requests" | "resource_exhausted" => {
                Some(RateLimited)
            }
            "authentication_error" | "permission_error" | "not_found_error" => Some(Misconfigured),
            "request_too_large" | "content_filter" => Some(UpstreamError),
            label if label.starts_with("invalid_") || label.contains("policy") => Some(UpstreamError),
            _ => None,
        })
    };
    // A failure that the request had got past its checks to meet is most likely the server's.
    let kind = report.kind(status.map(kind_of_status).or_else(by_name).unwrap_or(Transient));
    let text = error.to_string();
    let text = shortened(&text, MAX_BYTES);
    with_wait(
        Error::new(kind, report.message(kind)).with_source(&*text),
        wait_in(&text).filter(|_| kind.is_retryable()),
    )
}

fn with_wait(error: Error, wait: Option<std::time::Duration>) -> Error {
    wait.into_iter().fold(error, Error::with_retry_after)
}

fn kind_of_status(status: StatusCode) -> ErrorKind {
    match status.as_u16() {
        401 | 403 | 404 => Misconfigured,
        409 => Transient,
        _ => classify_status(status, &HeaderMap::new()).map_or(Transient, |error| error.kind()),
    }
}

/// Words that mean the same with any status.
const PLAIN_WORDS: [(&str, ErrorKind); 14] = [
    ("prompt is too long", ContextOverflow),
    ("maximum context length", ContextOverflow),
    ("exceeds the context window", ContextOverflow),
    ("exceed context limit", ContextOverflow),
    ("exceeds the available context size", ContextOverflow),
    ("exceeds the maximum number of tokens", ContextOverflow),
    // A 429 for one request that is over a minute's tokens, which no wait mends.
    ("tokens must be reduced", ContextOverflow),
    // llama.cpp says so with a 500, and OpenRouter with a 404.
    ("image input is not supported", UpstreamError),
    ("that support image input", UpstreamError),
    ("credit balance is too low", QuotaExhausted),
    ("insufficient balance", QuotaExhausted),
    ("spending limit", QuotaExhausted),
    ("used all available credits", QuotaExhausted),
    ("api key not valid", Misconfigured),
];

/// What a refused request may mean: a subject and a complaint, which have to stand in one sentence.
const COMPLAINTS: [(&[&str], &[&str], ErrorKind); 7] = [
    (
        &["context length", "context window", "context size", "context limit", "prompt length", "maximum model length"],
        &["exceed", "longer", "too ", "maximum", "only", "greater", "larger"],
        ContextOverflow,
    ),
    (
        &["prompt", "input", "messages", "conversation", "request"],
        &["token limit", "too many tokens", "reduce the length", "tokens exceed", "token count", "max_new_tokens"],
        ContextOverflow,
    ),
    (
        &["credit", "balance", "quota", "budget", "usage limit", "spend limit", "billing"],
        &["insufficient", "exceeded", "exhausted", "reached", "too low", "not enough", "out of", "depleted", "run out"],
        QuotaExhausted,
    ),
    (
        &["api key", "api-key", "api_key", "apikey", "access token", "security token", "bearer token", "credentials"],
        &["invalid", "incorrect", "not valid", "expired", "missing", "not found", "revoked", "wrong", "no api"],
        Misconfigured,
    ),
    (
        &["model", "deployment"],
        &["does not exist", "not found", "decommissioned", "no longer available", "no longer supported", "shut down"],
        Misconfigured,
    ),
    (&["model identifier", "model id", "model name"], &["invalid", "not a valid", "supported"], Misconfigured),
    (
        &["user location", "your location", "your region", "this region", "your country", "countries", "territory"],
        &["not supported", "unsupported", "not available", "unavailable", "not allowed"],
        Misconfigured,
    ),
];

/// The same, where one phrase says it.
const REFUSALS: [(&str, ErrorKind); 12] = [
    ("input is too long", ContextOverflow),
    ("input too long", ContextOverflow),
    ("prompt too long", ContextOverflow),
    ("too many input tokens", ContextOverflow),
    ("too large for model", ContextOverflow),
    ("exceeds max length", ContextOverflow),
    ("range of input length", ContextOverflow),
    ("invalid model", Misconfigured),
    ("unknown model", Misconfigured),
    ("unsupported model", Misconfigured),
    ("no such model", Misconfigured),
    ("model not exist", Misconfigured),
];

/// An error's labels and its message, in lower case.
struct Report {
    labels: Vec<String>,
    words: String,
}

impl Report {
    fn of(error: &Value) -> Self {
        let details = items_of(&error["details"]);
        let reasons = details.iter().map(|detail| &detail["reason"]);
        let quotas = details.iter().flat_map(|detail| items_of(&detail["violations"])).map(|one| &one["quotaId"]);
        let own = [&error["details"]["error_code"], &error["code"], &error["type"], &error["status"]];
        let labels = reasons.chain(quotas).chain(own).filter_map(Value::as_str).map(str::to_lowercase).collect();
        // A gateway puts its upstream's words in `metadata.raw`.
        let words = [error, &error["message"], &error["error"], &error["detail"], &error["metadata"]["raw"]];
        Self { labels, words: shortened(&words.map(text_of).join("\n"), MAX_BYTES).to_lowercase() }
    }

    /// The kind, given the one that the status alone would have.
    fn kind(&self, plain: ErrorKind) -> ErrorKind {
        let by_label = self.labels.iter().find_map(|label| kind_of_label(label));
        // A rate limit speaks of quotas and tokens too, so only a refusal is read so freely.
        let refusal = || self.kind_of_refusal().filter(|_| plain == UpstreamError);
        by_label.or_else(|| self.first_of(&PLAIN_WORDS)).or_else(refusal).unwrap_or(plain)
    }

    fn first_of(&self, phrases: &[(&str, ErrorKind)]) -> Option<ErrorKind> {
        phrases.iter().find_map(|(phrase, kind)| self.words.contains(phrase).then_some(*kind))
    }

    fn kind_of_refusal(&self) -> Option<ErrorKind> {
        let is_said = |subjects: &[&str], complaints: &[&str]| {
            self.words.lines().flat_map(|line| line.split(". ")).any(|sentence| {
                // A subject that is part of a name, as in `get_credit`, is none.
                let is_word = |(at, word): (usize, &str)| {
                    !sentence[..at].ends_with('_') && !sentence[at + word.len()..].starts_with('_')
                };
                subjects.iter().any(|subject| sentence.match_indices(subject).any(is_word))
                    && complaints.iter().any(|complaint| sentence.contains(complaint))
            })
        };
        let complaint = || COMPLAINTS.iter().find(|(subjects, complaints, _)| is_said(subjects, complaints));
        let by_api = self.needs_responses().then_some(Misconfigured);
        by_api.or_else(|| self.first_of(&REFUSALS)).or_else(|| complaint().map(|(.., kind)| *kind))
    }

    /// Whether OpenAI says that this model takes functions only on its other API, or only with reasoning.
    fn needs_responses(&self) -> bool {
        let has = |words| self.words.contains(words);
        has("use /v1/responses")
            || has("only supported in v1/responses")
            || has("use the responses api")
            || (has("reasoning_effort") && has("does not support 'none'"))
    }

    fn message(&self, kind: ErrorKind) -> String {
        match kind {
            Misconfigured if self.needs_responses() => {
                "This model does not take this request on Chat Completions. Use the Responses API: `Client::responses`."
                    .into()
            }
            Misconfigured => "The model's provider refused the key or the caller's region, or does not know the model or the address.".into(),
            UpstreamError => "The model's provider refused the request.".into(),
            kind => Error::from(kind).message().to_owned(),
        }
    }
}

fn kind_of_label(label: &str) -> Option<ErrorKind> {
    Some(match label {
        "insufficient_quota"
        | "credit_balance_exhausted"
        | "billing_error"
        | "enforced_spend_limit_reached"
        | "billing_hard_limit_reached"
        | "billing_not_active"
        | "budget_exceeded"
        | "blocked_api_access"
        | "exceeded_current_quota_error"
        | "arrearage" => QuotaExhausted,
        _ if label.ends_with("_spend_limit_exceeded") || label.ends_with("_usage_limit_exceeded") => QuotaExhausted,
        // Google's name for a daily quota, which no retry outwaits.
        _ if label.contains("perday") => QuotaExhausted,
        "context_length_exceeded" | "exceed_context_size_error" | "context_window_exceeded" => ContextOverflow,
        "invalid_api_key"
        | "api_key_invalid"
        | "api_key_expired"
        | "authentication_error"
        | "unauthenticated"
        | "model_not_found"
        | "invalid_model"
        | "unknown_model"
        | "model_decommissioned"
        | "model_not_supported"
        | "model_not_available"
        | "deploymentnotfound"
        | "unsupported_country_region_territory"
        | "data_residency_mismatch" => Misconfigured,
        // Groq refuses its own model's call, and another sample may do better.
        "tool_use_failed" => Transient,
        _ => return None,
    })
}
