//! An agent's turn, through each side's Chat Completions client to a server in memory.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bench::{
    median_times, runs,
    work::{ARGUMENTS, runtime},
};
use bytes::Bytes;
use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tower_toolcall::{
    Agent,
    model::{Client, Conversation},
};

use crate::{
    dispatch::{self, CALLED, RESULT},
    rig,
    timing::Row,
};

pub const BASE_URL: &str = "http://model.test/v1";
pub const MODEL: &str = "bench";
pub const INSTRUCTIONS: &str = "You answer questions about the weather.";
const QUESTION: &str = "How warm will it get in Seattle?";
const ANSWER: &str = "The high will be 4 degrees Celsius.";

const FUNCTIONS: usize = 100;
/// Each question takes two turns: a call, and then the answer.
const EARLIER_QUESTIONS: usize = 10;
const SAMPLES: usize = 75;
const BATCH: usize = 4;

/// A model that makes a call and answers, by turns. It does not read its requests, and keeps the last.
#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<(usize, Bytes)>>);

impl Server {
    pub fn answer(&self, request: Bytes) -> Response<Bytes> {
        let (count, last) = &mut *self.0.lock().unwrap();
        (*count, *last) = (*count + 1, request);
        let choice = if *count % 2 == 1 {
            let call = format!(
                r#"{{"id":"call_{count}","type":"function","function":{{"name":"{CALLED}","arguments":{ARGUMENTS:?}}}}}"#
            );
            format!(
                r#""message":{{"role":"assistant","content":null,"tool_calls":[{call}]}},"finish_reason":"tool_calls""#
            )
        } else {
            format!(r#""message":{{"role":"assistant","content":"{ANSWER}"}},"finish_reason":"stop""#)
        };
        let usage = r#"{"prompt_tokens":900,"completion_tokens":20,"total_tokens":920}"#;
        let reply = format!(
            r#"{{"id":"chat_{count}","object":"chat.completion","created":0,"model":"{MODEL}","choices":[{{"index":0,{choice}}}],"usage":{usage}}}"#
        );
        Response::builder().header(CONTENT_TYPE, "application/json").body(reply.into()).unwrap()
    }

    /// Panics unless the last request had every function, every earlier message and the result of the last call.
    fn assert_was_sent_all(&self) {
        let request: Value = serde_json::from_slice(&self.0.lock().unwrap().1).unwrap();
        let messages = request["messages"].as_array().unwrap();
        assert_eq!(request["tools"].as_array().unwrap().len(), FUNCTIONS);
        assert_eq!(messages.len(), 1 + 4 * EARLIER_QUESTIONS + 3);
        assert!(messages.last().unwrap().to_string().contains(json!(RESULT).to_string().trim_matches('"')));
    }

    fn client(self) -> Client {
        let transport = tower::service_fn(move |request: Request<Full<Bytes>>| {
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.answer(request.collect().await?.to_bytes()).map(Full::new)) }
        });
        // rig sends its schemas as they are.
        Client::chat_completions(MODEL).base_url(BASE_URL).api_key("key").strict(false).http_service(transport)
    }
}

/// Each side is given 20 earlier turns and one more question, and so takes two turns.
pub fn beside_rig() -> Row {
    let (runtime, servers) = (runtime(), [Server::default(), Server::default()]);
    let tools = dispatch::registry(&dispatch::names(FUNCTIONS), false);
    let rig = runtime.block_on(async { rig::agent(&tools.manifest(), servers[1].clone()) });
    let ours = Agent::new(servers[0].clone().client(), tools).instructions(INSTRUCTIONS);

    let ask_ours = |earlier: &Conversation| {
        let answer = runtime.block_on(async { ours.run(QUESTION).continuing(earlier.clone()).await }).unwrap();
        assert_eq!(answer.text(), ANSWER);
        answer.into_conversation()
    };
    let ask_rig = |earlier: &Vec<_>| {
        let answer = runtime.block_on(async { rig.prompt(QUESTION).history(earlier.clone()).run().await }).unwrap();
        assert_eq!(answer.output(), ANSWER);
        answer.messages
    };
    let (mut conversation, mut history) = (Conversation::default(), Vec::new());
    for _ in 0..EARLIER_QUESTIONS {
        conversation = ask_ours(&conversation);
        history.extend(ask_rig(&history));
    }
    let times = median_times(
        SAMPLES,
        [&mut || (0..BATCH).for_each(|_| drop(ask_ours(&conversation))), &mut || {
            (0..BATCH).for_each(|_| drop(ask_rig(&history)))
        }],
    );
    servers.iter().for_each(Server::assert_was_sent_all);
    Row::new("turn_vs_rig", false, times.map(|time| runs::micros(time, 2 * BATCH) * 1e3))
}

/// The kind of run whose turns grow the most.
pub fn run_growth() -> Row {
    let rows = runs::growth(&runtime()).into_iter();
    let rows = rows.map(|(_, _, [short, long])| Row::new("run_growth", false, [long * 1e3, short * 1e3]));
    rows.max_by(|one, other| one.ratio().total_cmp(&other.ratio())).unwrap()
}
