use std::{
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tower::{BoxError, Layer, Service};
use tower_toolcall::{Arguments, Call, Caller, Error, Reply};

use crate::lock;

/// A layer that records the calls of functions that pass through it. Clones share the record.
///
/// Inside a retry layer it sees each attempt, and outside it each call. A call whose arguments are
/// refused reaches no layer.
///
/// ```
/// use serde_json::json;
/// use tower_toolcall::{Definition, Tool, Tools};
/// use tower_toolcall_test::Recorder;
///
/// # #[tokio::main] async fn main() {
/// let schema = json!({"type": "object", "properties": {"order": {"type": "integer"}}});
/// let refund = Tool::from_fn(Definition::new("refund", "Refunds an order.", schema), |_, _| async { Ok(()) });
/// let recorder = Recorder::new();
/// let tools = Tools::new().tool(refund).layer(&recorder);
///
/// tools.invoke::<()>("refund", json!({"order": "7"})).await.unwrap();
/// assert_eq!(recorder.functions(), ["refund"]);
/// assert_eq!(recorder.calls()[0].arguments.get("order"), Some(&json!(7)));
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Recorder(Arc<Mutex<Vec<Record>>>);

/// One call that a [`Recorder`] saw.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The function's name. It is empty if the call had not yet reached a tool.
    pub function: String,
    /// The call's id, which its attempts share.
    pub id: String,
    /// On whose behalf it was made.
    pub caller: Option<Caller>,
    /// The arguments as checked, with their [repairs](Arguments::repairs).
    pub arguments: Arguments,
    /// How it ended, or `None` if it is still running or was dropped.
    pub outcome: Option<Result<Reply, Error>>,
}

impl Recorder {
    /// Creates a recorder with no calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns every call, in the order in which they started.
    pub fn calls(&self) -> Vec<Record> {
        lock(&self.0).clone()
    }

    /// Returns the function's name for each call.
    pub fn functions(&self) -> Vec<String> {
        lock(&self.0).iter().map(|record| record.function.clone()).collect()
    }

    /// Returns how each call ended: its error's code, `OK`, or `UNFINISHED`.
    pub fn codes(&self) -> Vec<&'static str> {
        let code = |record: &Record| match &record.outcome {
            Some(Ok(_)) => "OK",
            Some(Err(error)) => error.kind().code(),
            None => "UNFINISHED",
        };
        lock(&self.0).iter().map(code).collect()
    }

    /// Gives the record's place.
    fn start(&self, call: &Call) -> usize {
        let mut records = lock(&self.0);
        records.push(Record {
            function: call.function().map(|function| function.name().to_owned()).unwrap_or_default(),
            id: call.id().to_owned(),
            caller: call.caller().cloned(),
            arguments: call.input().clone(),
            outcome: None,
        });
        records.len() - 1
    }
}

impl<S> Layer<S> for Recorder {
    type Service = Recording<S>;

    fn layer(&self, inner: S) -> Recording<S> {
        Recording { inner, recorder: self.clone() }
    }
}

/// The service that a [`Recorder`] makes.
#[derive(Clone, Debug)]
pub struct Recording<S> {
    inner: S,
    recorder: Recorder,
}

impl<S> Service<Call> for Recording<S>
where
    S: Service<Call, Response = Reply, Error: Into<BoxError>, Future: Send + 'static>,
{
    type Response = Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Reply, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx).map_err(|error| Error::from(error.into()))
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let (recorder, place) = (self.recorder.clone(), self.recorder.start(&call));
        let future = self.inner.call(call);
        Box::pin(async move {
            let outcome = future.await.map_err(|error| Error::from(error.into()));
            lock(&recorder.0)[place].outcome = Some(outcome.clone());
            outcome
        })
    }
}
