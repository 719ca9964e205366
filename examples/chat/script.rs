//! A Chat Completions server on loopback that streams, and knows only how to add.

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path};

pub async fn serve() -> MockServer {
    let server = MockServer::start().await;
    Mock::given(path("/chat/completions")).respond_with(respond).mount(&server).await;
    server
}

fn respond(request: &Request) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap_or_default();
    let last = body["messages"].as_array().and_then(|messages| messages.last()).unwrap_or(&Value::Null);
    let events = deltas(last).into_iter().map(|delta| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]})));
    ResponseTemplate::new(200).set_body_raw(events.collect::<String>() + "data: [DONE]\n\n", "text/event-stream")
}

fn deltas(message: &Value) -> Vec<Value> {
    let words = |text: &str| text.split_inclusive(' ').map(|word| json!({"content": word})).collect();
    let content = message["content"].as_str().unwrap_or_default();
    if message["role"] == "tool" {
        let envelope: Value = serde_json::from_str(content).unwrap_or_default();
        return words(&format!("That makes {}.", envelope["data"]));
    }
    let mut numbers = content.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<i32>().ok());
    let (Some(a), Some(b)) = (numbers.next(), numbers.next()) else { return words("Give me two numbers to add.") };
    let function = json!({"name": "add", "arguments": json!({"a": a, "b": b}).to_string()});
    vec![json!({"content": "Let me see."}), json!({"tool_calls": [{"index": 0, "id": "sum", "function": function}]})]
}
