//! What `serve` prints once it listens.

use std::net::SocketAddr;

use serde_json::json;

use crate::{
    console::Console,
    gateway::Gateway,
    sources::{State, count},
};

pub(super) fn of(gateway: &Gateway, console: &Console, address: SocketAddr) -> String {
    let status = gateway.status.borrow().clone();
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let mut lines =
        vec![format!("toolcall {} is listening on http://{address}", env!("CARGO_PKG_VERSION")), String::new()];
    let width = status.sources.keys().map(String::len).max().unwrap_or(0).max("Functions".len());
    for (name, source) in &status.sources {
        let state = match (&source.state, &source.withheld) {
            (_, Some(reason)) => reason.clone(),
            (State::Up(offer), _) if offer.skipped.is_empty() => count(offer.functions.len()),
            (State::Up(offer), _) => {
                format!(
                    "{}; {} skipped, and `toolcall check` says why",
                    count(offer.functions.len()),
                    offer.skipped.len()
                )
            }
            (State::Connecting, _) => "still starting; it joins when it is up".to_owned(),
            (State::Down(reason) | State::Invalid(reason), _) => format!("down; it joins when it is up. {reason}"),
        };
        lines.push(format!("  {name:width$}  {state}"));
    }
    lines.push(String::new());
    for (what, path) in [("MCP", "mcp"), ("Functions", "tools"), ("Health", "health"), ("Metrics", "metrics")] {
        lines.push(format!("  {what:width$}  http://{host}/{path}"));
    }
    let password = console.made_token().unwrap_or("in `console_token`");
    lines.push(format!(
        "  {:width$}  http://{host}/console  with any user name, and the password {password}",
        "Console"
    ));
    let mut server = json!({"type": "http", "url": format!("http://{host}/mcp")});
    if let Some(caller) = status.config.callers.keys().next() {
        server["headers"] = json!({"Authorization": format!("Bearer <the token of {caller}>")});
    }
    lines.push(format!("\nFor an MCP client's settings:\n\n  {}\n", json!({"mcpServers": {"toolcall": server}})));
    lines.join("\n")
}
