//! What `client.py` and `client.mts` call.

use schemars::JsonSchema;
use serde::Serialize;
use tokio::net::TcpListener;
use tower_toolcall::{CallContext, Error, Progress, Tools, tool};
use tower_toolcall_mcp::{Content, Server, TraceContext};

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

/// Adds two numbers.
#[tool(read_only)]
async fn add(a: i32, b: i32) -> Sum {
    Sum { sum: i64::from(a) + i64::from(b) }
}

/// Is always refused.
#[tool(writes)]
async fn refund() -> Result<String, Error> {
    Err(Error::rejected("The order is closed."))
}

/// Gives an image and a sentence.
#[tool(read_only)]
async fn draw() -> Content {
    Content::new().image([1, 2, 3], "image/png").text("A dot.")
}

/// Reports progress, and gives the trace that it was called in.
#[tool(read_only)]
async fn work(context: CallContext) -> String {
    for done in 1..=3 {
        context.report_progress(Progress::new(done).of(3)).await;
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    context.extension().map(TraceContext::parent).unwrap_or_default()
}

pub fn server() -> Server {
    Server::new(Tools::from_iter([add::tool(), refund::tool(), draw::tool(), work::tool()])).instructions("Add first.")
}

/// Serves on a free port, and prints its URL.
pub async fn over_http() -> std::io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}/mcp", listener.local_addr()?);
    axum::serve(listener, axum::Router::new().nest_service("/mcp", server().into_http())).await
}
