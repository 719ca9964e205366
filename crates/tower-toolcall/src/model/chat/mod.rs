//! OpenAI's Chat Completions, and the servers that copy it.

mod calls;
mod reply;
mod request;

use super::client::wire::Api;

pub(super) const API: Api = Api {
    provider: "openai",
    base_url: "https://api.openai.com/v1",
    path: "/chat/completions",
    base_url_var: "OPENAI_BASE_URL",
    key_var: "OPENAI_API_KEY",
    key_header: ("authorization", "Bearer "),
    headers: &[],
    encode: |request| (request::encode(request), Box::new(reply::Reply::default())),
};
