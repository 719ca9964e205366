//! Classifies what goes wrong around a tool. What the tool itself reports is in [`super::result`].

use serde_json::Value;
use tower::BoxError;
use tower_toolcall::{Classify, Error, ErrorKind};

/// Why a request has no result.
pub(super) enum Failure {
    Rpc(RpcError),
    Other(Error),
}

/// A server's JSON-RPC error.
pub(super) struct RpcError {
    pub(super) code: i64,
    pub(super) message: String,
    /// Its HTTP status says that the server is failing.
    pub(super) is_outage: bool,
    /// Its HTTP status is 400. Without that, a code from -32000 to -32099 may be an older server's own, or a tool's.
    pub(super) is_bad_request: bool,
}

impl RpcError {
    pub(super) const PARSE_ERROR: i64 = -32700;
    pub(super) const METHOD_NOT_FOUND: i64 = -32601;
    const INTERNAL_ERROR: i64 = -32603;
    pub(super) const HEADER_MISMATCH: i64 = -32020;
    pub(super) const UNSUPPORTED_VERSION: i64 = -32022;

    pub(super) fn read(error: &Value) -> Self {
        // Some servers keep a stock message, and put what went wrong in the data.
        let mut texts: Vec<_> =
            [error, &error["message"], &error["data"]].into_iter().filter_map(Value::as_str).collect();
        texts.retain(|text| !text.trim().is_empty());
        texts.dedup();
        Self {
            code: error["code"].as_i64().unwrap_or(Self::INTERNAL_ERROR),
            message: texts.join(": "),
            is_outage: false,
            is_bad_request: false,
        }
    }

    /// What the TypeScript and Python SDKs answer to a session that they do not know.
    pub(super) fn is_about_session(&self) -> bool {
        matches!(self.code, -32000 | -32001 | -32600) && self.message.to_lowercase().contains("session")
    }

    /// Many servers report a tool's own failure this way, such as a missing file, so the model gets the text, and it counts
    /// as an outage only if it says nothing else. A tool that has written can fail so too, so it is no refusal.
    fn into_error(self) -> Error {
        let stock = self.message.trim_end_matches('.').to_lowercase();
        let is_bare =
            self.code == Self::INTERNAL_ERROR && matches!(&*stock, "" | "internal error" | "internal server error");
        let kind = if is_bare || self.is_outage { ErrorKind::Transient } else { ErrorKind::UpstreamError };
        let error = if self.message.is_empty() { kind.into() } else { Error::new(kind, self.message) };
        error.with_source(format!("JSON-RPC error {}", self.code))
    }
}

impl Failure {
    /// The code with which an HTTP server turned the request itself down.
    pub(super) fn refusal(&self) -> Option<i64> {
        if let Self::Rpc(RpcError { code, is_bad_request: true, .. }) = self { Some(*code) } else { None }
    }

    /// Whether the server may have gone, or forgotten us. Unless it `has_session_id`, a session that it names is a tool's.
    pub(super) fn ends_session(&self, has_session_id: bool) -> bool {
        match self {
            Self::Rpc(error) => {
                (has_session_id && error.is_about_session()) || self.refusal() == Some(RpcError::UNSUPPORTED_VERSION)
            }
            Self::Other(error) => matches!(error.kind(), ErrorKind::NetworkError | ErrorKind::NotFound),
        }
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rpc(error) => error.into_error(),
            Failure::Other(error) => error,
        }
    }
}

pub(super) fn unreachable(source: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::NetworkError, "The MCP server could not be reached.").with_source(source)
}

pub(super) fn unreadable(source: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::UpstreamError, "The MCP server's reply could not be read.").with_source(source)
}

pub(super) fn too_large() -> Error {
    Error::new(ErrorKind::UpstreamError, "The MCP server's reply is larger than 16 MiB.")
}

/// The URL is left out, as it may hold a key.
pub(super) fn of_http(error: reqwest::Error) -> Error {
    let error = error.without_url();
    if error.is_connect() { unreachable(error) } else { Error::from(ErrorKind::NetworkError).with_source(error) }
}

pub(super) fn of_status(response: &reqwest::Response) -> Error {
    let mut head = http::Response::new(());
    (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
    let error = head.classify().err().unwrap_or_else(|| ErrorKind::UpstreamError.into());
    error.with_source(format!("HTTP status {}", response.status()))
}
