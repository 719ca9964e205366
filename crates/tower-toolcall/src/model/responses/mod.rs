//! OpenAI's Responses API, used without its server-side state.

mod reply;
mod request;

use super::provider::{Api, Encoded, Provider, Request};
use crate::Error;

pub(super) struct Responses;

impl Provider for Responses {
    fn api(&self) -> Api {
        super::chat::OPENAI
    }

    fn url(&self, base: &str, _: &Request<'_>) -> String {
        // Azure's portal gives the whole endpoint.
        format!("{}/responses", base.trim_end_matches("/responses"))
    }

    fn encode(&self, request: &Request<'_>) -> Result<Encoded, Error> {
        Ok(request::encode(request))
    }
}
