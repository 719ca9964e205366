use std::{
    future::pending,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower::Service;
use tower_toolcall::{Call, CallContext, Effect, Error, ErrorKind, Reply, serve::IdempotencyKey};

use super::{
    connection::{Connecting, Connection},
    effects::{Effects, Repeatability},
    failure::{Failure, RpcError},
    list::List,
    result,
    session::Session,
    transport::{self, Departure, Request},
};
use crate::{IDEMPOTENCY_KEY, TraceContext};

/// How long before its timeout a write that has not been sent is withdrawn. After the timeout, its outcome would be
/// unknown.
const MARGIN: Duration = Duration::from_millis(2);

/// One of a server's tools. It connects while it gets ready, so that connecting does not use up its timeout.
pub(super) struct RemoteTool {
    target: Arc<Target>,
    state: State,
}

pub(super) struct Target {
    pub(super) connection: Arc<Connection>,
    pub(super) effects: Arc<Effects>,
    pub(super) name: String,
    /// As it was when the tool was defined, which is what layers, rules and approvals go by.
    pub(super) repeatability: Repeatability,
}

enum State {
    Idle,
    Connecting(Connecting),
    Ready(Arc<Session>),
}

impl RemoteTool {
    pub(super) fn new(target: Arc<Target>) -> Self {
        Self { target, state: State::Idle }
    }
}

impl Clone for RemoteTool {
    fn clone(&self) -> Self {
        Self::new(self.target.clone())
    }
}

impl Service<Call> for RemoteTool {
    type Response = Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            match &mut self.state {
                State::Idle => self.state = State::Connecting(self.target.connection.session()),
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
        let target = self.target.clone();
        Box::pin(async move {
            let departure = Departure::default();
            let mut unless_answered =
                DoubtsList(Some(&*session).filter(|_| target.repeatability != Repeatability::Writes));
            let outcome = tokio::select! {
                biased;
                outcome = target.send(&session, &call, &departure) => outcome.map_err(Error::from),
                () = withdrawn(&departure, &call) => Err(ErrorKind::Timeout.into()),
            };
            let redact = |error| session.peer().redact(error);
            let outcome = outcome.map_err(redact).and_then(|result| result::read(result, &target.effects, redact));
            unless_answered.0.take_if(|_| outcome.is_ok());
            outcome.map_err(|error| if departure.withdraw() { error.nothing_written() } else { error })
        })
    }
}

impl Target {
    async fn send(&self, session: &Session, call: &Call, departure: &Departure) -> Result<Value, Failure> {
        let list = match self.repeatability {
            Repeatability::Writes => session.last_list(),
            _ if self.effects.given(&self.name).is_some() => session.last_list(),
            Repeatability::ClaimsReadOnly => session.list().await?,
            Repeatability::ReadOnly | Repeatability::Idempotent => session.certain_list().await?,
        };
        match self.send_once(session, &list, call, departure).await {
            // The tool now wants other arguments in its headers.
            Err(failure) if failure.refusal() == Some(RpcError::HEADER_MISMATCH) => {
                session.peer().doubt_list();
                self.send_once(session, &*session.list().await?, call, departure).await
            }
            outcome => outcome,
        }
    }

    async fn send_once(
        &self,
        session: &Session,
        list: &List,
        call: &Call,
        departure: &Departure,
    ) -> Result<Value, Failure> {
        let listed = list.get(&self.name);
        // A write has no more to lose, so it is left to the server to say that it has no such tool.
        if !self.repeatability.covers(listed.map_or(Repeatability::Writes, |listed| self.effects.repeatability(listed)))
        {
            let message = "The MCP server has changed or removed this function, so the call was not sent.";
            return Err(Error::new(ErrorKind::NotRun, message).into());
        }
        let arguments = call.input().as_value().filter(|value| value.is_object()).cloned().unwrap_or_else(|| json!({}));
        let headers = listed.map(|tool| transport::of_arguments(&tool["inputSchema"], &arguments)).unwrap_or_default();
        let mut params = json!({"name": self.name});
        params["arguments"] = arguments;
        if let Some(key) = key_for_server(call) {
            params["_meta"][IDEMPOTENCY_KEY] = key.into();
        }
        if let Some(trace) = TraceContext::of_call(call) {
            trace.write_to(&mut params["_meta"]);
        }
        let request = session.peer().greeting.request("tools/call", params);
        let outcome =
            session.peer().send(Request { headers, departure: departure.clone(), call: Some(call), ..request }).await;
        if let Err(Some(RpcError::HEADER_MISMATCH | RpcError::UNSUPPORTED_VERSION)) =
            outcome.as_ref().map_err(Failure::refusal)
        {
            departure.come_back();
        }
        outcome
    }
}

/// Ends just before a write's timeout, if its request has not left by then.
async fn withdrawn(departure: &Departure, call: &CallContext) {
    if let Some(deadline) = call.deadline().filter(|_| call.effect() != Some(Effect::ReadOnly)) {
        tokio::time::sleep_until(deadline - MARGIN).await;
        if departure.withdraw() {
            return;
        }
    }
    pending().await
}

/// A call that fails may be sent again on the strength of a hint, so the hint is checked first.
struct DoubtsList<'a>(Option<&'a Session>);

impl Drop for DoubtsList<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.0.filter(|session| !session.peer().is_watched()) {
            session.peer().doubt_list();
        }
    }
}

/// The call's idempotency key. Servers store it, so the digest must not change.
///
/// To the server, all our callers are one. Two that chose the same key must not get each other's result.
fn key_for_server(call: &CallContext) -> Option<String> {
    let (key, caller) = (call.idempotency_key()?, call.caller().map(|caller| caller.as_str()));
    Some(match key.parse::<IdempotencyKey>() {
        Ok(key) if caller.is_none() => key.into(),
        _ => URL_SAFE_NO_PAD.encode(Sha256::digest(json!([caller, key]).to_string())),
    })
}
