use anyhow::Context;
use serde_json::{Value, json};
use tower_toolcall::model::Client;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::path};

/// A Chat Completions server on loopback that gives prepared replies, whatever it is asked.
#[derive(Debug)]
pub struct ScriptedModel {
    server: MockServer,
}

impl ScriptedModel {
    /// Starts a model that makes each of `calls` in a turn of its own, and then says `answer`.
    pub async fn start(calls: &[(&str, Value)], answer: &str) -> Self {
        let turns = calls.iter().enumerate().map(|(at, (name, arguments))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"id": format!("call_{at}"), "type": "function", "function": function});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
        });
        Self::serve(turns.chain([words(answer)]).collect()).await
    }

    /// Starts a model that says each of `replies` in turn.
    pub async fn saying(replies: &[&str]) -> Self {
        Self::serve(replies.iter().copied().map(words).collect()).await
    }

    async fn serve(turns: Vec<(Value, &str)>) -> Self {
        let server = MockServer::start().await;
        for (message, finish) in turns {
            let body = json!({"choices": [{"message": message, "finish_reason": finish}]});
            let reply = ResponseTemplate::new(200).set_body_json(body);
            Mock::given(path("/chat/completions")).respond_with(reply).up_to_n_times(1).mount(&server).await;
        }
        Self { server }
    }

    /// The real client, pointed at this server. Setting the URL drops the key from the environment.
    pub fn client(&self) -> Client {
        Client::chat_completions("scripted").base_url(self.server.uri())
    }

    /// The envelopes in the last request that arrived.
    pub async fn envelopes_received(&self) -> anyhow::Result<Vec<Value>> {
        self.received("tool").await?.iter().map(|envelope| Ok(serde_json::from_str(envelope)?)).collect()
    }

    /// The messages with this role in the last request that arrived.
    pub async fn received(&self, role: &str) -> anyhow::Result<Vec<String>> {
        let request = self.server.received_requests().await.and_then(|mut requests| requests.pop());
        let body: Value = request.context("the model was never asked")?.body_json()?;
        let messages = body["messages"].as_array().context("the request has no messages")?;
        let messages = messages.iter().filter(|message| message["role"] == role);
        Ok(messages.map(|message| message["content"].as_str().unwrap_or_default().to_owned()).collect())
    }
}

fn words(text: &str) -> (Value, &'static str) {
    (json!({"role": "assistant", "content": text}), "stop")
}
