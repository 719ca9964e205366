//! Starts a run, as a future or as a stream.

use std::pin::pin;

use futures_util::future::{Either, select};
use serde::de::DeserializeOwned;
use tracing::Instrument;

use super::Run;
use crate::{
    ErrorKind,
    agent::{Answer, RunError, RunFuture, RunStream, Stop, pause::Resumed, running::WindUp, session::Session, span},
};

impl<T: DeserializeOwned> Run<T> {
    /// Starts the run as a stream of events.
    ///
    /// ```
    /// use tower_toolcall::{Agent, Error, Event};
    ///
    /// async fn chat(agent: &Agent) -> Result<(), Error> {
    ///     let mut run = agent.run("Will it rain in Oslo?").stream();
    ///     while let Some(event) = run.next().await {
    ///         if let Event::Text(text) = event {
    ///             print!("{text}");
    ///         }
    ///     }
    ///     println!("({} tokens)", run.finish().await?.usage().total());
    ///     Ok(())
    /// }
    /// ```
    pub fn stream(self) -> RunStream<T> {
        let (call, events) = self.call.with_events();
        RunStream::new(events, Self { call, ..self }.into_future())
    }
}

impl<T: DeserializeOwned> IntoFuture for Run<T> {
    type Output = Result<Answer<T>, RunError>;
    type IntoFuture = RunFuture<T>;

    fn into_future(self) -> RunFuture<T> {
        let Self { agent, planning, call, message, output, saver, resuming, cancel_on, .. } = self;
        let mut session = Session::new(agent, call, saver);
        let cancel = session.cancel.clone();
        let wind_up = session
            .saver
            .is_set()
            .then(|| WindUp { cancel: cancel.clone(), tools: session.agent.dispatcher.tools().clone() });
        let run = async move {
            let operation = span::start(session.agent.name.as_deref());
            let end = async {
                let resumed = match resuming {
                    Some(resuming) => Some(session.take_up(resuming, planning.is_some()).await?),
                    None => session.open(message, planning.is_some()).await.map(|()| None)?,
                };
                match (&planning, resumed) {
                    (Some(planning), resumed) => session.by_plans(planning, output.as_ref(), resumed).await,
                    (None, Some(Resumed::Calls(calls))) => session.go_on_with(calls, output.as_ref()).await,
                    (None, _) => session.call_by_call(output.as_ref()).await,
                }
            };
            let end = end.instrument(operation.span.clone()).await.map_err(|stop| match stop {
                // What follows from calls that were cancelled, such as a repeat or a broken rule, is not the cause.
                Stop::NotSaved(_) => stop,
                _ if session.cancel.is_cancelled() => Stop::Cancelled,
                _ => stop,
            });
            span::end(operation, session.turns, session.calls, end.as_ref().err());
            // Calls are open only if the run is paused or could not be saved, and then nothing more is saved.
            let _ = session.close_calls(|_| ErrorKind::NotRun.into()).await;
            (end, session.record)
        };
        let run = async move {
            let Some(signal) = cancel_on else { return run.await };
            match select(signal, pin!(run)).await {
                Either::Left(((), run)) => {
                    cancel.cancel();
                    run.await
                }
                Either::Right((ended, _)) => ended,
            }
        };
        RunFuture::new(Box::pin(run), wind_up)
    }
}
