//! What any reader of a stream may know of an outcome: nothing that a function or a model wrote.

use serde_json::Value;

use crate::{Envelope, Error, Source};

/// Adds `success` to the object `data`, and the `code` of a failure.
pub(super) fn with_status(mut data: Value, error: Option<&Error>) -> Value {
    data["success"] = error.is_none().into();
    if let Some(error) = error {
        data["code"] = error.kind().code().into();
    }
    data
}

/// Adds the status of a call, and the `source` of degraded data.
pub(super) fn with_outcome(data: Value, envelope: &Envelope) -> Value {
    let mut data = with_status(data, envelope.result().err());
    match envelope.result().map(|reply| reply.source()) {
        Ok(Source::Stale { .. }) => data["source"] = "stale".into(),
        Ok(Source::Fallback) => data["source"] = "fallback".into(),
        Ok(Source::Live) | Err(_) => {}
    }
    data
}
