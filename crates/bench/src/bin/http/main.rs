//! Puts `into_http` under wrk on loopback. Needs wrk, and Linux for the memory figures.

mod soak;
mod throughput;
mod wrk;

use std::process::ExitCode;

use axum::Router;
use tokio::{net::TcpListener, runtime::Builder};

fn main() -> ExitCode {
    // One thread serves, and wrk has another core to itself.
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let serve = |app: Router| {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, app).into_future());
        url
    };
    match std::env::args().nth(1).as_deref() {
        Some("throughput") => throughput::run(serve),
        Some("soak") => soak::run(serve),
        _ => {
            eprintln!("usage: http throughput|soak");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
