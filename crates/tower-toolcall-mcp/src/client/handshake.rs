//! Agrees with a server on a revision of the protocol.

use std::time::Duration;

use serde_json::{Value, json};
use tower_toolcall::{Error, ErrorKind};

use super::{
    failure::Failure,
    transport::{DISCOVER, Request, STATELESS, Transport},
};

/// The revisions that begin with `initialize`, newest first.
const OLDER: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

/// What a server said of itself.
pub(super) struct Greeting {
    pub(super) version: &'static str,
    pub(super) instructions: Option<String>,
    /// It says that its list of tools may change, and that it will announce that.
    pub(super) announces_changes: bool,
}

impl Greeting {
    /// A request as this server wants it.
    pub(super) fn request<'a>(&self, method: &'static str, params: Value) -> Request<'a> {
        if self.version == STATELESS { stateless(method, params) } else { Request::new(method, params) }
    }
}

/// Tries the newest revision. An older server turns that down, or says nothing within `wait`.
pub(super) async fn discover(transport: &Transport, wait: Duration) -> Result<Greeting, Failure> {
    let is_supported =
        |result: &Value| result["supportedVersions"].as_array().is_some_and(|all| all.contains(&STATELESS.into()));
    match tokio::time::timeout(wait, transport.request(stateless(DISCOVER, json!({})))).await {
        Ok(Ok(result)) if is_supported(&result) => begin(transport, STATELESS, &result).await,
        Ok(Err(Failure::Other(error))) if matches!(error.kind(), ErrorKind::Denied | ErrorKind::RateLimited) => {
            Err(error.into())
        }
        Ok(_) => initialize(transport).await,
        Err(_) => match initialize(transport).await {
            // It was only slow to start.
            Err(Failure::Rpc(_)) => {
                let result = transport.request(stateless(DISCOVER, json!({}))).await?;
                begin(transport, Some(STATELESS).filter(|_| is_supported(&result)).ok_or_else(unsupported)?, &result)
                    .await
            }
            greeting => greeting,
        },
    }
}

pub(super) async fn initialize(transport: &Transport) -> Result<Greeting, Failure> {
    let params = json!({"protocolVersion": OLDER[0], "capabilities": {}, "clientInfo": client()});
    let result = transport.request(Request::new("initialize", params)).await?;
    let version = OLDER.into_iter().chain([STATELESS]).find(|version| result["protocolVersion"] == *version);
    begin(transport, version.ok_or_else(unsupported)?, &result).await
}

async fn begin(transport: &Transport, version: &'static str, result: &Value) -> Result<Greeting, Failure> {
    let greeting = Greeting {
        version,
        instructions: result["instructions"].as_str().map(str::to_owned),
        announces_changes: result["capabilities"]["tools"]["listChanged"] == true,
    };
    let probe = greeting.request(if version == STATELESS { DISCOVER } else { "ping" }, json!({}));
    transport.begin(version, probe).await?;
    Ok(greeting)
}

fn stateless<'a>(method: &'static str, mut params: Value) -> Request<'a> {
    let meta = &mut params["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    meta["io.modelcontextprotocol/clientInfo"] = client();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    Request::new(method, params)
}

fn client() -> Value {
    json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")})
}

fn unsupported() -> Error {
    Error::new(ErrorKind::Misconfigured, "The MCP server speaks no revision of the protocol that this client knows.")
}
