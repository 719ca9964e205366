//! Chat pages, as the wire shows them. `.ci/ui-clients` drives the real clients.

mod ag_ui;
mod approvals;
mod following;
mod races;
mod requests;
mod showing;
mod together;

use axum::body::{Body, to_bytes};
use http::{Request, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower_toolcall::{
    Agent, Effect, Planner, Tools,
    agent::Chat,
    conversation::MemoryStore,
    serve::{ChatResponse, ChatUi},
};
use tower_toolcall_test::ScriptedModel;

use crate::support::{Act, Upstream};

const ADA: &str = "acme/ada";

/// An agent and its store, with one conversation that tests usually use.
struct Desk {
    agent: Agent,
    is_planner: bool,
    store: MemoryStore,
}

impl Desk {
    fn new(agent: Agent) -> Self {
        Self { agent, is_planner: false, store: MemoryStore::new() }
    }

    fn planning(agent: Agent) -> Self {
        Self { is_planner: true, ..Self::new(agent) }
    }

    /// Its one function, `probe`, is a write.
    fn writing(model: &ScriptedModel, act: Act) -> (Self, Upstream) {
        let upstream = Upstream::new([act]);
        (Self::new(Agent::new(model.clone(), Tools::new().tool(upstream.tool(Effect::Writes)))), upstream)
    }

    /// Its one function, `probe`, needs approval.
    fn asking(model: &ScriptedModel) -> (Self, Upstream) {
        let upstream = Upstream::new([Act::Answer]);
        let tools = Tools::new().tool(upstream.tool(Effect::Writes).needs_approval());
        (Self::new(Agent::new(model.clone(), tools)), upstream)
    }

    fn chat(&self) -> Chat {
        self.chat_of(ADA, "c")
    }

    fn chat_of(&self, caller: &str, name: &str) -> Chat {
        if self.is_planner {
            return Planner::new(self.agent.clone()).conversation(&self.store, caller, name);
        }
        self.agent.conversation(&self.store, caller, name)
    }

    async fn post_as(&self, caller: &str, ui: &ChatUi, body: Value) -> ChatResponse {
        ui.respond(request(body), |id| self.chat_of(caller, id)).await
    }

    async fn post(&self, ui: &ChatUi, body: Value) -> ChatResponse {
        self.post_as(ADA, ui, body).await
    }

    async fn send(&self, ui: &ChatUi, body: Value) -> Vec<Value> {
        events(self.post(ui, body).await).await
    }

    async fn history(&self, ui: &ChatUi) -> Vec<Value> {
        serde_json::from_str(&body_of(ui.history(self.chat()).await).await).unwrap()
    }

    async fn entries(&self) -> usize {
        self.chat().transcript().await.map_or(0, |transcript| transcript.entries().len())
    }
}

fn request(body: Value) -> Request<Body> {
    Request::post("/").header(CONTENT_TYPE, "application/json").body(body.to_string().into()).unwrap()
}

fn user(id: &str, text: &str) -> Value {
    json!({"id": id, "role": "user", "parts": [{"type": "text", "text": text}]})
}

fn sending(messages: impl IntoIterator<Item = Value>) -> Value {
    json!({"id": "c", "trigger": "submit-message", "messages": Vec::from_iter(messages)})
}

fn saying(id: &str, text: &str) -> Value {
    sending([user(id, text)])
}

/// The request in which a page answers the approval `ticket` of the first call in `reply`.
fn deciding(reply: &Value, ticket: &Value, is_approved: bool) -> Value {
    let mut reply = reply.clone();
    let part = reply["parts"].as_array_mut().unwrap().iter_mut().find(|part| part["toolCallId"].is_string()).unwrap();
    (part["state"], part["approval"]) = (json!("approval-responded"), json!({"id": ticket, "approved": is_approved}));
    sending([reply])
}

async fn body_of(response: ChatResponse) -> String {
    String::from_utf8(to_bytes(Body::new(response.into_body()), usize::MAX).await.unwrap().into()).unwrap()
}

fn parse(stream: &str) -> Vec<Value> {
    let lines = stream.split(['\n', '\r']).filter(|line| !matches!(*line, "" | ": keep-alive" | "data: [DONE]"));
    lines.map(|line| serde_json::from_str(line.strip_prefix("data: ").unwrap()).unwrap()).collect()
}

async fn events(response: ChatResponse) -> Vec<Value> {
    assert_eq!(response.status(), 200, "{}", body_of(response).await);
    assert_eq!(response.headers()[CONTENT_TYPE], "text/event-stream");
    parse(&body_of(response).await)
}

/// Reads on until an event of this type has come.
async fn until(response: &mut ChatResponse, kind: &str) -> Vec<Value> {
    let mut events = Vec::new();
    while of_type(&events, kind).is_empty() {
        let data = response.body_mut().frame().await.expect("the stream ended").unwrap().into_data().unwrap();
        events.extend(parse(str::from_utf8(&data).unwrap()));
    }
    events
}

/// The status, and the code of the error.
async fn refusal(response: ChatResponse) -> (u16, String) {
    let status = response.status().as_u16();
    let envelope: Value = serde_json::from_str(&body_of(response).await).unwrap();
    (status, envelope["error"]["code"].as_str().unwrap().into())
}

fn of_type<'e>(events: &'e [Value], kind: &str) -> Vec<&'e Value> {
    events.iter().filter(|event| event["type"] == kind).collect()
}

#[track_caller]
fn only<'e>(events: &'e [Value], kind: &str) -> &'e Value {
    let found = of_type(events, kind);
    assert_eq!(found.len(), 1, "{kind} in {events:#?}");
    found[0]
}

/// The text of each step that has any, as the AI SDK's client is left with it.
fn texts(events: &[Value]) -> Vec<String> {
    let mut steps = Vec::<String>::new();
    for event in events {
        match event["type"].as_str().unwrap() {
            "start-step" => steps.push(String::new()),
            "reset-step" => steps.last_mut().unwrap().clear(),
            "text-delta" => steps.last_mut().unwrap().push_str(event["delta"].as_str().unwrap()),
            _ => {}
        }
    }
    steps.retain(|text| !text.is_empty());
    steps
}

fn status(events: &[Value]) -> &Value {
    &of_type(events, "message-metadata").last().unwrap()["messageMetadata"]["status"]
}

/// Each message as its role, and then the text or state of each part.
fn outline(history: &[Value]) -> Vec<String> {
    let line = |message: &Value| {
        let parts = message["parts"].as_array().unwrap().iter();
        let parts = parts.filter_map(|part| part["text"].as_str().or(part["state"].as_str()));
        format!("{}: {}", message["role"].as_str().unwrap(), Vec::from_iter(parts).join(" | "))
    };
    history.iter().map(line).collect()
}
