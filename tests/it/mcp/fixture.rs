//! Both ends of MCP as plain JSON lines, so that what is asserted is what is on the wire.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex, split};
use tower_toolcall::{Definition, Effect, Tool, Tools, plan::Dispatcher};
use tower_toolcall_mcp::{Client, Server};

use crate::support::{ms, secs};

pub struct Wire(BufReader<DuplexStream>);

impl Wire {
    pub fn to(tools: impl Into<Dispatcher>) -> Self {
        Self::of(Server::new(tools))
    }

    pub fn of(server: Server) -> Self {
        Self::over(serve(server))
    }

    pub fn over(stream: DuplexStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub async fn send(&mut self, line: impl ToString) {
        self.0.write_all((line.to_string() + "\n").as_bytes()).await.unwrap();
    }

    pub async fn next(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        serde_json::from_str(&line).ok()
    }

    pub async fn ask(&mut self, line: impl ToString) -> Value {
        self.send(line).await;
        self.next().await.unwrap()
    }

    pub async fn list(&mut self) -> Value {
        self.ask(request("tools/list", json!({}))).await["result"].take()
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask(call(name, arguments)).await["result"].take()
    }
}

fn serve(server: Server) -> DuplexStream {
    let (near, far) = duplex(1 << 16);
    let (input, output) = split(far);
    tokio::spawn(server.serve(input, output));
    near
}

pub fn request(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {},
        "progressToken": "token",
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub fn call(name: &str, arguments: Value) -> Value {
    request("tools/call", json!({"name": name, "arguments": arguments}))
}

/// The JSON in a result's first block.
pub fn text(result: &Value) -> Value {
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

pub fn one(tool: Tool) -> Tools {
    Tools::new().tool(tool)
}

pub fn client_of(tools: Tools) -> Client {
    Client::stream(move || std::future::ready(Ok(serve(Server::new(tools.clone())))))
}

/// A client of a server from before 2026-07-28, which gives `answer`'s result or dies if there is none.
pub fn client_of_script(answer: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> Client {
    let answer = Arc::new(answer);
    Client::stream(move || {
        let ((near, far), answer) = (duplex(1 << 16), answer.clone());
        tokio::spawn(async move {
            let mut wire = Wire::over(far);
            while let Some(request) = wire.next().await {
                let result = match request["method"].as_str()? {
                    "server/discover" => return None::<()>,
                    "initialize" => handshake(),
                    _ if request["id"].is_null() => continue,
                    method => answer(method, &request["params"])?,
                };
                wire.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).await;
            }
            None
        });
        std::future::ready(Ok(near))
    })
}

pub fn handshake() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
}

pub fn listed(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}})
}

/// A read that never ends, and whether a call is in it.
pub fn hanging() -> (Tool, impl Fn() -> bool) {
    let count = Arc::new(());
    let weak = Arc::downgrade(&count);
    let definition = Definition::new("hang", "Never ends.", json!({})).with_effect(Effect::ReadOnly);
    let tool = Tool::from_fn(definition, move |_, _| {
        let held = weak.upgrade();
        async move {
            let _held = held;
            std::future::pending::<Result<(), _>>().await
        }
    });
    (tool, move || Arc::strong_count(&count) > 1)
}

/// Waits for less than a function's timeout, so that it is never what ends a call.
pub async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(secs(20), waiting).await.unwrap();
}
