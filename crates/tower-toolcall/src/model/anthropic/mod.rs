//! Anthropic's Messages API.

mod reply;
mod request;

use serde_json::Value;

use super::{
    Platform,
    provider::{Api, Encoded, Provider, Request},
};
use crate::Error;

const VERSION: &str = "2026-10-21";

pub(super) struct Anthropic;

impl Provider for Anthropic {
    fn api(&self) -> Api {
        Api::new("anthropic", "https://api.anthropic.com")
            .env("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY")
            .key_header("x-api-key")
    }

    fn url(&self, base: &str, request: &Request<'_>) -> String {
        let model = request.model_in_path();
        match request.profile.platform {
            Platform::Vertex if request.streaming => format!("{base}/models/{model}:streamRawPredict"),
            Platform::Vertex => format!("{base}/models/{model}:rawPredict"),
            Platform::Bedrock => format!("{base}/model/{model}/invoke"),
            // The address is given with its version, without it, and as the whole endpoint.
            _ => format!("{}/v1/messages", base.trim_end_matches("/v1/messages").trim_end_matches("/v1")),
        }
    }

    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
        let (mut body, tools, prefix) = request::encode(request);
        let reply = reply::Reply::after(prefix);
        if request.profile.platform == Platform::Direct {
            body["model"] = request.model.into();
            return Ok(Encoded::new(body, reply).tools(tools).header("anthropic-version", VERSION));
        }
        body["anthropic_version"] = VERSION.into();
        Ok(Encoded::new(body, reply).tools(tools))
    }
}

fn is_call(block: &Value) -> bool {
    block["type"] == "tool_use"
}
