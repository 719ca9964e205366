//! MCP servers for the gateway to use: a process, and one over HTTP that can be down and can change.

use std::{
    collections::BTreeMap,
    env, io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Router, extract::Request, middleware::map_request};
use http::StatusCode;
use serde_json::{Value, json};
use tower_toolcall::{Catalogue, Definition, Tool, Tools};
use tower_toolcall_mcp::Server;

/// The command that starts [`over_stdio`].
pub fn command() -> Vec<String> {
    let program = env::current_exe().unwrap().to_str().unwrap().to_owned();
    [&program, "--exact", "mcp_server::over_stdio", "--ignored", "--nocapture", "--quiet"].map(str::to_owned).into()
}

/// The table of a source `git` that runs it, and then `more`.
pub fn settings(more: &str) -> String {
    format!("[sources.git]\ncommand = {}\n{more}", json!(command()))
}

#[test]
#[ignore = "it is the server that other tests start"]
fn over_stdio() {
    let mut commits = 0;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let said =
            |is_error: bool, text: String| json!({"isError": is_error, "content": [{"type": "text", "text": text}]});
        let result = match (request["method"].as_str().unwrap(), request["params"]["name"].as_str()) {
            _ if request["id"].is_null() => continue,
            ("initialize", _) => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "git", "version": "1"},
                "instructions": "Commit often.",
            }),
            ("tools/list", _) => json!({"tools": [
                {"name": "repo.commit", "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}}},
                {"name": "repo.about", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}},
                {"name": "leak", "inputSchema": {"type": "object"}},
                {"name": "broken", "inputSchema": {"properties": {"a": {"type": "text"}}}},
            ]}),
            (_, Some("repo.commit")) => {
                commits += 1;
                said(true, format!("Hook {commits} failed for {}.", request["params"]["arguments"]))
            }
            (_, Some("repo.about")) if request["params"]["arguments"]["result"].is_object() => {
                request["params"]["arguments"]["result"].clone()
            }
            (_, Some("repo.about")) => {
                let variables = BTreeMap::from_iter(env::vars());
                let about = json!({"pid": std::process::id(), "folder": env::current_dir().unwrap(), "env": variables});
                json!({"content": [], "structuredContent": about})
            }
            (_, Some("leak")) => {
                let words = format!("The key {} is wrong.", env::var("API_KEY").unwrap());
                eprintln!("{words}");
                said(true, words)
            }
            _ => {
                println!(
                    "{}",
                    json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "No."}})
                );
                continue;
            }
        };
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
}

/// A server over HTTP whose tools all write, and give their names.
pub struct Crm {
    url: String,
    catalogue: Catalogue,
    is_up: Arc<AtomicBool>,
}

impl Crm {
    /// It answers 503 until it has tools.
    pub async fn down() -> Self {
        let (catalogue, is_up) = (Catalogue::default(), Arc::new(AtomicBool::new(false)));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, up) = (format!("http://{}/mcp", listener.local_addr().unwrap()), is_up.clone());
        let admit = move |request: Request| {
            std::future::ready(if up.load(Ordering::SeqCst) {
                Ok(request)
            } else {
                Err(StatusCode::SERVICE_UNAVAILABLE)
            })
        };
        let app =
            Router::new().route_service("/mcp", Server::new(catalogue.clone()).into_http()).layer(map_request(admit));
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, catalogue, is_up }
    }

    pub fn offer(&self, names: &[&'static str]) {
        let tool = |&name: &&'static str| {
            Tool::from_fn(Definition::new(name, "", json!({})), move |_, _| async move { Ok(name) })
        };
        self.catalogue.refresh(Tools::from_iter(names.iter().map(tool)));
        self.is_up.store(true, Ordering::SeqCst);
    }

    /// The table of the source `crm`, and then `more`.
    pub fn settings(&self, more: &str) -> String {
        format!("[sources.crm]\nurl = \"{}\"\n{more}", self.url)
    }
}
