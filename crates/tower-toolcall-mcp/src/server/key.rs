//! A call's idempotency key, from its `_meta` or from the header of its HTTP request.

use http::request::Parts;
use rmcp::{ErrorData, RoleServer, service::RequestContext};
use serde_json::Value;
use tower_toolcall::{Error, ErrorKind, serve::IdempotencyKey};

use crate::IDEMPOTENCY_KEY;

pub(super) struct Sent {
    pub(super) key: Option<IdempotencyKey>,
    is_header: bool,
}

impl Sent {
    /// A fault here is the client's and not its model's, so it is an error of the protocol.
    pub(super) fn read(request: &RequestContext<RoleServer>) -> Result<Self, ErrorData> {
        let refuse = |why: &str| ErrorData::invalid_params(format!("{why} Nothing ran."), None);
        let in_header =
            request.extensions.get::<Parts>().map_or(Ok(None), |head| IdempotencyKey::from_headers(&head.headers));
        let in_header = in_header.map_err(|error| refuse(error.message()))?;
        let in_meta = match request.meta.get(IDEMPOTENCY_KEY) {
            None | Some(Value::Null) => None,
            Some(Value::String(key)) => Some(key.parse().map_err(|error: Error| refuse(error.message()))?),
            Some(_) => return Err(refuse("_meta.idempotencyKey must be a string.")),
        };
        if in_header.is_some() && in_meta.is_some() && in_header != in_meta {
            return Err(refuse("The Idempotency-Key header and _meta.idempotencyKey differ. Send only one."));
        }
        Ok(Self { is_header: in_header.is_some(), key: in_header.or(in_meta) })
    }

    /// Many clients can set headers only for a whole connection, which a conflict then has to point out.
    pub(super) fn explain(&self, error: Error) -> Error {
        if !self.is_header || error.kind() != ErrorKind::KeyConflict {
            return error;
        }
        let message = format!(
            "{} If the client sends one Idempotency-Key header with every call, it must leave that header out \
             or send a new key for each call.",
            error.message()
        );
        error.with_message(message)
    }
}
