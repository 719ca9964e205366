//! A module for each command.

pub mod call;
pub mod check;
pub mod serve;
mod summary;
pub mod wrap;

use std::{
    env,
    io::{self, Write},
};

use tokio_util::sync::CancellationToken;
use tower_toolcall::__private::short_digest;
use tower_toolcall_mcp::Server;

use crate::{
    config::{Kind, Location, Origin, Server as McpServer},
    gateway::Gateway,
};

/// The caller of the calls that come with no token.
///
/// Gateways with no file share one store, and two of their sources may each have a `commit`. So a source from the command
/// line gives a caller of its own, which is the same at each start.
fn own_caller(origin: &Origin, usual: &str) -> String {
    let Some(only) = origin.only() else { return usual.to_owned() };
    let mut source = Vec::new();
    let mut add = |part: &[u8]| source.extend([part, b"\0"].concat());
    match &only.kind {
        Kind::OpenApi(api) => match (&api.base_url, &api.document) {
            (Some(url), _) | (None, Location::Url(url)) => add(url.as_bytes()),
            (None, Location::File(path)) => add(path.as_os_str().as_encoded_bytes()),
        },
        Kind::Mcp { server: McpServer::Http { url, .. }, .. } => add(url.as_bytes()),
        Kind::Mcp { server: McpServer::Process { command, .. }, .. } => {
            add(env::current_dir().unwrap_or_default().as_os_str().as_encoded_bytes());
            command.iter().for_each(|word| add(word.as_encoded_bytes()));
        }
    }
    format!("{usual}-{}", short_digest(source, 12))
}

/// Serves until the client closes standard input or `stop` is cancelled, and then waits for the running writes.
async fn serve_stdio(server: Server, gateway: &Gateway, stop: CancellationToken) -> io::Result<()> {
    let mut serving = std::pin::pin!(server.serve_stdio());
    if let Some(ended) = stop.run_until_cancelled(&mut serving).await {
        return ended;
    }
    let finishing = async {
        gateway.catalogue.writes_finished().await;
        // The last answer is on its way out, and a call may have come in meanwhile.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        gateway.catalogue.writes_finished().await;
    };
    tokio::select! {
        ended = serving => ended,
        () = finishing => Ok(()),
    }
}

/// Prints a line to standard output. A reader such as `head` may have left, which is no fault.
pub fn print(text: impl std::fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
