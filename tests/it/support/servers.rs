//! Servers on loopback, in this process or in one of their own.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Child, Command, Stdio},
};

use axum::Router;
use tokio::net::TcpListener;

pub async fn serve_on_loopback(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// A program that prints the address at which it listens. Dropping it kills it.
pub struct Program {
    pub process: Child,
    pub address: String,
}

impl Program {
    /// Blocks until it listens.
    pub fn start(path: &str, arguments: &[String]) -> Self {
        let process = Command::new(path).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut program = Self { process, address: String::new() };
        let mut lines = BufReader::new(program.process.stdout.take().unwrap()).lines();
        program.address = lines.next().expect("the program did not start").unwrap();
        program
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}
