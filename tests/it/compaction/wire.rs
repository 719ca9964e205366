//! A long conversation as a provider sees it.

use std::{
    collections::HashMap,
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json, value::RawValue};
use tower_toolcall::{
    Agent,
    model::{Client, Entry},
};

use super::fixture::*;

const TURNS: usize = 200;
const MAX_TOKENS: usize = 8000;

#[derive(Clone, Copy, Debug)]
struct Provider {
    is_anthropic: bool,
    bytes_in_a_token: usize,
    reports_usage: bool,
}

#[derive(Default)]
struct Traffic {
    turns: Vec<String>,
    summaries: Vec<String>,
    signatures_accepted: usize,
}

/// Turn 3 and the last make the same write. Every fourth of the others answers.
fn call_in(turn: usize) -> Option<(&'static str, Value)> {
    match turn {
        3 | TURNS => Some(("note", order(13))),
        _ if turn.is_multiple_of(4) || turn > TURNS => None,
        _ if turn % 4 == 3 => Some(("note", order(1000 + turn))),
        _ => Some(("list", order(3 + turn * 7 % 60))),
    }
}

/// Binds thinking to the instructions, the functions and every earlier message.
fn signature(body: &Value, earlier: &[Value]) -> String {
    let mut hasher = DefaultHasher::new();
    json!([body["system"], body["tools"], earlier]).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

impl Provider {
    fn reply(self, raw: String, traffic: &mut Traffic) -> Value {
        let body: Value = serde_json::from_str(&raw).unwrap();
        let messages = body["messages"].as_array().unwrap();
        for (at, message) in messages.iter().enumerate().filter(|(_, it)| it["content"][0]["type"] == "thinking") {
            assert_eq!(message["content"][0]["signature"], signature(&body, &messages[..at]));
            traffic.signatures_accepted += 1;
        }
        let tokens = if self.reports_usage { raw.len() / self.bytes_in_a_token } else { 0 };
        let (id, text, call) = if raw.contains("You summarise") {
            traffic.summaries.push(raw);
            (String::new(), prose(GIST, 600), None)
        } else {
            traffic.turns.push(raw);
            let call = call_in(traffic.turns.len());
            (format!("call_{}", traffic.turns.len()), prose("Well,", if call.is_some() { 20 } else { 300 }), call)
        };
        if self.is_anthropic {
            let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": signature(&body, messages)});
            let stop = if call.is_some() { "tool_use" } else { "end_turn" };
            let call = call.map(|(name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
            let content = Vec::from_iter([thinking, json!({"type": "text", "text": text})].into_iter().chain(call));
            return json!({"type": "message", "role": "assistant", "content": content, "stop_reason": stop,
                "usage": {"input_tokens": tokens, "output_tokens": 30}});
        }
        let finish = if call.is_some() { "tool_calls" } else { "stop" };
        let calls = call.map(|(name, given)| {
            json!([{"id": id, "type": "function", "function": {"name": name, "arguments": given.to_string()}}])
        });
        json!({"choices": [{"message": {"role": "assistant", "content": text, "tool_calls": calls}, "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 30}})
    }

    fn client(self, traffic: &Arc<Mutex<Traffic>>) -> Client {
        let client = if self.is_anthropic { Client::anthropic("model") } else { Client::chat_completions("model") };
        let traffic = traffic.clone();
        let transport = tower::service_fn(move |request: http::Request<Full<Bytes>>| {
            let traffic = traffic.clone();
            async move {
                let raw = String::from_utf8(request.into_body().collect().await?.to_bytes().into()).unwrap();
                let reply = self.reply(raw, &mut traffic.lock().unwrap()).to_string();
                let response = http::Response::builder().header("content-type", "application/json");
                Ok::<_, Infallible>(response.body(Full::new(Bytes::from(reply))).unwrap())
            }
        });
        client.base_url("http://127.0.0.1/v1").api_key("key").http_service(transport)
    }
}

/// A field of a request, byte for byte.
fn field(body: &str, name: &str) -> String {
    let fields: HashMap<&str, &RawValue> = serde_json::from_str(body).unwrap();
    fields.get(name).map_or("", |value| value.get()).to_owned()
}

async fn holds_for(provider: Provider) {
    let (bank, store, traffic) = (Bank::default(), store(), Arc::new(Mutex::new(Traffic::default())));
    // Each message has a new agent and a new client, which know only what is in the store.
    let reloaded = || {
        let agent = Agent::new(provider.client(&traffic), tools(&bank)).instructions("Be brief.");
        chat(&agent.context_limit(MAX_TOKENS as u64), &store)
    };
    for message in 0..TURNS / 4 {
        reloaded().run(prose(format!("Message {message}:"), 400)).await.unwrap();
    }
    let transcript = reloaded().transcript().await.unwrap();
    let Traffic { turns, summaries, signatures_accepted } = &*traffic.lock().unwrap();

    assert_eq!((turns.len(), transcript.calls().count()), (TURNS + 1, TURNS / 4 * 3 + 1));
    let largest = turns.iter().chain(summaries).map(|body| body.len() / provider.bytes_in_a_token).max().unwrap();
    assert!((MAX_TOKENS / 2..=MAX_TOKENS).contains(&largest), "{largest} tokens for {provider:?}");
    assert!(summaries.len() >= 3);
    assert_eq!(*signatures_accepted > TURNS, provider.is_anthropic);

    assert_eq!(bank.ran().iter().filter(|call| *call == "note 13").count(), 1);
    assert_eq!(codes(&transcript).last(), Some(&"OUTCOME_UNKNOWN"));
    assert!(!turns[TURNS - 1].contains("\"call_3\""));
    assert!(turns[TURNS - 1].contains(r#"note {\"order\":13} may or may not have taken effect"#));

    let mut before_each_turn = transcript.entries().split(|entry| matches!(entry, Entry::Model(_))).skip(1);
    let mut unchanged = 0;
    for (turn, pair) in turns.windows(2).enumerate() {
        assert!(pair[0].contains(&format!("Message {}:", turn / 4)));
        for name in ["system", "tools"] {
            assert_eq!(field(&pair[0], name), field(&pair[1], name));
        }
        let is_compacted = before_each_turn.next().unwrap().iter().any(|entry| matches!(entry, Entry::Compacted(_)));
        let only_adds = field(&pair[1], "messages").starts_with(field(&pair[0], "messages").strip_suffix(']').unwrap());
        assert_ne!(only_adds, is_compacted, "turn {turn} for {provider:?}");
        unchanged += usize::from(only_adds);
    }
    assert!(unchanged > TURNS / 2, "{unchanged} for {provider:?}");
}

#[tokio::test]
async fn two_hundred_turns_keep_within_the_limit_only_add_to_the_last_request_and_repeat_no_write() {
    for is_anthropic in [true, false] {
        holds_for(Provider { is_anthropic, bytes_in_a_token: 4, reports_usage: true }).await;
    }
}

#[tokio::test]
async fn that_holds_if_the_provider_counts_nothing() {
    holds_for(Provider { is_anthropic: false, bytes_in_a_token: 3, reports_usage: false }).await;
}

#[tokio::test]
async fn that_holds_if_the_provider_counts_more_than_was_estimated() {
    holds_for(Provider { is_anthropic: true, bytes_in_a_token: 2, reports_usage: true }).await;
}
