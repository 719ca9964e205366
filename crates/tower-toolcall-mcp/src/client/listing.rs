use std::sync::Arc;

use rmcp::model::{ClientRequest, ListToolsRequest, PaginatedRequestParams};
use serde_json::{Value, json};
use tower_toolcall::{Definition, Effect, Error, ErrorKind, Tool, Tools};

use super::{
    Remote, Skipped,
    call::RemoteTool,
    connection::{Connection, Session},
    failure, names,
};

const MAX_PAGES: usize = 1_000;
const MAX_TOOLS: usize = 10_000;

/// Every page's tools, as JSON, so that one which is malformed does not take the others with it.
pub(super) async fn fetch(session: &Session) -> Result<Vec<Value>, Error> {
    let unusable = |message| Error::new(ErrorKind::UpstreamError, message);
    let (mut tools, mut cursor) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        let page = session.peer().send_request(ClientRequest::ListToolsRequest(request)).await;
        let page = json!(page.map_err(failure::of_request)?);
        tools.extend_from_slice(page["tools"].as_array().ok_or_else(|| unusable("The MCP server gave no list."))?);
        if tools.len() > MAX_TOOLS {
            break;
        }
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(unusable("The MCP server's list of tools goes on past 1,000 pages or 10,000 tools."))
}

pub(super) fn register(
    listed: &[Value],
    connection: &Arc<Connection>,
    namespace: Option<&str>,
    is_trusted: bool,
) -> Remote {
    let given: Vec<_> = listed.iter().map(|tool| tool["name"].as_str().unwrap_or_default()).collect();
    let mut remote = Remote { tools: Tools::new(), skipped: Vec::new() };
    for ((tool, &name), portable) in listed.iter().zip(&given).zip(names::portable(&given, namespace)) {
        let service = RemoteTool::new(connection.clone(), name.into(), is_trusted);
        let registered = if name.is_empty() {
            Err("it has no name".to_owned())
        } else {
            let tool = Tool::try_new(definition(portable, tool, is_trusted), service);
            tool.and_then(|tool| remote.tools.try_insert(tool)).map_err(|error| error.to_string())
        };
        if let Err(reason) = registered {
            tracing::warn!(name, ?reason, "an MCP tool was skipped");
            remote.skipped.push(Skipped { name: name.to_owned(), reason });
        }
    }
    remote
}

fn definition(name: String, tool: &Value, is_trusted: bool) -> Definition {
    let says = |hint: &str| is_trusted && tool["annotations"][hint] == true;
    let effect = match (says("readOnlyHint"), says("idempotentHint")) {
        (true, _) => Effect::ReadOnly,
        (false, true) => Effect::Idempotent,
        (false, false) => Effect::Writes,
    };
    let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
    let definition = Definition::new(name, description, tool["inputSchema"].clone()).with_effect(effect);
    match &tool["outputSchema"] {
        schema @ Value::Object(_) => definition.with_returns(schema.clone()),
        _ => definition,
    }
}
