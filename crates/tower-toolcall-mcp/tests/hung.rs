//! Calls to a hung server leave no task and no memory behind. The heap is the whole process's, so this is one test.

use std::{alloc::System, future::pending, time::Duration};

use axum::{Json, http::StatusCode, response::IntoResponse};
use futures_util::future::join_all;
use serde_json::{Value, json};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::{net::TcpListener, runtime::Handle, sync::Semaphore, time::Instant};
use tower_toolcall::{Effect, Error, Reply, Tools};
use tower_toolcall_mcp::Client;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Has a permit for each call that has reached the HTTP server.
static ARRIVED: Semaphore = Semaphore::const_new(0);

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

fn hang(tools: &Tools) -> impl Future<Output = Result<Reply<Value>, Error>> {
    tools.invoke("hang", json!({"text": "x".repeat(1000)}))
}

/// Lets `count` writes time out, and says how many of them were sent.
#[cfg(unix)]
async fn time_out(tools: &Tools, count: usize) -> usize {
    use futures_util::StreamExt;
    use tower_toolcall::ErrorKind;

    let tools = tools.clone().map(|tool| tool.timeout(Duration::from_millis(20)));
    let calls = futures_util::stream::iter(0..count).map(|_| hang(&tools)).buffer_unordered(AT_ONCE);
    let kinds: Vec<_> = calls.map(|outcome| outcome.unwrap_err().kind()).collect().await;
    kinds.into_iter().filter(|kind| *kind == ErrorKind::OutcomeUnknown).count()
}

/// Gives up each read once the server has it. A short timeout would end most before they had connected.
async fn give_up(tools: &Tools) {
    for _ in 0..CALLS / AT_ONCE {
        tokio::select! {
            outcomes = join_all((0..AT_ONCE).map(|_| hang(tools))) => panic!("{:?}", outcomes[0]),
            arrived = ARRIVED.acquire_many(AT_ONCE as u32) => arrived.unwrap().forget(),
        }
    }
}

/// The client stays alive throughout.
async fn check(name: &str, client: Client, calls: impl AsyncFnOnce(&Tools)) {
    let tools = client.connect().await.unwrap().tools;
    // The handshake's connections are still closing.
    tokio::time::sleep(Duration::from_millis(50)).await;
    let (tasks, bytes) = tasks_and_bytes();
    calls(&tools).await;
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
        method => {
            ARRIVED.add_permits(usize::from(method == Some("tools/call")));
            pending().await
        }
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
    check("HTTP", Client::http(url).effect("hang", Effect::ReadOnly), give_up).await;
    #[cfg(unix)]
    {
        let some_of = |count| async move |tools: &Tools| assert!(time_out(tools, count).await > 0);
        check("a process that reads and never answers", process("cat >/dev/null"), some_of(CALLS)).await;
        // It ends a moment after its output has closed, which spares the test the wait for a signal.
        check("a process that does not read", process("while echo; do sleep 0.1; done"), some_of(CALLS)).await;
        let flood = process(r#"read -r line; while echo '{"jsonrpc":"2.0","id":1,"method":"ping"}'; do :; done"#);
        check("a process that floods", flood.hang_timeout(Duration::from_secs(1)), some_of(AT_ONCE)).await;
    }
}
