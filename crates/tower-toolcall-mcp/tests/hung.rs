//! Calls to a hung server leave no task and no memory behind. The heap is the whole process's, so this is one test.

use std::{alloc::System, future::pending, time::Duration};

use axum::{Json, http::StatusCode, response::IntoResponse};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::{net::TcpListener, runtime::Handle, time::Instant};
use tower_toolcall::{ErrorKind, Tools};
use tower_toolcall_mcp::Client;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const CALLS: usize = 10_000;
const AT_ONCE: usize = 100;

/// Under 7 bytes for each call, for the tables that tokio and hyper keep at their largest size.
const SLACK: usize = 64 << 10;

fn handshake() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
}

fn list() -> Value {
    json!({"tools": [{"name": "hang", "inputSchema": {"type": "object"}}]})
}

fn tasks_and_bytes() -> (usize, usize) {
    let stats = HEAP.stats();
    (Handle::current().metrics().num_alive_tasks(), stats.bytes_allocated - stats.bytes_deallocated)
}

async fn call(tools: &Tools, count: usize) {
    let one = async |_| {
        let error = tools.invoke::<Value>("hang", json!({"text": "x".repeat(1000)})).await.unwrap_err();
        assert!(matches!(error.cause_kind(), ErrorKind::Timeout | ErrorKind::NetworkError), "{error:?}");
    };
    stream::iter(0..count).for_each_concurrent(AT_ONCE, one).await;
}

/// The client stays alive throughout.
async fn check(name: &str, client: Client) {
    let tools = client.connect().await.unwrap().tools.map(|tool| tool.timeout(Duration::from_millis(20)));
    let (tasks, bytes) = tasks_and_bytes();
    call(&tools, CALLS).await;
    let end = Instant::now() + Duration::from_secs(20);
    loop {
        let now = tasks_and_bytes();
        if now.0 <= tasks && now.1 <= bytes + SLACK {
            println!("{name}: {tasks} tasks and {bytes} bytes before, {} and {} after", now.0, now.1);
            break;
        }
        assert!(Instant::now() < end, "{name}: {tasks} tasks and {bytes} bytes have become {now:?}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    drop(tools);
    while Handle::current().metrics().num_alive_tasks() > 1 {
        assert!(Instant::now() < end, "{name}: a task outlives the client");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn respond(Json(request): Json<Value>) -> impl IntoResponse {
    let result = match request["method"].as_str() {
        Some("initialize") => handshake(),
        Some("tools/list") => list(),
        Some("notifications/initialized") => return Err(StatusCode::ACCEPTED),
        Some("server/discover") => return Err(StatusCode::BAD_REQUEST),
        _ => pending().await,
    };
    Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})))
}

/// A process that gives its list, and then runs `hang`.
#[cfg(unix)]
fn process(hang: &str) -> Client {
    const SERVER: &str = r#"
        answer() {
            read -r line
            id=${line#*\"id\":}
            printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$1"
        }
        answer {}; answer "$HANDSHAKE"; read -r line; answer "$LIST"; eval "$HANG""#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", SERVER]).env("HANDSHAKE", handshake().to_string()).env("LIST", list().to_string());
    command.env("HANG", hang);
    Client::stdio(command)
}

#[tokio::test]
async fn ten_thousand_calls_to_a_hung_server_leave_nothing_behind() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    check("HTTP", Client::http(url)).await;
    #[cfg(unix)]
    {
        check("a process that reads and never answers", process("cat >/dev/null")).await;
        // It ends a moment after its output has closed, which spares the test the wait for a signal.
        check("a process that does not read", process("while echo; do sleep 0.1; done")).await;
    }
}
