//! A provider on loopback that follows a script, and answers 400 to a request that breaks its rules.

use std::sync::Mutex;

use serde_json::{Value, json};
use tower_toolcall::model::Client;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::{
    Api, items,
    replies::{Say, sse},
    rules::{self, Issued},
};

pub struct Server {
    api: Api,
    http: MockServer,
}

/// The signature of a server's turn, counted from 0.
pub fn signature(api: Api, turn: usize) -> String {
    format!("signed-{api:?}-{turn}")
}

/// Gemini is asked for a stream in its URL.
fn is_streamed(request: &Request) -> bool {
    request.url.path().ends_with(":streamGenerateContent") || request.body_json::<Value>().unwrap()["stream"] == true
}

impl Server {
    /// Once its script has run out, it is overloaded.
    pub async fn start(api: Api, script: impl IntoIterator<Item = Say>) -> Self {
        let (script, issued) = (Vec::from_iter(script), Mutex::new(Vec::new()));
        let respond = move |request: &Request| {
            let (body, mut issued) = (request.body_json::<Value>().unwrap(), issued.lock().unwrap());
            if let Err(why) = rules::check(api, &body, &issued) {
                return ResponseTemplate::new(400)
                    .set_body_json(json!({"error": {"type": "invalid_request_error", "message": why}}));
            }
            let Some(say) = script.get(issued.len()) else { return ResponseTemplate::new(529) };
            let (signature, prefix) =
                (signature(api, issued.len()), rules::prefix(&body, items(&body["messages"]).len()));
            issued.push(Issued {
                signature: signature.clone(),
                ids: say.calls.iter().map(|[id, ..]| id.clone()).collect(),
                prefix,
            });
            if is_streamed(request) {
                ResponseTemplate::new(200)
                    .set_body_raw(sse(&say.events(api, &signature)), "text/event-stream; charset=utf-8")
            } else {
                ResponseTemplate::new(200).set_body_json(say.whole(api, &signature))
            }
        };
        let http = MockServer::start().await;
        let is_endpoint = move |request: &Request| match request.url.query() {
            Some("alt=sse") => request.url.path().replace(":streamG", ":g") == api.path(),
            _ => request.url.path() == api.path(),
        };
        Mock::given(is_endpoint).respond_with(respond).mount(&http).await;
        Self { api, http }
    }

    pub fn client(&self) -> Client {
        self.api.client().base_url(format!("{}/v1", self.http.uri()))
    }

    pub async fn bodies(&self) -> Vec<Value> {
        self.http.received_requests().await.unwrap().iter().map(|request| request.body_json().unwrap()).collect()
    }

    pub async fn last_body(&self) -> Value {
        self.bodies().await.pop().unwrap()
    }

    /// Whether the last request asked for a stream.
    pub async fn was_streamed(&self) -> bool {
        is_streamed(self.http.received_requests().await.unwrap().last().unwrap())
    }

    /// Why the server answers `body` with a 400, if it does.
    pub async fn complaint(&self, body: &Value) -> Option<String> {
        let url = format!("{}{}", self.http.uri(), self.api.path());
        let reply = reqwest::Client::new().post(url).json(body).send().await.unwrap();
        if reply.status() == 400 { Some(reply.text().await.unwrap()) } else { None }
    }
}
