//! Classifies what goes wrong around a tool. What the tool itself reports is in [`super::result`].

use rmcp::{
    ServiceError,
    model::ErrorCode,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use tower::BoxError;
use tower_toolcall::{Error, ErrorKind};

pub(super) fn unreachable(source: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::NetworkError, "The MCP server could not be reached.").with_source(source)
}

pub(super) fn of_handshake(error: ClientInitializeError) -> Error {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => of_handshake(*fallback),
        ClientInitializeError::TransportError { error, .. } => of_transport(&error).with_source(error),
        error => unreachable(error),
    }
}

pub(super) fn of_request(error: ServiceError) -> Error {
    match &error {
        // Older servers report bad arguments this way. A tool that has written can too, so it is no refusal.
        ServiceError::McpError(error) if error.code == ErrorCode::INVALID_PARAMS => {
            Error::new(ErrorKind::UpstreamError, error.message.clone())
        }
        ServiceError::McpError(error) if error.code == ErrorCode::INTERNAL_ERROR => ErrorKind::Transient.into(),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed | ServiceError::Cancelled { .. } => ErrorKind::NetworkError.into(),
        _ => ErrorKind::UpstreamError.into(),
    }
    .with_source(error)
}

/// Whether the server may have gone, or forgotten us.
pub(super) fn ends_session(error: &ServiceError) -> bool {
    match error {
        // What the TypeScript and Python SDKs answer to a session that they do not know.
        ServiceError::McpError(error) => {
            matches!(error.code.0, -32000 | -32001 | -32600) && error.message.to_lowercase().contains("session")
        }
        ServiceError::TransportSend(error) => {
            !matches!(of_transport(error).kind(), ErrorKind::RateLimited | ErrorKind::Transient)
        }
        error => matches!(error, ServiceError::TransportClosed),
    }
}

fn of_transport(error: &DynamicTransportError) -> Error {
    let broken = Error::from(ErrorKind::NetworkError);
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.is_connect() => broken.nothing_written(),
        Some(StreamableHttpError::Client(error)) if error.is_builder() => {
            Error::new(ErrorKind::Misconfigured, "The MCP server's address is not a usable URL.")
        }
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            ErrorKind::Denied.into()
        }
        Some(StreamableHttpError::HttpStatus(error)) => of_status(error.status, error.retry_after.as_deref()),
        Some(StreamableHttpError::SessionExpired) => broken.nothing_written(),
        // rmcp gives other statuses only as text.
        Some(StreamableHttpError::UnexpectedServerResponse(text)) => {
            let status = text.strip_prefix("HTTP ").and_then(|rest| rest.get(..3)?.parse().ok());
            status.map_or(broken, |status| of_status(status, None))
        }
        Some(StreamableHttpError::ResponseBodyTooLarge { .. }) => ErrorKind::UpstreamError.into(),
        _ => broken,
    }
}

fn of_status(status: u16, retry_after: Option<&str>) -> Error {
    let mut response = http::Response::builder().status(status);
    if let Some(wait) = retry_after {
        response = response.header(http::header::RETRY_AFTER, wait);
    }
    let classified = response.body(()).ok().and_then(|response| tower_toolcall::Classify::classify(response).err());
    classified.unwrap_or_else(|| ErrorKind::UpstreamError.into())
}
