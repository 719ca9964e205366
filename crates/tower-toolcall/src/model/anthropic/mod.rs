//! Anthropic's Messages API.

mod reply;
mod request;

use serde_json::Value;

use super::client::wire::Api;

pub(super) const API: Api = Api {
    provider: "anthropic",
    base_url: "https://api.anthropic.com",
    path: "/v1/messages",
    base_url_var: "ANTHROPIC_BASE_URL",
    key_var: "ANTHROPIC_API_KEY",
    key_header: ("x-api-key", ""),
    headers: &[("anthropic-version", "2026-10-21")],
    encode: |request| {
        let (body, prefix) = request::encode(request);
        (body, Box::new(reply::Reply::after(prefix)))
    },
};

fn is_call(block: &Value) -> bool {
    block["type"] == "tool_use"
}
