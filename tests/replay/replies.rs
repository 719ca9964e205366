use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tower_toolcall::{Agent, agent::Stop, model::Client};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::method};

use crate::recording::{Described, register};

#[derive(Deserialize)]
pub struct Case {
    api: String,
    streaming: bool,
    status: u16,
    headers: BTreeMap<String, String>,
    body: String,
    tools: Vec<Described>,
}

pub async fn replay(case: Case) -> Result<Value> {
    let server = MockServer::start().await;
    let reply = ResponseTemplate::new(case.status).set_body_bytes(case.body);
    let reply = case.headers.iter().fold(reply, |reply, (name, value)| reply.insert_header(name, value));
    Mock::given(method("POST")).respond_with(reply).up_to_n_times(1).mount(&server).await;
    let client = match case.api.as_str() {
        "openai-chat" => Client::chat_completions("recorded"),
        "openai-responses" => Client::responses("recorded"),
        "anthropic-messages" => Client::anthropic("recorded"),
        other => bail!("no client speaks {other:?}"),
    };
    let (tools, ran) = register(case.tools)?;
    let agent = Agent::new(client.base_url(server.uri()).streaming(case.streaming), tools).max_turns(1);
    let error = match agent.run("Go on.").await.as_ref().map_err(|error| error.stop()) {
        Err(Stop::Failed(error)) => Some(json!({"retryable": error.is_retryable()})),
        _ => None,
    };
    Ok(json!({"ran": *ran.lock().expect("no holder panics"), "error": error}))
}
