//! A recorded reply, served once to the client of its API.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;
use tower_toolcall::model::Client;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::method};

#[derive(Deserialize)]
pub struct Recorded {
    api: String,
    streaming: bool,
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Recorded {
    /// The server stops when it is dropped.
    pub async fn serve(self) -> Result<(Client, MockServer)> {
        let server = MockServer::start().await;
        let reply = ResponseTemplate::new(self.status).set_body_bytes(self.body);
        let reply = self.headers.iter().fold(reply, |reply, (name, value)| reply.insert_header(name, value));
        Mock::given(method("POST")).respond_with(reply).up_to_n_times(1).mount(&server).await;
        Ok((client(&self.api)?.base_url(server.uri()).streaming(self.streaming), server))
    }
}

pub fn client(api: &str) -> Result<Client> {
    Ok(match api {
        "openai-chat" => Client::chat_completions("recorded"),
        "openai-responses" => Client::responses("recorded"),
        "anthropic-messages" => Client::anthropic("recorded"),
        "gemini" => Client::gemini("recorded"),
        other => bail!("no client speaks {other:?}"),
    })
}
