//! A server that does as a test tells it, byte for byte, on a stream or over HTTP.

use std::{
    future::{pending, ready},
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{body::Bytes, response::IntoResponse};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    sync::broadcast,
};
use tower_toolcall::{Error, Tools};
use tower_toolcall_mcp::Client;

use crate::{
    mcp::fixture::{handshake, listed},
    support::{secs, servers::serve_on_loopback},
};

/// What the server does about a call.
pub enum Do {
    /// Each `$ID` becomes the request's id.
    Send(Vec<u8>),
    /// The same, with an HTTP status.
    Refuse(u16, Vec<u8>),
    Ignore,
    /// It never reads or writes again.
    Freeze,
    /// It sends pings without end, and reads nothing.
    Flood,
    Die,
}

pub fn raw_result(result: &str) -> Vec<u8> {
    format!(r#"{{"result":{result},"jsonrpc":"2.0","id":$ID}}"#).into()
}

pub fn say(text: &str) -> Do {
    Do::Send(raw_result(&json!({"content": [{"type": "text", "text": text}]}).to_string()))
}

pub fn fail_with(text: &str) -> Do {
    Do::Send(raw_result(&json!({"content": [{"type": "text", "text": text}], "isError": true}).to_string()))
}

pub fn rpc_error(code: i32, message: &str) -> Vec<u8> {
    format!(r#"{{"jsonrpc":"2.0","id":$ID,"error":{}}}"#, json!({"code": code, "message": message})).into()
}

pub fn write(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

pub async fn ask(tools: &Tools, name: &str) -> Result<String, Error> {
    Ok(tools.invoke(name, json!({})).await?.into_data())
}

pub async fn listen(app: axum::Router) -> String {
    format!("http://{}/mcp", serve_on_loopback(app).await)
}

#[derive(Default)]
pub struct State {
    pub tools: Vec<Value>,
    /// It speaks 2026-07-28.
    pub is_stateless: bool,
    /// What it says of itself in that revision.
    pub capabilities: Value,
    /// The headers and the parameters of each `tools/call`.
    pub calls: Vec<(HeaderMap, Value)>,
    pub lists: usize,
    pub connections: usize,
}

type Script = dyn Fn(&mut State, &Value) -> Do + Send + Sync;

#[derive(Clone)]
pub struct Rogue {
    state: Arc<Mutex<State>>,
    script: Arc<Script>,
    announcements: broadcast::Sender<&'static str>,
}

impl Rogue {
    /// Has one tool, `t`, which it calls read-only. `script` gets the parameters of each call.
    pub fn new(script: impl Fn(&mut State, &Value) -> Do + Send + Sync + 'static) -> Self {
        let state = Arc::new(Mutex::new(State { tools: vec![listed("t")], ..State::default() }));
        Self { state, script: Arc::new(script), announcements: broadcast::Sender::new(4096) }
    }

    pub fn with_tools(self, tools: impl Into<Vec<Value>>) -> Self {
        self.state().tools = tools.into();
        self
    }

    pub fn stateless(self) -> Self {
        self.state().is_stateless = true;
        self
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn announce_change(&self) {
        self.announcements.send("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n").unwrap();
    }

    /// Closes every stream.
    pub fn restart(&self) {
        self.announcements.send("").unwrap();
    }

    fn answer(&self, headers: HeaderMap, request: &Value) -> Do {
        let (state, result) = (&mut *self.state(), |result: Value| Do::Send(raw_result(&result.to_string())));
        let done = match request["method"].as_str() {
            _ if request["id"].is_null() => Do::Ignore,
            Some("server/discover") if state.is_stateless => {
                result(json!({"supportedVersions": ["2026-07-28"], "capabilities": state.capabilities}))
            }
            Some("server/discover") => Do::Refuse(400, rpc_error(-32601, "Method not found")),
            Some("initialize") => result(handshake()),
            Some("ping") => result(json!({})),
            Some("tools/list") => {
                state.lists += 1;
                result(json!({"tools": state.tools}))
            }
            Some("tools/call") => {
                state.calls.push((headers, request["params"].clone()));
                (self.script)(state, &request["params"])
            }
            _ => Do::Ignore,
        };
        let with_id = |mut bytes: Vec<u8>| {
            while let Some(at) = bytes.contains(&b'$').then(|| bytes.iter().rposition(|byte| *byte == b'$')).flatten() {
                bytes.splice(at..at + "$ID".len(), request["id"].to_string().into_bytes());
            }
            bytes
        };
        match done {
            Do::Send(bytes) => Do::Send(with_id(bytes)),
            Do::Refuse(status, bytes) => Do::Refuse(status, with_id(bytes)),
            other => other,
        }
    }

    pub fn on_a_stream(&self) -> Client {
        let rogue = self.clone();
        Client::stream(move || {
            let (near, far) = duplex(1 << 12);
            rogue.state().connections += 1;
            tokio::spawn(rogue.clone().serve(far));
            ready(Ok(near))
        })
    }

    async fn serve(self, stream: DuplexStream) -> Option<()> {
        let (mut lines, mut announcements) = (BufReader::new(stream).lines(), self.announcements.subscribe());
        loop {
            let done = tokio::select! {
                biased;
                Ok(line) = announcements.recv() => if line.is_empty() { Do::Die } else { Do::Send(line.into()) },
                line = lines.next_line() => self.answer(HeaderMap::new(), &serde_json::from_str(&line.ok()??).unwrap()),
            };
            let stream = lines.get_mut();
            match done {
                Do::Send(bytes) | Do::Refuse(_, bytes) => stream.write_all(&[&bytes[..], b"\n"].concat()).await.ok()?,
                Do::Ignore => {}
                Do::Freeze => pending().await,
                Do::Flood => loop {
                    let pings = "{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\"}\n".repeat(2000);
                    stream.write_all(pings.as_bytes()).await.ok()?;
                    tokio::time::sleep(secs(1)).await;
                },
                Do::Die => return None,
            }
        }
    }

    /// Serves HTTP, with each reply as JSON or as an event, and gives the URL.
    pub async fn url(&self, as_events: bool) -> String {
        let rogue = self.clone();
        let respond = move |headers: HeaderMap, body: Bytes| {
            let request: Value = serde_json::from_slice(&body).unwrap_or_default();
            let done = rogue.answer(headers, &request);
            let (json, events) = ([(CONTENT_TYPE, "application/json")], [(CONTENT_TYPE, "text/event-stream")]);
            async move {
                match done {
                    Do::Send(bytes) if as_events => {
                        let event = |line: &[u8]| [b"data: ", line, b"\n\n"].concat();
                        (events, Vec::from_iter(bytes.split(|byte| *byte == b'\n').map(event)).concat()).into_response()
                    }
                    Do::Send(bytes) => (json, bytes).into_response(),
                    Do::Refuse(status, bytes) => (StatusCode::from_u16(status).unwrap(), json, bytes).into_response(),
                    Do::Ignore if request["id"].is_null() => StatusCode::ACCEPTED.into_response(),
                    Do::Die => (events, "").into_response(),
                    Do::Ignore | Do::Freeze | Do::Flood => pending().await,
                }
            }
        };
        listen(axum::Router::new().fallback(respond)).await
    }

    pub async fn on_every_transport(&self) -> [Client; 3] {
        [self.on_a_stream(), Client::http(self.url(false).await), Client::http(self.url(true).await)]
    }
}
