//! Google's Gemini API, which Vertex AI serves too.

mod contents;
mod reply;
mod request;

use serde_json::Value;

use super::provider::{Api, Encoded, Provider, Request};
use crate::Error;

pub(super) struct Gemini;

impl Provider for Gemini {
    fn api(&self) -> Api {
        Api::new("gcp.gemini", "https://generativelanguage.googleapis.com")
            .env("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY")
            .key_header("x-goog-api-key")
    }

    fn url(&self, base: &str, request: &Request<'_>) -> String {
        // Google lists its models as `models/gemini-…`.
        let model = request.model_in_path();
        let model = model.strip_prefix("models%2F").unwrap_or(&model);
        let method = if request.streaming { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{}/models/{model}:{method}", root(base))
    }

    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
        Ok(Encoded::new(request::encode(request), reply::Reply::to(&request.prompt.tools))
            .tools(request::tools(request)))
    }
}

/// What comes before `/models`. An address is given with its version, without it, and as the whole endpoint.
fn root(base: &str) -> String {
    let base = base.rsplit_once("/models/").filter(|(_, rest)| rest.contains(':')).map_or(base, |(root, _)| root);
    let base = base.strip_suffix("/models").unwrap_or(base);
    let path: Vec<_> = base.split('/').skip(3).collect();
    match path[..] {
        [.., "locations", _] => format!("{base}/publishers/google"),
        _ if path.iter().any(|segment| matches!(segment.as_bytes(), [b'v', b'1'..=b'9', ..])) => base.into(),
        _ => format!("{base}/v1beta"),
    }
}

fn is_call(part: &Value) -> bool {
    part["functionCall"].is_object()
}

/// What a part adds to the turn's text. Reasoning adds nothing.
fn answer_in(part: &Value) -> &str {
    part["text"].as_str().filter(|_| part["thought"] != true).unwrap_or_default()
}
