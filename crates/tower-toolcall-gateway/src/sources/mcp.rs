//! An MCP server as a source.

use anyhow::anyhow;
use tower_toolcall::{Tool, Tools};
use tower_toolcall_mcp::{Client, Listing, Live};

use super::{Function, Offer, process, why};
use crate::config::Server;

/// Connects, and then gives `offer` each list that the server has. From then on the client reconnects by itself.
pub(super) async fn follow(
    source: &str,
    namespace: Option<&str>,
    server: &Server,
    trusts_annotations: bool,
    offer: impl Fn(Offer),
) -> anyhow::Result<()> {
    let client = match server {
        Server::Process { command, environment } => Client::stdio(process::command(source, command, environment)?),
        Server::Http { url, headers } => Client::http_with_headers(url, headers.clone()),
    };
    // A server with no namespace is a wrapped one, whose results are only ever read over MCP.
    let client = match namespace {
        Some(namespace) => client.pass_on_errors().namespace(namespace),
        None => client.pass_on_errors().keep_blocks(),
    };
    let client = if trusts_annotations { client.trust_annotations() } else { client };
    let Live { catalogue, listing, .. } = client.connect_live().await.map_err(|error| anyhow!(why(&error)))?;
    let mut changes = catalogue.changes();
    offer(offer_of(&catalogue.snapshot(), &listing, namespace));
    while let Some(tools) = changes.next().await {
        offer(offer_of(&tools, &listing, namespace));
    }
    Ok(())
}

fn offer_of(tools: &Tools, listing: &Listing, namespace: Option<&str>) -> Offer {
    let in_full = |name: &str| namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}-{name}"));
    let function = |tool: &Tool| {
        let alias = listing.tool(tool.definition().name()).and_then(|listed| listed["name"].as_str().map(in_full));
        Function { tool: tool.clone(), alias, route: None }
    };
    Offer {
        functions: tools.iter().map(function).collect(),
        skipped: listing.skipped().into_iter().map(|tool| (in_full(&tool.name), tool.reason)).collect(),
        listing: Some(listing.clone()),
        ..Offer::default()
    }
}
