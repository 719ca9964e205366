use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{FutureExt, future::BoxFuture};
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tower::Service;
use tower_toolcall::{Call, Error, ErrorKind, Reply, serve::IdempotencyKey};

use super::{
    connection::{Connecting, Connection, Session},
    failure, result,
};
use crate::IDEMPOTENCY_KEY;

/// One of a server's tools. It connects while it gets ready, so a write that cannot connect has not started.
pub(super) struct RemoteTool {
    connection: Arc<Connection>,
    name: Arc<str>,
    is_trusted: bool,
    state: State,
}

enum State {
    Idle,
    Connecting(Connecting),
    Ready(Arc<Session>),
}

impl RemoteTool {
    pub(super) fn new(connection: Arc<Connection>, name: Arc<str>, is_trusted: bool) -> Self {
        Self { connection, name, is_trusted, state: State::Idle }
    }
}

impl Clone for RemoteTool {
    fn clone(&self) -> Self {
        Self::new(self.connection.clone(), self.name.clone(), self.is_trusted)
    }
}

impl Service<Call> for RemoteTool {
    type Response = Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            match &mut self.state {
                State::Idle => self.state = State::Connecting(self.connection.session()),
                State::Connecting(connecting) => {
                    let opened = ready!(connecting.poll_unpin(cx));
                    self.state = State::Idle;
                    self.state = State::Ready(opened.map_err(Error::nothing_written)?);
                }
                State::Ready(_) => return Poll::Ready(Ok(())),
            }
        }
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let State::Ready(session) = std::mem::replace(&mut self.state, State::Idle) else {
            panic!("a tool is called only once it is ready")
        };
        let arguments = call.input().as_value().and_then(Value::as_object).cloned().unwrap_or_default();
        let mut params = CallToolRequestParams::new(self.name.to_string()).with_arguments(arguments);
        params.meta = key_for_server(&call).map(|key| Map::from_iter([(IDEMPOTENCY_KEY.into(), key.into())]).into());
        let is_trusted = self.is_trusted;
        Box::pin(async move {
            if session.peer().is_transport_closed() {
                return Err(Error::from(ErrorKind::NetworkError).nothing_written());
            }
            // This sends once, and tells the server to cancel if it is dropped.
            match session.peer().call_tool_once(params).await {
                Ok(CallToolResponse::Complete(result)) => result::read(result, is_trusted),
                Ok(_) => Err(Error::new(
                    ErrorKind::UpstreamError,
                    "The tool asked for more input or started a task, and neither is supported.",
                )),
                Err(error) => {
                    if failure::ends_session(&error) {
                        session.retire();
                    }
                    Err(failure::of_request(error))
                }
            }
        })
    }
}

/// The call's idempotency key. Servers store it, so the digest must not change.
///
/// To the server, all our callers are one. Two that chose the same key must not get each other's result.
fn key_for_server(call: &Call) -> Option<String> {
    let (key, caller) = (call.idempotency_key()?, call.caller().map(|caller| caller.as_str()));
    Some(match key.parse::<IdempotencyKey>() {
        Ok(key) if caller.is_none() => key.into(),
        _ => URL_SAFE_NO_PAD.encode(Sha256::digest(json!([caller, key]).to_string())),
    })
}
