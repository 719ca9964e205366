//! OpenAI's Chat Completions, and the servers that copy it.

mod calls;
mod reply;
mod request;
pub(super) mod usage;

use super::provider::{Api, Encoded, Provider, Request};
use crate::{Error, message::Attachment};

pub(super) const OPENAI: Api = Api::new("openai", "https://api.openai.com/v1").env("OPENAI_BASE_URL", "OPENAI_API_KEY");

/// OpenAI needs a name for a PDF, and goes by its extension.
pub(super) fn file_name(pdf: &Attachment) -> String {
    let name = pdf.name().unwrap_or("document");
    if name.to_ascii_lowercase().ends_with(".pdf") { name.into() } else { format!("{name}.pdf") }
}

pub(super) struct ChatCompletions;

impl Provider for ChatCompletions {
    fn api(&self) -> Api {
        OPENAI
    }

    fn url(&self, base: &str, _: &Request<'_>) -> String {
        // Azure's portal gives the whole endpoint.
        format!("{}/chat/completions", base.trim_end_matches("/chat/completions"))
    }

    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
        let choices = request.extra_body.iter().rev().find_map(|extra| extra.get("n")).and_then(|n| n.as_u64());
        let reply = reply::Reply::new(request.prompt.tools.clone(), choices > Some(1));
        request::encode(request, reply)
    }
}
